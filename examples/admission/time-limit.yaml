# Has KubeRay stop each RayJob after a day at most. A shorter limit is kept, and a longer one is cut to a day.
# The job's cluster is deleted too if the job has shutdownAfterJobFinishes.
# It needs Kubernetes 1.34. On 1.34 and 1.35, start the API server with --feature-gates=MutatingAdmissionPolicy=true
# and --runtime-config=admissionregistration.k8s.io/v1beta1=true. From 1.36 it needs neither: change v1beta1 to v1.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata:
  name: ray-time-limit
spec:
  reinvocationPolicy: IfNeeded
  matchConstraints:
    resourceRules:
      - {apiGroups: [ray.io], apiVersions: [v1], resources: [rayjobs], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: has-no-limit-or-a-longer-one
      expression: >-
        has(object.spec) && (!has(object.spec.activeDeadlineSeconds) || object.spec.activeDeadlineSeconds > 86400)
    # A job from before this policy is left alone, because it might be stopped at once.
    - name: is-new-or-was-within-the-limit
      expression: >-
        oldObject == null ||
        has(oldObject.spec) && has(oldObject.spec.activeDeadlineSeconds) && oldObject.spec.activeDeadlineSeconds <= 86400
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
