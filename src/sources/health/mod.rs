//! The server's own state. Each part counts in `metrics` and holds a gate of `readiness`; the admin port serves both.

pub mod metrics;
pub mod readiness;

pub use self::{
    metrics::METRICS,
    readiness::{Gate, Readiness},
};
