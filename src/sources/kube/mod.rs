//! The API server. A `watch` feeds a `cache`, whose `index` answers look-ups while the watch is trusted. A miss is one
//! live read through `api_server`, paced by the `throttle` and shared by all who wait for it.

pub mod access;
pub mod api_error;
pub mod api_server;
pub mod cache;
pub mod changes;
pub mod connect;
pub mod events;
pub mod index;
pub mod presence;
pub mod registration;
pub mod resources;
pub mod shared_calls;
pub mod throttle;
pub mod watch;

#[cfg(test)]
pub mod fake;
