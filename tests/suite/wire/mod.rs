//! The binary behind a real kube-apiserver.

mod bad_answers;
mod certificates;
mod cost_labels;
mod fault_run;
mod faults;
mod faulty_policies;
mod gang_queues;
mod gang_upkeep;
mod gangs;
mod heavy_objects;
mod helm;
mod kai;
mod look_ups;
mod mending;
mod monitoring;
mod policies;
mod preview;
mod recipes;
mod registration;
mod require;
mod sample_sizes;
mod stamping;
mod tenants;
mod waiting;
