# Sends the Ray pods that ask for GPUs to the nodes with the label example.com/pool=gpu, unless they name a pool themselves.
# Kubernetes 1.34 and 1.35 need the feature gate MutatingAdmissionPolicy, and its v1beta1 API turned on.
# From 1.36 it needs neither: change v1beta1 to v1.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata:
  name: ray-gpu-node-selector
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
          .filter(pod, !('example.com/pool' in pod.spec.?nodeSelector.orValue({})))
          .map(pod, has(pod.spec.nodeSelector) ?
            JSONPatch{op: 'add', path: pod.path + '/nodeSelector/example.com~1pool', value: 'gpu'} :
            JSONPatch{op: 'add', path: pod.path + '/nodeSelector', value: {'example.com/pool': 'gpu'}})
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: ray-gpu-node-selector
spec:
  policyName: ray-gpu-node-selector
