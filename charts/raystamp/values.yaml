# Only for use as a subchart. Give the parent chart's dependency `condition: raystamp.enabled`.
enabled: true

image:
  # A released chart names its own image. If you install from a checkout, name the image that you built.
  repository: raystamp
  # If empty, the chart's appVersion is used.
  tag: ""
  # A digest such as sha256:... If set, it is used instead of the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# What happens to a new Ray pod or Ray object when raystamp is down or a look-up fails. Fail refuses it, and its operator
# tries again. Ignore admits it unstamped, and such a pod never joins its gang or its queue.
failurePolicy: Fail
# enforce or audit. In audit mode, raystamp logs and counts what it would do, but changes nothing and refuses nothing.
mode: enforce
# For a pilot. raystamp is called only in these namespaces, and has no right to pods, Ray objects, Jobs or events in any
# other. If empty, it works in all. See docs/pilot.md.
watchNamespaces: []

# If no RayCluster owns a pod, find its cluster by the label ray.io/cluster, ray-cluster-name or one of parentLabels.
parentByLabel: true
# Further labels whose value is the name of a pod's RayCluster.
parentLabels: []
# Kinds of other operators whose pods run Ray, or that own RayClusters. These are the presets. To declare a kind of your
# own, see docs/other-operators.md.
parentKinds:
  leaderworkerset: {enabled: false}
  jobset: {enabled: false}
  volcanojob: {enabled: false}
  pytorchjob: {enabled: false}
  # KServe
  inferenceservice: {enabled: false}
  # KAITO
  workspace: {enabled: false}
  # AIBrix. Turning on rayclusterfleet also turns on rayclusterreplicaset.
  rayclusterfleet: {enabled: false}
  rayclusterreplicaset: {enabled: false}
# The values of a pod's schedulerName that mean Volcano.
volcanoSchedulers: [volcano]
# Annotate each new Ray object with who created it and which workload it is part of, so that policies can put those facts
# on its pods.
recordCreator: true

podGroups:
  # Make a PodGroup for each cluster that asks for Volcano or KAI, and keep it up to date.
  enabled: true
  # Such a PodGroup gives up its quota when it has had no pods for this long.
  idleSeconds: 300

policies:
  # Apply RayPodPolicies to pods, and refuse Ray objects that break their `require` or `allow` rules.
  enabled: true
  # Install and upgrade the RayPodPolicy CRD. The CRD, and policies that are not in `items`, stay when you uninstall the chart.
  installCRD: true
  # RayPodPolicies to create, as a map from name to spec. Each is deleted when you take it out of this map, or
  # uninstall the chart.
  items: {}

statusEvents:
  # Put an event with the cause and a fix on a workload that doesn't start, that fails, or whose pod died. This gives
  # raystamp the right to read events, nodes, queues, and Kueue's Workloads, queues and priority classes.
  enabled: true

usageMetrics:
  # Pod labels, such as example.com/team. If there are any, the leader exports what the Ray pods hold for each of their
  # values, as the gauge raystamp_held. This gives raystamp the right to list ResourceClaims.
  by: []

sync:
  # Keep running pods up to date with the policies that say `sync: true`. This gives raystamp the right to change any
  # pod's labels and annotations.
  enabled: false

# The rights that your users need for `raystamp explain`, `audit` and `usage`.
tenants:
  # Let whoever has the `view` role in a namespace read its Ray objects, objects of parentKinds, PodGroups, Workloads and
  # AppWrappers. If a parent kind is on, this also lets every signed-in user read raystamp's mutating webhook
  # configuration.
  aggregateToView: true
  # Groups that may also read policies, queues, nodes and the server's settings, such as system:authenticated.
  readerGroups: []

webhook:
  # The name of the webhook configurations. The API server calls mutating webhooks in the order of these names. If empty,
  # it is 00-<fullname>, so that raystamp runs before Istio's and Vault's injectors and they see the copied annotations.
  name: ""
  # Annotations for the webhook configurations, such as one that has a CA injected.
  annotations: {}
  timeoutSeconds: 5
  # A label selector for the namespaces whose Ray pods are stamped. If empty, it selects all namespaces.
  namespaceSelector: {}
  # Ray pods in these namespaces are never stamped.
  excludeNamespaces: [kube-system]
  # Also skip the namespace that raystamp is installed in. Set this to false if Ray runs there too.
  excludeReleaseNamespace: true
  # raystamp answers the addresses that it finds the API server calling from, and the pods of kube-system and of these
  # namespaces. If your control plane reaches pods through a tunnel with many agents, name their namespace here.
  trustedNamespaces: []

tls:
  # Where the webhook's certificate comes from: managed (raystamp keeps its own CA in a Secret), cert-manager, or
  # existingSecret. See docs/tls.md.
  mode: managed
  # For mode managed: how long a new CA is in the webhooks' caBundle before raystamp signs with it.
  caSettleSeconds: 300
  certManager:
    # For mode cert-manager: the issuer. If empty, the chart sets up a CA for this release.
    issuerRef: {}
  # For mode existingSecret: the name of a kubernetes.io/tls Secret.
  existingSecret: ""
  # For mode existingSecret: the certificate's CA, as PEM. Leave it empty if webhook.annotations have the CA injected.
  caBundle: ""
  # The name of a ConfigMap whose ca.crt is the CA of the API server's client certificate. If set, raystamp refuses every
  # client that has no certificate from that CA.
  clientCAConfigMap: ""

# The webhook's port. The default is one that a private GKE cluster's firewall leaves open from the control plane to pods.
# On EKS Fargate the kubelet has it, so use 9443.
port: 10250
# The port for health checks and metrics.
adminPort: 8080
# Turn this on if the control plane can't reach pod addresses. You then need two nodes or more, and another `port`,
# because the kubelet uses 10250.
hostNetwork: false

service:
  annotations: {}
  # Set these two for an IPv6 or dual-stack cluster. The server listens on both families.
  ipFamilyPolicy: ""
  ipFamilies: []

networkPolicy:
  enabled: false
  # Who may reach the webhook's port, as NetworkPolicy peers. List your API servers' ipBlocks. Required when enabled.
  apiServerFrom: []
  # Who may reach the admin port. If empty, anyone may.
  metricsFrom: []

# Have the Prometheus operator scrape raystamp's metrics.
serviceMonitor:
  enabled: false
  labels: {}
  interval: 30s
# Alert rules for the Prometheus operator. docs/production.md lists them.
prometheusRule:
  enabled: false
  labels: {}
# A dashboard, in a ConfigMap for Grafana's dashboard sidecar.
grafanaDashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}

test:
  # The namespace in which `helm test` creates a pod as a dry run. The webhook must select it. If empty, it is the
  # first of watchNamespaces, or else `default`, or `kube-public` when raystamp is installed in `default`.
  namespace: ""

log:
  level: info
  # text or json.
  format: text

replicaCount: 2
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1
resources:
  requests: {cpu: 50m, memory: 64Mi}
  limits: {memory: 256Mi}

rbac:
  # If false, you must grant the rights yourself. docs/security.md lists them.
  create: true
serviceAccount:
  create: true
  name: ""
  annotations: {}

# This sets no uid or gid, so that OpenShift can choose its own.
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
# If empty, the replicas are spread over nodes and zones where there is room.
topologySpreadConstraints: []
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
# Further objects of any kind to install. They are not rendered as templates.
extraObjects: []
