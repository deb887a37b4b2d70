//! Judges a Ray object by the pods that it will have.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use tokio::time::Instant;

use super::{Admitted, Admitter, ExpectedChain, SharedFacts, gang::Occupancy};
use crate::decide::gang::{self, escape, escape::KnownGroups};
use crate::decide::{Assessment, Consequence, Context, Installed, KeyRow, NOT_AUDITED, Obstacle, PodReport, Shortfall};
use crate::model::{
    ClusterSpec, Parent, ParentKind, RayObject, RaySpec, Switches, UNKNOWN_UID, expected_pods::expected_pods,
};
use crate::sources::{ObjectRef, Search};

/// Of the keys and values in the reports of one run. Each worker group has its own copy of what it inherits.
pub const REPORT_LIMIT_MIB: usize = 64;
const TURN: Duration = Duration::from_millis(2);

/// What `/validate` makes of a Ray object.
pub struct Review {
    now: Assessment,
    before: Option<Assessment>,
    /// The Ray object that owns this one, if it really exists. Its operator can act on no refusal, and gets warnings.
    pub owner: Option<Arc<Parent>>,
    /// On annotations that won't reach the pods.
    advice: Vec<String>,
    /// A failed look-up.
    pub obstacle: Option<Obstacle>,
}

impl Review {
    /// Whether the findings hold. Policies that can't be read now stay in force as they were last known.
    pub fn is_reliable(&self) -> bool {
        self.obstacle.as_ref().is_none_or(is_of_policies)
    }

    pub fn findings(&self) -> impl Iterator<Item = (Consequence, Shortfall<'_>)> {
        self.now.findings(self.before.as_ref(), self.owner.is_none())
    }

    /// For a fault that is no shortfall, such as being too large to check.
    pub fn refusal(&self) -> Option<String> {
        let (consequence, message) = self.own_fault(self.owner.is_none())?;
        (consequence == Consequence::Refused).then_some(message)
    }

    pub fn advice(&self) -> impl Iterator<Item = String> {
        let warning =
            self.own_fault(self.owner.is_none()).filter(|(consequence, _)| *consequence != Consequence::Refused);
        self.advice.iter().cloned().chain(warning.map(|(_, message)| message))
    }

    /// The owner, if without it the object would be refused.
    pub fn sparing_owner(&self) -> Option<&Parent> {
        let owner = self.owner.as_deref()?;
        let findings = self.now.findings(self.before.as_ref(), true).map(|(consequence, _)| consequence);
        let mut consequences = findings.chain(self.own_fault(true).map(|(consequence, _)| consequence));
        consequences.any(|consequence| consequence != Consequence::Warned).then_some(owner)
    }

    fn own_fault(&self, may_refuse: bool) -> Option<(Consequence, String)> {
        self.now.fault(self.before.as_ref(), may_refuse)
    }
}

fn is_of_policies(obstacle: &Obstacle) -> bool {
    matches!(obstacle, Obstacle::PoliciesUnread(_))
}

impl Admitter {
    /// `old` is the stored object, on an update. `audit_budget` bounds the work for policies in Audit mode.
    pub async fn review(
        &self,
        kind: ParentKind,
        object: &RayObject,
        old: Option<&RayObject>,
        audit_budget: usize,
        search: Search<'_>,
    ) -> Review {
        let mut obstacle = None;
        let occupancy = &Occupancy::default();
        let (now, owner) = self.assess(kind, object, audit_budget, occupancy, search, &mut obstacle).await;
        let before = match old {
            Some(old) => Some(self.assess(kind, old, audit_budget, occupancy, search, &mut obstacle).await.0),
            None => None,
        };
        let earlier = old.map(|old| &old.metadata.annotations);
        let mut advice = Vec::new();
        if owner.is_none() {
            advice = now.held_back(earlier);
            advice.extend(Switches::of(&[Arc::new(self.inventory.new_parent(kind, object.metadata.clone()))]).warnings);
            advice.extend(object.spec.repeated_group().map(|name| {
                format!("two worker groups are called {name}, so KubeRay mixes up their pods and keeps replacing them: rename one")
            }));
        }
        advice.extend((!now.was_audited()).then(|| NOT_AUDITED.to_owned()));
        Review { now, before, owner, advice, obstacle }
    }

