//! Says what was decided, in warnings, audit annotations, logs and metrics. It names keys, never values.

use std::{borrow::Cow, collections::BTreeSet};

use tracing::{debug, info, warn};

use crate::admit::Admitted;
use crate::decide::admission::audit_mode::{audit_cost, try_audited};
use crate::decide::{
    AUDIT_LIMIT, Membership, NOT_AUDITED, Plan, Reply, Request, Shortfalls, Source, gang::membership::unusable_group,
    keys::record,
};
use crate::model::names::{self, DEFAULT_SCHEDULER};
use crate::model::{Field, Link, Mode, Scheduler};
use crate::sources::METRICS;

pub fn pod(review: &Request<'_>, mode: Mode, admitted: &Admitted<'_>, plan: &Plan<'_>, reply: &mut Reply) {
    let Admitted { pod, context, .. } = admitted;
    let (uid, namespace) = (&*review.uid, &*review.namespace);
    let dry_run = review.dry_run == Some(true);
    let name = pod.metadata.display_name();
    let role = context.role.name();
    let parent = context.chain.first().map(ToString::to_string).unwrap_or_default();
    let denied = reply.denial.is_some();

    let is_counted = !dry_run && !context.is_lookalike();
    for obstacle in &context.obstacles {
        if is_counted || denied {
            warn!(uid, namespace, pod = name, role, dry_run, denied, cause = obstacle.to_string(), "pod missed");
        } else {
            debug!(uid, namespace, pod = name, role, dry_run, cause = obstacle.to_string(), "not counted as missed");
        }
        // Ray's own cluster launcher, which SkyPilot uses, puts this label on pods that have no RayCluster.
        if !(context.is_lookalike() && matches!(context.link, Link::Label { key: names::LEGACY_CLUSTER, .. })) {
            reply.warn(obstacle);
        }
    }
    context.switches.warnings.iter().for_each(|warning| reply.warn(warning));
    // A pod that waits comes again if a later webhook changes it.
    let is_repeat = matches!(plan.gang.membership, Membership::Wait(_)) && reply.patch.is_empty() && !denied;
    if let Some(obstacle) = context.obstacles.first()
        && is_counted
        && !is_repeat
    {
        METRICS.missed_pods.count(obstacle.code());
    }
    reply.note("missed", list(context.obstacles.iter().map(ToString::to_string)));

    if let (Membership::NoGroup(reason), true) = (&plan.gang.membership, context.obstacles.is_empty()) {
        reply.note("no-group", reason.to_string());
        if pod.scheduler() == Some(DEFAULT_SCHEDULER) {
            if is_counted {
                METRICS.missed_pods.count("no_group");
            }
            let scheduler = plan.gang.scheduler.map_or("its gang", Scheduler::name);
            warn!(uid, namespace, pod = name, reason = reason.to_string(), "pod not moved to {scheduler}");
            reply.warn(format_args!("not moved to {scheduler}: {reason}"));
        }
    }

    if let Some(group) = plan.gang.skipped_group(context) {
        warn!(uid, namespace, pod = name, "the PodGroup that the cluster names does not exist");
        reply.warn(unusable_group(group));
    }

    for skip in &plan.skips {
        METRICS.skipped_keys.count(&skip.reason.state().code());
        if skip.reason.is_loss() {
            warn!(uid, namespace, pod = name, key = skip.key, reason = skip.reason.state().code(), "key skipped");
            reply.warn(format_args!("skipped {} {}: {}", skip.field, skip.key, skip.reason));
        }
    }
    reply.note("skipped", list(plan.skips.iter().map(|skip| [skip.key, "=", &skip.reason.state().code()].concat())));

    if !reply.patch.is_empty() {
        // A pod's own value may be any text.
        let group = if matches!(plan.gang.membership, Membership::Own(_)) {
            "(own)"
        } else {
            plan.gang.group().unwrap_or_default()
        };
        let keys = plan.edits.iter().filter(|edit| edit.source != Source::Record).count();
        if mode == Mode::Enforce {
            debug!(uid, namespace, pod = name, parent, keys, group, "stamped");
        }
        for field in Field::BOTH {
            let written = plan.edits.iter().filter(|edit| edit.field == field && edit.source != Source::Record);
            reply.note(field.plural(), list(written.map(|edit| edit.key)));
        }
        reply.note("group", group.to_owned());
    }
    reply.note("parent", parent);
}

