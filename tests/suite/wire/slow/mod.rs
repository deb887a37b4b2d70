//! Tests that inject faults, make load, run many commands or wait out real timers.
//! `scripts/test --quick` leaves out every module of this name.

mod admission_recipes;
mod bad_answers;
mod certificates;
mod crowded;
mod every_namespace;
mod fault_run;
mod faults;
mod fixing;
mod gang_caps;
mod gang_floor;
mod gang_life;
mod gang_moves;
mod gang_queues;
mod gang_upkeep;
mod heavy_objects;
mod helm;
mod kai;
mod look_ups;
mod monitoring;
mod month;
mod neighbours;
mod pilot;
mod preview;
mod readme;
mod recipes;
mod registration;
mod sample_sizes;
mod states;
pub mod status_events;
mod tenants;
