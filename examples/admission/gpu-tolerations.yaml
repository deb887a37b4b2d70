# Lets the Ray pods that ask for GPUs onto nodes with the taint nvidia.com/gpu. Submitters and other pods stay off them.
# Kubernetes 1.34 and 1.35 need the feature gate MutatingAdmissionPolicy, and its v1beta1 API turned on.
# From 1.36 it needs neither: change v1beta1 to v1.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata:
  name: ray-gpu-tolerations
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
    - name: gpuPods
      expression: >-
        variables.pods.filter(pod, pod.spec.containers.exists(container,
          string(container.?resources.?limits[?'nvidia.com/gpu'].orValue('0')) != '0'))
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          variables.gpuPods
          .filter(pod, !pod.spec.?tolerations.orValue([]).exists(own, own.?key.orValue('') == 'nvidia.com/gpu'))
          .map(pod, has(pod.spec.tolerations) ?
            JSONPatch{op: 'add', path: pod.path + '/tolerations/-', value: {'key': 'nvidia.com/gpu', 'operator': 'Exists'}} :
            JSONPatch{op: 'add', path: pod.path + '/tolerations', value: [{'key': 'nvidia.com/gpu', 'operator': 'Exists'}]})
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: ray-gpu-tolerations
spec:
  policyName: ray-gpu-tolerations
