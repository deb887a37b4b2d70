# Cost labels that tenants can't forge: only the Namespace gives them.
apiVersion: raystamp.io/v1alpha1
kind: RayPodPolicy
metadata:
  name: cost-labels
spec:
  labels:
    copy:
      - keys: [example.com/cost-center, example.com/team]
        from: Namespace
        exclusive: true
