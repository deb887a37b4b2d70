//! Writes each policy's conditions.

use std::time::Duration;

use k8s_openapi::{
    apimachinery::pkg::apis::meta::v1::{Condition, Time},
    jiff::Timestamp,
};
use serde_json::json;
use tracing::warn;

use crate::sources::{api::Api, cache::Cache, policies::StoredPolicy, resources::POLICIES};

const RECHECK_AFTER: Duration = Duration::from_secs(5);

/// Runs until dropped.
pub async fn run(api: &Api, policies: &Cache<StoredPolicy>) {
    let mut changes = policies.changes();
    loop {
        for policy in policies.snapshot().unwrap_or_default() {
            let conditions = conditions(&policy);
            if conditions == policy.status.conditions {
                continue;
            }
            if let Err(cause) = &policy.compiled {
                warn!(policy = &*policy.name, cause, "the policy is invalid, and is ignored");
            }
            let patch = json!({"metadata": {"uid": policy.uid}, "status": {"conditions": conditions}});
            if let Err(error) = api.patch_status(&POLICIES, &policy.name, patch).await {
                warn!(policy = &*policy.name, %error, "cannot write the policy's status");
            }
        }
        changes.next(RECHECK_AFTER).await;
    }
}

fn conditions(policy: &StoredPolicy) -> Vec<Condition> {
    vec![match &policy.compiled {
        Ok(_) => condition(policy, "Ready", true, "Valid", "The policy is loaded"),
        Err(cause) => condition(policy, "Ready", false, "Invalid", &format!("The policy is ignored: {cause}")),
    }]
}

fn condition(policy: &StoredPolicy, kind: &str, holds: bool, reason: &str, message: &str) -> Condition {
    let status = if holds { "True" } else { "False" };
    let unchanged = policy.status.conditions.iter().find(|old| old.type_ == kind && old.status == status);
    Condition {
        type_: kind.to_owned(),
        status: status.to_owned(),
        reason: reason.to_owned(),
        message: message.to_owned(),
        observed_generation: Some(policy.generation),
        last_transition_time: unchanged.map_or_else(|| Time(Timestamp::now()), |old| old.last_transition_time.clone()),
    }
}
