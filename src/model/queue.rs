//! A gang scheduler's queue, and a RuntimeClass: the cluster-wide objects that a gang depends on.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Object, Resources, requests};

#[derive(Debug, PartialEq, Eq)]
pub struct Queue {
    pub name: String,
    pub parent: Option<String>,
    /// Its state, if that is one in which it takes no group.
    pub closed_state: Option<String>,
}

pub struct QueueUsage {
    pub name: String,
    pub parent: Option<String>,
    pub state: Option<String>,
    /// Has no entry for a resource that it doesn't limit.
    pub capability: Resources,
    pub allocated: Resources,
    /// What no other queue may use.
    pub guarantee: Resources,
    /// Whether its own status says so.
    pub has_children: bool,
}

impl From<QueueUsage> for Queue {
    fn from(QueueUsage { name, parent, state, .. }: QueueUsage) -> Self {
        Self { name, parent, closed_state: state.filter(|state| state != "Open") }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct RuntimeClass {
    pub overhead: Resources,
}

impl RuntimeClass {
    pub fn new(object: Object) -> Self {
        Self { overhead: object.overhead.map(|overhead| requests::lenient(&overhead.pod_fixed)).unwrap_or_default() }
    }
}

/// Why a queue can't take a group.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, thiserror::Error)]
pub enum QueueFault {
    // The text may be anything, so it is not quoted.
    #[error("the value that is given as its queue is not a valid name for a Queue")]
    Misnamed,
    #[error("the queue {0} does not exist")]
    Missing(String),
    #[error("the queue {0} is {1}")]
    NotOpen(String, String),
    #[error("the queue {0} is below the queue {1}, which does not exist")]
    Orphan(String, String),
    /// Under Volcano's capacity plugin, one such group stops all scheduling.
    #[error("the queue {0} is not a leaf, and only a queue with no children takes groups")]
    NotLeaf(String),
}

impl QueueFault {
    /// `queue` is the one called `name`, if it is known, and `others` are all that are known.
    pub fn of(name: &str, queue: Option<&Queue>, others: &[Arc<Queue>]) -> Option<Self> {
        if others.iter().any(|other| other.parent.as_deref() == Some(name)) {
            return Some(Self::NotLeaf(name.to_owned()));
        }
        Some(Self::NotOpen(name.to_owned(), queue?.closed_state.clone()?))
    }

    /// `all` must be every queue.
    pub fn of_ancestors(queue: &Queue, all: &[Arc<Queue>]) -> Option<Self> {
        let mut parent = queue.parent.as_deref()?;
        // The bound ends a walk round a circle of parents.
        for _ in all {
            let Some(found) = all.iter().find(|other| other.name == parent) else {
                return Some(Self::Orphan(queue.name.clone(), parent.to_owned()));
            };
            parent = found.parent.as_deref()?;
        }
        None
    }
}
