//! RayPodPolicies. `compile` turns a stored policy, once, into `rules` and `key_rules`, less its `faults`. For each pod,
//! `selection` picks the policies that apply from those that `label_index` finds, `offers` gathers the values that they
//! and the chain have for it, `precedence` picks one for each key, and `require` checks the result.

mod compile;
pub mod faults;
pub mod key_rules;
mod label_index;
pub mod offers;
pub mod precedence;
pub mod require;
pub mod rules;
pub mod selection;

pub use self::{
    faults::{Faults, Invalid},
    require::{Shortfall, Shortfalls},
    rules::Policy,
    selection::{EnforcedPolicies, MatchedPolicies, PodFacts, PolicySet, Verdict},
};
