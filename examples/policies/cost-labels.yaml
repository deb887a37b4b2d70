# Cost labels that tenants can't forge: the Namespace's values win over the pod's own.
apiVersion: raystamp.io/v1alpha1
kind: RayPodPolicy
metadata:
  name: cost-labels
spec:
  labels:
    copy:
      - keys: [example.com/cost-center, example.com/team]
        from: Namespace
        overwrite: true
