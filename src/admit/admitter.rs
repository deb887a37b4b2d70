//! What admission works with. It only reads: every write is a controller's.

use crate::sources::{ApiServer, ClusterSpecs, Inventory, Occupancy};

pub struct Admitter {
    /// `None` when the objects come from files.
    pub api: Option<ApiServer>,
    pub inventory: Inventory,
    pub specs: ClusterSpecs,
    pub occupancy: Occupancy,
    /// `--on-error deny`
    pub denies: bool,
}

impl Admitter {
    pub fn new(api: Option<&ApiServer>, inventory: Inventory, denies: bool) -> Self {
        let specs = ClusterSpecs::new(api, inventory.clusters().cache().is_none());
        Self { api: api.cloned(), inventory, specs, occupancy: Occupancy::new(api), denies }
    }
}
