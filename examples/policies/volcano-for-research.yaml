# Every cluster in one namespace is a gang, in that team's queue. The Queue must exist.
apiVersion: raystamp.io/v1alpha1
kind: RayPodPolicy
metadata:
  name: volcano-for-research
spec:
  namespaceSelector:
    matchLabels: {kubernetes.io/metadata.name: research}
  volcano:
    schedule: Always
    queue: research
