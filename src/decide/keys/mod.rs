//! Labels and annotations. Each `edit` that gets past the `held_back` table is fitted into the pod and listed in its
//! `markers`. `drift` later reads those markers to compare a running pod with what it would get now.

pub mod creator;
pub mod drift;

pub mod label_value;

pub mod edit;
pub mod held_back;
pub mod markers;
pub mod owner_labels;
