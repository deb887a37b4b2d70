//! What admission works with.

use std::sync::Arc;

use crate::sources::{
    inventory::Inventory,
    kube::api_server::ApiServer,
    pod_groups::{cluster_specs::ClusterSpecs, writer::GroupWriter},
};

pub struct Admitter {
    /// `None` when the objects come from files.
    pub api: Option<ApiServer>,
    pub inventory: Inventory,
    pub specs: ClusterSpecs,
    pub writer: Arc<GroupWriter>,
    /// `--on-error deny`
    pub denies: bool,
}

impl Admitter {
    pub fn new(api: Option<&ApiServer>, inventory: Inventory, denies: bool) -> Self {
        let writer = Arc::new(GroupWriter::new(api, inventory.groups.clone()));
        Self { api: api.cloned(), inventory, specs: ClusterSpecs::new(api), writer, denies }
    }
}
