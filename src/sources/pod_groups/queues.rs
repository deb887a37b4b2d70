//! Whether a queue can take a group. The scheduler's own webhook checks less, and may be off.

use super::GroupError;
use crate::decide::gang;
use crate::model::{QueueFault, Scheduler, syntax};
use crate::sources::store::{ObjectRef, Search};
use crate::sources::{inventory::Inventory, kube::ApiError};

impl Inventory {
    /// What this account may not read is taken to be sound, and so is a queue that files don't hold.
    pub async fn check_queue(&self, scheduler: Scheduler, name: &str, search: Search<'_>) -> Result<(), GroupError> {
        if !syntax::is_object_name(name) {
            return Err(QueueFault::Misnamed.into());
        }
        let format = &gang::backend(scheduler).groups;
        if format.root_queue == Some(name) {
            return Err(QueueFault::NotLeaf(name.to_owned()).into());
        }
        let queues = &self.of(scheduler).queues;
        let Some(found) = unless_forbidden(queues.find(ObjectRef::named("", name), search).await)? else {
            return Ok(());
        };
        let all = unless_forbidden(queues.all(search.deadline).await)?;
        if let Some(fault) = QueueFault::of(name, found.as_deref(), all.as_deref().unwrap_or_default()) {
            return Err(fault.into());
        }
        // A scheduler with a root queue lets no queue lose its parent.
        if let (Some(queue), Some(all), None, false) = (&found, &all, format.root_queue, self.is_from_files)
            && let Some(fault) = QueueFault::of_ancestors(queue, all)
        {
            return Err(fault.into());
        }
        let is_built_in = format.root_queue.is_some() && format.default_queue == name;
        let must_exist = !self.is_from_files && !is_built_in;
        if found.is_none() && must_exist && queues.is_served(search.deadline).await? {
            return Err(QueueFault::Missing(name.to_owned()).into());
        }
        Ok(())
    }
}

pub fn unless_forbidden<T>(read: Result<T, ApiError>) -> Result<Option<T>, ApiError> {
    match read {
        Err(error) if error.has_code(403) => Ok(None),
        read => read.map(Some),
    }
}
