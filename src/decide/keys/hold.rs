//! Which keys of a running pod stay as they are, although a new pod would differ.

use std::collections::BTreeMap;

use super::{Claim, Holder, Reason, Record, Source, held_back};
use crate::decide::gang::{self, GangKey};
use crate::decide::{
    plan::Plan,
    policy::{EnforcedPolicies, PolicySet},
};
use crate::model::{Field, Origin};

/// What the caller may not change.
#[derive(Default)]
pub struct Limits<'a> {
    /// Why no key may be removed or freed now.
    pub no_removal: Option<String>,
    /// What to say of a key whose fact is not known.
    pub unknown_fact: Option<String>,
    /// For `sync`, which follows only the built-in copy and those of these policies that ask for it.
    pub synced: Option<&'a PolicySet>,
    /// For a pod whose parent is gone, the policies that select it or may do so.
    pub orphaned: Option<&'a EnforcedPolicies>,
}

pub struct Hold {
    /// If there is something to tell.
    pub reason: Option<String>,
    /// Whether its protection stays as it is too.
    pub keeps_record: bool,
}

pub struct Holds<'a> {
    plan: &'a Plan<'a>,
    stored: &'a Record<'a>,
    limits: &'a Limits<'a>,
    claims: BTreeMap<(Field, &'a str), &'a Claim<'a>>,
    /// The policy that withholds each key.
    withheld: BTreeMap<(Field, &'a str), &'a str>,
}

impl<'a> Holds<'a> {
    pub fn new(plan: &'a Plan<'a>, stored: &'a Record<'a>, limits: &'a Limits<'a>) -> Self {
        let withheld = plan.skips.iter().filter_map(|skip| match skip.reason {
            Reason::Excluded(policy) | Reason::NotInherited(policy) | Reason::Reserved(policy) => {
                Some(((skip.field, skip.key), policy))
            }
            _ => None,
        });
        // Of two claims to a key, the first must be the one that stays in the map.
        let claims = plan.claims.iter().rev().map(|claim| ((claim.field, claim.key), claim));
        Self { plan, stored, limits, claims: claims.collect(), withheld: withheld.collect() }
    }

    pub fn claimant(&self, field: Field, key: &'a str) -> Option<&'a str> {
        self.claims.get(&(field, key)).map(|claim| claim.policy)
    }

    /// `None` if the key may follow the plan, from the value that it `has` to the one that is `wanted`.
    pub fn of(&self, field: Field, key: &'a str, has: Option<&str>, wanted: Option<&str>) -> Option<Hold> {
        let untouched = Some(Hold { reason: None, keeps_record: true });
        let value_stays = |reason: &str| Some(Hold { reason: Some(reason.to_owned()), keeps_record: false });
        if !self.is_followed(field, key) || self.needs_parent(field, key, has) {
            return untouched;
        }
        if has == wanted {
            return None;
        }
        if self.is_fixed_at_creation(key) {
            return untouched;
        }
        if wanted.is_some() {
            return None;
        }
        if self.claims.get(&(field, key)).is_some_and(|claim| claim.is_unknown_fact) {
            return value_stays(
                self.limits
                    .unknown_fact
                    .as_deref()
                    .unwrap_or("its policy has no value for this pod, so a new pod would not get it"),
            );
        }
        // The marker is the tenant's to edit, so it is no licence to remove such a key.
        if held_back::rule(field, key).is_some() {
            return value_stays("it is no longer wanted, but a held-back key is never removed");
        }
        let cause = self.limits.no_removal.as_ref()?;
        Some(Hold { reason: Some(format!("nothing is removed while {cause}")), keeps_record: true })
    }

    fn is_followed(&self, field: Field, key: &'a str) -> bool {
        let Some(policies) = self.limits.synced else { return true };
        let deciding = self
            .claimant(field, key)
            .or_else(|| self.plan.edits.get(field, key)?.source.policy())
            .or_else(|| self.withheld.get(&(field, key)).copied())
            .or_else(|| self.stored.sources.get(&(field, key)).copied());
        deciding.is_none_or(|name| policies.enforced().any(|policy| policy.name == name && policy.sync))
    }

    /// Whether the key's right value can't be told, since the pod's parent is gone.
    fn needs_parent(&self, field: Field, key: &'a str, has: Option<&str>) -> bool {
        let Some(policies) = self.limits.orphaned else { return false };
        if self.stored.sources.get(&(field, key)).is_some_and(|policy| policies.is_undecided(policy)) {
            return true;
        }
        let claim = self.claims.get(&(field, key));
        if has.is_some() && claim.is_some_and(|claim| policies.overwrites_from_workload(field, key, claim.policy)) {
            return true;
        }
        let is_forced = claim.is_some_and(|claim| claim.is_forced);
        match self.plan.edits.get(field, key).map(|edit| edit.source) {
            Some(Source::Set { .. }) => false,
            // A value that the pod has may be the parent's, which beats one that isn't forced.
            Some(Source::Copied { holder: Holder::Namespace(_), .. } | Source::Default { .. })
                if is_forced || has.is_none() =>
            {
                false
            }
            _ => policies.exclusive(field, key).is_none_or(|(_, rule)| rule.from != Origin::Namespace),
        }
    }

    /// A pod joins its gang before it is scheduled, or never.
    fn is_fixed_at_creation(&self, key: &str) -> bool {
        let moves = self.plan.gang.move_to.is_some();
        match gang::meaning_of(key) {
            Some(GangKey::Group | GangKey::Queue(_)) => true,
            Some(GangKey::Task) => moves,
            Some(GangKey::Member) => moves || self.plan.names_group(),
            None => false,
        }
    }
}
