# The cluster that this AppWrapper creates, and its pods, get raystamp.io/appwrapper=wrapped.
apiVersion: workload.codeflare.dev/v1beta2
kind: AppWrapper
metadata:
  name: wrapped
spec:
  components:
    - template:
        apiVersion: ray.io/v1
        kind: RayCluster
        metadata:
          name: wrapped
        spec:
          headGroupSpec:
            rayStartParams: {}
            template:
              spec:
                containers:
                  - {name: ray, image: "rayproject/ray:2.52.0"}
