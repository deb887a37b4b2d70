//! Facts in, writes out. The `inventory` looks up a pod's context in the caches of `kube`, which a watch or `manifests`
//! fills. `pod_groups` makes the groups that a plan counts on, and `health` holds what the server says of itself.

pub mod addresses;
pub mod health;
pub mod inventory;
pub mod kube;
pub mod manifests;
pub mod pod_groups;

pub use self::{
    addresses::{Addresses, Holder},
    health::{Gate, METRICS, Readiness, readiness::FORBIDDEN_HEADER},
    inventory::{
        Inventory, ObjectSource, Policies, RayPod, RayPods, Search, Store, StoredPolicy, ray_pods::UNFINISHED,
    },
    kube::{
        ApiError, ApiServer, Backoff, Cache, Events, FairThrottle, Journal, ObjectRef, Query, Record, Right,
        SharedCalls, Throttle, api_server::FIELD_MANAGER,
    },
    manifests::{Manifest, ManifestError, checks::REVIEW_KIND, documents::FLEET_KINDS},
    pod_groups::{ClusterSpecs, GroupError, GroupWriter, Occupancy},
};
