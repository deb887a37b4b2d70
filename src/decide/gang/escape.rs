//! Finds the pods that would run outside the queue that a policy names.

use std::collections::BTreeMap;

use super::{Choice, Gang, GroupFormat, Membership, NoGang, backend, choice, formats, placement};
use crate::decide::context::{Context, GroupLookup};
use crate::decide::policy::EnforcedPolicies;
use crate::model::{Manager, ParentKind, Pod, PodGroup, Scheduler, StringMapExt};

pub struct Escape<'a> {
    pub policy: &'a str,
    pub queue: &'a str,
    pub fix: String,
}

/// What a namespace's PodGroups show.
#[derive(Default)]
pub struct KnownGroups {
    /// The queue of each group that an object names. `None` is a group that wasn't found.
    pub queues: BTreeMap<(Scheduler, String), Option<String>>,
    /// Whether KubeRay has made one, and so has its batch scheduler on. `None` until that is looked up.
    pub has_kuberays: Option<bool>,
}

pub fn is_kuberays(group: &PodGroup) -> bool {
    group.manager == Manager::Other
        && group.owners.iter().flatten().any(|owner| group.name == placement::kuberay_group(&owner.name))
}

/// The group that the pod or its cluster names.
pub fn named_group<'a>(format: &GroupFormat, pod: &'a Pod, context: &'a Context<'_>) -> Option<&'a str> {
    placement::own_group(format, pod, context).or_else(|| context.cluster()?.annotations.filled(format.group_key))
}

/// For a pod that a Ray object will have.
pub fn of_expected<'a>(
    pod: &Pod,
    context: &Context<'_>,
    policies: &'a EnforcedPolicies,
    known: &KnownGroups,
) -> Option<Escape<'a>> {
    let escape = |scheduler: Scheduler, fix: String| {
        policies.queue(scheduler).map(|(queue, policy)| Escape { policy, queue, fix })
    };
    let chosen = match choice::for_pod(pod, context, policies) {
        _ if !context.role.is_node() => return None,
        Choice::Neither(NoGang::OtherOperator) => return None,
        Choice::Gang(scheduler, _) => scheduler,
        // KubeRay's batch scheduler would take it all the same.
        Choice::Neither(NoGang::NothingAsks) if known.has_kuberays == Some(true) => {
            formats().find(|format| format.kuberay_queue_label.is_some())?.scheduler
        }
        Choice::Neither(_) => {
            let field = if pod.has_scheduling_group { "schedulingGroup" } else { "schedulerName" };
            return escape(policies.forced()?.0, format!("remove {field} from the pod templates"));
        }
    };
    let Some((queue, _)) = policies.queue(chosen) else {
        return escape(policies.forced()?.0, "remove schedulerName from the pod templates".to_owned());
    };
    let format = &backend(chosen).groups;
    if let Some(name) = named_group(format, pod, context) {
        let found = known.queues.get(&(chosen, name.to_owned())).and_then(Option::as_deref);
        if found == Some(queue) {
            return None;
        }
        let state = if found.is_some() { "is in another queue" } else { "was not found" };
        return escape(chosen, format!("remove the annotation {}, whose PodGroup {state}", format.group_key));
    }
    let label = format.kuberay_queue_label?;
    let cluster = context.cluster().filter(|cluster| cluster.kind == ParentKind::CLUSTER)?;
    if known.has_kuberays != Some(true) || cluster.labels.filled(label).unwrap_or(format.default_queue) == queue {
        return None;
    }
    escape(chosen, format!("KubeRay makes the PodGroups in this namespace, so set the label {label} to {queue}"))
}

/// Why a pod is refused. Until KubeRay has made a group in a namespace, only its pods show that it does so. A workload
/// that is older than the policy is spared, and so is a gang that has started.
pub fn pod_refusal(gang: &Gang<'_>, context: &Context<'_>, policies: &EnforcedPolicies) -> Option<String> {
    let (Membership::Own(_), GroupLookup::Found(group)) = (&gang.membership, &context.group) else { return None };
    let format = gang.format()?;
    let (queue, name) = policies.queue(format.scheduler)?;
    let is_older = context.chain.last()?.created? < policies.with_queue(format.scheduler)?.created?;
    let actual = group.fields.queue_name();
    if !is_kuberays(group) || actual == queue || group.status.has_started || is_older {
        return None;
    }
    Some(format!(
        "RayPodPolicy {name} requires the queue {queue}, but KubeRay has put the PodGroup {} in {actual}: delete the Ray object and apply it again, with the label {} set to {queue}",
        group.name, format.kuberay_queue_label?
    ))
}
