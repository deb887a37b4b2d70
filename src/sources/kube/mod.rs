//! The API server. A `watch` feeds a `cache`, whose `index` answers look-ups while the watch is trusted. A miss is one
//! live read through `api_server`, shared by all who wait for it. The `throttle` paces reads, and `shares` has
//! the namespaces take turns at it. They share `memory` too: an object past its namespace's share is cached without
//! its keys, and read when those are needed. Of a namespace with very many objects, only some are `kept` at all.

pub mod access;
pub mod activity;
pub mod api_error;
pub mod api_server;
pub mod cache;
pub mod changes;
pub mod connect;
pub mod contact;
pub mod events;
pub mod index;
pub mod kept;
pub mod memory;
pub mod presence;
pub mod reader;
pub mod registration;
pub mod shared_calls;
pub mod shares;
pub mod throttle;
pub mod watch;

pub use self::{
    access::Right,
    api_error::ApiError,
    api_server::{ApiServer, Query},
    cache::{Asker, Cache},
    changes::{ChangedNamespaces, Changes, Journal},
    events::Events,
    reader::{Found, ObjectRef, Reader, Record, Records},
    shared_calls::SharedCalls,
    shares::FairThrottle,
    throttle::{Backoff, Throttle},
};

#[cfg(test)]
pub mod fake;
