# A head and two workers that start together on Volcano, for docs/volcano.md.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: on-volcano
  labels:
    ray.io/scheduler-name: volcano
    volcano.sh/queue-name: demo
spec:
  headGroupSpec:
    rayStartParams: {}
    template:
      spec:
        containers:
          - name: ray
            image: rayproject/ray:2.52.0
            resources:
              requests: {cpu: 100m}
  workerGroupSpecs:
    - groupName: workers
      replicas: 2
      minReplicas: 2
      maxReplicas: 2
      rayStartParams: {}
      template:
        spec:
          containers:
            - name: ray
              image: rayproject/ray:2.52.0
              resources:
                requests: {cpu: 100m}
