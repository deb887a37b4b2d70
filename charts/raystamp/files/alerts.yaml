groups:
  - name: raystamp
    rules:
      - alert: RaystampMissedPods
        expr: sum by (reason) (increase(raystamp_missed_pods_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Ray pods got less than they should ({{ $labels.reason }})
          description: Look for "pod missed" in raystamp's log, then run raystamp audit -A.
      # The API server's own count: raystamp never hears of these pods.
      - alert: RaystampNotReached
        expr: sum(increase(apiserver_admission_webhook_fail_open_count{name=~".*pods[.]raystamp[.]io"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Ray pods were admitted without reaching raystamp
          description: Run raystamp doctor, then raystamp audit -A.
      - alert: RaystampBlockingPods
        expr: sum(increase(apiserver_admission_webhook_rejection_count{name=~".*[.]raystamp[.]io", error_type="calling_webhook_error"}[10m])) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: New Ray pods or Ray objects wait, since the API server gets no answer from raystamp
          description: Run raystamp doctor.
      - alert: RaystampDown
        expr: absent(raystamp_leader)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No raystamp replica is being scraped
          description: Run raystamp doctor.
      - alert: RaystampCacheStale
        expr: max by (resource) (raystamp_cache_age_seconds) > 120
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The watch on {{ $labels.resource }} is broken
          description: Look-ups are read live meanwhile. raystamp's log has the cause.
      - alert: RaystampCertificateExpiring
        expr: min(raystamp_certificate_expiry_timestamp_seconds > 0) - time() < 7 * 86400
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: The webhook's certificate expires within a week
          description: See raystamp's log, or whatever issues the certificate.
      - alert: RaystampPodGroupFailing
        expr: sum by (reason) (increase(raystamp_pod_group_failures_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: PodGroups can't be made or updated ({{ $labels.reason }})
          description: Run kubectl get events -A --field-selector reason=PodGroupFailed.
      - alert: RaystampPodsOutsideGang
        expr: max(raystamp_split_clusters) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A RayCluster asks for a gang, and has live pods outside it
          description: Run raystamp audit -A.
      # Waiting for one's turn in a queue, or for a new node, is no fault.
      - alert: RaystampWorkloadsStuck
        expr: max by (reason) (raystamp_stuck_workloads{reason!~"kueue|queue_quota|cluster_full|scaling_up"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Ray workloads don't run ({{ $labels.reason }})
          description: Run kubectl get events -A --field-selector source=raystamp,type=Warning.
      - alert: RaystampNamespaceLimited
        expr: sum by (what) (increase(raystamp_limited_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A namespace is over its share ({{ $labels.what }})
          description: raystamp's log names it, in the line "the namespace is over its share".
      - alert: RaystampInvalidPolicy
        expr: max(raystamp_invalid_policies) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A RayPodPolicy has a faulty entry, which is ignored
          description: Run kubectl get raypodpolicies -o wide.
