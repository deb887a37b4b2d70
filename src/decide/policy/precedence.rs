//! Picks one value for each key that something offers to a pod.

use super::EnforcedPolicies;
use super::offers::{Offer, Rank, gather};
use crate::decide::keys::held_back::{self, table::Class};
use crate::decide::keys::{Claim, Edit, Reason, Skip, Source};
use crate::decide::{context::Context, gang};
use crate::model::{Fact, Field, Origin, Pod, StringMapExt, chain};

pub fn choose<'a>(
    pod: &'a Pod,
    context: &'a Context<'_>,
    policies: &'a EnforcedPolicies,
    skips: &mut Vec<Skip<'a>>,
    claims: &mut Vec<Claim<'a>>,
) -> Vec<Edit<'a>> {
    let mut edits = Vec::new();
    for field in Field::BOTH {
        let contest = Contest { field, pod, context, policies };
        let mut offers = gather(field, context, policies);
        offers.sort_by_key(|offer| (offer.key, offer.rank));
        edits.extend(offers.chunk_by(|a, b| a.key == b.key).filter_map(|rivals| contest.settle(rivals, skips, claims)));
        let is_unoffered = |key: &&str| offers.binary_search_by(|offer| offer.key.cmp(key)).is_err();
        let own = pod.metadata.field(field).pairs().map(|(key, _)| key);
        edits.extend(own.filter(is_unoffered).filter_map(|key| contest.reserve(key)));
        for policy in &policies.applied {
            let exclusive = policy.rules(field).copy.iter().filter(|copy| copy.exclusive);
            let claim =
                |key: &'a String| Claim { field, key, policy: &policy.name, is_forced: true, is_unknown_fact: false };
            claims.extend(exclusive.flat_map(|copy| copy.keys.entries()).map(claim));
        }
    }
    edits
}

/// One map of one pod.
struct Contest<'a, 'p> {
    field: Field,
    pod: &'a Pod,
    context: &'a Context<'p>,
    policies: &'a EnforcedPolicies,
}

