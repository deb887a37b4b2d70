//! The one decision: what a pod gets, from where, and why not the rest.

use super::{
    context::Context,
    gang::{
        kai,
        membership::{Gang, Membership},
        scheduler::{self, Choice},
        volcano,
    },
    keys::{
        edit::{Edit, Edits, Reason, Skip},
        held_back,
        markers::AnnotationBudget,
        owner_labels,
        record::{self, Claim, Record},
    },
    policy::{precedence, selection::Selection},
};
use crate::model::{metadata::Field, names, pod::Pod, policy::Scheduler, string_map::StringMapExt};

const GANG_KEYS: [(Field, &str); 4] = [
    (Field::Annotation, names::GROUP_NAME),
    (Field::Annotation, names::TASK_SPEC),
    (Field::Label, names::GANG_MEMBER),
    (Field::Label, names::KAI_QUEUE),
];

#[derive(Debug)]
pub struct Plan<'a> {
    pub edits: Edits<'a>,
    pub skips: Vec<Skip<'a>>,
    pub gang: Gang<'a>,
    pub claims: Vec<Claim<'a>>,
    pub record: Record<'a>,
}

pub fn plan<'a>(pod: &'a Pod, context: &'a Context<'a>, policies: &'a Selection) -> Plan<'a> {
    let mut skips = Vec::new();
    let mut claims = Vec::new();
    let mut wanted = precedence::choose(pod, context, policies, &mut skips, &mut claims);
    let (mut gang, mut gang_edits) = match scheduler::for_pod(pod, context, policies) {
        Choice::Neither(reason) => (Gang::outside(reason), Vec::new()),
        // A pod on a scheduler that isn't there would wait for ever, and can't be moved back.
        Choice::Gang(scheduler, Some(_)) if context.is_scheduler_unknown => {
            (Gang::without(Some(scheduler), "it is not known whether its scheduler is installed"), Vec::new())
        }
        Choice::Gang(Scheduler::Volcano, move_to) => volcano::place(pod, context, policies, move_to),
        Choice::Gang(Scheduler::Kai, move_to) => kai::place(pod, context, policies, move_to),
    };
    // KAI's queue is the one gang key that a policy may also write as a plain label. Only `kai.queue` beats that.
    if matches!(gang.membership, Membership::Kai(_)) && policies.queue(Scheduler::Kai).is_some() {
        wanted.retain(|edit| (edit.field, edit.key) != (Field::Label, names::KAI_QUEUE));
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
    if !gang_edits.is_empty() {
        gang = Gang::without(gang.scheduler, "the Volcano keys don't fit in the pod's annotations");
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
    policies: &Selection,
    budget: &AnnotationBudget<'_>,
) -> Vec<(Field, &'static str)> {
    let stored = Record::read(&pod.metadata);
    let is_derived = |key: &str, value: &str| {
        let group = pod.metadata.annotations.filled(names::GROUP_NAME);
        let is_member = || group.is_some() && volcano::our_group(context).ok().as_deref() == group;
        match key {
            names::KAI_QUEUE => policies.queue(Scheduler::Kai).is_some_and(|(queue, _)| queue == value),
            names::TASK_SPEC => {
                is_member()
                    && pod.group(context.role).is_some_and(|group| volcano::task_of(context.role, group) == value)
            }
            _ => is_member(),
        }
    };
    let is_protected = |&(field, key): &(Field, &str)| match budget.taken(field, key) {
        Some(edit) => !edit.source.is_tracked(),
        None => pod
            .metadata
            .field(field)
            .value(key)
            .is_some_and(|value| stored.protects(field, key) || is_derived(key, value)),
    };
    GANG_KEYS.into_iter().filter(is_protected).collect()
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
