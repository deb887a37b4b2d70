//! Decisions. Plain functions over plain data: no client, clock or metrics.

pub mod blueprint;
pub mod choice;
pub mod context;
pub mod demand;
pub mod gang;
pub mod ledger;
pub mod owned;
pub mod patch;
pub mod pki;
pub mod plan;
pub mod probe;
pub mod protected;
pub mod review;
pub mod rotation;

#[cfg(test)]
mod tests;
