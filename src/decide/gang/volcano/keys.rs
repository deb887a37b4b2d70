//! Volcano's labels and annotations.

pub const GROUP_NAME: &str = "scheduling.k8s.io/group-name";
pub const TASK_SPEC: &str = "volcano.sh/task-spec";

// Labels that KubeRay reads on a cluster for its own PodGroups.
pub const QUEUE_LABEL: &str = "volcano.sh/queue-name";
pub const TOPOLOGY_MODE: &str = "volcano.sh/network-topology-mode";
pub const TOPOLOGY_TIER: &str = "volcano.sh/network-topology-highest-tier-allowed";

// What Volcano reads on a pod or its owner for the PodGroups that it makes. The topology's mode has the key above.
pub const QUEUE_ANNOTATION: &str = "scheduling.volcano.sh/queue-name";
pub const MIN_MEMBER: &str = "scheduling.volcano.sh/group-min-member";
pub const TOPOLOGY_TIER_ANNOTATION: &str = "volcano.sh/network-topology-highest-tier";
pub const PREEMPTABLE: &str = "volcano.sh/preemptable";
pub const COOLDOWN: &str = "volcano.sh/cooldown-time";
pub const REVOCABLE_ZONE: &str = "volcano.sh/revocable-zone";
pub const MIN_AVAILABLE: &str = "volcano.sh/jdb-min-available";
pub const MAX_UNAVAILABLE: &str = "volcano.sh/jdb-max-unavailable";

/// The keys that Volcano moves from a pod to its group. Only the first two count as labels too.
pub const GROUP_KEYS: [&str; 5] = [PREEMPTABLE, COOLDOWN, REVOCABLE_ZONE, MIN_AVAILABLE, MAX_UNAVAILABLE];

pub const DEFAULT_QUEUE: &str = "default";
