# In production, kubectl apply is refused for a Ray object whose pods would have no owner.
apiVersion: raystamp.io/v1alpha1
kind: RayPodPolicy
metadata:
  name: required-owner
spec:
  namespaceSelector:
    matchLabels: {example.com/tier: production}
  annotations:
    require: [example.com/owner]
