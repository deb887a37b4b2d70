//! The one decision: what a pod gets, from where, and why not the rest.

use std::{borrow::Cow, fmt};

use super::{
    choice,
    context::Context,
    gang::{self, Gang},
    ledger::Ledger,
    owned,
    policy::Selection,
    protected::{Class, Rule},
};
use crate::model::{
    metadata::{Field, Metadata},
    parent::Parent,
    pod::Pod,
};

#[derive(Debug, Default)]
pub struct Plan<'a> {
    /// Sorted by field, then key.
    pub edits: Vec<Edit<'a>>,
    pub skips: Vec<Skip<'a>>,
    pub gang: Gang<'a>,
}

impl Plan<'_> {
    pub fn edit(&self, field: Field, key: &str) -> Option<&Edit<'_>> {
        self.edits.get(self.edits.binary_search_by(|edit| (edit.field, edit.key).cmp(&(field, key))).ok()?)
    }

    /// The value that `pod` ends up with.
    pub fn value<'s>(&'s self, pod: &'s Metadata<'_>, field: Field, key: &str) -> Option<&'s str> {
        self.edit(field, key).map_or_else(|| pod.field(field).get(key), |edit| edit.value.as_deref())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edit<'a> {
    pub field: Field,
    pub key: &'a str,
    /// `None` removes the key.
    pub value: Option<Cow<'a, str>>,
    pub source: Source<'a>,
}

impl<'a> Edit<'a> {
    pub fn new(field: Field, key: &'a str, value: impl Into<Cow<'a, str>>, source: Source<'a>) -> Self {
        Self { field, key, value: Some(value.into()), source }
    }

    pub fn skipped(&self, reason: Reason<'a>) -> Skip<'a> {
        Skip { field: self.field, key: self.key, source: self.source, reason }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source<'a> {
    /// The built-in copy.
    Inherited(&'a Parent),
    FromParent {
        policy: &'a str,
        parent: &'a Parent,
    },
    FromNamespace {
        policy: &'a str,
        namespace: &'a str,
    },
    Set {
        policy: &'a str,
    },
    Default {
        policy: &'a str,
    },
    Volcano,
    AppWrapper,
    /// raystamp's own bookkeeping.
    Record,
}

impl<'a> Source<'a> {
    pub fn policy(self) -> Option<&'a str> {
        match self {
            Self::FromParent { policy, .. }
            | Self::FromNamespace { policy, .. }
            | Self::Set { policy }
            | Self::Default { policy } => Some(policy),
            _ => None,
        }
    }

    /// Whether a key from here goes into the pod's marker, to be kept up to date later.
    pub fn is_tracked(self) -> bool {
        !matches!(self, Self::Volcano | Self::AppWrapper | Self::Record)
    }
}

impl fmt::Display for Source<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Inherited(parent) => write!(formatter, "{parent}"),
            Self::FromParent { policy, parent } => write!(formatter, "{parent}, by policy {policy}"),
            Self::FromNamespace { policy, namespace } => write!(formatter, "Namespace/{namespace}, by policy {policy}"),
            Self::Set { policy } => write!(formatter, "policy {policy}"),
            Self::Default { policy } => write!(formatter, "the default of policy {policy}"),
            Self::Volcano => formatter.write_str("its place in the gang"),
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
    OwnValue,
    TooLarge,
    Illegal(&'static str),
}

impl Reason<'_> {
    pub fn code(self) -> &'static str {
        match self {
            Self::HeldBack(rule) if rule.class == Class::Never => "never",
            Self::HeldBack(_) => "by_name",
            Self::Excluded(_) => "excluded",
            Self::NotInherited(_) => "not_inherited",
            Self::OwnValue => "own_value",
            Self::TooLarge => "too_large",
            Self::Illegal(_) => "illegal",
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
            Self::OwnValue => formatter.write_str("the pod has its own value"),
            Self::TooLarge => formatter.write_str("the pod's annotations would pass 256 KiB"),
            Self::Illegal(rule) => write!(formatter, "illegal: {rule}"),
        }
    }
}

pub fn plan<'a>(pod: &'a Pod<'a>, context: &'a Context<'a>, policies: &'a Selection) -> Plan<'a> {
    let mut skips = Vec::new();
    let mut wanted = choice::choose(pod, context, policies, &mut skips);
    let (mut gang, mut gang_edits) = gang::decide(pod, context, policies);
    wanted.extend(owned::wrapper_label(&pod.metadata, &context.chain));

    // An edit that shrinks a value makes room, so go round until nothing more fits. Otherwise a
    // second pass over our own output could still find something to add.
    let mut ledger = Ledger::new(&pod.metadata, &skips);
    loop {
        ledger.take_all(&mut gang_edits);
        let waiting = wanted.len();
        wanted.retain(|edit| !ledger.take(edit));
        if wanted.len() == waiting || wanted.len() + gang_edits.len() == 0 {
            break;
        }
    }
    if !gang_edits.is_empty() {
        gang = Gang::without("the Volcano keys don't fit in the pod's annotations");
    }
    skips.extend(gang_edits.iter().chain(&wanted).map(|edit| edit.skipped(Reason::TooLarge)));
    Plan { edits: ledger.into_edits(), skips, gang }
}
