//! KAI's labels and annotations.

pub const SCHEDULER: &str = "kai-scheduler";
pub const PREFIX: &str = "kai.scheduler/";

// What a member has.
pub const GROUP_NAME: &str = "pod-group-name";
pub const SKIP_GROUPER: &str = "kai.scheduler/skip-podgrouper";
pub const SUB_GROUP: &str = "kai.scheduler/subgroup-name";
pub const TASK_PRIORITY: &str = "kai.scheduler/task-priority";

// The labels that KAI's grouper reads on a pod or its owners.
pub const QUEUE: &str = "kai.scheduler/queue";
pub const PROJECT: &str = "project";
pub const NODE_POOL: &str = "kai.scheduler/node-pool";
pub const PRIORITY_CLASS: &str = "priorityClassName";
pub const PREEMPTIBILITY: &str = "kai.scheduler/preemptibility";

// The annotations that it reads.
pub const MIN_MEMBER: &str = "kai.scheduler/batch-min-member";
pub const PREEMPTION_DELAY: &str = "kai.scheduler/preemption-delay";
pub const STALENESS_GRACE_PERIOD: &str = "kai.scheduler/staleness-grace-period";
pub const TOPOLOGY: &str = "kai.scheduler/topology";
pub const REQUIRED_LEVEL: &str = "kai.scheduler/topology-required-placement";
pub const PREFERRED_LEVEL: &str = "kai.scheduler/topology-preferred-placement";

/// What the scheduler notes on a group.
pub const STALE_SINCE: &str = "kai.scheduler/stale-podgroup-timestamp";

/// All that bear on a group when a pod or a pod template has them.
pub const READ_ON_PODS: [&str; 12] = [
    SKIP_GROUPER,
    SUB_GROUP,
    QUEUE,
    PROJECT,
    NODE_POOL,
    PRIORITY_CLASS,
    PREEMPTIBILITY,
    PREEMPTION_DELAY,
    STALENESS_GRACE_PERIOD,
    TOPOLOGY,
    REQUIRED_LEVEL,
    PREFERRED_LEVEL,
];

pub const DEFAULT_QUEUE: &str = "default-queue";

/// The grace period that raystamp gives to the grouper's pods. Any negative one turns eviction off. The grouper copies
/// nothing else that could say whose it is, so this is one that no user would choose.
pub const EVICTION_PAUSED: &str = "-59s";
