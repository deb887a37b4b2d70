//! Admits one pod, really or as a trial.

use std::sync::Arc;

use tokio::{sync::OnceCell, time::timeout_at};

use super::{admitter::Admitter, group::GangRequest};
use crate::{
    decide::{
        admission::report::PodReport,
        context::{Context, GroupLookup, Obstacle},
        gang::{
            group_size::Peer,
            group_spec::GroupSpec,
            membership::{Membership, Unapplied},
            scheduler::{self, Choice},
            volcano,
        },
        plan::{Plan, plan},
        policy::selection::Selected,
    },
    model::{
        metadata::Field,
        names,
        parent::Parent,
        pod::Pod,
        pod_group::{GroupFields, Manager},
        policy::Scheduler,
        role::Role,
    },
    sources::{
        inventory::search::Search,
        kube::api_error::ApiError,
        pod_groups::{error::GroupError, writer::Writes},
    },
};

pub struct Admitted<'a> {
    pub pod: &'a Pod<'a>,
    pub context: Context<'a>,
    pub policies: Selected,
    /// What raystamp's group for it should be. Left out where a real admission has no need of it.
    pub group: Option<Arc<GroupSpec>>,
    /// On the gang's settings and queue.
    pub warnings: Vec<String>,
    denies: bool,
}

/// What is known of a pod that is yet to be made.
#[derive(Clone, Copy)]
pub struct Foreseen<'a> {
    pub chain: &'a [Arc<Parent>],
    /// Shared by the pods of one cluster, whose group is drawn up once.
    pub group: &'a OnceCell<Result<Arc<GroupSpec>, GroupError>>,
}

