//! The binary behind a real kube-apiserver.

mod certificates;
mod gangs;
mod look_ups;
mod registration;
mod sample_sizes;
mod stamping;
