//! Refuses a RayPodPolicy that would not be Ready.

use crate::decide::{Invalid, Policy, Reply, Request};
use crate::model::{Object, metadata::part};
use crate::sources::Policies;

/// Each pod is checked against every policy's selectors.
const POLICY_LIMIT: usize = 1000;

pub fn admit(policies: &Policies, review: &Request<'_>) -> Reply {
    let mut reply = Reply::default();
    let compile = |object: Object| Policy::stored(&object.metadata.name, part(&object.spec).unwrap_or_default());
    let Some(policy) = review.object.read().map(compile) else { return reply };
    let earlier = review.old_object.read().map(compile).map(|old| old.faults.0).unwrap_or_default();
    // A policy that was faulty already can be fixed in steps, and edited meanwhile. Places in its lists may shift.
    let is_new = |fault: &&Invalid| {
        !earlier.iter().any(|old| old.cause == fault.cause && old.path.first() == fault.path.first())
    };
    let new: Vec<String> = policy.faults.0.iter().filter(is_new).take(8).map(ToString::to_string).collect();
    if review.operation == "CREATE" && policies.stored.snapshot("").is_some_and(|stored| stored.len() >= POLICY_LIMIT) {
        reply.denial =
            Some(format!("the cluster has {POLICY_LIMIT} RayPodPolicies, which is the limit; merge or delete some"));
    } else if new.is_empty() {
        policy.complaint().into_iter().chain(policy.unreachable_keys()).for_each(|advice| reply.warn(advice));
    } else {
        reply.denial = Some(format!("RayPodPolicy {} is invalid: {}", policy.name, new.join("; ")));
    }
    reply
}
