# Gives heads and workers the PriorityClass ray-default, unless they name one. Create that PriorityClass first.
# Kubernetes 1.34 and 1.35 need the feature gate MutatingAdmissionPolicy, and its v1beta1 API turned on.
# From 1.36 it needs neither: change v1beta1 to v1.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata:
  name: ray-priority-class
spec:
  reinvocationPolicy: IfNeeded
  matchConstraints:
    resourceRules:
      - {apiGroups: [ray.io], apiVersions: [v1], resources: [rayclusters, rayjobs, rayservices], operations: [CREATE]}
  variables:
    - name: field
      expression: "{'RayCluster': '', 'RayJob': 'rayClusterSpec', 'RayService': 'rayClusterConfig'}[request.kind.kind]"
    - name: cluster
      expression: "variables.field == '' ? dyn(object.spec) : dyn(object.spec)[?variables.field].orValue({})"
    - name: root
      expression: "variables.field == '' ? '/spec' : '/spec/' + variables.field"
    # The pod spec of the head and of each worker group, with its path in the object.
    - name: pods
      expression: >-
        (has(variables.cluster.headGroupSpec) ? [variables.cluster.headGroupSpec] : []).map(group,
          {'path': dyn(variables.root + '/headGroupSpec/template/spec'), 'spec': dyn(group.template.spec)}) +
        variables.cluster.?workerGroupSpecs.orValue([]).transformList(index, group,
          {'path': dyn(variables.root + '/workerGroupSpecs/' + string(index) + '/template/spec'), 'spec': dyn(group.template.spec)})
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          variables.pods
          .filter(pod, !has(pod.spec.priorityClassName))
          .map(pod, JSONPatch{op: 'add', path: pod.path + '/priorityClassName', value: 'ray-default'})
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: ray-priority-class
spec:
  policyName: ray-priority-class
