# A head and two workers that wait for Kueue's quota, for docs/kueue.md.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: in-kueue
  labels:
    kueue.x-k8s.io/queue-name: demo
  annotations:
    example.com/project: search
spec:
  suspend: true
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
