//! What a pod gets and from where, and what it doesn't get and why.

use std::{borrow::Cow, fmt};

use super::KeyState;
use super::held_back::table::{Class, Rule};
use crate::model::{Fact, Field, Metadata, Origin, Parent, StringMapExt, names};

/// Sorted by field, then key.
#[derive(Debug, Default)]
pub struct Edits<'a>(pub Vec<Edit<'a>>);

impl<'a> Edits<'a> {
    pub fn iter(&self) -> impl Iterator<Item = &Edit<'a>> {
        self.0.iter()
    }

    pub fn get(&self, field: Field, key: &str) -> Option<&Edit<'_>> {
        self.0.get(self.0.binary_search_by(|edit| (edit.field, edit.key).cmp(&(field, key))).ok()?)
    }

    /// The value that `pod` ends up with.
    pub fn value<'s>(&'s self, pod: &'s Metadata, field: Field, key: &str) -> Option<&'s str> {
        self.get(field, key).map_or_else(|| pod.field(field).value(key), |edit| edit.value.as_deref())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edit<'a> {
    pub field: Field,
    pub key: &'a str,
    /// `None` removes the key.
    pub value: Option<Cow<'a, str>>,
    pub source: Source<'a>,
    /// Whether a policy wants this over the pod's own value.
    pub is_forced: bool,
}

impl<'a> Edit<'a> {
    pub fn new(field: Field, key: &'a str, value: impl Into<Cow<'a, str>>, source: Source<'a>) -> Self {
        Self::of(field, key, Some(value.into()), source)
    }

    pub fn of(field: Field, key: &'a str, value: Option<Cow<'a, str>>, source: Source<'a>) -> Self {
        Self { field, key, value, source, is_forced: false }
    }

    pub fn skipped(&self, reason: Reason<'a>) -> Skip<'a> {
        Skip { field: self.field, key: self.key, source: self.source, reason }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source<'a> {
    /// The built-in copy.
    Inherited(&'a Parent),
    Copied {
        policy: &'a str,
        holder: Holder<'a>,
        /// The key that was read, if it is another.
        original: Option<(Field, &'a str)>,
    },
    /// A policy's one source for the key has no value.
    Exclusive {
        policy: &'a str,
        origin: Origin,
    },
    Fact {
        policy: &'a str,
        fact: Fact,
    },
    Set {
        policy: &'a str,
    },
    Default {
        policy: &'a str,
    },
    Gang,
    AppWrapper,
    /// raystamp's own bookkeeping.
    Record,
}

/// An object that a policy copies from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holder<'a> {
    Parent(&'a Parent),
    Namespace(&'a str),
    AppWrapper(&'a str),
}

impl fmt::Display for Holder<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Parent(parent) => write!(formatter, "{parent}"),
            Self::Namespace(name) => write!(formatter, "Namespace/{name}"),
            Self::AppWrapper(name) => write!(formatter, "AppWrapper/{name}"),
        }
    }
}

impl<'a> Source<'a> {
    pub fn policy(self) -> Option<&'a str> {
        match self {
            Self::Copied { policy, .. }
            | Self::Exclusive { policy, .. }
            | Self::Fact { policy, .. }
            | Self::Set { policy }
            | Self::Default { policy } => Some(policy),
            _ => None,
        }
    }

    /// Whether a key from here goes into the pod's marker, to be kept up to date later.
    pub fn is_tracked(self) -> bool {
        !matches!(self, Self::Gang | Self::AppWrapper | Self::Record)
    }
}

impl fmt::Display for Source<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Inherited(parent) => write!(formatter, "{parent}"),
            Self::Copied { policy, holder, original: None } => write!(formatter, "{holder}, by policy {policy}"),
            Self::Copied { policy, holder, original: Some((field, key)) } => {
                write!(formatter, "the {field} {key} of {holder}, by policy {policy}")
            }
            Self::Exclusive { policy, origin } => {
                write!(formatter, "policy {policy}, which takes it only from {}", origin.noun())
            }
            Self::Fact { policy, fact } => write!(formatter, "the fact {fact:?}, by policy {policy}"),
            Self::Set { policy } => write!(formatter, "policy {policy}"),
            Self::Default { policy } => write!(formatter, "the default of policy {policy}"),
            Self::Gang => formatter.write_str("its place in the gang"),
            Self::AppWrapper => formatter.write_str("its AppWrapper"),
            Self::Record => formatter.write_str("raystamp"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Skip<'a> {
    pub field: Field,
    pub key: &'a str,
    pub source: Source<'a>,
    pub reason: Reason<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason<'a> {
    HeldBack(&'static Rule),
    /// By this policy.
    Excluded(&'a str),
    NotInherited(&'a str),
    /// By the chain's own `raystamp.io/exclude`.
    SwitchedOff,
    /// This policy takes the key from one other source, or from a fact that is unknown.
    Reserved(&'a str),
    OwnValue,
    TooLarge,
    Illegal(&'static str),
}

impl Reason<'_> {
    pub fn state(self) -> KeyState {
        match self {
            Self::HeldBack(rule) if rule.class == Class::Never => KeyState::Never,
            Self::HeldBack(_) => KeyState::ByName,
            Self::Excluded(_) | Self::SwitchedOff => KeyState::Excluded,
            Self::Reserved(_) => KeyState::Exclusive,
            Self::NotInherited(_) => KeyState::NotInherited,
            Self::OwnValue => KeyState::OwnValue,
            Self::TooLarge => KeyState::TooLarge,
            Self::Illegal(_) => KeyState::Illegal,
        }
    }

    /// Whether the pod was meant to have the key, so that its creator should hear of it.
    pub fn is_loss(self) -> bool {
        matches!(self, Self::TooLarge | Self::Illegal(_))
    }
}

impl fmt::Display for Reason<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::HeldBack(rule) if rule.class == Class::Never => {
                write!(formatter, "never copied: {}", rule.reason)
            }
            Self::HeldBack(rule) => {
                write!(formatter, "held back until a policy names it: {}", rule.reason)
            }
            Self::Excluded(policy) => write!(formatter, "excluded by policy {policy}"),
            Self::NotInherited(policy) => write!(formatter, "policy {policy} turns inheritance off"),
            Self::SwitchedOff => write!(formatter, "excluded by the annotation {}", names::EXCLUDE),
            Self::Reserved(policy) => {
                write!(formatter, "policy {policy} takes it only from another source, which has no value")
            }
            Self::OwnValue => formatter.write_str("the pod has its own value"),
            Self::TooLarge => formatter.write_str("the pod's annotations would exceed 256 KiB"),
            Self::Illegal(rule) => write!(formatter, "illegal: {rule}"),
        }
    }
}
