//! A Kubernetes admission webhook that gives Ray pods cost labels, their parents' annotations and a Volcano or KAI
//! gang, and says why a Ray job is stuck.
//!
//! ```text
//! review bytes -> pod -> look up its context -> plan -> JSON Patch
//! ```
//!
//! Each layer uses only those before it: `model` (vocabulary), `decide` (pure decisions), `sources` (the API server
//! and files), `admit` (the one admission routine), `gather` (the snapshots that explanations rest on), `services` and
//! `commands` (their callers), `cli` (wiring).
//! The command line is the product's interface; [`run`] is the whole Rust one.

#![cfg_attr(
    not(test),
    deny(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing, clippy::string_slice)
)]

mod admit;
mod cli;
mod commands;
mod decide;
mod gather;
mod model;
mod services;
mod sources;

pub use cli::run;

#[cfg(test)]
mod generated;

#[cfg(any(test, feature = "fuzzing"))]
#[doc(hidden)]
pub mod fuzzing;
