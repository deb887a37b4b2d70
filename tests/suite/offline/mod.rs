//! The binary with no cluster.

mod bad_requests;
mod explain;
mod files;
mod preview;
mod replies;
mod start_up;
mod tls;
