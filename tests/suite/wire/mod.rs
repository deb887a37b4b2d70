//! The binary behind a real kube-apiserver.

mod cost_labels;
mod faulty_policies;
mod gang_queues;
mod gangs;
mod kai;
mod mending;
mod policies;
mod recipes;
mod registration;
mod require;
mod slow;
mod stamping;
mod tenants;
mod waiting;
