# Keeps the last lines of a Ray container that fails in its pod's status, so that raystamp can quote them once the pod is
# gone. Whoever may read the namespace's pods or events then sees those lines, even with no right to read logs.
# It needs Kubernetes 1.34. On 1.34 and 1.35, start the API server with --feature-gates=MutatingAdmissionPolicy=true
# and --runtime-config=admissionregistration.k8s.io/v1beta1=true. From 1.36 it needs neither: change v1beta1 to v1.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata:
  name: ray-last-log-lines
spec:
  reinvocationPolicy: IfNeeded
  matchConstraints:
    resourceRules:
      - apiGroups: [ray.io]
        apiVersions: [v1]
        resources: [rayclusters, rayjobs, rayservices]
        # Updates count too, because a second `kubectl apply` replaces the whole list of worker groups.
        operations: [CREATE, UPDATE]
  variables:
    - name: field
      expression: "{'RayCluster': '', 'RayJob': 'rayClusterSpec', 'RayService': 'rayClusterConfig'}[request.kind.kind]"
    - name: root
      expression: "variables.field == '' ? '/spec' : '/spec/' + variables.field"
    # Two lists of the head's and the workers' pod specs, with their paths: for the new object, and for the stored one.
    - name: pods
      expression: >-
        [dyn(object), oldObject == null ? dyn({}) : dyn(oldObject)]
        .map(version, version.?spec.orValue({}))
        .map(spec, variables.field == '' ? spec : spec[?variables.field].orValue({}))
        .map(cluster,
          [{'path': dyn('/headGroupSpec'), 'spec': dyn(cluster.?headGroupSpec.?template.?spec.orValue({}))}] +
          cluster.?workerGroupSpecs.orValue([]).transformList(index, group,
            {'path': dyn('/workerGroupSpecs/' + string(index)), 'spec': dyn(group.?template.?spec.orValue({}))}))
    # Ray runs in a pod's first container.
    - name: toChange
      expression: >-
        variables.pods.map(pods, pods.filter(pod,
          size(pod.spec.?containers.orValue([])) > 0 && !has(pod.spec.containers[0].terminationMessagePolicy)))
  mutations:
    # An object from before this policy is left alone, because a change to its templates could restart it.
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          variables.toChange[0].filter(pod, size(variables.toChange[1]) == 0).map(pod,
            JSONPatch{op: 'add', path: variables.root + pod.path + '/template/spec/containers/0/terminationMessagePolicy',
              value: 'FallbackToLogsOnError'})
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: ray-last-log-lines
spec:
  policyName: ray-last-log-lines
