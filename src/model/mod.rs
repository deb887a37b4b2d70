//! Vocabulary. JSON from a review, a watch or a file is read into these types, which name only the fields that raystamp
//! uses; the stores keep them and `decide` reads them. Kubernetes' naming rules and our own CRD are here too.

pub mod chain;
pub mod cluster_spec;
pub mod declaration;
pub mod declared_kinds;
pub mod expected_pods;
pub mod field;
pub mod glob;
pub mod key_source;
pub mod managed_fields;
pub mod metadata;
pub mod names;
pub mod parent;
pub mod parent_kind;
pub mod pod;
pub mod pod_group;
pub mod policy;
pub mod quantity;
pub mod queue;
pub mod ray_spec;
pub mod read;
pub mod registration;
pub mod requests;
pub mod resources;
pub mod role;
pub mod schema;
pub mod selector;
pub mod settings;
pub mod string_map;
pub mod switches;
pub mod syntax;
pub mod text;
pub mod workload;

pub use self::{
    cluster_spec::{ClusterSpec, SizeError, Template},
    declaration::Declaration,
    expected_pods::{ExpectedPod, UNKNOWN_UID},
    field::Field,
    glob::Globs,
    key_source::KeySource,
    metadata::{Metadata, Object, OwnerReference},
    parent::{Parent, RayOwner},
    parent_kind::ParentKind,
    pod::{Incoming, Link, Pod},
    pod_group::{GangSize, GroupFields, GroupStatus, Lack, Manager, PodGroup, QueueRefusal, StartRecord, SubGroup},
    policy::{
        AllowedValues, DeriveRule, Fact, KeyRules, Origin, PolicyMode, RayPodPolicySpec, RayPodPolicyStatus, Schedule,
        Scheduler, SchedulerRules,
    },
    quantity::{Quantity, QuantityError},
    queue::{Queue, QueueFault, QueueUsage, RuntimeClass},
    ray_spec::{GROUP_LIMIT, RayObject, RaySpec},
    read::Read,
    registration::{Hook, Registration},
    requests::{Amounts, Resources},
    resources::{
        ACCESS_REVIEWS, ADMISSION_POLICIES, ADMISSION_POLICY_BINDINGS, APPWRAPPERS, CLUSTER_QUEUES, ENDPOINT_SLICES,
        EVENTS, JOBS, LEASES, LOCAL_QUEUES, MUTATING_WEBHOOKS, NAMESPACES, NODES, OWN_ACCESS_REVIEWS, PODS, POLICIES,
        RESOURCE_CLAIMS, RUNTIME_CLASSES, Resource, SECRETS, VALIDATING_WEBHOOKS, WORKLOAD_PRIORITY_CLASSES, WORKLOADS,
    },
    role::{HEAD_GROUP, Role},
    selector::Selector,
    settings::{Mode, OnError, Settings},
    string_map::{StringMap, StringMapExt},
    switches::Switches,
    workload::Workload,
};

/// Stands for a value that is only ever compared, within this process.
pub fn fingerprint(value: impl std::hash::Hash) -> u64 {
    static HASHER: std::sync::LazyLock<std::hash::RandomState> = std::sync::LazyLock::new(Default::default);
    std::hash::BuildHasher::hash_one(&*HASHER, value)
}
