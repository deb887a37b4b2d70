//! Vocabulary. JSON from a review, a watch or a file is read into these types, which name only the fields that raystamp
//! uses; the caches keep them and `decide` reads them. Kubernetes' naming rules and our own CRD are here too.

pub mod chain;
pub mod cluster_spec;
pub mod expected_pods;
pub mod glob;
pub mod key_source;
pub mod managed_fields;
pub mod metadata;
pub mod names;
pub mod parent;
pub mod pod;
pub mod pod_group;
pub mod policy;
pub mod quantity;
pub mod queue;
pub mod ray_spec;
pub mod registration;
pub mod requests;
pub mod role;
pub mod schema;
pub mod selector;
pub mod settings;
pub mod string_map;
pub mod switches;
pub mod syntax;
pub mod text;
pub mod workload;
