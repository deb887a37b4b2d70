//! Gang scheduling. The files here know no scheduler by name. `choice` says which one a pod is for, given its cluster's
//! `home`, and `placement` gives the pod its `membership` and its keys. `group_spec` plans a cluster's PodGroup from
//! `group_size`, its `floor` and `group_settings`, and `upkeep` says when that group changes. `escape` finds the pods
//! that would get round a policy's limits. Each scheduler's folder fills in the `interface`.

mod batch;
pub mod choice;
pub mod escape;
pub mod floor;
pub mod group_settings;
pub mod group_size;
pub mod group_spec;
pub mod home;
pub mod interface;
mod kai;
pub mod membership;
pub mod placement;
pub mod upkeep;
mod volcano;

pub use self::{
    batch::Peer,
    choice::Choice,
    floor::Stage,
    group_settings::SourcedField,
    group_spec::{GangFacts, GangRequest, GroupSpec},
    interface::{GangKey, GroupFormat},
    kai::sharing::{gpu_fraction, only_reserves_gpu},
    membership::{Gang, Membership, NoGang, Unapplied},
    upkeep::{Asked, Progress, Upkeep},
};

use self::interface::Backend;
use crate::model::{Field, Scheduler, StringMap, StringMapExt, names};

pub fn backend(scheduler: Scheduler) -> &'static Backend {
    match scheduler {
        Scheduler::Volcano => &volcano::BACKEND,
        Scheduler::Kai => &kai::BACKEND,
    }
}

/// Whether its pods have their queue's name in a label.
pub fn has_queue_label(scheduler: Scheduler) -> bool {
    backend(scheduler).queue_label.is_some()
}

pub fn formats() -> impl Iterator<Item = &'static GroupFormat> {
    Scheduler::all().map(|scheduler| &backend(scheduler).groups)
}

/// The PodGroup that these annotations of a pod or a cluster name.
pub fn named_group(annotations: &StringMap) -> Option<&str> {
    formats().find_map(|format| annotations.filled(format.group_key))
}

/// Whether some scheduler reads this key of a pod template.
pub fn reads_key(key: &str) -> bool {
    formats().any(|format| key == format.group_key || (format.reads_key)(key))
}

/// The keys that raystamp writes on a pod for any gang.
pub fn keys() -> impl Iterator<Item = (Field, &'static str, GangKey)> {
    let of_groups = formats().flat_map(|format| {
        let others =
            format.grouping.member_annotations.iter().map(|(key, _)| (Field::Annotation, *key, GangKey::Member));
        let order = format.order_label.map(|key| (Field::Label, key, GangKey::Member));
        let task = (format.task_fields.0, format.task_key, GangKey::Task);
        [(Field::Annotation, format.group_key, GangKey::Group), task].into_iter().chain(others).chain(order)
    });
    let queue_labels = Scheduler::all()
        .filter_map(|scheduler| Some((Field::Label, backend(scheduler).queue_label?, GangKey::Queue(scheduler))));
    of_groups.chain(queue_labels).chain([(Field::Label, names::GANG_MEMBER, GangKey::Member)])
}

pub fn meaning_of(key: &str) -> Option<GangKey> {
    keys().find_map(|(_, known, meaning)| (known == key).then_some(meaning))
}

pub fn pauses_eviction(key: &str, value: &str) -> bool {
    formats().filter_map(|format| format.grouping.eviction_pause).any(|it| (it.key, it.grace_period) == (key, value))
}

/// The field of a policy that limits what this key of a Ray object chooses.
pub fn policy_field_for(key: &str) -> Option<String> {
    let field_of = |scheduler: Scheduler| {
        let Backend { queue_label, priority_labels, groups, .. } = backend(scheduler);
        if priority_labels.contains(&key) {
            return Some(format!("{}.priorityClasses", scheduler.field()));
        }
        // Pods do get a `queue_label`.
        (queue_label.is_none() && groups.kuberay_queue_label == Some(key))
            .then(|| format!("{}.queue", scheduler.field()))
    };
    let fields: Vec<String> = Scheduler::all().filter_map(field_of).collect();
    (!fields.is_empty()).then(|| fields.join(" or "))
}
