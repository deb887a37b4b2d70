# The kinds that need only their name to be turned on. Each is checked against its operator's source.
# After a change to src/model/presets.yaml, UPDATE_GENERATED=1 cargo test --lib updates the chart's copy.
leaderworkerset:
  apiVersion: leaderworkerset.x-k8s.io/v1
  kind: LeaderWorkerSet
  resource: leaderworkersets
  podLabel: leaderworkerset.sigs.k8s.io/name
  headLabels: {leaderworkerset.sigs.k8s.io/worker-index: "0"}
jobset:
  apiVersion: jobset.x-k8s.io/v1alpha2
  kind: JobSet
  resource: jobsets
  podLabel: jobset.sigs.k8s.io/jobset-name
  groupLabel: jobset.sigs.k8s.io/replicatedjob-name
volcanojob:
  apiVersion: batch.volcano.sh/v1alpha1
  kind: Job
  resource: jobs
  podLabel: volcano.sh/job-name
  # Volcano's own ray plugin gives the head's task this name.
  headLabels: {volcano.sh/task-spec: head}
  groupLabel: volcano.sh/task-spec
pytorchjob:
  apiVersion: kubeflow.org/v1
  kind: PyTorchJob
  resource: pytorchjobs
  podLabel: training.kubeflow.org/job-name
  # The pods of the operator's other kinds have that label too.
  podSelector:
    matchLabels: {training.kubeflow.org/operator-name: pytorchjob-controller}
  headLabels: {training.kubeflow.org/job-role: master}
  groupLabel: training.kubeflow.org/replica-type
inferenceservice:
  apiVersion: serving.kserve.io/v1beta1
  kind: InferenceService
  resource: inferenceservices
  podLabel: serving.kserve.io/inferenceservice
workspace:
  apiVersion: kaito.sh/v1beta1
  kind: Workspace
  resource: workspaces
  podLabel: kaito.sh/workspace
  headLabels: {apps.kubernetes.io/pod-index: "0"}
rayclusterfleet:
  apiVersion: orchestration.aibrix.ai/v1alpha1
  kind: RayClusterFleet
  resource: rayclusterfleets
rayclusterreplicaset:
  apiVersion: orchestration.aibrix.ai/v1alpha1
  kind: RayClusterReplicaSet
  resource: rayclusterreplicasets
