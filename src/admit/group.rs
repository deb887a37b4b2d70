//! Plans a cluster's group, and checks that policies and kinds can work as they are written.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use futures::future::join_all;

use super::Admitter;
use crate::decide::{GangFacts, GangRequest, GroupSpec, NO_CREATOR, Policy, PolicySet};
use crate::model::{ParentKind, Schedule, Scheduler, chain, syntax};
use crate::sources::{GroupError, ObjectRef, Search, pod_groups::queues::unless_forbidden};

impl Admitter {
    pub async fn plan_group(&self, request: GangRequest<'_>, search: Search<'_>) -> Result<GroupSpec, GroupError> {
        let spec = request.spec;
        if let Some(reason) = spec.at_rest {
            return Err(GroupError::AtRest(reason));
        }
        let mut warnings = Vec::new();
        let namespace = match self.inventory.namespace(search).await {
            // With policies, whose selectors need it, the pod's own look-up has failed first.
            Err(error) if error.has_code(403) => {
                warnings.push(
                    "raystamp has no right to read the Namespace, so any queue that the Namespace names is not used"
                        .to_owned(),
                );
                None
            }
            found => Some(found?),
        };
        let mut overheads = HashMap::new();
        let classes: BTreeSet<&str> =
            spec.templates.iter().flatten().map(|template| &*template.runtime_class).collect();
        for name in classes.into_iter().filter(|name| syntax::is_object_name(name)) {
            match unless_forbidden(self.inventory.runtime_classes.find(ObjectRef::named("", name), search).await)? {
                Some(class) => overheads.extend(class.map(|class| (name, class))),
                None => warnings.push(format!(
                    "raystamp has no right to read the RuntimeClass {name}, so its overhead is not counted"
                )),
            }
        }
        let mut appwrapper = None;
        if request.format.grouping.reads_appwrapper
            && let Some(name) = chain::appwrapper(request.chain)
        {
            match unless_forbidden(self.inventory.appwrapper(name, search).await)? {
                Some(found) => appwrapper = found,
                None => warnings
                    .push("raystamp has no right to read the AppWrapper, so its settings are not used".to_owned()),
            }
        }
        let (settings, namespace, overheads) = (&self.inventory.settings, namespace.as_deref(), &overheads);
        let facts = GangFacts { request, settings, namespace, appwrapper: appwrapper.as_deref(), overheads };
        let mut group = facts.plan_group()?;
        group.warnings.extend(warnings);
        Ok(group)
    }

    /// A line for each kind that is turned on and is not there.
    pub async fn check_kinds(&self, search: Search<'_>) -> Vec<String> {
        let check = async |kind: &ParentKind| {
            let is_missing = matches!(self.inventory.parents(*kind).is_served(search.deadline).await, Ok(false));
            let (name, resource) = (kind.declared_name()?, kind.resource);
            is_missing.then(|| {
                format!(
                    "the parent kind {name} is turned on, but the cluster has no {} in {}",
                    resource.name,
                    resource.api_version()
                )
            })
        };
        join_all(self.inventory.settings.parent_kinds.iter().map(check)).await.into_iter().flatten().collect()
    }

    /// A line for each policy that has a fault, or whose scheduler or queue is not there for it.
    pub async fn check_policies(&self, policies: &PolicySet, search: Search<'_>) -> Vec<String> {
        let complaint =
            |policy: &Arc<Policy>| Some(format!("RayPodPolicy {} is invalid: {}", policy.name, policy.complaint()?));
        let mut warnings: Vec<String> = policies.faulty().filter_map(complaint).collect();
        if !self.inventory.settings.record_creator {
            let needy = policies.enforced().filter(|policy| policy.derives_creator());
            warnings.extend(needy.map(|policy| format!("RayPodPolicy {}: {NO_CREATOR}", policy.name)));
        }
        let installed =
            join_all(Scheduler::all().map(|scheduler| self.inventory.is_installed(scheduler, search))).await;
        for policy in policies.enforced() {
            for (scheduler, is_installed) in Scheduler::all().zip(&installed) {
                let queue = policy.queue(scheduler);
                let cause = match queue {
                    None if policy.schedule(scheduler) != Some(Schedule::Always) => None,
                    _ if matches!(is_installed, Ok(false)) => Some("it is not installed".to_owned()),
                    Some(queue) => {
                        self.inventory.check_queue(scheduler, queue, search).await.err().map(|error| error.to_string())
                    }
                    None => None,
                };
                let Some(cause) = cause else { continue };
                warnings.push(format!("RayPodPolicy {} asks for {}, but {cause}", policy.name, scheduler.name()));
            }
        }
        warnings
    }
}
