# Multus's annotation is held back until a policy names it. Here it reaches GPU workers in chosen namespaces.
apiVersion: raystamp.io/v1alpha1
kind: RayPodPolicy
metadata:
  name: multus-network
spec:
  namespaceSelector:
    matchLabels: {example.com/rdma: "true"}
  groups: ["gpu-*"]
  annotations:
    copy:
      - keys: [k8s.v1.cni.cncf.io/networks]
