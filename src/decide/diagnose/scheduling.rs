//! Why a pod has no node, on any scheduler.

use super::{Cause, Waiting, kai, kueue, nodes, scale_up, volcano};
use crate::model::Scheduler;

pub fn find(waiting: &Waiting<'_>) -> Cause {
    let found = kueue::gated(waiting.pod, waiting.snapshot).unwrap_or_else(|| match waiting.pod.gang {
        Some(Scheduler::Volcano) => volcano::find(waiting),
        Some(Scheduler::Kai) => kai::find(waiting),
        None => nodes::find(waiting.pod, waiting).unwrap_or_else(|| waiting.unknown(waiting.unscheduled_stage())),
    });
    scale_up::find(&found, waiting.unscheduled(), waiting.snapshot).unwrap_or(found)
}
