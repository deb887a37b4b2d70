# In locked-down namespaces, only these annotations are copied.
apiVersion: raystamp.io/v1alpha1
kind: RayPodPolicy
metadata:
  name: allow-list
spec:
  namespaceSelector:
    matchLabels: {example.com/tier: locked}
  inherit: false
  annotations:
    copy:
      - keys: ["example.com/*", "prometheus.io/*"]
    exclude: ["example.com/secret-*"]
