//! Writes each policy's conditions.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use k8s_openapi::jiff::Timestamp;
use serde_json::json;
use tokio::time::{sleep, timeout};
use tracing::warn;

use super::work_queue::GATHER;
use crate::decide::NO_CREATOR;
use crate::model::{POLICIES, PolicyMode};
use crate::sources::kube::events::Draft;
use crate::sources::{ApiServer, Events, Inventory, StoredPolicy, kube::access};

const RECHECK_AFTER: Duration = Duration::from_secs(5);

/// Runs until dropped. `syncing` is whether this server runs the sync controller.
pub async fn run(api: &ApiServer, inventory: &Inventory, syncing: bool) {
    let (events, policies) = (Events::new(api), &inventory.policies.stored);
    let mut version = policies.version();
    loop {
        let stored = policies.snapshot("").unwrap_or_default();
        let asked = stored.iter().any(|policy| policy.compiled.sync);
        let obstacle = if !syncing {
            Some((
                "Disabled",
                "Running pods are not updated: the server has sync off (the chart's sync.enabled), or is in audit mode",
            ))
        } else if asked && !access::may_patch_pods(api).await {
            Some((
                "Forbidden",
                "Running pods are not updated: raystamp has no right to patch pods (the chart's sync.enabled)",
            ))
        } else {
            None
        };
        for policy in stored {
            let conditions = conditions(&policy, obstacle, inventory.settings.record_creator);
            if conditions == policy.status.conditions {
                continue;
            }

            let patch = json!({"metadata": {"uid": policy.uid}, "status": {"conditions": conditions}});
            match (api.patch_status(&POLICIES, &policy.name, patch).await, policy.compiled.complaint()) {
                (Err(error), _) => warn!(policy = &*policy.name, %error, "cannot write the policy's status"),
                (Ok(()), Some(cause)) => {
                    warn!(policy = &*policy.name, cause, "the policy is invalid");
                    let object = json!({"apiVersion": POLICIES.api_version(), "kind": POLICIES.kind, "name": policy.name, "uid": policy.uid});
                    if inventory.may_write_in("default").await.unwrap_or(true) {
                        events.send(object, &Draft::warning("InvalidPolicy", &cause), None);
                    }
                }
                (Ok(()), None) => {}
            }
        }
        // A burst of changes becomes one pass.
        sleep(GATHER).await;
        let _ = timeout(RECHECK_AFTER, version.changed()).await;
    }
}

fn conditions(policy: &StoredPolicy, sync_obstacle: Option<(&str, &str)>, records_creator: bool) -> Vec<Condition> {
    let compiled = &policy.compiled;
    let ready = match compiled.complaint() {
        Some(cause) => condition(policy, "Ready", false, "Invalid", &format!("The policy is invalid: {cause}")),
        None => condition(policy, "Ready", true, "Valid", "The policy is loaded"),
    };
    let in_audit = (compiled.mode == PolicyMode::Audit)
        .then_some(("Audit", "Running pods are not updated: the policy is in Audit mode"));
    let syncing = compiled.sync.then(|| match in_audit.or(sync_obstacle) {
        Some((reason, message)) => condition(policy, "Syncing", false, reason, message),
        None => condition(policy, "Syncing", true, "Syncing", "Running pods follow changes"),
    });
    let no_creator = (compiled.derives_creator() && !records_creator).then(|| {
        condition(policy, "CreatorRecorded", false, "RecordingOff", &format!("The policy is incomplete: {NO_CREATOR}"))
    });
    std::iter::once(ready).chain(syncing).chain(no_creator).collect()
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
