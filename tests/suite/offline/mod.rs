//! The binary with no cluster.

mod bad_requests;
mod explain;
mod files;
mod other_operators;
mod preview;
mod replies;
mod start_up;
mod tls;
