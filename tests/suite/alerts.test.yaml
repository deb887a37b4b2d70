# For `promtool test rules`. Each rule is quiet while all is well, and fires when its trouble starts.
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'raystamp_missed_pods_total{reason="read_failed"}', values: "0x30 1x30"}
      - {series: 'apiserver_admission_webhook_fail_open_count{name="pods.raystamp.io"}', values: "4x30 5x30"}
      - {series: 'apiserver_admission_webhook_fail_open_count{name="other.example.com"}', values: "0+1x60"}
      - {series: 'apiserver_admission_webhook_rejection_count{name="pods.raystamp.io", error_type="calling_webhook_error"}', values: "4x30 5x30"}
      - {series: 'apiserver_admission_webhook_rejection_count{name="require.raystamp.io", error_type="no_error"}', values: "0+1x60"}
      - {series: 'raystamp_leader', values: "1x30 stale"}
      - {series: 'raystamp_cache_age_seconds{resource="rayclusters.ray.io"}', values: "9x30 200+60x30"}
      - {series: 'raystamp_certificate_expiry_timestamp_seconds{pod="a"}', values: "606000x60"}
      - {series: 'raystamp_certificate_expiry_timestamp_seconds{pod="starting"}', values: "0x60"}
      - {series: 'raystamp_pod_group_failures_total{reason="queue"}', values: "0x30 3x30"}
      - {series: 'raystamp_split_clusters', values: "0x30 1x30"}
      - {series: 'raystamp_limited_total{what="events"}', values: "0x30 1x30"}
      - {series: 'raystamp_stuck_workloads{reason="image"}', values: "0x20 1x40"}
      - {series: 'raystamp_stuck_workloads{reason="queue_quota"}', values: "5x60"}
      - {series: 'raystamp_invalid_policies', values: "0x30 1x30"}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 29m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 38m
        exp_samples:
          - {labels: '{alertname="RaystampMissedPods"}', value: 1}
          - {labels: '{alertname="RaystampNotReached"}', value: 1}
          - {labels: '{alertname="RaystampBlockingPods"}', value: 1}
          - {labels: '{alertname="RaystampDown"}', value: 1}
          - {labels: '{alertname="RaystampCacheStale"}', value: 1}
          - {labels: '{alertname="RaystampCertificateExpiring"}', value: 1}
          - {labels: '{alertname="RaystampPodGroupFailing"}', value: 1}
          - {labels: '{alertname="RaystampPodsOutsideGang"}', value: 1}
          - {labels: '{alertname="RaystampNamespaceLimited"}', value: 1}
          - {labels: '{alertname="RaystampWorkloadsStuck"}', value: 1}
          - {labels: '{alertname="RaystampInvalidPolicy"}', value: 1}
