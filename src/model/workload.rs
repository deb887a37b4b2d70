//! Whose work a pod is: the top Ray object above it, and the user who made that.

use std::{fmt, sync::Arc};

use super::{Parent, ParentKind, StringMapExt, names};

/// Written as `KIND/NAME/CREATOR`. A part that is unknown is empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Workload<'a> {
    pub kind: &'a str,
    pub name: &'a str,
    pub creator: &'a str,
}

impl<'a> Workload<'a> {
    /// For an object that is taken to be the top.
    pub fn of(top: &'a Parent) -> Self {
        let creator = if top.kind.has_records { top.annotations.value(names::CREATOR) } else { None };
        Self { kind: top.kind.as_str(), name: &top.name, creator: creator.unwrap_or_default() }
    }

    /// Whether it is the record of this very object, as the top of its workload.
    pub fn names(self, kind: ParentKind, name: &str) -> bool {
        self.kind == kind.as_str() && (self.name.is_empty() || self.name == name)
    }

    pub fn parse(record: &'a str) -> Option<Self> {
        let (kind, rest) = record.split_once('/')?;
        let (name, creator) = rest.split_once('/')?;
        Some(Self { kind, name, creator })
    }

    /// As recorded on the nearest object that has a record. Unlike an owner reference, no tenant can edit that.
    pub fn recorded(chain: &'a [Arc<Parent>]) -> Option<Self> {
        let mut objects = chain.iter().filter(|object| object.kind.has_records);
        let (holder, record) = objects.find_map(|object| Some((object, object.annotations.value(names::WORKLOAD)?)))?;
        let Self { kind, name, creator } = Self::parse(record)?;
        // Before 0.4.0, a second apply could give a copy the record of its original.
        if kind == holder.kind.as_str() {
            return Some(Self {
                kind,
                name: &holder.name,
                creator: holder.annotations.value(names::CREATOR).unwrap_or(creator),
            });
        }
        // An object made with generateName was recorded before it had a name. One that is younger only has the same name.
        let is_top = |object: &&Arc<Parent>| {
            let is_younger = object.created.zip(holder.created).is_some_and(|(top, holder)| top > holder);
            object.kind.as_str() == kind && (name.is_empty() || (*object.name == *name && !is_younger))
        };
        let Some(top) = chain.iter().find(is_top) else { return Some(Self { kind, name, creator }) };
        // An administrator corrects the creator on the top object alone.
        Some(Self { kind, name: &top.name, creator: top.annotations.value(names::CREATOR).unwrap_or(creator) })
    }
}

impl fmt::Display for Workload<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}/{}", self.kind, self.name, self.creator)
    }
}