impl Admitter {
    /// `None` if it is not a Ray pod.
    pub async fn admit<'a>(
        &'a self,
        pod: &'a Pod<'a>,
        foreseen: Option<Foreseen<'_>>,
        search: Search<'_>,
        writes: Writes,
    ) -> Option<Admitted<'a>> {
        let (context, policies) = self.inventory.context(pod, foreseen.map(|known| known.chain), search).await?;
        let mut admitted = Admitted { pod, context, policies, group: None, warnings: Vec::new(), denies: self.denies };
        match scheduler::for_pod(pod, &admitted.context, &admitted.policies.enforced) {
            Choice::Neither(_) => {}
            Choice::Gang(Scheduler::Kai, _) => self.admit_to_kai(&mut admitted, search).await,
            Choice::Gang(Scheduler::Volcano, move_to) => {
                // A pod that is on Volcano and in a group of its own choice stays there, whatever a read would say.
                let named = pod.metadata.annotations.filled(names::GROUP_NAME);
                let is_settled = move_to.is_none()
                    && named.is_some()
                    && volcano::our_group(&admitted.context).ok().as_deref() != named;
                self.inventory
                    .find_group(pod, &mut admitted.context, if is_settled { search.without_reads() } else { search })
                    .await;
                if let Err(error) = self.admit_to_volcano(&mut admitted, foreseen, search, writes).await {
                    admitted.group.take_if(|_| !matches!(error, GroupError::Queue(_)));
                    self.lose_group(&mut admitted.context, &error, search, writes);
                }
            }
        }
        Some(admitted)
    }

    async fn admit_to_kai(&self, admitted: &mut Admitted<'_>, search: Search<'_>) {
        admitted.context.has_kai = self.inventory.kai_queues.is_served(search.deadline).await;
        // KAI holds such a pod by itself.
        if let Membership::Kai(Some(queue)) = admitted.plan().gang.membership
            && let Err(GroupError::Queue(fault)) = self.inventory.check_queue(Scheduler::Kai, queue, search).await
        {
            admitted.warnings.push(format!("KAI will not start it: {fault}"));
        }
    }

    async fn admit_to_volcano(
        &self,
        admitted: &mut Admitted<'_>,
        foreseen: Option<Foreseen<'_>>,
        search: Search<'_>,
        writes: Writes,
    ) -> Result<(), GroupError> {
        let existing =
            if let GroupLookup::Found(group) = &admitted.context.group { Some(Arc::clone(group)) } else { None };
        let is_ours = existing.as_ref().is_some_and(|group| matches!(group.manager, Manager::Us(_)));
        // The pods of a gang that runs cost no more than this.
        if is_ours && writes != Writes::None {
            return Ok(());
        }
        let plan = admitted.plan();
        let establishes = matches!(plan.gang.membership, Membership::Create(_) | Membership::Adopt(_));
        let needs_volcano = existing.is_none()
            && (establishes || plan.gang.move_to.is_some() || matches!(plan.gang.membership, Membership::Wait(_)));
        if needs_volcano && !self.inventory.groups.is_served(search.deadline).await {
            return Err(GroupError::NoVolcano);
        }
        let Admitted { pod, context, policies, .. } = &*admitted;
        let describes = is_ours && matches!(plan.gang.membership, Membership::Join(_));
        let Some(cluster) =
            context.chain.first().filter(|_| (establishes || describes) && admitted.refusal().is_none())
        else {
            return Ok(());
        };
        let peers = [Peer {
            pod,
            role: context.role,
            is_member: true,
            task: plan.edits.value(&pod.metadata, Field::Annotation, names::TASK_SPEC),
        }];
        let draw_up = async || {
            let spec = self.specs.get(cluster, None, search).await?;
            let request = GangRequest {
                chain: &context.chain,
                spec: &spec,
                policies: &policies.all,
                peers: &peers,
                only_placed: None,
            };
            self.draw_up(request, search).await
        };
        let spec = match foreseen {
            Some(Foreseen { group, .. }) => group.get_or_init(draw_up).await.clone(),
            None => draw_up().await,
        };
        if describes {
            admitted.warnings.extend(spec.iter().flat_map(|spec| spec.warnings.clone()));
            admitted.group = spec.ok();
            return Ok(());
        }
        let spec = spec?;
        let established = timeout_at(search.deadline, self.establish(cluster, &spec, existing, search, writes)).await;
        admitted.warnings.extend(spec.warnings.clone());
        admitted.group = Some(spec);
        if let Some(started) = established.map_err(|_| ApiError::Timeout)?? {
            admitted.context.group = GroupLookup::Found(Arc::new(started));
            admitted.group = None;
        }
        Ok(())
    }

    /// Records that the group which the plan counted on can't be made now.
    fn lose_group(&self, context: &mut Context<'_>, error: &GroupError, search: Search<'_>, writes: Writes) {
        if writes == Writes::Real {
            self.writer.report_failure(search.namespace, &context.chain, error);
        }
        context.group =
            if matches!(error, GroupError::NoVolcano) { GroupLookup::NoVolcano } else { GroupLookup::Unavailable };
        context.obstacles.push(Obstacle::NoGroup { cause: error.to_string() });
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

    pub fn unapplied(&self, plan: &Plan<'_>) -> Option<Unapplied> {
        plan.gang.unapplied(self.pod, &self.context, &self.policies.enforced)
    }

    /// That raystamp's group is in another queue than the one which the cluster now asks for.
    pub fn queue_difference(&self) -> Option<String> {
        let GroupLookup::Found(stored) = &self.context.group else { return None };
        let [has, wants] = [&stored.fields, &self.group.as_ref()?.fields].map(GroupFields::queue_name);
        (has != wants && matches!(stored.manager, Manager::Us(_)))
            .then(|| format!("its gang is in the queue {has}, and a new one would go to {wants}"))
    }

    /// `whole` adds every field of the group.
    pub fn report(&self, whole: bool) -> PodReport {
        let mut report = PodReport::new(self.pod, &self.context, &self.policies, &self.plan());
        let is_made = !matches!(self.context.group, GroupLookup::Unavailable);
        self.group.iter().for_each(|group| report.gang.describe(group, whole && is_made));
        report.warnings.extend(self.warnings.iter().filter(|_| whole).cloned().chain(self.queue_difference()));
        report
    }
}
