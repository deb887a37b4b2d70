//! Reports a cluster that asks for a gang and has live pods outside it, as one does that is older than its policy.

use std::{collections::BTreeSet, sync::Arc};

use super::reconciler::{Gang, Reconciler};
use crate::decide::{Peer, PodFacts, PolicySet, gang::choice};
use crate::model::{Parent, Role, Schedule};
use crate::sources::{METRICS, ObjectRef, Search, health::metrics::Counted};

impl Reconciler<'_> {
    /// Whether a label or a policy may send the cluster's pods to this scheduler, or choose their queue there.
    pub fn may_be_asked_for(&self, chain: &[Arc<Parent>], policies: &PolicySet) -> bool {
        let (inventory, scheduler) = (&self.admitter.inventory, self.format.scheduler);
        let Some(cluster) = chain.first() else { return false };
        let namespace = inventory.namespaces.held(ObjectRef::named("", &cluster.namespace));
        let subject =
            PodFacts { role: Role::Head, group: None, parent: Some(cluster), namespace: namespace.as_deref() };
        choice::asked_for(chain, &inventory.settings).is_some_and(|(asked, _)| asked == scheduler)
            || policies
                .for_cluster(subject)
                .any(|policy| policy.schedule(scheduler) == Some(Schedule::Always) || policy.queue(scheduler).is_some())
    }

    /// `groups` are the cluster's own, and those that are as good.
    pub async fn report_outsiders(&self, gang: &Gang<'_>, groups: &[&str], split: &mut Option<Counted>) {
        let mut tried = BTreeSet::new();
        for Peer { pod, role, .. } in &self.peers(gang, "") {
            let group = self.format.group_of(pod);
            // One pod stands for those that are like it.
            if group.is_some_and(|name| groups.contains(&name))
                || !tried.insert((*role, pod.group(*role), pod.scheduler(), group))
            {
                continue;
            }
            let namespace = &*pod.metadata.namespace;
            let Some(admitted) = self.admitter.admit(pod, Some(gang.chain), Search::patient(namespace)).await else {
                continue;
            };
            let plan = admitted.plan();
            let wanted = admitted.policies.enforced.forced().map(|(forced, _)| forced).or(plan.gang.scheduler);
            let cause = match admitted.unapplied(&plan) {
                _ if wanted != Some(self.format.scheduler) => continue,
                Some(unapplied) => unapplied.to_string(),
                None if plan.gang.move_to.is_some() => {
                    "it is on the default scheduler, and only a new pod can join".to_owned()
                }
                None => continue,
            };
            if split.is_none() {
                let message = format!("The pod {} runs outside the cluster's gang: {cause}", pod.metadata.name);
                self.writer.events.warning(namespace, gang.chain, "PodsOutsideGang", message);
                *split = Some(Counted::in_gauge(METRICS.split_clusters.clone()));
            }
            return;
        }
        *split = None;
    }
}
