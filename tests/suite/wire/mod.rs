//! The binary behind a real kube-apiserver.

mod certificates;
mod look_ups;
mod registration;
mod stamping;
