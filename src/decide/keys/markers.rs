//! Fits edits into a pod's annotation limit, and keeps the markers that list them.

use std::collections::BTreeSet;

use super::{Edit, Edits, Reason, Record, Skip, Source, held_back, record};
use crate::model::{Field, Metadata, StringMapExt, names, syntax::ANNOTATIONS_LIMIT};

pub struct AnnotationBudget<'a> {
    pod: &'a Metadata,
    /// The size of the pod's annotations with every edit so far: with the markers, and without the record.
    size: usize,
    annotations: BTreeSet<&'a str>,
    labels: BTreeSet<&'a str>,
    edits: Vec<Edit<'a>>,
}

/// The keys that a pod's marker says raystamp wrote. Whoever creates the pod can write the marker,
/// so it counts only for keys that are there and that raystamp could have written.
pub fn marked(pod: &Metadata, field: Field) -> BTreeSet<&str> {
    let listed = pod.annotations.value(field.marker()).into_iter().flat_map(|list| list.split(','));
    listed.filter(|key| pod.field(field).value(key).is_some() && !held_back::is_never(field, key)).collect()
}

impl<'a> AnnotationBudget<'a> {
    /// A listed key whose value isn't ours was rewritten by a later webhook, and is that webhook's from now on.
    pub fn new(pod: &'a Metadata, skips: &[Skip<'_>]) -> Self {
        let others = pod.annotations.pairs().filter(|(key, _)| !names::is_marker(key) && !record::is_part(key));
        let mut budget = Self {
            pod,
            size: others.map(|(key, value)| key.len() + value.len()).sum(),
            annotations: BTreeSet::new(),
            labels: BTreeSet::new(),
            edits: Vec::new(),
        };
        for field in Field::BOTH {
            let mut keys = marked(pod, field);
            skips
                .iter()
                .filter(|skip| skip.field == field && skip.reason == Reason::OwnValue)
                .for_each(|skip| _ = keys.remove(skip.key));
            for key in keys {
                budget.size += budget.cost_of_listing(field, key);
                budget.listed(field).insert(key);
            }
        }
        budget
    }

    /// Takes all of these edits if they fit, or none. At most one of them is listed in a marker.
    pub fn take(&mut self, edits: &[Edit<'a>]) -> bool {
        let tracked = edits.iter().find(|edit| edit.source.is_tracked() && edit.value.is_some());
        let listing = tracked.map_or(0, |edit| self.cost_of_listing(edit.field, edit.key));
        let size = edits.iter().fold(self.size + listing, |size, edit| self.size_with(size, edit));
        if size > ANNOTATIONS_LIMIT.max(self.size) {
            return false;
        }
        self.size = size;
        self.edits.extend_from_slice(edits);
        if let Some(edit) = tracked {
            self.listed(edit.field).insert(edit.key);
        }
        edits.iter().filter(|edit| edit.value.is_none()).for_each(|edit| self.unlist(edit.field, edit.key));
        true
    }

    /// For a label that must be written even though its marker has no room to list it.
    pub fn take_unlisted(&mut self, edit: Edit<'a>) {
        self.edits.push(edit);
    }

    fn unlist(&mut self, field: Field, key: &str) {
        if self.listed(field).remove(key) {
            self.size = self.size.saturating_sub(self.cost_of_listing(field, key));
        }
    }

    pub fn lists(&self, field: Field, key: &str) -> bool {
        field.pick(&self.annotations, &self.labels).contains(key)
    }

    pub fn taken(&self, field: Field, key: &str) -> Option<&Edit<'a>> {
        self.edits.iter().find(|edit| (edit.field, edit.key) == (field, key))
    }

    /// The record gets the room that is left.
    pub fn into_edits(mut self, record: &Record<'_>) -> Edits<'a> {
        for (field, key, value) in record.entries(ANNOTATIONS_LIMIT.saturating_sub(self.size)) {
            if value.as_deref() != self.pod.field(field).value(key) {
                self.edits.push(Edit::of(field, key, value.map(Into::into), Source::Record));
            }
        }
        for field in Field::BOTH {
            let keys: Vec<&str> = Vec::from_iter(std::mem::take(self.listed(field)));
            let list = (!keys.is_empty()).then(|| keys.join(","));
            if list.as_deref() != self.pod.annotations.value(field.marker()) {
                self.edits.push(Edit::of(Field::Annotation, field.marker(), list.map(Into::into), Source::Record));
            }
        }
        self.edits.sort_unstable_by_key(|edit| (edit.field, edit.key));
        Edits(self.edits)
    }

    fn size_with(&self, size: usize, edit: &Edit<'_>) -> usize {
        if edit.field == Field::Label {
            return size;
        }
        let entry = |value: Option<&str>| value.map_or(0, |value| edit.key.len() + value.len());
        (size + entry(edit.value.as_deref())).saturating_sub(entry(self.pod.annotations.value(edit.key)))
    }

    fn cost_of_listing(&mut self, field: Field, key: &str) -> usize {
        let listed = self.listed(field);
        if listed.is_empty() {
            field.marker().len() + key.len()
        } else if listed.contains(key) {
            0
        } else {
            ",".len() + key.len()
        }
    }

    fn listed(&mut self, field: Field) -> &mut BTreeSet<&'a str> {
        field.pick(&mut self.annotations, &mut self.labels)
    }
}
