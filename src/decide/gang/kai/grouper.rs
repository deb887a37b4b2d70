//! KAI's grouper, which puts each pod in a group of its own making, whichever group the pod names.

use std::sync::Arc;

use serde_json::json;

use super::keys;
use crate::decide::context::{Context, GroupLookup};
use crate::decide::gang::interface::{EvictionPause, Grouping};
use crate::decide::gang::{GroupFormat, choice, placement};
use crate::decide::policy::EnforcedPolicies;
use crate::model::{Parent, Pod, Scheduler, StringMap, StringMapExt};

pub const GROUPING: Grouping = Grouping {
    is_fallback: true,
    wants_our_group,
    regroups,
    takes_pod,
    owners_queue: |chain| chain.last()?.labels.filled(keys::QUEUE),
    other_groups,
    eviction_pause: Some(EvictionPause {
        key: keys::STALENESS_GRACE_PERIOD,
        grace_period: keys::EVICTION_PAUSED,
        end: || json!({"spec": {"stalenessGracePeriod": null}}),
    }),
    member_annotations: &[(keys::SKIP_GROUPER, "true")],
    // Admission tells members from the grouper's pods by that label.
    labels_every_member: true,
    // The grouper would replace it too, and KAI holds a pod whose task its group doesn't list.
    replaces_task: true,
    // The grouper copies them too, and KAI may be set to choose nodes by any of them.
    copies_labels: true,
    reads_appwrapper: true,
};

/// Only where a label or a policy asks for KAI.
fn wants_our_group(context: &Context<'_>, policies: &EnforcedPolicies) -> bool {
    choice::asked_for(&context.chain, context.settings).is_some_and(|(asked, _)| asked == Scheduler::Kai)
        || policies.forced().is_some_and(|(forced, _)| forced == Scheduler::Kai)
        || policies.limiting(Scheduler::Kai).next().is_some()
}

/// An annotation of the pod, or of an owner, keeps the grouper away. It also leaves a pod that has a group and no owner.
fn regroups(annotations: &StringMap, chain: &[Arc<Parent>], has_owner: bool) -> bool {
    let is_settled = !has_owner && annotations.filled(keys::GROUP_NAME).is_some();
    let mut holders = std::iter::once(annotations).chain(chain.iter().map(|parent| &parent.annotations));
    !is_settled && !holders.any(|annotations| annotations.value(keys::SKIP_GROUPER) == Some("true"))
}

fn takes_pod(
    format: &GroupFormat,
    pod: &Pod,
    context: &Context<'_>,
    policies: &EnforcedPolicies,
    is_moved: bool,
) -> bool {
    if pod.is_stored() && !is_moved {
        return regroups(&pod.metadata.annotations, &context.chain, !pod.metadata.owner_references.is_empty());
    }
    let has_group = context.restored_group.is_some() || matches!(context.group, GroupLookup::Found(_));
    if has_group || placement::own_group(format, pod, context).is_some() {
        return false;
    }
    context.home.is_some_and(|home| home.scheduler == Scheduler::Kai && !home.is_ours)
        || placement::our_group(context).is_err()
        || !wants_our_group(context, policies)
}

fn other_groups(_: &GroupFormat, context: &Context<'_>, policies: &EnforcedPolicies, is_chosen: bool) -> Vec<String> {
    // The grouper knows nothing of policies, and a pod that was made by hand is enough to call it in.
    let is_limited =
        policies.limiting(Scheduler::Kai).any(|policy| !policy.spares(&context.chain, context.namespace.as_deref()));
    if is_limited || (is_chosen && !wants_our_group(context, policies)) {
        return Vec::new();
    }
    let above = context.chain.last().and_then(|top| top.other_owner.as_deref()).map(|(name, uid)| (name, uid));
    let owners = context.chain.iter().map(|parent| (&parent.name, &parent.uid)).chain(above);
    owners.map(|(name, uid)| format!("pg-{name}-{uid}")).collect()
}
