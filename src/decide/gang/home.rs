//! The gang that a cluster runs in. Its new pods join that one, whatever a label or KubeRay's flag says by now.

use super::{Choice, GroupFormat, NoGang, choice, formats, placement};
use crate::decide::context::Context;
use crate::decide::policy::{EnforcedPolicies, MatchedPolicies, PodFacts};
use crate::model::{Manager, Pod, PodGroup, StartRecord, Template, names::DEFAULT_SCHEDULER};

/// Whether the pod is a new head or worker that has chosen neither another scheduler nor a group.
pub fn may_follow(pod: &Pod, context: &Context<'_>) -> bool {
    let is_ours = |name: &str| name == DEFAULT_SCHEDULER || choice::named(name, context.settings).is_some();
    let has_own_group = |format: &GroupFormat| {
        placement::own_group(format, pod, context)
            .is_some_and(|name| !placement::is_kuberay_name(format, name, context))
    };
    !pod.is_stored()
        && context.role.is_node()
        && context.cluster().is_some()
        && !pod.has_scheduling_group
        && pod.scheduler().is_some_and(is_ours)
        && !formats().any(has_own_group)
}

/// Whether this group of ours has started, and is meant for the pod's worker group.
pub fn is_in_ours(
    format: &GroupFormat,
    group: &PodGroup,
    pod: &Pod,
    context: &Context<'_>,
    policies: &MatchedPolicies,
) -> bool {
    if !group.is_ours() || group.is_deleting || matches!(group.fields.start, Some(StartRecord::Pending(_))) {
        return false;
    }
    let has_task = |task: &str| group.fields.size.tasks.contains_key(task);
    let derived = placement::derived_task(format, pod, context);
    if derived.as_deref().into_iter().chain(format.task_of(pod)).any(has_task) {
        return true;
    }
    // What asked for the gang may be gone, as the label is. A worker group that was added since can't be asked either.
    let templates = context.cluster().and_then(|cluster| cluster.spec.as_ref()?.templates.as_deref().ok());
    let templates = templates.unwrap_or_default();
    let has_own_scheduler = |template: &Template| {
        pod.group(context.role) == Some(&template.group) && template.scheduler != DEFAULT_SCHEDULER
    };
    let is_unasked_member =
        |template: &Template| has_task(&format.task_for(template)) && is_unasked(template, context, policies);
    !templates.iter().any(has_own_scheduler) && templates.iter().any(is_unasked_member)
}

fn is_unasked(template: &Template, context: &Context<'_>, policies: &MatchedPolicies) -> bool {
    let Template { role, group, scheduler, .. } = template;
    let (parent, namespace) = (context.cluster(), context.namespace.as_deref());
    let policies = policies.all.select(PodFacts { role: *role, group: Some(group), parent, namespace }).enforced;
    let choice = choice::choose(*role, Some(scheduler), None, &context.chain, context.settings, &policies);
    matches!(choice, Choice::Neither(NoGang::NothingAsks))
}

/// The names of the groups that KubeRay or the scheduler may have made for the cluster.
pub fn other_groups(
    format: &GroupFormat,
    pod: &Pod,
    context: &Context<'_>,
    policies: &EnforcedPolicies,
) -> Vec<String> {
    let is_chosen =
        matches!(choice::for_pod(pod, context, policies), Choice::Gang(chosen, _) if chosen == format.scheduler);
    (format.grouping.other_groups)(format, context, policies, is_chosen)
}

/// Whether the group's status shows that the cluster runs in it. Any other may be empty, or another cluster's.
pub fn surely_runs_in(group: &PodGroup, context: &Context<'_>) -> bool {
    let cluster = context.chain.get(..1).unwrap_or_default();
    group.manager == Manager::Other && group.status.has_started && group.is_owned_by(cluster)
}
