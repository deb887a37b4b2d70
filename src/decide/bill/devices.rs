//! The devices that DRA has allocated to each ResourceClaim.

use std::collections::HashMap;

use serde::Deserialize;

use crate::model::{Object, metadata::part, text::as_name};

/// By namespace and name. A claim that is not allocated has no entry.
#[derive(Default)]
pub struct Claims(HashMap<(String, String), Vec<Device>>);

#[derive(Default, Deserialize, PartialEq, Eq, Hash)]
#[serde(default)]
pub struct Device {
    driver: String,
    pool: String,
    device: String,
}

#[derive(Default, Deserialize)]
struct Status {
    allocation: Option<Allocation>,
}

#[derive(Deserialize)]
struct Allocation {
    #[serde(default)]
    devices: Devices,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Devices {
    results: Vec<Allocated>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Allocated {
    #[serde(flatten)]
    device: Device,
    /// Such a claim looks at a device, and doesn't hold it.
    admin_access: Option<bool>,
}

impl Claims {
    pub fn add(&mut self, claim: Object) {
        let Some(allocation) = part(&claim.status).ok().and_then(|status: Status| status.allocation) else { return };
        let held = allocation.devices.results.into_iter().filter(|result| result.admin_access != Some(true));
        self.0.insert((claim.metadata.namespace, claim.metadata.name), held.map(|result| result.device).collect());
    }

    pub fn devices(&self, namespace: &str, name: &str) -> Option<&[Device]> {
        self.0.get(&(namespace.to_owned(), name.to_owned())).map(Vec::as_slice)
    }
}

impl Device {
    /// `None` for a whole GPU. The vendors' drivers are `gpu.nvidia.com`, `gpu.amd.com` and `gpu.intel.com`.
    pub fn other_kind(&self) -> Option<String> {
        if self.driver.split('.').next() != Some("gpu") {
            return Some(format!("devices of the driver {}", as_name(&self.driver)));
        }
        self.device.contains("mig").then(|| "MIG slices".to_owned())
    }
}
