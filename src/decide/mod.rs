//! Decisions: plain functions over plain data, with no client, clock or metrics. `plan` takes a pod, its `context` and
//! its policies. It asks `policy` which value each key gets and `gang` where the pod is scheduled, and has `keys` fit
//! the edits into the pod. `admission` turns the plan into a patch or a report. `diagnose` says why a workload waits.

pub mod admission;
pub mod certs;
pub mod context;
pub mod diagnose;
pub mod gang;
pub mod keys;
pub mod plan;
pub mod policy;

#[cfg(test)]
mod tests;
