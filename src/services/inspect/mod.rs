//! What the `preview`, `explain` and `audit` commands find out. Each calls the webhook's own `plan`.

pub mod audit;
pub mod explain;
mod history;
mod live;
pub mod preview;

pub use live::{InspectError, Live};
