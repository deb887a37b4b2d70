//! Finds the pods that would get round a policy's queue or its priority classes.

use std::collections::BTreeMap;

use super::{Choice, Gang, GroupFormat, Membership, NoGang, backend, choice, placement};
use crate::decide::context::{Context, GroupLookup};
use crate::decide::policy::require::{Demand, Requirement};
use crate::decide::policy::{EnforcedPolicies, Policy};
use crate::model::{
    Field, Link, Manager, Pod, PodGroup, Role, Schedule, Scheduler, StringMapExt, chain, managed_fields,
    text::shortened,
};

const IN_TEMPLATES: &str = "priorityClassName in the pod templates";

pub struct Escape<'a> {
    pub policy: &'a Policy,
    scheduler: Scheduler,
    from: Limit,
    pub fix: String,
}

enum Limit {
    Queue,
    PriorityClasses,
}

impl<'a> Escape<'a> {
    /// `None` if no policy names a queue for this scheduler.
    fn from_queue(policies: &'a EnforcedPolicies, scheduler: Scheduler, fix: impl Into<String>) -> Option<Self> {
        Some(Self { policy: policies.with_queue(scheduler)?, scheduler, from: Limit::Queue, fix: fix.into() })
    }

    /// One for each policy that forbids the class. `place` is where it is named.
    fn from_classes(policies: &'a EnforcedPolicies, scheduler: Scheduler, class: &str, place: &str) -> Vec<Self> {
        let fix = format!("change or remove {place}");
        let escape = |policy| Self { policy, scheduler, from: Limit::PriorityClasses, fix: fix.clone() };
        policies.forbidding_class(scheduler, class).map(escape).collect()
    }

    pub fn requirement(&self) -> Requirement {
        let Self { policy, scheduler, .. } = *self;
        let (key, demand) = match self.from {
            Limit::Queue => (policy.queue(scheduler).unwrap_or_default().to_owned(), Demand::Queue),
            Limit::PriorityClasses => {
                let allowed: Vec<&str> =
                    policy.priority_classes(scheduler).into_iter().flatten().map(AsRef::as_ref).collect();
                let allowed = shortened(allowed.join(", "), 80);
                (format!("{}.priorityClasses", scheduler.field()), Demand::PriorityClass(allowed))
            }
        };
        Requirement { policy: policy.name.clone(), key, demand }
    }
}

/// The queue of each group that an object names. `None` is a group that wasn't found.
pub type KnownGroups = BTreeMap<(Scheduler, String), Option<String>>;

fn is_kuberays(group: &PodGroup) -> bool {
    group.manager == Manager::Other
        && group.owners.iter().flatten().any(|owner| group.name == placement::kuberay_group(&owner.name))
}

/// The group that the pod or its cluster names.
pub fn named_group<'a>(format: &GroupFormat, pod: &'a Pod, context: &'a Context<'_>) -> Option<&'a str> {
    placement::own_group(format, pod, context).or_else(|| context.cluster()?.annotations.filled(format.group_key))
}

/// For a pod that a Ray object will have. `of_cluster` is the gang scheduler of the object's earlier pods.
pub fn of_expected<'a>(
    pod: &Pod,
    context: &Context<'_>,
    policies: &'a EnforcedPolicies,
    known: &KnownGroups,
    of_cluster: Option<Scheduler>,
) -> Vec<Escape<'a>> {
    let chosen = match choice::for_pod(pod, context, policies) {
        Choice::Neither(NoGang::OtherOperator) => return Vec::new(),
        _ if context.role == Role::Submitter => {
            return Vec::from_iter(by_accelerator(pod, context, policies, of_cluster));
        }
        _ if !context.role.is_node() => return Vec::new(),
        Choice::Gang(scheduler, _) => Some(scheduler),
        Choice::Neither(_) => None,
    };
    let from_queue =
        by_spec(pod, policies, chosen).or_else(|| by_expected_group(pod, context, policies, known, chosen?));
    let from_classes = chosen.map(|scheduler| by_priority_class(pod, context, policies, scheduler));
    from_queue.into_iter().chain(from_classes.into_iter().flatten()).collect()
}

/// Whether a head or a worker would escape from a limit, if its cluster ran on the scheduler that has it.
pub fn would_in_a_gang(pod: &Pod, context: &Context<'_>, policies: &EnforcedPolicies) -> bool {
    Scheduler::all().any(|scheduler| {
        (pod.is_scheduled && policies.queue(scheduler).is_some())
            || !by_priority_class(pod, context, policies, scheduler).is_empty()
    })
}

