# A head and two workers that start together on KAI, for docs/kai.md.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: on-kai
  labels:
    ray.io/scheduler-name: kai-scheduler
    kai.scheduler/queue: demo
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
