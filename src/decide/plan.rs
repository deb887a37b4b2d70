//! The one decision: what a pod gets, from where, and why not the rest.

use super::context::Context;
use super::gang::{self, Gang, GangKey, Membership, NoGang, placement};
use super::keys::{AnnotationBudget, Claim, Edit, Edits, Reason, Record, Skip, held_back, owner_labels, record};
use super::policy::{EnforcedPolicies, precedence};
use crate::model::{Field, Pod, StringMapExt};

#[derive(Debug)]
pub struct Plan<'a> {
    pub edits: Edits<'a>,
    pub skips: Vec<Skip<'a>>,
    pub gang: Gang<'a>,
    pub claims: Vec<Claim<'a>>,
    pub record: Record<'a>,
}

impl Plan<'_> {
    /// Whether the pod is given the name of a PodGroup.
    pub fn names_group(&self) -> bool {
        self.gang.format().is_some_and(|format| self.edits.get(Field::Annotation, format.group_key).is_some())
    }
}

pub fn plan<'a>(pod: &'a Pod, context: &'a Context<'a>, policies: &'a EnforcedPolicies) -> Plan<'a> {
    let mut skips = Vec::new();
    let mut claims = Vec::new();
    let mut wanted = precedence::choose(pod, context, policies, &mut skips, &mut claims);
    let (mut gang, mut gang_edits) = placement::place(pod, context, policies);
    // A queue label is the one gang key that a policy may also write as a plain label. Only a policy's queue beats that.
    if let Some(scheduler) = gang.scheduler
        && let Some(key) = gang::backend(scheduler).queue_label
        && !matches!(gang.membership, Membership::NoGroup(_))
        && policies.queue(scheduler).is_some()
    {
        wanted.retain(|edit| (edit.field, edit.key) != (Field::Label, key));
    } else {
        gang_edits.retain(|edit| policies.exclusive(edit.field, edit.key).is_none());
    }
    gang_edits.retain(|edit| !wanted.iter().any(|other| (other.field, other.key) == (edit.field, edit.key)));
    wanted.extend(owner_labels::wrapper_label(&pod.metadata, &context.chain));

    // What a policy forces gets its room first.
    wanted.sort_by_key(|edit| !edit.is_forced);
    let mut budget = AnnotationBudget::new(&pod.metadata, &skips);
    fit(&mut budget, &mut gang_edits, &mut wanted);
    // A pod that is full of annotations must not keep its own value that way.
    for edit in wanted.extract_if(.., |edit| edit.is_forced) {
        if edit.field == Field::Label {
            budget.take_unlisted(edit);
            continue;
        }
        skips.push(edit.skipped(Reason::TooLarge));
        if pod.metadata.annotations.value(edit.key).is_some() && held_back::rule(edit.field, edit.key).is_none() {
            budget.take(&[Edit { value: None, ..edit }]);
        }
    }
    fit(&mut budget, &mut gang_edits, &mut wanted);
    if let Some(scheduler) = gang.scheduler
        && !gang_edits.is_empty()
    {
        gang = Gang::without_group(scheduler, NoGang::KeysDontFit(scheduler));
    }
    skips.extend(gang_edits.iter().chain(&wanted).map(|edit| edit.skipped(Reason::TooLarge)));

    let mut record = Record::default();
    claims
        .iter()
        .filter(|claim| claim.is_forced || budget.lists(claim.field, claim.key))
        .for_each(|claim| record.add(claim));
    if !record.protected.is_empty() && !context.chain.is_empty() {
        record.stamped_as = Some(record::identity(pod, context));
    }
    record.protected.extend(protected_gang_keys(pod, context, policies, &budget));
    Plan { edits: budget.into_edits(&record), skips, gang, claims, record }
}

/// Those that raystamp writes now, wrote before, or would have written if the pod hadn't brought the same value.
fn protected_gang_keys(
    pod: &Pod,
    context: &Context<'_>,
    policies: &EnforcedPolicies,
    budget: &AnnotationBudget<'_>,
) -> Vec<(Field, &'static str)> {
    let stored = Record::read(&pod.metadata);
    let is_member =
        || gang::named_group(&pod.metadata.annotations).is_some_and(|name| placement::is_our_group(name, context));
    let is_derived = |meaning: GangKey, value: &str| match meaning {
        GangKey::Queue(scheduler) => policies.queue(scheduler).is_some_and(|(queue, _)| queue == value),
        GangKey::Task => {
            is_member()
                && gang::formats().any(|format| placement::derived_task(format, pod, context).as_deref() == Some(value))
        }
        GangKey::Group | GangKey::Member => is_member(),
    };
    let is_protected = |&(field, key, meaning): &(Field, &str, GangKey)| match budget.taken(field, key) {
        Some(edit) => !edit.source.is_tracked(),
        None => pod
            .metadata
            .field(field)
            .value(key)
            .is_some_and(|value| stored.protects(field, key) || is_derived(meaning, value)),
    };
    gang::keys().filter(is_protected).map(|(field, key, _)| (field, key)).collect()
}

/// Leaves in the lists what doesn't fit. An edit that shrinks a value makes room, so this goes round until nothing
/// more fits. Otherwise a second pass over our own output could still find something to add.
fn fit<'a>(budget: &mut AnnotationBudget<'a>, gang_edits: &mut Vec<Edit<'a>>, wanted: &mut Vec<Edit<'a>>) {
    loop {
        if budget.take(gang_edits) {
            gang_edits.clear();
        }
        let waiting = wanted.len();
        wanted.retain(|edit| !budget.take(std::slice::from_ref(edit)));
        if wanted.len() == waiting || wanted.len() + gang_edits.len() == 0 {
            break;
        }
    }
}
