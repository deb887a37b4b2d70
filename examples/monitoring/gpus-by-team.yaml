# Records how many GPUs each team's Ray pods hold. kube-state-metrics has to run with
# --metric-labels-allowlist=pods=[example.com/team,raystamp.io/protected]
#
# A pod counts while it has a node and has not finished. It must also have the label raystamp.io/protected, which
# raystamp adds when a policy forces a key on the pod. Pods with no team are added up in a series with no team label.
# `max` and `topk` count a pod once if several replicas of kube-state-metrics report it.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: ray-gpus-by-team
spec:
  groups:
    - name: ray-gpus-by-team
      rules:
        - record: team:ray_gpus:sum
          expr: >-
            sum by (label_example_com_team) (
              max by (namespace, pod, container) (kube_pod_container_resource_requests{resource="nvidia_com_gpu", node!=""})
              * on (namespace, pod) group_left ()
              max by (namespace, pod) (kube_pod_status_phase{phase=~"Pending|Running"} == 1)
              * on (namespace, pod) group_left (label_example_com_team)
              topk by (namespace, pod) (1, kube_pod_labels{label_raystamp_io_protected!=""})
            )
