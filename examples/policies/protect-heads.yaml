# Karpenter never evicts a head, and may still consolidate workers.
apiVersion: raystamp.io/v1alpha1
kind: RayPodPolicy
metadata:
  name: protect-heads
spec:
  roles: [head]
  annotations:
    set: {karpenter.sh/do-not-disrupt: "true"}
