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

pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";

pub const APPWRAPPER: &str = "raystamp.io/appwrapper";
pub const SUBMITTER: &str = "raystamp.io/submitter";
pub const ANNOTATIONS_MARKER: &str = "raystamp.io/annotations";
pub const LABELS_MARKER: &str = "raystamp.io/labels";
/// On the dry-run pod of `raystamp doctor`.
pub const PROBE: &str = "raystamp.io/probe";
/// On the CA Secret, asks for a new CA.
pub const ROTATE: &str = "raystamp.io/rotate";
