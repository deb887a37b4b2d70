//! Where facts come from (the API server, files) and where the server's own state goes (metrics,
//! readiness).

pub mod api;
pub mod cache;
pub mod changes;
pub mod connect;
mod events;
mod flights;
pub mod group_writer;
pub mod inventory;
pub mod manifests;
pub mod metrics;
pub mod policies;
pub mod ray_pods;
pub mod readiness;
pub mod registration;
pub mod resources;
pub mod throttle;
pub mod watch;
