//! The annotations that say who made a Ray object, and which workload it is part of.

use std::{borrow::Cow, sync::Arc};

use super::{Edit, Source};
use crate::model::{Field, Metadata, Parent, ParentKind, StringMapExt, Workload, names};

const RECORDS: [&str; 2] = [names::CREATOR, names::WORKLOAD];

/// `owners` are the Ray objects above it, if `user` is their operator. `None` if that can't be told.
pub fn for_new(kind: ParentKind, object: &Metadata, user: &str, owners: Option<&[Arc<Parent>]>) -> Vec<Edit<'static>> {
    let own = Workload { kind: kind.as_str(), name: &object.name, creator: user };
    let workload = owners.map(|owners| {
        Workload::recorded(owners).or_else(|| owners.last().map(|top| Workload::of(top))).unwrap_or(own).to_string()
    });
    // A fleet's operator keeps copying its annotations down, and would otherwise find a difference for ever.
    let declared_owner = owners.and_then(<[_]>::first).filter(|owner| !owner.kind.is_rays());
    let user = declared_owner.and_then(|owner| owner.annotations.value(names::CREATOR)).unwrap_or(user);
    edits(object, [(!user.is_empty()).then(|| user.to_owned().into()), workload.map(Into::into)])
}

/// Whether a new object has both records, and they are not those of another object that it was cloned from. A backup
/// tool brings objects back like that.
pub fn has_own_records(kind: ParentKind, object: &Metadata) -> bool {
    let workload = object.annotations.value(names::WORKLOAD).and_then(Workload::parse);
    let is_own = |top: Workload<'_>| {
        // KubeRay names a cluster after the start of its owner's name, and adds five characters.
        let start = top.name.get(..20).unwrap_or(top.name);
        let has_suffix = object.name.rsplit_once('-').is_some_and(|(_, end)| end.len() == 5);
        match top.kind {
            own if own == kind.as_str() => top.names(kind, &object.name),
            "RayJob" | "RayService" if kind.is_cluster() => object.name.starts_with(start) && has_suffix,
            _ => true,
        }
    };
    object.annotations.value(names::CREATOR).is_some() && workload.is_some_and(is_own)
}

/// Puts the records back where an update changes them without meaning to: `kubectl replace` leaves them out, KubeRay
/// gives a RayService's cluster those of its `owner`, and the manifest of a copy still has the original's. The chart's
/// admission policy judges every other change.
pub fn for_update<'a>(
    kind: ParentKind,
    object: &Metadata,
    before: &'a Metadata,
    owner: Option<&Parent>,
) -> Vec<Edit<'a>> {
    let given = RECORDS.map(|key| object.annotations.value(key));
    let are_owners = owner.is_some_and(|owner| given == RECORDS.map(|key| owner.annotations.value(key)));
    let [new, old] = [object, before].map(|own| own.annotations.value(names::WORKLOAD).and_then(Workload::parse));
    let are_originals = new.zip(old).is_some_and(|(new, old)| {
        // A correction changes only the creator in the record of an object below the top, or undoes such an apply.
        let has_same_top = new.kind == old.kind && (new.name == old.name || [old.name, new.name].contains(&""));
        let is_correction = !old.names(kind, &object.name) && (has_same_top || new.names(kind, &object.name));
        new != old && !is_correction
    });
    if given != [None, None] && !are_owners && !are_originals {
        return Vec::new();
    }
    edits(object, RECORDS.map(|key| before.annotations.value(key).map(Into::into)))
}

/// The top object, if no creator was recorded for its workload.
pub fn unrecorded_top(chain: &[Arc<Parent>]) -> Option<&Arc<Parent>> {
    let top = chain.last().filter(|top| top.kind.has_records)?;
    Workload::recorded(chain).unwrap_or_else(|| Workload::of(top)).creator.is_empty().then_some(top)
}

fn edits<'a>(object: &Metadata, values: [Option<Cow<'a, str>>; 2]) -> Vec<Edit<'a>> {
    let changed =
        RECORDS.into_iter().zip(values).filter(|(key, value)| object.annotations.value(key) != value.as_deref());
    changed.map(|(key, value)| Edit::of(Field::Annotation, key, value, Source::Record)).collect()
}

/// The objects below the top whose record has another creator than the workload now has, each with the record to give
/// it. Until they have that, a correction reaches them only by owner references, which a tenant can remove.
pub fn outdated_records(chain: &[Arc<Parent>]) -> Vec<(&Arc<Parent>, String)> {
    let Some((top, below)) = chain.split_last() else { return Vec::new() };
    let workload = Workload::recorded(chain).unwrap_or_else(|| Workload::of(top));
    let is_outdated = |object: &&Arc<Parent>| {
        let own = object.annotations.value(names::WORKLOAD).and_then(Workload::parse);
        own.map_or("", |own| own.creator) != workload.creator
    };
    below.iter().filter(is_outdated).map(|object| (object, workload.to_string())).collect()
}

/// Gives an object the creator that `/mutate` would have, where that hasn't acted: in a file, or in audit mode.
pub fn assume_creator(object: &mut Metadata, user: &str) {
    object.annotations.remove(names::WORKLOAD);
    object.annotations.insert(names::CREATOR.to_owned(), user.to_owned());
}
