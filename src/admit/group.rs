//! Draws up a cluster's group, and checks that policies can work as they are written.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use super::admitter::Admitter;
use crate::{
    decide::{
        gang::{
            group_size::{OnlyPlaced, Peer},
            group_spec::{GangFacts, GroupSpec},
        },
        policy::{
            rules::{NO_CREATOR, Policy},
            selection::PolicySet,
        },
    },
    model::{
        cluster_spec::ClusterSpec,
        parent::Parent,
        policy::{Schedule, Scheduler},
        syntax,
    },
    sources::{
        inventory::search::Search,
        kube::cache::ObjectRef,
        pod_groups::{error::GroupError, queues::unless_forbidden},
    },
};

/// A cluster whose group is to be drawn up.
pub struct GangRequest<'a> {
    /// The cluster first.
    pub chain: &'a [Arc<Parent>],
    pub spec: &'a ClusterSpec,
    pub policies: &'a Arc<PolicySet>,
    pub peers: &'a [Peer<'a>],
    pub only_placed: Option<OnlyPlaced>,
}

impl Admitter {
    pub async fn draw_up(&self, request: GangRequest<'_>, search: Search<'_>) -> Result<Arc<GroupSpec>, GroupError> {
        let GangRequest { chain, spec, policies, peers, only_placed } = request;
        if let Some(reason) = spec.at_rest {
            return Err(GroupError::AtRest(reason));
        }
        let mut warnings = Vec::new();
        let namespace = match self.inventory.namespace(search).await {
            // With policies, whose selectors need it, the pod's own look-up has failed first.
            Err(error) if error.has_code(403) => {
                warnings.push("the Namespace may not be read, so a queue that it names is not used".to_owned());
                None
            }
            found => Some(found?),
        };
        let mut overheads = HashMap::new();
        let classes: BTreeSet<&str> =
            spec.templates.iter().flatten().map(|template| &*template.runtime_class).collect();
        for name in classes.into_iter().filter(|name| syntax::is_object_name(name)) {
            match unless_forbidden(search.find(&self.inventory.runtime_classes, ObjectRef::named("", name)).await)? {
                Some(class) => overheads.extend(class.map(|class| (name, class))),
                None => {
                    warnings.push(format!("the RuntimeClass {name} may not be read, so its overhead is not counted"))
                }
            }
        }
        let settings = &self.inventory.settings;
        let facts = GangFacts {
            settings,
            chain,
            spec,
            namespace: namespace.as_deref(),
            policies,
            overheads: &overheads,
            peers,
            only_placed,
        };
        let mut group = facts.draw_up()?;
        group.warnings.extend(warnings);
        Ok(Arc::new(group))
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
        let (has_volcano, has_kai) = tokio::join!(
            self.inventory.groups.is_served(search.deadline),
            self.inventory.kai_queues.is_served(search.deadline)
        );
        for policy in policies.enforced() {
            for scheduler in [Scheduler::Volcano, Scheduler::Kai] {
                let queue = policy.queue(scheduler);
                let cause = match queue {
                    None if policy.schedule(scheduler) != Some(Schedule::Always) => None,
                    _ if matches!(scheduler.pick(&has_volcano, &has_kai), Ok(false)) => {
                        Some("it is not installed".to_owned())
                    }
                    Some(queue) => {
                        self.inventory.check_queue(scheduler, queue, search).await.err().map(|error| error.to_string())
                    }
                    None => None,
                };
                warnings.extend(
                    cause.map(|cause| {
                        format!("RayPodPolicy {} asks for {}, but {cause}", policy.name, scheduler.name())
                    }),
                );
            }
        }
        warnings
    }
}
