//! The binary behind a real kube-apiserver.

mod look_ups;
mod stamping;
