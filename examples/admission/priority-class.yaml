# Gives heads and workers the PriorityClass ray-default, unless they name one. Create that PriorityClass first.
# It needs Kubernetes 1.34. On 1.34 and 1.35, start the API server with --feature-gates=MutatingAdmissionPolicy=true
# and --runtime-config=admissionregistration.k8s.io/v1beta1=true. From 1.36 it needs neither: change v1beta1 to v1.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata:
  name: ray-priority-class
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
    - name: toChange
      expression: >-
        variables.pods.map(pods, pods.filter(pod,
          has(pod.spec.containers) && pod.spec.?priorityClassName.orValue('') == ''))
  mutations:
    # An object from before this policy is left alone, because a change to its templates could restart it.
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          variables.toChange[0].filter(pod, size(variables.toChange[1]) == 0).map(pod,
            JSONPatch{op: 'add', path: variables.root + pod.path + '/template/spec/priorityClassName',
              value: 'ray-default'})
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: ray-priority-class
spec:
  policyName: ray-priority-class
