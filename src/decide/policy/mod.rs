//! RayPodPolicies. A stored policy is compiled into `rules` once. For each pod, `selection` picks the policies that
//! apply, `precedence` picks one value for each key from all that offer one, and `require` checks the result.

pub mod glob;
pub mod precedence;
pub mod require;
pub mod rules;
pub mod selection;
