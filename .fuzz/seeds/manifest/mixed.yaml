apiVersion: raystamp.io/v1alpha1
kind: RayPodPolicy
metadata: {name: p}
spec: {groups: ["*"], labels: {set: {a: b}, require: [c]}, volcano: {schedule: Always}}
---
apiVersion: v1
kind: List
items:
  - apiVersion: ray.io/v1
    kind: RayJob
    metadata: {name: j, annotations: &a {k: "v"}}
    spec:
      rayClusterSpec:
        headGroupSpec: {template: {metadata: {annotations: {<<: *a}}}}
        workerGroupSpecs:
          - {groupName: g, replicas: 2, template: {spec: {containers: [{resources: {limits: {cpu: 0.5}}}]}}}