impl<'a> Contest<'a, '_> {
    /// `rivals` are the offers for one key, strongest first.
    fn settle(&self, rivals: &[Offer<'a>], skips: &mut Vec<Skip<'a>>, claims: &mut Vec<Claim<'a>>) -> Option<Edit<'a>> {
        let key = rivals.first()?.key;
        let own = self.pod.metadata.field(self.field).value(key).filter(|own| !gang::pauses_eviction(key, own));
        let skip =
            |offer: &Offer<'a>, reason: Reason<'a>| Skip { field: self.field, key, source: offer.source, reason };
        let mut refused = None;
        let winner = rivals.iter().find(|offer| {
            let obstacle = self.obstacle(offer);
            refused = refused.take().or(obstacle.map(|reason| skip(offer, reason)));
            obstacle.is_none()
        });
        let Some(offer) = winner else {
            skips.extend(refused);
            return self.reserve(key);
        };
        claims.extend(offer.source.policy().map(|policy| Claim {
            field: self.field,
            key,
            policy,
            is_forced: offer.rank < Rank::OwnValue,
            is_unknown_fact: offer.value.is_none(),
        }));
        let Some(value) = &offer.value else {
            let rival = rivals.iter().find(|rival| rival.value.is_some()).zip(offer.source.policy());
            skips.extend(rival.map(|(rival, policy)| skip(rival, Reason::Reserved(policy))));
            return self.removal(key, offer.source);
        };
        let is_forced = offer.rank < Rank::OwnValue || self.reserve(key).is_some();
        match own {
            Some(own) if own == value => None,
            Some(_) if !is_forced => {
                skips.push(skip(offer, Reason::OwnValue));
                None
            }
            _ => Some(Edit { is_forced, ..Edit::new(self.field, key, value.clone(), offer.source) }),
        }
    }

    /// Takes away the pod's own value, if one source alone may give the key.
    fn reserve(&self, key: &'a str) -> Option<Edit<'a>> {
        let (policy, rule) = self.policies.exclusive(self.field, key)?;
        self.removal(key, Source::Exclusive { policy, origin: rule.from })
    }

    fn removal(&self, key: &'a str, source: Source<'a>) -> Option<Edit<'a>> {
        self.pod.metadata.field(self.field).value(key)?;
        let is_ordinary = held_back::installed(self.context.settings, self.field, key).is_none();
        is_ordinary.then_some(Edit { is_forced: true, ..Edit::of(self.field, key, None, source) })
    }

    fn obstacle(&self, offer: &Offer<'_>) -> Option<Reason<'a>> {
        let Self { field, context, policies, .. } = *self;
        let value = offer.value.as_deref().unwrap_or_default();
        let is_copy = !matches!(offer.rank, Rank::Set | Rank::Default);
        let is_inherited = matches!(offer.source, Source::Inherited(_));
        let excluded = || if is_copy { policies.excluded_by(field, offer.key).map(Reason::Excluded) } else { None };
        let not_inherited = || if is_inherited { policies.disinherited_by().map(Reason::NotInherited) } else { None };
        let switched_off =
            || (is_inherited && context.switches.exclude.matches(offer.key)).then_some(Reason::SwitchedOff);
        let sidecar = || {
            let setting = |key: &str| {
                self.pod
                    .metadata
                    .annotations
                    .value(key)
                    .or_else(|| Some(chain::find(&context.chain, Field::Annotation, key)?.0))
            };
            if offer.by_name {
                None
            } else {
                held_back::sidecar(context.role, offer.key, value, setting).map(Reason::HeldBack)
            }
        };
        let reserved = || {
            let (policy, rule) = if is_copy { policies.exclusive(field, offer.key)? } else { return None };
            offer.rule.is_none_or(|own| !std::ptr::eq(own, rule)).then_some(Reason::Reserved(policy))
        };
        // Annotation keys were checked by whoever stored or loaded their source.
        let illegal = || (field == Field::Label).then(|| field.broken_rule(offer.key, value))?.map(Reason::Illegal);
        excluded()
            .or_else(|| held_back_reason(field, offer.key, offer.by_name, context))
            .or_else(not_inherited)
            .or_else(switched_off)
            .or_else(sidecar)
            .or_else(reserved)
            .or_else(illegal)
    }
}

/// Where to put a value so that the pod gets it under this key, as the end of a sentence.
pub fn way_in(pod: &Pod, field: Field, key: &str, context: &Context<'_>, policies: &EnforcedPolicies) -> String {
    let is_open = |by_name: bool| {
        held_back_reason(field, key, by_name, context).is_none() && policies.excluded_by(field, key).is_none()
    };
    let rules = || policies.applied.iter().map(|policy| policy.rules(field));
    match rules().flat_map(|rules| &rules.facts).find(|(other, _)| other == key) {
        Some((_, Fact::Creator)) => {
            return "its creator is not recorded; turn on recordCreator, then delete the object and apply it again"
                .to_owned();
        }
        Some((_, fact)) => {
            return format!("it is the fact {fact:?}, which is unknown for this pod; narrow the policy's roles");
        }
        None => {}
    }
    let copies =
        || rules().flat_map(|rules| &rules.copy).filter(|copy| copy.keys.matches(key) && is_open(copy.keys.names(key)));
    let is_inherited = (field == Field::Annotation || context.switches.copy_labels.matches(key))
        && policies.disinherited_by().is_none()
        && !context.switches.exclude.matches(key)
        && is_open(false);
    let rule = match policies.exclusive(field, key) {
        Some((_, rule)) => Some(rule),
        // The pod's own empty value would win over a copy.
        None if pod.metadata.field(field).value(key).is_some() => None,
        None if is_inherited => return format!("add it to the Ray object's metadata.{}", field.plural()),
        None => copies().min_by_key(|copy| copy.from != Origin::Parent),
    };
    let Some(rule) = rule else { return format!("give it a value in the pod templates' metadata.{}", field.plural()) };
    let (map, what) = rule.original.as_ref().map_or((field.plural(), "it"), |(field, key)| (field.plural(), key));
    match rule.from {
        Origin::Namespace => format!("ask an administrator to add {what} to the Namespace's {map}"),
        origin => format!("add {what} to {}'s metadata.{map}", origin.noun()),
    }
}

fn held_back_reason(field: Field, key: &str, by_name: bool, context: &Context<'_>) -> Option<Reason<'static>> {
    held_back::installed(context.settings, field, key)
        .filter(|rule| rule.class == Class::Never || !by_name)
        .map(Reason::HeldBack)
}
