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
pub mod reader;
pub mod registration;

pub mod shared_calls;
pub mod throttle;
pub mod watch;

pub use self::{
    access::Right,
    api_error::ApiError,
    api_server::{ApiServer, Query},
    cache::Cache,
    changes::{Changes, Journal},
    events::Events,
    reader::{Found, ObjectRef, Reader, Record, Records},
    shared_calls::SharedCalls,
    throttle::{Backoff, Throttle},
};

#[cfg(test)]
pub mod fake;
