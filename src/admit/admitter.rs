//! What admission works with. It only reads: every write is a controller's.

use crate::sources::{ApiServer, FairThrottle, Inventory};

pub struct Admitter {
    /// `None` when the objects come from files.
    pub api: Option<ApiServer>,
    pub inventory: Inventory,
    pub pod_lists: FairThrottle,
    /// `--on-error deny`
    pub denies: bool,
}

impl Admitter {
    pub fn new(api: Option<&ApiServer>, inventory: Inventory, denies: bool) -> Self {
        Self { api: api.cloned(), inventory, pod_lists: FairThrottle::default(), denies }
    }
}
