//! Picks one value for each key that something offers to a pod.

use super::selection::Selection;
use crate::{
    decide::{
        context::Context,
        keys::{
            edit::{Edit, Reason, Skip, Source},
            held_back::{self, table::Class},
        },
    },
    model::{chain, metadata::Field, pod::Pod, policy::Origin},
};

/// Strongest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Set,
    Overwrite,
    OwnValue,
    Parent,
    Namespace,
    Default,
}

struct Offer<'a> {
    key: &'a str,
    value: &'a str,
    rank: Rank,
    source: Source<'a>,
    /// Whether a policy names this very key.
    by_name: bool,
}

pub fn choose<'a>(
    pod: &Pod<'_>,
    context: &'a Context<'_>,
    policies: &'a Selection,
    skips: &mut Vec<Skip<'a>>,
) -> Vec<Edit<'a>> {
    let mut edits = Vec::new();
    for field in Field::BOTH {
        let mut offers = offers(field, context, policies);
        // Stable, so that within a rank the stronger policy and the nearer parent come first.
        offers.sort_by_key(|offer| (offer.key, offer.rank));
        for rivals in offers.chunk_by(|a, b| a.key == b.key) {
            let edit = |offer: &Offer<'a>| Edit::new(field, offer.key, offer.value, offer.source);
            let mut refused = None;
            let winner = rivals.iter().find(|offer| {
                let obstacle = obstacle(field, offer, context, policies);
                refused = refused.take().or(obstacle.map(|reason| edit(offer).skipped(reason)));
                obstacle.is_none()
            });
            match winner.map(|offer| (offer, pod.metadata.field(field).get(offer.key))) {
                None => skips.extend(refused),
                Some((offer, Some(own))) if own == offer.value => {}
                Some((offer, Some(_))) if offer.rank > Rank::OwnValue => {
                    skips.push(edit(offer).skipped(Reason::OwnValue))
                }
                Some((offer, _)) => edits.push(edit(offer)),
            }
        }
    }
    edits
}

/// Where a key that nothing offers yet could be put, for it to reach the pod.
pub fn way_in(field: Field, key: &str, context: &Context<'_>, policies: &Selection) -> Option<Origin> {
    let is_open = |by_name: bool| {
        held_back_reason(field, key, by_name, context).is_none() && policies.excluded_by(field, key).is_none()
    };
    let copied_from = |origin: &Origin| {
        let mut copies = policies.applied.iter().flat_map(|policy| &policy.rules(field).copy);
        copies.any(|copy| copy.from == *origin && copy.keys.matches(key) && is_open(copy.keys.names(key)))
    };
    let inherited = field == Field::Annotation && policies.disinherited_by().is_none() && is_open(false);
    if inherited { Some(Origin::Parent) } else { [Origin::Parent, Origin::Namespace].into_iter().find(copied_from) }
}

fn offers<'a>(field: Field, context: &'a Context<'_>, policies: &'a Selection) -> Vec<Offer<'a>> {
    let on_chain = || chain::entries(&context.chain, field).map(|(parent, key, value)| (parent, (key, value)));
    let mut offers = Vec::new();
    if field == Field::Annotation {
        offers.extend(on_chain().map(|(parent, (key, value))| Offer {
            key,
            value,
            rank: Rank::Parent,
            source: Source::Inherited(parent),
            by_name: false,
        }));
    }
    for policy in &policies.applied {
        let rules = policy.rules(field);
        let policy = policy.name.as_str();
        for copy in &rules.copy {
            let mut offer = |(key, value): (&'a str, &'a str), rank: Rank, source: Source<'a>| {
                if copy.keys.matches(key) {
                    let rank = if copy.overwrite { Rank::Overwrite } else { rank };
                    offers.push(Offer { key, value, rank, source, by_name: copy.keys.names(key) });
                }
            };
            match (copy.from, &context.namespace) {
                (Origin::Parent, _) => on_chain()
                    .for_each(|(parent, entry)| offer(entry, Rank::Parent, Source::FromParent { policy, parent })),
                (Origin::Namespace, Some(namespace)) => {
                    let source = Source::FromNamespace { policy, namespace: &namespace.name };
                    namespace.field(field).iter().for_each(|entry| offer(entry, Rank::Namespace, source));
                }
                (Origin::Namespace, None) => {}
            }
        }
        for (entries, rank, source) in [
            (&rules.set, Rank::Set, Source::Set { policy }),
            (&rules.default, Rank::Default, Source::Default { policy }),
        ] {
            offers.extend(entries.iter().map(|(key, value)| Offer { key, value, rank, source, by_name: true }));
        }
    }
    offers
}

fn obstacle<'a>(field: Field, offer: &Offer<'_>, context: &Context<'_>, policies: &'a Selection) -> Option<Reason<'a>> {
    let is_copy = !matches!(offer.rank, Rank::Set | Rank::Default);
    let is_inherited = matches!(offer.source, Source::Inherited(_));
    is_copy
        .then(|| policies.excluded_by(field, offer.key).map(Reason::Excluded))
        .flatten()
        .or_else(|| held_back_reason(field, offer.key, offer.by_name, context))
        .or_else(|| is_inherited.then(|| policies.disinherited_by().map(Reason::NotInherited)).flatten())
        // Annotation keys were checked by whoever stored or loaded their source.
        .or_else(|| {
            (field == Field::Label).then(|| field.broken_rule(offer.key, offer.value).map(Reason::Illegal)).flatten()
        })
}

fn held_back_reason(field: Field, key: &str, by_name: bool, context: &Context<'_>) -> Option<Reason<'static>> {
    held_back::installed(context.settings, field, key)
        .filter(|rule| rule.class == Class::Never || !by_name)
        .map(Reason::HeldBack)
}
