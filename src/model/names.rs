//! Label and annotation keys that raystamp reads or writes.

pub const RAY_CLUSTER: &str = "ray.io/cluster";
pub const RAY_GROUP: &str = "ray.io/group";
pub const RAY_NODE_TYPE: &str = "ray.io/node-type";
/// On a submitter's Job from KubeRay 1.1, and on its pod from 1.7.
pub const RAY_ORIGIN_KIND: &str = "ray.io/originated-from-crd";

pub const LEGACY_CLUSTER: &str = "ray-cluster-name";
pub const LEGACY_GROUP: &str = "ray-user-node-type";
pub const LEGACY_NODE_TYPE: &str = "ray-node-type";

pub const GROUP_NAME: &str = "scheduling.k8s.io/group-name";
pub const TASK_SPEC: &str = "volcano.sh/task-spec";

// What KubeRay reads on a cluster for its own PodGroups, and Volcano's annotation for a queue.
pub const SCHEDULER_NAME: &str = "ray.io/scheduler-name";
pub const PRIORITY_CLASS: &str = "ray.io/priority-class-name";
pub const QUEUE_LABEL: &str = "volcano.sh/queue-name";
pub const TOPOLOGY_MODE: &str = "volcano.sh/network-topology-mode";
pub const TOPOLOGY_TIER: &str = "volcano.sh/network-topology-highest-tier-allowed";
pub const QUEUE_ANNOTATION: &str = "scheduling.volcano.sh/queue-name";

pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";

pub const APPWRAPPER: &str = "raystamp.io/appwrapper";
pub const SUBMITTER: &str = "raystamp.io/submitter";
/// On a member of our group that has no other label for the controller to find it by.
pub const GANG_MEMBER: &str = "raystamp.io/gang-member";
pub const ANNOTATIONS_MARKER: &str = "raystamp.io/annotations";
pub const LABELS_MARKER: &str = "raystamp.io/labels";
/// On the dry-run pod of `raystamp doctor`.
pub const PROBE: &str = "raystamp.io/probe";
/// On the CA Secret, asks for a new CA.
pub const ROTATE: &str = "raystamp.io/rotate";
