//! Gathers every value that the chain and the policies have for a pod.

use std::borrow::Cow;

use super::{EnforcedPolicies, key_rules::KeyCopy};
use crate::decide::context::{Context, Obstacle};
use crate::decide::keys::{Holder, Source, label_value::legalised};
use crate::model::{Fact, Field, Origin, Parent, StringMap, StringMapExt, Workload, chain, names};

/// Strongest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    Set,
    Overwrite,
    OwnValue,
    Parent,
    AppWrapper,
    Namespace,
    Default,
}

pub struct Offer<'a> {
    pub key: &'a str,
    /// `None` is a fact that is unknown.
    pub value: Option<Cow<'a, str>>,
    pub rank: Rank,
    pub source: Source<'a>,
    /// Whether a policy names this very key.
    pub by_name: bool,
    pub rule: Option<&'a KeyCopy>,
}

impl<'a> Offer<'a> {
    fn named(key: &'a str, value: Option<Cow<'a, str>>, rank: Rank, source: Source<'a>) -> Self {
        Self { key, value, rank, source, by_name: true, rule: None }
    }
}

/// Within a rank, the stronger policy and the nearer parent come first.
pub fn gather<'a>(field: Field, context: &'a Context<'_>, policies: &'a EnforcedPolicies) -> Vec<Offer<'a>> {
    let fitted = |value: &'a str| if field == Field::Label { legalised(value) } else { value.into() };
    let is_inherited = |key: &str| match field {
        Field::Annotation => ![names::CREATOR, names::WORKLOAD, names::EXCLUDE, names::COPY_LABELS].contains(&key),
        Field::Label => context.switches.copy_labels.matches(key),
    };
    let inherited = chain::entries(&context.chain, field).filter(|(_, key, _)| is_inherited(key));
    let mut offers: Vec<Offer<'a>> = inherited
        .map(|(parent, key, value)| Offer {
            by_name: false,
            ..Offer::named(key, Some(value.into()), Rank::Parent, Source::Inherited(parent))
        })
        .collect();
    for policy in &policies.applied {
        let rules = policy.rules(field);
        let policy = policy.name.as_str();
        for copy in &rules.copy {
            let rank = match copy.from {
                _ if copy.overwrite || copy.exclusive => Rank::Overwrite,
                Origin::Parent => Rank::Parent,
                Origin::AppWrapper => Rank::AppWrapper,
                Origin::Namespace => Rank::Namespace,
            };
            let original = copy.original.as_ref().map(|(field, key)| (*field, key.as_str()));
            for (holder, key, value) in entries(context, copy.from, original.map_or(field, |(field, _)| field)) {
                let (key, value) = match (original, copy.keys.entries()) {
                    (Some((_, original)), [renamed]) if original == key => (renamed.as_str(), fitted(value)),
                    (None, _) if copy.keys.matches(key) => (key, value.into()),
                    _ => continue,
                };
                let source = Source::Copied { policy, holder, original };
                offers.push(Offer {
                    key,
                    value: Some(value),
                    rank,
                    source,
                    by_name: copy.keys.names(key),
                    rule: Some(copy),
                });
            }
        }
        for (entries, rank, source) in [
            (&rules.set, Rank::Set, Source::Set { policy }),
            (&rules.default, Rank::Default, Source::Default { policy }),
        ] {
            offers.extend(entries.iter().map(|(key, value)| Offer::named(key, Some(value.into()), rank, source)));
        }
        for &(ref key, fact) in &rules.facts {
            offers.push(Offer::named(
                key,
                value_of(fact, context).map(fitted),
                Rank::Set,
                Source::Fact { policy, fact },
            ));
        }
    }
    offers
}

fn entries<'a>(context: &'a Context<'_>, origin: Origin, field: Field) -> Vec<(Holder<'a>, &'a str, &'a str)> {
    let of = |holder: Holder<'a>, pairs: &'a StringMap| {
        pairs.pairs().map(move |(key, value)| (holder, key, value)).collect()
    };
    match (origin, &context.namespace, &context.appwrapper) {
        (Origin::Parent, ..) => chain::entries(&context.chain, field)
            .map(|(parent, key, value)| (Holder::Parent(parent), key, value))
            .collect(),
        (Origin::Namespace, Some(namespace), _) => of(Holder::Namespace(&namespace.name), namespace.field(field)),
        (Origin::AppWrapper, _, Some(wrapper)) => of(Holder::AppWrapper(&wrapper.name), wrapper.field(field)),
        _ => Vec::new(),
    }
}

fn value_of<'a>(fact: Fact, context: &'a Context<'_>) -> Option<&'a str> {
    // After a failed read, the last object of the chain may not be its top.
    let is_cut_short = |last: &Parent| last.owner.is_some() && context.failed_look_ups().any(Obstacle::is_error);
    let top = context.chain.last().filter(|last| !is_cut_short(last));
    let records = context.settings.record_creator;
    let recorded = if records { Workload::recorded(&context.chain) } else { None };
    let workload = recorded.or(top.map(|top| Workload::of(top)));
    let value = match fact {
        Fact::WorkloadName => workload?.name,
        Fact::WorkloadKind => workload?.kind,
        Fact::ClusterName => &context.cluster()?.name,
        Fact::Creator if records => workload?.creator,
        Fact::Creator => return None,
    };
    (!value.is_empty()).then_some(value)
}
