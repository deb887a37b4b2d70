# Under strict mTLS a submitter needs its sidecar to reach the head. Naming the keys lets them through again.
# Use it with native sidecars, or the submitter's Job never ends.
apiVersion: raystamp.io/v1alpha1
kind: RayPodPolicy
metadata:
  name: mesh-for-submitters
spec:
  roles: [submitter]
  annotations:
    copy:
      - keys: [sidecar.istio.io/inject, linkerd.io/inject]
