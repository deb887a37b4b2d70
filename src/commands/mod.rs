//! What the commands find out, for `cli` to print. `preview` runs the admission routine over files; `explain` and
//! `audit` run it over a cluster that `live` has read once. `doctor` sends a dry-run pod through the real webhook,
//! and `usage` adds up one list of pods.

pub mod adoption;
pub mod audit;
pub mod doctor;
pub mod explain;
pub mod installation;
pub mod live;
pub mod preview;
pub mod usage;
