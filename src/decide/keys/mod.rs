//! Labels and annotations. Each `edit` that gets past the `held_back` table is fitted into the pod and listed in its
//! `markers`, and the pod's `record` says which keys are protected. `drift` later reads both to compare a running pod with
//! what it would get now, and `hold` says which differences must stay.

pub mod creator;
pub mod drift;
pub mod edit;
pub mod held_back;
pub mod hold;
pub mod label_value;
pub mod markers;
pub mod owner_labels;
pub mod record;
pub mod state;

pub use self::{
    drift::{Change, Drift},
    edit::{Edit, Edits, Holder, Reason, Skip, Source},
    hold::Limits,
    markers::AnnotationBudget,
    record::{Claim, Record},
    state::KeyState,
};
