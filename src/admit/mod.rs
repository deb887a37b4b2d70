//! The one admission routine. `pod` looks up a pod's context and its `gang`, and gives its plan, and `group` plans its PodGroup; the webhook,
//! `preview`, `explain`, `audit` and `sync` all go through it. `ray_object` runs it for the pods that a Ray object will
//! have, and `running` for a pod that exists already.

pub mod admitter;
mod gang;
pub mod group;
pub mod pod;
pub mod ray_object;
pub mod running;

pub use self::{
    admitter::Admitter,
    pod::{Admitted, ExpectedChain, SharedFacts},
    running::{Comparison, Purpose},
};
