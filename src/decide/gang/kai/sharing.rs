//! How KAI lets pods share a GPU. It gives them no request for one.

use crate::model::{Pod, Quantity, StringMapExt};

pub const FRACTION: &str = "gpu-fraction";
pub const MEMORY: &str = "gpu-memory";
const DEVICES: &str = "gpu-fraction-num-devices";
const RESERVATIONS: &str = "kai-resource-reservation";

/// An error says what such pods do that can't be counted.
pub fn gpu_fraction(pod: &Pod) -> Result<Quantity, &'static str> {
    let annotation = |key: &str| pod.metadata.annotations.value(key);
    if pod.scheduler() != Some(super::keys::SCHEDULER) {
        return Ok(Quantity::default());
    }
    let Some(fraction) = annotation(FRACTION) else {
        return annotation(MEMORY)
            .map_or(Ok(Quantity::default()), |_| Err("share GPUs by gpu-memory, which is not counted in cards"));
    };
    let count = || fraction.parse::<Quantity>().ok()?.times(annotation(DEVICES).map_or(Ok(1), str::parse).ok()?).ok();
    count().ok_or("have a gpu-fraction that is not a number, and is not counted")
}

/// KAI holds each shared card with a pod of its own, and the fractions count that card already.
pub fn only_reserves_gpu(pod: &Pod) -> bool {
    pod.metadata.namespace == RESERVATIONS
}
