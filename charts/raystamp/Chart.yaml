apiVersion: v2
name: raystamp
description: Gives Ray pods cost labels, their parents' annotations and a Volcano or KAI gang, and explains stuck jobs in events
type: application
version: 0.4.0
appVersion: 0.4.0
# ValidatingAdmissionPolicies are served as v1 from 1.30.
kubeVersion: ">=1.30.0-0"
keywords: [ray, kuberay, volcano, admission]
