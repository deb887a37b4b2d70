apiVersion: v2
name: raystamp
description: Stamps Ray pods with their parent's annotations and their Volcano gang
type: application
version: 0.2.0
appVersion: 0.2.0
# The webhooks use matchConditions.
kubeVersion: ">=1.28.0-0"
keywords: [ray, kuberay, volcano, admission]
