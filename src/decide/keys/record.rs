//! A pod's own record of its protected keys, and of the policy that gave each key. The chart's admission policy reads
//! the first with no server, and `sync` reads the second.

use std::collections::{BTreeMap, BTreeSet};

use super::edit::{Edit, Source};
use super::label_value::legalised;
use crate::decide::context::Context;
use crate::model::{Field, Globs, Metadata, Pod, StringMapExt, names};

/// The admission policy reads no more entries of a list, and no more bytes of patterns in it.
const ENTRY_LIMIT: usize = 512;
const PATTERNS_LIMIT: usize = 2048;
/// The label's value when the lists don't fit. A tenant can fill a pod, so that must not free its keys.
const EVERY_KEY: &str = "all";

/// That a policy decides a key, whether or not the pod needs an edit for it.
#[derive(Clone, Copy, Debug)]
pub struct Claim<'a> {
    pub field: Field,
    /// A pattern, for an exclusive copy.
    pub key: &'a str,
    pub policy: &'a str,
    pub is_forced: bool,
    pub is_unknown_fact: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Record<'a> {
    pub protected: BTreeSet<(Field, &'a str)>,
    pub sources: BTreeMap<(Field, &'a str), &'a str>,
    /// The pod's `identity`, where a policy forces a key.
    pub stamped_as: Option<String>,
    protects_every_key: bool,
}

impl<'a> Record<'a> {
    /// What can't be read is skipped.
    pub fn read(pod: &'a Metadata) -> Self {
        let entries = |key: &str| pod.annotations.filled(key).into_iter().flat_map(|list| list.split(','));
        let listed = |field: Field| entries(field.protected_list()).map(move |key| (field, key));
        let source = |entry: &'a str| {
            let (name, rest) = entry.split_once(':')?;
            let (key, policy) = rest.split_once('=')?;
            Some(((Field::BOTH.into_iter().find(|field| field.name() == name)?, key), policy))
        };
        Self {
            protected: Field::BOTH.into_iter().flat_map(listed).collect(),
            sources: entries(names::SOURCES).filter_map(source).collect(),
            stamped_as: pod.labels.value(names::STAMPED_AS).map(str::to_owned),
            protects_every_key: pod.labels.value(names::PROTECTED) == Some(EVERY_KEY),
        }
    }

    pub fn protects(&self, field: Field, key: &str) -> bool {
        self.protects_every_key || self.protected.contains(&(field, key))
    }

    /// Also by a pattern.
    pub fn covers(&self, field: Field, key: &str) -> bool {
        let listed = self.protected.iter().filter(|(own, _)| *own == field).map(|(_, entry)| *entry);
        self.protects_every_key || Globs::from_iter(listed.take(ENTRY_LIMIT)).matches(key)
    }

    pub fn keys(&self, wanted: Field) -> impl Iterator<Item = &'a str> {
        let all = self.protected.iter().chain(self.sources.keys());
        all.filter(move |(field, _)| *field == wanted).map(|(_, key)| *key)
    }

    /// The first claim to a key names its source.
    pub fn add(&mut self, claim: &Claim<'a>) {
        self.sources.entry((claim.field, claim.key)).or_insert(claim.policy);
        if claim.is_forced {
            self.protected.insert((claim.field, claim.key));
        }
    }

    /// Says of this key what `stored` does.
    pub fn restore(&mut self, stored: &Self, field: Field, key: &'a str) {
        self.protected.remove(&(field, key));
        self.sources.remove(&(field, key));
        self.protected.extend(stored.protects(field, key).then_some((field, key)));
        self.sources.extend(stored.sources.get(&(field, key)).map(|policy| ((field, key), *policy)));
    }

    /// Each of the record's own keys with its value, within `room` bytes of annotations.
    pub fn entries(&self, room: usize) -> [(Field, &'static str, Option<String>); 5] {
        let joined = |items: Vec<&str>| (!items.is_empty()).then(|| items.join(","));
        let size = |key: &str, value: &Option<String>| value.as_ref().map_or(0, |value| key.len() + value.len());
        let [mut annotations, mut labels] = Field::BOTH.map(|wanted| {
            joined(self.protected.iter().filter(|(field, _)| *field == wanted).map(|(_, key)| *key).collect())
        });
        let mut used = size(names::PROTECTED_ANNOTATIONS, &annotations) + size(names::PROTECTED_LABELS, &labels);
        let mut label = (used > 0).then_some("true");
        if used > room || ![&annotations, &labels].into_iter().flatten().all(|list| is_readable(list)) {
            (label, annotations, labels, used) = (Some(EVERY_KEY), None, None, 0);
        }
        let sources: Vec<String> =
            self.sources.iter().map(|((field, key), policy)| [field.name(), ":", key, "=", policy].concat()).collect();
        let mut sources = joined(sources.iter().map(String::as_str).collect());
        if used + size(names::SOURCES, &sources) > room {
            sources = None;
        }
        [
            (Field::Label, names::PROTECTED, label.map(str::to_owned)),
            (Field::Label, names::STAMPED_AS, label.and(self.stamped_as.clone())),
            (Field::Annotation, names::PROTECTED_ANNOTATIONS, annotations),
            (Field::Annotation, names::PROTECTED_LABELS, labels),
            (Field::Annotation, names::SOURCES, sources),
        ]
    }
}

/// What policies select a pod by, and take its facts from. A tenant can edit all of it on a stored pod.
pub fn identity(pod: &Pod, context: &Context<'_>) -> String {
    let parent = context.chain.first().map(|parent| &*parent.name);
    let parts = [Some(context.role.name()), context.worker_group(pod), parent];
    legalised(&parts.into_iter().flatten().collect::<Vec<_>>().join("_")).into_owned()
}

fn is_readable(list: &str) -> bool {
    let patterns = list.split(',').filter(|entry| entry.contains('*'));
    list.split(',').count() <= ENTRY_LIMIT && patterns.map(|pattern| pattern.len() + 1).sum::<usize>() <= PATTERNS_LIMIT
}

/// Whether it is one of the record's own annotations.
pub fn is_part(key: &str) -> bool {
    matches!(key, names::PROTECTED_ANNOTATIONS | names::PROTECTED_LABELS | names::SOURCES)
}

/// For a pod that brings a record, and is not raystamp's to stamp.
pub fn removal(pod: &Metadata) -> Vec<Edit<'static>> {
    let present =
        Record::default().entries(0).into_iter().filter(|(field, key, _)| pod.field(*field).contains_key(*key));
    present.map(|(field, key, _)| Edit::of(field, key, None, Source::Record)).collect()
}
