# A cluster's annotations reach its head and workers. The Helm key stays behind.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: annotated
  annotations:
    example.com/cost-center: "4711"
    prometheus.io/scrape: "true"
    meta.helm.sh/release-name: annotated
spec:
  headGroupSpec:
    rayStartParams: {}
    template:
      spec:
        containers:
          - {name: ray, image: "rayproject/ray:2.52.0"}
  workerGroupSpecs:
    - groupName: workers
      replicas: 2
      minReplicas: 0
      maxReplicas: 4
      rayStartParams: {}
      template:
        metadata:
          annotations:
            prometheus.io/scrape: "false" # A pod's own value wins.
        spec:
          containers:
            - {name: ray, image: "rayproject/ray:2.52.0"}