/// Why a new pod is refused: it was made by hand, or from an edit that raystamp didn't see.
pub fn pod_refusal(pod: &Pod, gang: &Gang<'_>, context: &Context<'_>, policies: &EnforcedPolicies) -> Option<String> {
    if context.chain.is_empty() || context.link.declaration().is_some() {
        return None;
    }
    let mut escapes = Vec::new();
    if context.role.is_node() {
        escapes.extend(by_spec(pod, policies, gang.scheduler).or_else(|| by_group(gang, context, policies)));
        // The leader leaves a label's class out of the PodGroup, but nothing can take a class off a pod.
        if let Some(scheduler) = gang.scheduler
            && managed_fields::names_priority_class(&pod.metadata.managed_fields)
        {
            escapes.extend(Escape::from_classes(policies, scheduler, &pod.priority_class, IN_TEMPLATES));
        }
    } else {
        escapes.extend(beside_the_gang(pod, context, policies));
    }
    let escape = escapes.iter().find(|escape| !escape.policy.spares(&context.chain, context.namespace.as_deref()))?;
    let Requirement { policy, key, demand } = escape.requirement();
    let rule = match demand {
        Demand::PriorityClass(allowed) => format!("allows only [{allowed}] in {key}, and this pod names another class"),
        _ => format!("requires the queue {key}, and this pod would run outside it"),
    };
    Some(format!("RayPodPolicy {policy} {rule}: {}", escape.fix))
}

/// For a head or a worker that is meant for the scheduler `chosen`.
fn by_spec<'a>(pod: &Pod, policies: &'a EnforcedPolicies, chosen: Option<Scheduler>) -> Option<Escape<'a>> {
    let (scheduler, field) = match chosen {
        Some(chosen) if policies.queue(chosen).is_some() => (chosen, pod.is_scheduled.then_some("nodeName")?),
        _ => (policies.forced()?.0, if pod.has_scheduling_group { "schedulingGroup" } else { "schedulerName" }),
    };
    Escape::from_queue(policies, scheduler, format!("remove {field} from the pod templates"))
}

fn by_expected_group<'a>(
    pod: &Pod,
    context: &Context<'_>,
    policies: &'a EnforcedPolicies,
    known: &KnownGroups,
    scheduler: Scheduler,
) -> Option<Escape<'a>> {
    let (queue, _) = policies.queue(scheduler)?;
    let format = &backend(scheduler).groups;
    let state = match known.get(&(scheduler, named_group(format, pod, context)?.to_owned())) {
        Some(Some(found)) if found == queue => return None,
        Some(Some(_)) => "is in another queue",
        _ => "was not found",
    };
    Escape::from_queue(
        policies,
        scheduler,
        format!("remove the annotation {}, whose PodGroup {state}", format.group_key),
    )
}

/// For a namespace in which KubeRay has made PodGroups. Nothing shows whether it still does, so this is no refusal.
pub fn kuberay_warning(format: &GroupFormat, context: &Context<'_>, policies: &EnforcedPolicies) -> Option<String> {
    let (label, (queue, policy)) = (format.kuberay_queue_label?, policies.queue(format.scheduler)?);
    let asked = context.cluster()?.labels.filled(label).unwrap_or(format.default_queue);
    (asked != queue).then(|| {
        format!(
            "if KubeRay's batch scheduler is on, RayPodPolicy {policy} will refuse its pods: set the label {label} to {queue}"
        )
    })
}

