//! Vocabulary: Kubernetes' naming rules, and the fields that raystamp reads of each object.

pub mod cluster_spec;
pub mod keys;
pub mod metadata;
pub mod namespace;
pub mod pairs;
pub mod parent;
pub mod pod;
pub mod pod_group;
pub mod policy;
pub mod quantity;
pub mod ray_spec;
pub mod registration;
pub mod schema;
pub mod selector;
pub mod syntax;
pub mod text;
