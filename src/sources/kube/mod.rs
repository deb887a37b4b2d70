//! The client. `api_server` makes each request, with a deadline, and `lists` reads a `query` a page at a time. The
//! `throttle` paces calls, and `shares` has the namespaces take turns at it.

pub mod access;
pub mod api_error;
pub mod api_server;
pub mod connect;
pub mod events;
pub mod lists;
pub mod logs;
pub mod presence;
pub mod query;
pub mod registration;
pub mod shared_calls;
pub mod shares;
pub mod throttle;

pub use self::{
    access::Right,
    api_error::ApiError,
    api_server::ApiServer,
    events::Events,
    query::Query,
    shared_calls::SharedCalls,
    shares::FairThrottle,
    throttle::{Backoff, Throttle},
};

#[cfg(test)]
pub mod fake;
