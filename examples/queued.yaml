# A head and two workers as one Volcano gang, in the queue `tutorial`.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: queued
  labels:
    ray.io/scheduler-name: volcano
    volcano.sh/queue-name: tutorial
spec:
  headGroupSpec:
    rayStartParams: {}
    template:
      spec:
        containers:
          - {name: ray, image: "rayproject/ray:2.52.0", resources: {requests: {cpu: 250m, memory: 512Mi}}}
  workerGroupSpecs:
    - groupName: workers
      replicas: 2
      minReplicas: 2
      maxReplicas: 2
      rayStartParams: {}
      template:
        spec:
          containers:
            - {name: ray, image: "rayproject/ray:2.52.0", resources: {requests: {cpu: 250m, memory: 512Mi}}}
