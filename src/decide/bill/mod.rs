//! The one count of who holds what, for `usage` and for the leader's gauge. Each pod is read into a `holding`, and the
//! `ledger` adds those up, with the `devices` of their claims and only the labels that it can `trust`.

mod devices;
mod holding;
mod ledger;
mod trust;

pub use self::{
    devices::Claims,
    holding::Holding,
    ledger::{BY_NAMESPACE, Bill, Row, Sum},
    trust::Trust,
};
