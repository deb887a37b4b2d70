//! Facts in, writes out. The `inventory` looks up a pod's context in the caches of `kube`, which a watch or `manifests`
//! fills. `pod_groups` makes the groups that a plan counts on, and `health` holds what the server says of itself.

pub mod addresses;
pub mod health;
pub mod inventory;
pub mod kube;
pub mod manifests;
pub mod pod_groups;
