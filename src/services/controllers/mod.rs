//! What the leader does. The replica that holds the `lease` hears of changes from the stores, compares, and writes groups,
//! pods, events and policies' statuses. A Lease doesn't fence, so each write is safe to repeat and has a precondition.

mod conflicts;
pub mod groups;
pub mod lease;
pub mod pod_events;
pub mod policy_status;
pub mod status_events;
pub mod sync;
mod turns;
pub mod usage_gauge;
mod work_queue;

#[cfg(test)]
mod tests;
