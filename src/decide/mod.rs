//! Decisions. Plain functions over plain data: no client, clock or metrics.

pub mod blueprint;
pub mod choice;
pub mod context;
pub mod demand;
pub mod drift;
pub mod gang;
pub mod ledger;
pub mod owned;
pub mod patch;
pub mod pending;
pub mod pki;
pub mod plan;
pub mod policy;
pub mod probe;
pub mod prospects;
pub mod protected;
pub mod prune;
pub mod rehearsal;
pub mod report;
pub mod require;
pub mod review;
pub mod rotation;
pub mod validation;

#[cfg(test)]
mod tests;
