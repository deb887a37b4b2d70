//! Gang scheduling. `scheduler` says which scheduler a pod is for, and that scheduler's file (`volcano`, `kai`) gives
//! the pod its `membership` and its edits. Where raystamp makes a Volcano group, `group_spec` draws it up from
//! `group_size` and `group_settings`, and `upkeep` says what becomes of it later. `pending` reads why a pod still waits.

pub mod group_settings;
pub mod group_size;
pub mod group_spec;
pub mod kai;
pub mod membership;
pub mod pending;
pub mod scheduler;
pub mod upkeep;
pub mod volcano;
