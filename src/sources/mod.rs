//! Where facts come from (the API server, files) and where the server's own state goes (metrics,
//! readiness).

pub mod api;
pub mod cache;
pub mod connect;
mod flights;
pub mod inventory;
pub mod manifests;
pub mod metrics;
pub mod readiness;
pub mod resources;
pub mod throttle;
pub mod watch;
