//! The binary behind a real kube-apiserver.

mod bill;
mod callers;
mod cost_labels;
mod creators;
mod explain;
mod faulty_policies;
pub mod gangs;
mod held_back;
mod other_operators;
mod outage;
mod own_account;
mod policies;
mod protected_keys;
mod require;
mod slow;
mod stamping;
mod sync;
mod usage;