    /// An object with too many keys is refused, and there is no deadline, so load never changes a verdict. It stops at an obstacle that leaves it unreliable.
    /// Also gives the Ray object that owns this one.
    async fn assess(
        &self,
        kind: ParentKind,
        object: &RayObject,
        audit_budget: usize,
        occupancy: &Occupancy,
        search: Search<'_>,
        obstacle: &mut Option<Obstacle>,
    ) -> (Assessment, Option<Arc<Parent>>) {
        let parent = self.inventory.new_parent(kind, object.metadata.clone());
        let (chain, chain_obstacle) = self.expected_chain(parent, &object.spec, search).await;
        *obstacle = chain_obstacle.or(obstacle.take());
        let is_guess = !kind.is_rays() && object.spec.templates.iter().next().is_none();
        let blank = RaySpec::with_blank_template();
        let mut expected_pods = expected_pods(if is_guess { &blank } else { &object.spec }, &chain);
        let mut assessment = Assessment::new(object, &expected_pods, audit_budget);
        assessment.is_guess = is_guess;
        for expected in &expected_pods {
            match self.inventory.rival_parent(&expected.pod, &chain, search).await {
                Ok(None) => continue,
                Ok(rival) => assessment.rival = rival,
                Err(error) => *obstacle = Some(Obstacle::read_failed("the parent that a pod template names", &error)),
            }
            break;
        }

        // The head's chain and the last pod's, which may be the submitter's, stand for the rest.
        if assessment.is_oversize() && expected_pods.len() > 2 {
            expected_pods.drain(1..expected_pods.len() - 1);
        }
        let mut rested = Instant::now();
        let mut policies = None;
        let mut groups = KnownGroups::default();
        for expected in &expected_pods {
            // A large object must share its thread.
            if rested.elapsed() > TURN {
                tokio::task::yield_now().await;
                rested = Instant::now();
            }
            let Some(link) = expected.pod.links(&self.inventory.settings).find(|link| !link.strays_from(kind)) else {
                continue;
            };
            let mut context = Context::new(&self.inventory.settings, &expected.pod, link, expected.chain.to_vec());
            let selected = self.inventory.select(&expected.pod, &mut context, policies.take(), search).await;
            if selected.limits_gangs()
                && let Err(error) = self.inventory.note_groups(&expected.pod, &context, &mut groups, search).await
                && selected.enforced.speaks_of_gangs()
            {
                context.obstacles.push(Obstacle::read_failed("the PodGroup that it names", &error));
            }
            // The limits hold in a gang that runs, although nothing may ask for it any more.
            if selected.enforced.speaks_of_gangs() {
                // A list may fail, and an autoscaler's edit must not be refused for that.
                let is_worth_a_list = escape::would_in_a_gang(&expected.pod, &context, &selected.enforced);
                let occupancy = is_worth_a_list.then_some(occupancy);
                self.look_up_home(&expected.pod, &mut context, &selected, occupancy, search).await;
            }
            assessment.add(&expected.pod, &context, &selected, &groups);
            policies = Some(selected.all);
            *obstacle = context.obstacles.into_iter().chain(obstacle.take()).min_by_key(is_of_policies);
            if !obstacle.as_ref().is_none_or(is_of_policies) {
                break;
            }
        }
        // Another operator's object may not have been checked, so its operator is not spared.
        (assessment, chain.get(1).filter(|owner| owner.kind.is_rays()).cloned())
    }

    /// A report for each pod that a Ray object will have. `None` if their keys and values need more than is in `room`.
    pub async fn report_expected(
        &self,
        parent: Parent,
        spec: &RaySpec,
        room: &mut usize,
        search: Search<'_>,
    ) -> Option<Vec<PodReport>> {
        let mut reports = Vec::new();
        let mut described = false;
        self.try_pods(parent, spec, search, |admitted| {
            if *room == 0 {
                return;
            }
            let report = admitted.report(!described);
            described |= admitted.group.is_some() || !admitted.warnings.is_empty();
            let size = |row: &KeyRow| row.key.len() + row.value.as_ref().map_or(0, String::len) + row.detail.len();
            *room = room.saturating_sub(report.keys.iter().map(size).sum());
            reports.push(report);
        })
        .await;
        (*room > 0).then_some(reports)
    }

    /// What the person who applies a Ray object should know of its gang.
    pub async fn gang_advice(&self, kind: ParentKind, object: &RayObject, search: Search<'_>) -> BTreeSet<String> {
        let mut advice = BTreeSet::new();
        self.try_pods(self.inventory.new_parent(kind, object.metadata.clone()), &object.spec, search, |admitted| {
            let no_group =
                admitted.context.obstacles.iter().filter(|obstacle| matches!(obstacle, Obstacle::NoGroup { .. }));
            let is_missing = admitted.context.installed == Installed::No;
            let outcome = if is_missing { "will get no gang" } else { "will wait" };
            advice.extend(no_group.map(|obstacle| format!("its pods {outcome}: {obstacle}")));
            advice.extend(admitted.warnings.iter().cloned().chain(admitted.queue_difference()));
            // A plan for each of many groups is too dear where nothing speaks of gangs.
            if admitted.policies.enforced.speaks_of_gangs() {
                advice.extend(admitted.unapplied(&admitted.plan()).map(|unapplied| unapplied.to_string()));
                for format in gang::formats() {
                    let groups = &self.inventory.of(format.scheduler).groups;
                    if groups.has_name_like(ObjectRef::named(search.namespace, "ray-")) {
                        advice.extend(escape::kuberay_warning(format, &admitted.context, &admitted.policies.enforced));
                    }
                }
            }
        })
        .await;
        advice
    }

    async fn expected_chain(
        &self,
        mut object: Parent,
        spec: &RaySpec,
        search: Search<'_>,
    ) -> (Vec<Arc<Parent>>, Option<Obstacle>) {
        object.spec = (object.kind == ParentKind::CLUSTER).then(|| Arc::new(ClusterSpec::expected(spec, false)));
        if object.uid.is_empty() {
            object.uid = UNKNOWN_UID.into();
        }
        self.inventory.chain(Arc::new(object), search).await
    }

    /// Admits each pod that a Ray object will have.
    async fn try_pods(&self, parent: Parent, spec: &RaySpec, search: Search<'_>, mut visit: impl FnMut(&Admitted<'_>)) {
        let (chain, _) = self.expected_chain(parent, spec, search).await;
        let shared = &SharedFacts::default();
        for expected in expected_pods(spec, &chain) {
            tokio::task::consume_budget().await;
            let expected_chain = ExpectedChain { chain: &expected.chain, shared };
            self.inspect(&expected.pod, Some(expected_chain), search).await.iter().for_each(&mut visit);
        }
    }
}
