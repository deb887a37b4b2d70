//! Admits one pod, really or as a trial.

use std::sync::Arc;

use crate::{
    decide::{
        admission::report::{PodReport, SizeReport},
        context::{Context, Obstacle},
        gang::{group_spec::GroupSpec, membership::Membership, volcano},
        plan::{Plan, plan},
        policy::selection::Selected,
    },
    model::{
        parent::Parent,
        pod::{Pod, Role},
    },
    sources::{
        inventory::{Inventory, Search},
        kube::api_server::ApiServer,
        pod_groups::{GroupRequest, PodGroups, Writes},
    },
};

pub struct Admitter {
    pub inventory: Inventory,
    pub groups: Arc<PodGroups>,
    /// `--on-error deny`
    pub denies: bool,
}

pub struct Admitted<'a> {
    pub pod: &'a Pod<'a>,
    pub context: Context<'a>,
    pub policies: Selected,
    /// The group that raystamp has made for it, or would make.
    pub group: Option<Arc<GroupSpec>>,
    denies: bool,
}

impl Admitter {
    pub fn new(api: Option<&ApiServer>, inventory: Inventory, denies: bool) -> Self {
        Self { groups: Arc::new(PodGroups::new(api, &inventory)), inventory, denies }
    }

    /// `chain` is given for a pod that is yet to be made. `None` if it is not a Ray pod.
    pub async fn admit<'a>(
        &'a self,
        pod: &'a Pod<'a>,
        chain: Option<&[Arc<Parent>]>,
        search: Search<'_>,
        writes: Writes,
    ) -> Option<Admitted<'a>> {
        let (mut context, policies) = self.inventory.context(pod, chain, search).await?;
        self.inventory.find_group(&volcano::candidates(pod, &context, &policies.enforced), &mut context, search).await;
        let mut admitted = Admitted { pod, context, policies, group: None, denies: self.denies };
        let adopts = match admitted.plan().gang.membership {
            Membership::Create(_) => false,
            Membership::Adopt(_) => true,
            _ => return Some(admitted),
        };
        if let (Some(cluster), None) = (admitted.context.chain.first(), admitted.refusal()) {
            let request = GroupRequest {
                namespace: search.namespace.to_owned(),
                cluster: Arc::clone(cluster),
                policies: admitted.policies.enforced.clone(),
                writes,
            };
            match self.groups.ensure_shared(request, search.deadline).await {
                Ok(group) => admitted.group = group,
                // A group that exists can be joined, even if it couldn't be taken over.
                Err(_) if adopts => {}
                Err(error) => admitted.context.lose_group(error),
            }
        }
        Some(admitted)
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

    pub fn report(&self) -> PodReport {
        let mut report = PodReport::new(self.pod, &self.context, &self.policies, &self.plan());
        report.gang.size = self.group.as_deref().map(SizeReport::from);
        report
    }
}
