//! Facts in, writes out. The `inventory` looks up a pod's context in a `store` for each kind, which a `watch` or
//! `manifests` fills. `kube` is the client, `pod_groups` makes the groups that a plan counts on, and `health` holds what
//! the server says of itself.

pub mod addresses;
pub mod health;
pub mod inventory;
pub mod kube;
pub mod manifests;
pub mod pod_groups;
pub mod store;
pub mod watch;

pub use self::{
    addresses::Addresses,
    health::{Gate, METRICS, Readiness, readiness::FORBIDDEN_HEADER},
    inventory::{Inventory, Policies, RayPod, RayPods, StoredPolicy, ray_pods::UNFINISHED},
    kube::{ApiError, ApiServer, Backoff, Events, FairThrottle, Query, Right, Throttle, api_server::FIELD_MANAGER},
    manifests::{Manifest, ManifestError, checks::REVIEW_KIND, documents::FLEET_KINDS},
    pod_groups::{GroupError, GroupWriter},
    store::{Change, Found, ObjectRef, ObjectSource, Record, Search, Store, Subscription},
};
