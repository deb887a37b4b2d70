//! What the leader does. A Lease doesn't fence, so each write is safe to repeat and has a precondition.

pub mod groups;
pub mod lease;
pub mod policy_status;
pub mod sync;
