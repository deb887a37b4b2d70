//! The label and annotation keys that raystamp reads or writes. A gang scheduler's own keys are in its folder.

pub const DEFAULT_SCHEDULER: &str = "default-scheduler";

pub const RAY_CLUSTER: &str = "ray.io/cluster";
pub const RAY_GROUP: &str = "ray.io/group";
pub const RAY_NODE_TYPE: &str = "ray.io/node-type";
/// On a submitter's Job from KubeRay 1.1, and on its pod from 1.7.
pub const RAY_ORIGIN_KIND: &str = "ray.io/originated-from-crd";

/// Shared by the hosts of one multi-host replica, from KubeRay 1.6.
pub const RAY_REPLICA: &str = "ray.io/worker-group-replica-name";
pub const RAY_REPLICA_INDEX: &str = "ray.io/worker-group-replica-index";

pub const LEGACY_CLUSTER: &str = "ray-cluster-name";
pub const LEGACY_GROUP: &str = "ray-user-node-type";
pub const LEGACY_NODE_TYPE: &str = "ray-node-type";

// Labels that KubeRay reads on a cluster for its own PodGroups.
pub const SCHEDULER_NAME: &str = "ray.io/scheduler-name";
pub const PRIORITY_CLASS: &str = "ray.io/priority-class-name";

pub const KUEUE_QUEUE: &str = "kueue.x-k8s.io/queue-name";
pub const KUEUE_PRIORITY_CLASS: &str = "kueue.x-k8s.io/priority-class";
pub const KUEUE_JOB_UID: &str = "kueue.x-k8s.io/job-uid";
pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";

pub const APPWRAPPER: &str = "raystamp.io/appwrapper";
pub const SUBMITTER: &str = "raystamp.io/submitter";
/// On a member of our group that has no other label for the controller to find it by.
pub const GANG_MEMBER: &str = "raystamp.io/gang-member";
pub const ANNOTATIONS_MARKER: &str = "raystamp.io/annotations";
pub const LABELS_MARKER: &str = "raystamp.io/labels";
/// The label by which the chart's admission policy finds a pod that has protected keys, and the lists of those.
pub const PROTECTED: &str = "raystamp.io/protected";
pub const PROTECTED_ANNOTATIONS: &str = "raystamp.io/protected-annotations";
pub const PROTECTED_LABELS: &str = "raystamp.io/protected-labels";
/// The role, worker group and parent for which those keys were decided.
pub const STAMPED_AS: &str = "raystamp.io/stamped-as";
/// Which policy gave each key.
pub const SOURCES: &str = "raystamp.io/sources";
/// On a Ray object: who made it, which workload it is part of, and its owner's two switches.
pub const CREATOR: &str = "raystamp.io/creator";
pub const WORKLOAD: &str = "raystamp.io/workload";
pub const EXCLUDE: &str = "raystamp.io/exclude";
pub const COPY_LABELS: &str = "raystamp.io/copy-labels";
/// On the dry-run pod of `raystamp doctor`, and on the dry-run Lease that shows the API server's address.
pub const PROBE: &str = "raystamp.io/probe";
/// On the webhook configuration: the server's settings, for the commands.
pub const SETTINGS: &str = "raystamp.io/settings";
/// On an event of ours about a queue: its `QueueFault`, as JSON.
pub const QUEUE_FAULT: &str = "raystamp.io/queue-fault";
/// On an event of ours about a workload: its reason, cause and fix, as JSON.
pub const ANSWER: &str = "raystamp.io/answer";
/// On a PodGroup of ours: its `StartRecord`.
pub const START: &str = "raystamp.io/start";
/// On the CA Secret, asks for a new CA.
pub const ROTATE: &str = "raystamp.io/rotate";

pub fn is_marker(key: &str) -> bool {
    matches!(key, ANNOTATIONS_MARKER | LABELS_MARKER)
}

/// Whether it is a marker, or part of a pod's record.
pub fn is_bookkeeping(key: &str) -> bool {
    is_marker(key) || matches!(key, PROTECTED | PROTECTED_ANNOTATIONS | PROTECTED_LABELS | STAMPED_AS | SOURCES)
}
