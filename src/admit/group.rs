//! Draws up a cluster's group, and sees that it exists in a queue that can take it.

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
        policy::{rules::Policy, selection::PolicySet},
    },
    model::{
        cluster_spec::ClusterSpec,
        parent::Parent,
        pod_group::{Manager, PodGroup},
        policy::{Schedule, Scheduler},
        syntax,
    },
    sources::{
        inventory::search::Search,
        kube::cache::ObjectRef,
        pod_groups::{error::GroupError, queues::unless_forbidden, writer::Writes},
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
        let (has_volcano, has_kai) = tokio::join!(
            self.inventory.groups.is_served(search.deadline),
            self.inventory.kai_queues.is_served(search.deadline)
        );
        for policy in policies.enforced() {
            for scheduler in [Scheduler::Volcano, Scheduler::Kai] {
                let queue = policy.queue(scheduler);
                let cause = match queue {
                    None if policy.schedule(scheduler) != Some(Schedule::Always) => None,
                    _ if !scheduler.pick(has_volcano, has_kai) => Some("it is not installed".to_owned()),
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

    /// Makes the group, or takes over the one that Volcano made. Returns that one if it has started, and so is left alone.
    pub async fn establish(
        &self,
        cluster: &Arc<Parent>,
        spec: &Arc<GroupSpec>,
        mut existing: Option<Arc<PodGroup>>,
        search: Search<'_>,
        writes: Writes,
    ) -> Result<Option<PodGroup>, GroupError> {
        let usable = self.inventory.check_queue(Scheduler::Volcano, spec.fields.queue_name(), search).await;
        if existing.is_none() {
            usable.clone()?;
            existing = self.writer.create(cluster, spec, search, writes).await?;
        }
        let Some(group) = existing.filter(|group| matches!(group.manager, Manager::Nobody(_))) else { return Ok(None) };
        if writes != Writes::Real {
            return usable.map(|()| None);
        } else if group.has_started || self.writer.has_placed_pod(&group).await? {
            return Ok(Some(PodGroup { has_started: true, ..(*group).clone() }));
        }
        match usable {
            Ok(()) if group.fields.queue_name() == spec.fields.queue_name() => {
                self.writer.adopt(cluster, &group, spec).await?
            }
            Err(error @ GroupError::Api(_)) => return Err(error),
            // Its pods must not start in the wrong queue meanwhile.
            usable => {
                self.writer.release(Some(cluster), &group, "it is not in a queue where the gang belongs").await?;
                usable?;
                self.writer.create(cluster, spec, search, writes).await?;
            }
        }
        Ok(None)
    }
}
