//! Admits one pod, for the webhook or for a report.

use std::sync::Arc;

use tokio::sync::OnceCell;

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
        string_map::StringMapExt,
    },
    sources::{inventory::search::Search, pod_groups::error::GroupError},
};

pub struct Admitted<'a> {
    pub pod: &'a Pod,
    pub context: Context<'a>,
    pub policies: Selected,
    /// What raystamp's group for it should be. Only `inspect` draws it up.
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
    /// `chain` is given for a pod that is yet to be made. `None` if it is not a Ray pod.
    pub async fn admit<'a>(
        &'a self,
        pod: &'a Pod,
        chain: Option<&[Arc<Parent>]>,
        search: Search<'_>,
    ) -> Option<Admitted<'a>> {
        let (context, policies) = self.inventory.context(pod, chain, search).await?;
        let mut admitted = Admitted { pod, context, policies, group: None, warnings: Vec::new(), denies: self.denies };
        match scheduler::for_pod(pod, &admitted.context, &admitted.policies.enforced) {
            Choice::Neither(_) => {}
            Choice::Gang(Scheduler::Kai, _) => self.admit_to_kai(&mut admitted, search).await,
            Choice::Gang(Scheduler::Volcano, move_to) => self.admit_to_volcano(&mut admitted, move_to, search).await,
        }
        Some(admitted)
    }

    /// Like `admit`, and also finds what the leader will make of the pod's group.
    pub async fn inspect<'a>(
        &'a self,
        pod: &'a Pod,
        foreseen: Option<Foreseen<'_>>,
        search: Search<'_>,
    ) -> Option<Admitted<'a>> {
        let mut admitted = self.admit(pod, foreseen.map(|known| known.chain), search).await?;
        if let Err(error) = self.describe_group(&mut admitted, foreseen, search).await {
            admitted.context.group = GroupLookup::Unavailable;
            admitted.context.obstacles.push(Obstacle::NoGroup { cause: error.to_string() });
        }
        Some(admitted)
    }

    async fn admit_to_kai(&self, admitted: &mut Admitted<'_>, search: Search<'_>) {
        admitted.context.has_kai = self.may_be_installed(Scheduler::Kai, &mut admitted.context, search).await;
        // KAI holds such a pod by itself.
        if let Membership::Kai(Some(queue)) = admitted.plan().gang.membership
            && let Err(GroupError::Queue(fault)) = self.inventory.check_queue(Scheduler::Kai, queue, search).await
        {
            admitted.warnings.push(format!("KAI will not start it: {fault}"));
        }
    }

    async fn admit_to_volcano(&self, admitted: &mut Admitted<'_>, move_to: Option<&str>, search: Search<'_>) {
        let Admitted { pod, context, policies, .. } = admitted;
        // A pod that is on Volcano and in a group of its own choice stays there, whatever a read would say.
        let named = pod.metadata.annotations.filled(names::GROUP_NAME);
        let is_settled = move_to.is_none() && named.is_some() && volcano::our_group(context).ok().as_deref() != named;
        self.inventory.find_group(pod, context, if is_settled { search.without_reads() } else { search }).await;
        if is_settled || matches!(context.group, GroupLookup::Found(_)) {
            return;
        }
        let (gang, _) = volcano::place(pod, context, &policies.enforced, move_to);
        if gang.group().is_some() && !self.may_be_installed(Scheduler::Volcano, context, search).await {
            context.group = GroupLookup::NoVolcano;
            context.obstacles.push(Obstacle::NoGroup { cause: GroupError::NoVolcano.to_string() });
        }
    }

    /// Notes in `context` if that can't be told.
    async fn may_be_installed(&self, scheduler: Scheduler, context: &mut Context<'_>, search: Search<'_>) -> bool {
        let answer = match scheduler {
            Scheduler::Volcano => self.inventory.groups.is_served(search.deadline).await,
            Scheduler::Kai => self.inventory.kai_queues.is_served(search.deadline).await,
        };
        answer.unwrap_or_else(|error| {
            context.is_scheduler_unknown = true;
            context
                .obstacles
                .push(Obstacle::read_failed(format_args!("whether {} is installed", scheduler.name()), &error));
            true
        })
    }

    /// An error says why the group can't be made now.
    async fn describe_group(
        &self,
        admitted: &mut Admitted<'_>,
        foreseen: Option<Foreseen<'_>>,
        search: Search<'_>,
    ) -> Result<(), GroupError> {
        let Admitted { pod, context, policies, .. } = &*admitted;
        let Some(cluster) = context.chain.first() else { return Ok(()) };
        if !matches!(scheduler::for_pod(pod, context, &policies.enforced), Choice::Gang(Scheduler::Volcano, _)) {
            return Ok(());
        }
        let plan = admitted.plan();
        let exists = match (&plan.gang.membership, &context.group) {
            (Membership::Create(_) | Membership::Adopt(_), _) => false,
            (Membership::Join(_), GroupLookup::Found(group)) if matches!(group.manager, Manager::Us(_)) => true,
            _ => return Ok(()),
        };
        let peers = [Peer {
            pod,
            role: context.role,
            is_member: true,
            task: plan.edits.value(&pod.metadata, Field::Annotation, names::TASK_SPEC).or(pod.task()),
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
        let drawn_up = match foreseen {
            Some(Foreseen { group, .. }) => group.get_or_init(draw_up).await.clone(),
            None => draw_up().await,
        };
        let spec = match drawn_up {
            Err(_) if exists => return Ok(()),
            drawn_up => drawn_up?,
        };
        admitted.warnings.extend(spec.warnings.clone());
        admitted.group = Some(Arc::clone(&spec));
        if exists {
            return Ok(());
        }
        self.inventory.check_queue(Scheduler::Volcano, spec.fields.queue_name(), search).await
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
