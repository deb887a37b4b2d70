# A head and two worker groups, for different nodes, in one Volcano gang.
# Each pod gets its own group's volcano.sh/task-spec.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: gang
  labels:
    ray.io/scheduler-name: volcano
spec:
  headGroupSpec:
    rayStartParams: {}
    template:
      spec:
        containers:
          - name: ray
            image: rayproject/ray:2.52.0
            resources:
              requests: {cpu: "1", memory: 2Gi}
  workerGroupSpecs:
    - groupName: cpu
      replicas: 2
      minReplicas: 2
      maxReplicas: 2
      rayStartParams: {}
      template:
        spec:
          nodeSelector: {example.com/pool: cpu}
          containers:
            - name: ray
              image: rayproject/ray:2.52.0
              resources:
                requests: {cpu: "2", memory: 4Gi}
    - groupName: gpu
      replicas: 1
      minReplicas: 1
      maxReplicas: 1
      rayStartParams: {}
      template:
        spec:
          nodeSelector: {example.com/pool: gpu}
          containers:
            - name: ray
              image: rayproject/ray:2.52.0-gpu
              resources:
                limits: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
