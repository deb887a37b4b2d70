# A cluster that never starts, for docs/stuck-jobs.md.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: missing-image
spec:
  headGroupSpec:
    rayStartParams: {}
    template:
      spec:
        containers:
          - name: ray
            image: example.invalid/ray:typo
