# For a namespace where Istio injects every pod: a sidecar keeps a submitter's Job from finishing.
# Istio reads the label, and older versions the annotation.
apiVersion: raystamp.io/v1alpha1
kind: RayPodPolicy
metadata:
  name: no-mesh-for-submitters
spec:
  roles: [submitter]
  labels:
    set: {sidecar.istio.io/inject: "false"}
  annotations:
    set: {sidecar.istio.io/inject: "false"}