/// The cluster's own gang stays in the queue where it has started.
fn by_group<'a>(gang: &Gang<'_>, context: &Context<'_>, policies: &'a EnforcedPolicies) -> Option<Escape<'a>> {
    let format = gang.format()?;
    let (queue, _) = policies.queue(format.scheduler)?;
    let fix = match (&gang.membership, &context.group) {
        (Membership::NoGroup(NoGang::KeysDontFit(_)), _) => {
            "shorten its annotations, which leave no room for the gang's".to_owned()
        }
        (Membership::LeftToScheduler(Some(other)), _) if *other != queue => {
            format!("set the label {} of the Ray object to {queue}", backend(format.scheduler).queue_label?)
        }
        // KAI would take a group of that name from any namespace.
        (Membership::Own(_), GroupLookup::None) => {
            format!("remove the annotation {}, whose PodGroup was not found", format.group_key)
        }
        (Membership::Own(_) | Membership::Join(_), GroupLookup::Found(group)) => {
            let actual = group.fields.queue_name();
            let is_kuberays = is_kuberays(group) && group.is_owned_by(&context.chain);
            // The leader replaces one that the scheduler has made, unless it has started.
            let is_adoptable = matches!(group.manager, Manager::Scheduler(_)) && !group.status.has_started;
            let has_our_name = placement::is_our_group(&group.name, context);
            let is_ours = has_our_name && (group.is_ours() || is_adoptable);
            if actual == queue || is_ours || (is_kuberays && group.status.has_started) {
                return None;
            } else if has_our_name {
                format!("delete the PodGroup {}, which raystamp did not make, and which is in {actual}", group.name)
            } else if is_kuberays {
                format!(
                    "KubeRay has put the PodGroup {} in {actual}, so delete the Ray object and apply it again, with the label {} set to {queue}",
                    group.name, format.kuberay_queue_label?
                )
            } else {
                format!("remove the annotation {}, whose PodGroup is in another queue", format.group_key)
            }
        }
        _ => return None,
    };
    Escape::from_queue(policies, format.scheduler, fix)
}

/// For a pod that says it is a submitter or a cleanup pod. A real one is a Job's.
fn beside_the_gang<'a>(pod: &Pod, context: &Context<'_>, policies: &'a EnforcedPolicies) -> Option<Escape<'a>> {
    let has_job = pod.metadata.owner_references.iter().any(|owner| owner.group() == "batch" && owner.kind == "Job");
    let is_real = has_job && !matches!(context.link, Link::Owner { .. });
    let own_scheduler = choice::named(pod.scheduler()?, context.settings).map(|(scheduler, _)| scheduler);
    match own_scheduler {
        _ if is_real && context.role == Role::Cleanup => None,
        // The scheduler would make a PodGroup for the whole cluster, in a queue of the tenant's choice.
        Some(scheduler) if !is_real => {
            Escape::from_queue(policies, scheduler, "it is no head or worker, so remove its schedulerName")
        }
        _ => by_accelerator(pod, context, policies, own_scheduler),
    }
}

/// A submitter is in no gang, so no queue would count its accelerators.
fn by_accelerator<'a>(
    pod: &Pod,
    context: &Context<'_>,
    policies: &'a EnforcedPolicies,
    of_cluster: Option<Scheduler>,
) -> Option<Escape<'a>> {
    let mut share_keys = Scheduler::all().flat_map(|scheduler| backend(scheduler).gpu_share_keys).copied();
    let accelerator =
        pod.accelerator.as_deref().or_else(|| share_keys.find(|key| pod.metadata.annotations.contains_key(*key)))?;
    let asked = choice::asked_for(&context.chain, context.settings).map(|(scheduler, _)| scheduler);
    // A policy with `roles` doesn't select the submitter, and still sends its cluster to the queue.
    let is_forced = |scheduler: &Scheduler| {
        policies.with_queue(*scheduler).is_some_and(|policy| policy.schedule(*scheduler) == Some(Schedule::Always))
    };
    let forced = policies.forced().map(|(scheduler, _)| scheduler).or_else(|| Scheduler::all().find(is_forced));
    let fix =
        format!("remove {accelerator} from submitterPodTemplate, since only heads and workers count in the queue");
    Escape::from_queue(policies, forced.or(of_cluster).or(asked)?, fix)
}

fn by_priority_class<'a>(
    pod: &Pod,
    context: &Context<'_>,
    policies: &'a EnforcedPolicies,
    scheduler: Scheduler,
) -> Vec<Escape<'a>> {
    let mut named = Vec::new();
    for key in backend(scheduler).priority_labels {
        let on_chain = chain::find(&context.chain, Field::Label, key).map(|(class, _)| class);
        named.extend(
            on_chain
                .into_iter()
                .chain(pod.metadata.labels.filled(key))
                .map(|class| (class, format!("the label {key}"))),
        );
    }
    if !pod.priority_class.is_empty() {
        named.push((&pod.priority_class, IN_TEMPLATES.to_owned()));
    }
    named.iter().flat_map(|(class, place)| Escape::from_classes(policies, scheduler, class, place)).collect()
}
