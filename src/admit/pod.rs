//! Admits one pod, for the webhook or for a report.

use std::sync::Arc;

use tokio::sync::OnceCell;

use super::{Admitter, gang::Occupancy};
use crate::decide::gang::{self, choice, escape};
use crate::decide::{
    Choice, Context, GangRequest, GroupLookup, GroupSpec, MatchedPolicies, Membership, Obstacle, Peer, Plan, PodReport,
    Stage, Unapplied, plan::plan,
};
use crate::model::{GroupFields, Parent, Pod, Role};
use crate::sources::{GroupError, Search};

pub struct Admitted<'a> {
    pub pod: &'a Pod,
    pub context: Context<'a>,
    pub policies: MatchedPolicies,
    /// What raystamp's group for it should be. Only `inspect` plans it.
    pub group: Option<Arc<GroupSpec>>,
    /// On the gang's settings and queue.
    pub warnings: Vec<String>,
    denies: bool,
}

/// What is known of a pod that is yet to be made.
#[derive(Clone, Copy)]
pub struct ExpectedChain<'a> {
    pub chain: &'a [Arc<Parent>],
    pub shared: &'a SharedFacts,
}

/// What is found out once for all the pods of a cluster.
#[derive(Default)]
pub struct SharedFacts {
    group: OnceCell<Result<Arc<GroupSpec>, GroupError>>,
    occupancy: Occupancy,
}

impl Admitter {
    /// `chain` is given for a pod that is yet to be made. `None` if it is not a Ray pod.
    pub async fn admit<'a>(
        &'a self,
        pod: &'a Pod,
        chain: Option<&[Arc<Parent>]>,
        search: Search<'_>,
    ) -> Option<Admitted<'a>> {
        self.admit_with(pod, chain, &Occupancy::default(), search).await
    }

    async fn admit_with<'a>(
        &'a self,
        pod: &'a Pod,
        chain: Option<&[Arc<Parent>]>,
        occupancy: &Occupancy,
        search: Search<'_>,
    ) -> Option<Admitted<'a>> {
        let (mut context, policies) = self.inventory.context(pod, chain, search).await?;
        self.look_up_gang(pod, &mut context, &policies, occupancy, search).await;
        let warnings = Vec::from_iter(self.check_left_queue(pod, &context, &policies.enforced, search).await);
        Some(Admitted { pod, context, policies, group: None, warnings, denies: self.denies })
    }

    /// Like `admit`, and also finds what the leader will make of the pod's group.
    pub async fn inspect<'a>(
        &'a self,
        pod: &'a Pod,
        expected_chain: Option<ExpectedChain<'_>>,
        search: Search<'_>,
    ) -> Option<Admitted<'a>> {
        let own = SharedFacts::default();
        let (chain, shared) = expected_chain.map_or((None, &own), |known| (Some(known.chain), known.shared));
        let mut admitted = self.admit_with(pod, chain, &shared.occupancy, search).await?;
        if let Err(error) = self.describe_group(&mut admitted, shared, search).await {
            admitted.context.group = GroupLookup::Unavailable;
            admitted.context.obstacles.push(Obstacle::NoGroup { cause: error.to_string() });
        }
        Some(admitted)
    }

    /// An error says why the group can't be made now.
    async fn describe_group(
        &self,
        admitted: &mut Admitted<'_>,
        shared: &SharedFacts,
        search: Search<'_>,
    ) -> Result<(), GroupError> {
        let Admitted { pod, context, policies, .. } = &*admitted;
        let Some(cluster) = context.chain.first() else { return Ok(()) };
        let Choice::Gang(scheduler, _) = choice::for_pod(pod, context, &policies.enforced) else { return Ok(()) };
        let format = &gang::backend(scheduler).groups;
        let plan = admitted.plan();
        let exists = match (&plan.gang.membership, &context.group) {
            (Membership::Create(_) | Membership::Adopt(_), _) => false,
            (Membership::Join(_), GroupLookup::Found(group)) if group.is_ours() => true,
            _ => return Ok(()),
        };
        let task = plan.edits.value(&pod.metadata, format.task_fields.0, format.task_key).or(format.task_of(pod));
        let peers = &[Peer { pod, role: context.role, is_member: true, task }];
        let (chain, policies) = (&*context.chain, &policies.all);
        let stage = match &context.group {
            GroupLookup::Found(group) if exists && pod.is_stored() => Stage::Stored(&group.fields.size),
            _ => Stage::NEW,
        };
        let plan_group = async || {
            let spec = cluster.spec.as_ref().ok_or(GroupError::AtRest("its cluster is gone"))?;
            let request =
                GangRequest { format, chain, spec, policies, peers, stage, may_evict: false, restored_name: None };
            self.plan_group(request, search).await.map(Arc::new)
        };
        let spec = match shared.group.get_or_init(plan_group).await.clone() {
            Err(_) if exists => return Ok(()),
            planned => planned?,
        };
        admitted.warnings.extend(spec.warnings.clone());
        admitted.group = Some(Arc::clone(&spec));
        if exists {
            return Ok(());
        }
        self.inventory.check_queue(scheduler, spec.fields.queue_name(), search).await
    }
}

impl Admitted<'_> {
    pub fn plan(&self) -> Plan<'_> {
        plan(self.pod, &self.context, &self.policies.enforced)
    }

    pub fn refusal(&self) -> Option<&Obstacle> {
        // A cleanup pod that can't start leaves its cluster stuck in deletion.
        self.context
            .obstacles
            .iter()
            .find(|obstacle| self.denies && obstacle.is_error() && self.context.role != Role::Cleanup)
    }

    pub fn policy_refusal(&self, plan: &Plan<'_>) -> Option<String> {
        escape::pod_refusal(self.pod, &plan.gang, &self.context, &self.policies.enforced)
    }

    pub fn unapplied(&self, plan: &Plan<'_>) -> Option<Unapplied> {
        plan.gang.unapplied(self.pod, &self.context, &self.policies.enforced)
    }

    /// That raystamp's group is in another queue than the one which the cluster now asks for.
    pub fn queue_difference(&self) -> Option<String> {
        let GroupLookup::Found(stored) = &self.context.group else { return None };
        let [has, wants] = [&stored.fields, &self.group.as_ref()?.fields].map(GroupFields::queue_name);
        (has != wants && stored.is_ours())
            .then(|| format!("its gang is in the queue {has}, and a new one would go to {wants}"))
    }

    /// `whole` adds every field of the group.
    pub fn report(&self, whole: bool) -> PodReport {
        let mut report = PodReport::new(self.pod, &self.context, &self.policies, &self.plan());
        let is_made = !matches!(self.context.group, GroupLookup::Unavailable);
        self.group.iter().for_each(|group| report.gang.describe(group, whole && is_made));
        if whole {
            report.warnings.extend(self.warnings.clone());
        }
        report.warnings.extend(self.queue_difference());
        report
    }
}
