# Has KubeRay stop each RayJob after a day at most. Its cluster is deleted too if the job has shutdownAfterJobFinishes.
# Kubernetes 1.34 and 1.35 need the feature gate MutatingAdmissionPolicy, and its v1beta1 API turned on.
# From 1.36 it needs neither: change v1beta1 to v1.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata:
  name: ray-time-limit
spec:
  reinvocationPolicy: IfNeeded
  matchConstraints:
    resourceRules:
      - {apiGroups: [ray.io], apiVersions: [v1], resources: [rayjobs], operations: [CREATE]}
  matchConditions:
    - name: has-no-limit-or-a-longer-one
      expression: "!has(object.spec.activeDeadlineSeconds) || object.spec.activeDeadlineSeconds > 86400"
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          [JSONPatch{op: 'add', path: '/spec/activeDeadlineSeconds', value: 86400}]
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: ray-time-limit
spec:
  policyName: ray-time-limit
