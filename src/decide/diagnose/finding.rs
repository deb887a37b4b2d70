//! What the rules make of a workload, or of a part of one.

use serde::Serialize;

use super::{Cause, PodState};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Waiting,
    Starting,
    Running,
    Failing,
    Failed,
    Succeeded,
    Deleting,
    Elsewhere,
}

pub struct Finding<'a> {
    pub state: State,
    pub cause: Option<Cause>,
    pub detail: Option<String>,
    /// The pod that it is about, and the pods of that one's cluster.
    pub pod: Option<(&'a PodState, &'a [PodState])>,
}

impl Finding<'_> {
    pub fn plain(state: State) -> Self {
        Self { state, cause: None, detail: None, pod: None }
    }

    pub fn new(state: State, cause: Cause) -> Self {
        Self { cause: Some(cause), ..Self::plain(state) }
    }

    pub fn noted(state: State, detail: impl ToString) -> Self {
        Self { detail: Some(detail.to_string()), ..Self::plain(state) }
    }
}
