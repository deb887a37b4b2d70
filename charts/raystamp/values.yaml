# For a parent chart, whose dependency says `condition: raystamp.enabled`.
enabled: true

image:
  # A released chart names its own image. From a checkout, give the one that you built.
  repository: raystamp
  # Empty for the chart's appVersion.
  tag: ""
  # sha256:..., which replaces the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# What happens to a new Ray pod or Ray object when raystamp is down or a look-up fails. Fail refuses it, and its operator
# tries again. Ignore admits it unstamped, outside its queue and its gang for good.
failurePolicy: Fail
# audit decides and records everything, and changes and refuses nothing.
mode: enforce

# Find a pod's cluster by ray.io/cluster, ray-cluster-name or one of parentLabels when the cluster doesn't own the pod.
parentByLabel: true
parentLabels: []
# Kinds of other operators whose pods run Ray, or that own RayClusters. docs/other-operators.md shows how to declare your own.
parentKinds:
  leaderworkerset: {enabled: false}
  jobset: {enabled: false}
  volcanojob: {enabled: false}
  pytorchjob: {enabled: false}
  # KServe
  inferenceservice: {enabled: false}
  # KAITO
  workspace: {enabled: false}
  # AIBrix. The fleet turns on the replica set too.
  rayclusterfleet: {enabled: false}
  rayclusterreplicaset: {enabled: false}
# The schedulerNames that mean Volcano.
volcanoSchedulers: [volcano]
# Record on each new Ray object who made it and which workload it is part of, for policies that derive those facts.
recordCreator: true

podGroups:
  # Make a PodGroup for each cluster that asks for Volcano or KAI, and keep it up to date.
  enabled: true
  # How long such a group may have no member before it is deleted.
  idleSeconds: 300

policies:
  # Follow RayPodPolicies, and check what they require at /validate.
  enabled: true
  # Install and upgrade their CRD. It is kept on uninstall, and with it your policies.
  installCRD: true
  # RayPodPolicies to make, as a map from name to spec. They are kept on uninstall, and when taken out of this map.
  items: {}

statusEvents:
  # Say why a workload doesn't start, or why a pod of it died, in a NotStarting or PodDied event on its Ray object.
  # It lets raystamp list events, nodes, queues and Kueue's Workloads.
  enabled: true

sync:
  # Update running pods for policies that say `sync: true`. It lets raystamp change any pod's labels and annotations.
  enabled: false

# Rights for `raystamp explain` and `raystamp audit`.
tenants:
  # Let whoever has `view` in a namespace read its Ray objects, PodGroups, Workloads and AppWrappers.
  aggregateToView: true
  # Groups that may also read policies, queues, nodes and the server's settings, such as system:authenticated.
  readerGroups: []

webhook:
  # API servers call webhooks in the order of their configurations' names. Empty for 00-<fullname>, which comes before
  # Istio's and Vault's injectors, so that they see the copied annotations.
  name: ""
  annotations: {}
  timeoutSeconds: 5
  # A label selector. Ray pods in other namespaces are never seen.
  namespaceSelector: {}
  excludeNamespaces: [kube-system]
  excludeReleaseNamespace: true
  # raystamp turns away pods that call it. Name here any namespace besides kube-system where your control plane's tunnel runs.
  trustedNamespaces: []

tls:
  # managed: raystamp keeps a CA in a Secret. cert-manager: a Certificate. existingSecret: your own Secret.
  mode: managed
  # managed: how long a new CA is published before it signs.
  caSettleSeconds: 300
  certManager:
    # Empty for a CA of the release's own.
    issuerRef: {}
  # existingSecret: the name of a kubernetes.io/tls Secret.
  existingSecret: ""
  # existingSecret: its CA as PEM, unless something injects it because of webhook.annotations.
  caBundle: ""
  # A ConfigMap whose ca.crt signs the API server's client certificate. Other clients are then refused.
  clientCAConfigMap: ""

# 10250 is open from the control plane to pods on a private GKE cluster. With hostNetwork it is the kubelet's.
port: 10250
adminPort: 8080
# For clusters whose control plane can't reach pod addresses. Needs another port, and two nodes or more.
hostNetwork: false

service:
  annotations: {}
  # For IPv6 or dual-stack. The server listens on both families.
  ipFamilyPolicy: ""
  ipFamilies: []

networkPolicy:
  enabled: false
  # NetworkPolicy peers for the webhook port: your API servers' ipBlocks. Required when enabled.
  apiServerFrom: []
  # Peers for the admin port. Empty for anyone.
  metricsFrom: []

serviceMonitor:
  enabled: false
  labels: {}
  interval: 30s
# Alert rules, for the Prometheus operator.
prometheusRule:
  enabled: false
  labels: {}
# A ConfigMap for Grafana's dashboard sidecar.
grafanaDashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}

test:
  # Where `helm test` tries its dry-run pod: a namespace that the webhook selects. Empty for default, or for
  # kube-public if the release is in default.
  namespace: ""

log:
  level: info
  format: text

replicaCount: 2
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1
resources:
  requests: {cpu: 50m, memory: 64Mi}
  limits: {memory: 256Mi}

rbac:
  create: true
serviceAccount:
  create: true
  name: ""
  annotations: {}

# No uid or gid, so that OpenShift can choose its own.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

nameOverride: ""
fullnameOverride: ""
commonLabels: {}
podLabels: {}
podAnnotations: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
# Empty to spread over nodes and zones where there is room.
topologySpreadConstraints: []
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
# Further objects of any kind. They are taken as they are, not as templates.
extraObjects: []
