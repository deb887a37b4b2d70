//! The binary behind a real kube-apiserver.

mod certificates;
mod gangs;
mod look_ups;
mod policies;
mod recipes;
mod registration;
mod require;
mod sample_sizes;
mod stamping;
