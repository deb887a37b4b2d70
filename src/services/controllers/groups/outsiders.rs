//! Reports a cluster that asks for a gang and has live pods outside it, as one does that is older than its policy.

use std::collections::BTreeSet;

use super::reconcile::Reconciler;
use crate::decide::{GangRequest, Peer};
use crate::sources::{METRICS, Search, health::metrics::Counted};

impl Reconciler<'_> {
    /// `restored` are groups that are as good as the cluster's own.
    pub async fn report_outsiders(&self, request: GangRequest<'_>, restored: &[&str], split: &mut Option<Counted>) {
        let mut tried = BTreeSet::new();
        for Peer { pod, role, .. } in request.peers.iter().filter(|peer| !peer.is_member) {
            let group = self.format.group_of(pod);
            // One pod stands for those that are like it.
            if group.is_some_and(|name| restored.contains(&name))
                || !tried.insert((*role, pod.group(*role), pod.scheduler(), group))
            {
                continue;
            }
            let namespace = &*pod.metadata.namespace;
            let Some(admitted) = self.admitter.admit(pod, Some(request.chain), Search::in_memory(namespace)).await
            else {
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
                self.writer.events.warning(namespace, request.chain, "PodsOutsideGang", message);
                *split = Some(Counted::in_gauge(METRICS.split_clusters.clone()));
            }
            return;
        }
        *split = None;
    }
}
