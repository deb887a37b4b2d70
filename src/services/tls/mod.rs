//! The serving certificate. `files` or the `keeper` of the CA puts a key pair in `Serving`, where each handshake gets it.

pub mod files;
pub mod keeper;
pub mod serving;
