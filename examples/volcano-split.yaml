# The workers on another scheduler never join the gang, so it waits only for the head and the two others.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: split
  labels:
    ray.io/scheduler-name: volcano
spec:
  headGroupSpec:
    rayStartParams: {}
    template:
      spec:
        containers: &ray
          - {name: ray, image: "rayproject/ray:2.52.0", resources: {requests: {cpu: "1"}}}
  workerGroupSpecs:
    - groupName: gang
      replicas: 2
      minReplicas: 2
      maxReplicas: 2
      rayStartParams: {}
      template:
        spec:
          containers: *ray
    - groupName: spare
      replicas: 5
      minReplicas: 0
      maxReplicas: 5
      rayStartParams: {}
      template:
        spec:
          schedulerName: spot-scheduler
          containers: *ray