/// Settings that the gang doesn't get. The leader logs them once the pod is stored, and writes the events.
pub fn gang(admitted: &Admitted<'_>, plan: &Plan<'_>, reply: &mut Reply) {
    admitted.warnings.iter().for_each(|warning| reply.warn(warning));
    if let Some(unapplied) = admitted.unapplied(plan) {
        METRICS.policy_finding(&unapplied.policy, "not_applied");
        reply.warn(unapplied);
    }
}

/// Required keys that the pod lacks, and what policies in audit would have done to it.
pub fn policies(review: &Request<'_>, mode: Mode, admitted: &Admitted<'_>, plan: &Plan<'_>, reply: &mut Reply) {
    let Admitted { pod, context, policies, .. } = admitted;
    let (uid, namespace) = (&*review.uid, &*review.namespace);
    let name = pod.metadata.display_name();
    let mut unmet = Shortfalls::default();
    let mut audited = Shortfalls::default();
    let mut notes = Vec::new();
    let trials = if audit_cost(pod, context, policies) <= AUDIT_LIMIT {
        try_audited(pod, context, policies, plan, &mut audited)
    } else {
        reply.warn(NOT_AUDITED);
        Vec::new()
    };
    for trial in trials {
        let policy = trial.policy;
        let changes = trial.changes.join(", ");
        METRICS.policy_finding(policy, "would_change");
        info!(uid, namespace, pod = name, policy, changes, "an audited policy would change the pod");
        notes.push(trial.to_string());
    }
    if mode == Mode::Audit {
        let sources: BTreeSet<&str> = plan.edits.iter().filter_map(|edit| edit.source.policy()).collect();
        sources.into_iter().for_each(|policy| METRICS.policy_finding(policy, "would_change"));
    }
    unmet.add(pod, context, &policies.enforced, &plan.edits, None);
    for shortfall in unmet.iter().chain(audited.iter()) {
        let policy = &shortfall.requirement.policy;
        let key = &shortfall.requirement.key;
        METRICS.policy_finding(policy, "unmet");
        info!(uid, namespace, pod = name, policy, key, "{}", shortfall.requirement.log_message());
    }
    unmet.iter().for_each(|shortfall| reply.warn(shortfall));
    notes.extend(audited.iter().map(|shortfall| shortfall.to_string()));
    notes.iter().for_each(|note| reply.warn(format_args!("audit: {note}")));
    reply.note("policy-audit", notes.join("; "));
}

/// Turns a reply's patch or denial into a report of it.
pub fn withhold(review: &Request<'_>, reply: &mut Reply) {
    let patch = std::mem::take(&mut reply.patch);
    let finding = match reply.denial.take() {
        Some(denial) => format!("would refuse: {denial}"),
        None if patch.is_empty() => return,
        None => {
            let keys = |removed: bool| {
                list(
                    patch
                        .iter()
                        .filter(|step| matches!(step, json_patch::PatchOperation::Remove(_)) == removed)
                        .flat_map(written_keys)
                        .filter(|key| !record::is_part(key)),
                )
            };
            let parts =
                [("write", keys(false)), ("remove", keys(true))].into_iter().filter(|(_, keys)| !keys.is_empty());
            parts.map(|(verb, keys)| format!("would {verb} {keys}")).collect::<Vec<_>>().join("; ")
        }
    };
    let kind = &*review.kind.kind;
    let pod = (kind == "Pod").then_some(&*review.name);
    let name = (kind != "Pod").then_some(&*review.name);
    info!(uid = &*review.uid, namespace = &*review.namespace, kind, pod, name, finding, "audit mode");
    reply.warn(format_args!("audit mode: {finding}"));
    reply.note("audit", finding);
}

fn written_keys(operation: &json_patch::PatchOperation) -> Vec<Cow<'_, str>> {
    match operation {
        json_patch::PatchOperation::Add(add) if add.value.is_object() => {
            add.value.as_object().into_iter().flat_map(|map| map.keys().map(Into::into)).collect()
        }
        other => other.path().last().map(|token| token.decoded().into_owned().into()).into_iter().collect(),
    }
}

fn list(items: impl Iterator<Item = impl AsRef<str>>) -> String {
    items.map(|item| item.as_ref().to_owned()).collect::<Vec<_>>().join(",")
}
