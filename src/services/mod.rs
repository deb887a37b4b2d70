//! What `serve` runs. The `listener` takes connections with the certificate of `tls`, and hands requests to the
//! `webhook` or to `admin`. The leader also runs the `controllers`. None of them uses another; `cli` joins them.

pub mod admin;
pub mod controllers;
pub mod listener;
pub mod tls;
pub mod webhook;
