//! What operators write in a status, with each message cut to a limit.

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Deserializer};

use super::errors::{MESSAGE_LIMIT, Message};
use super::ray_nodes::{RayAmounts, amounts_in};
use crate::model::text::{as_name, excerpt};

const LIST_LIMIT: usize = 32;

/// The status of a Ray object, an AppWrapper, a Job or a Workload. No two give one field different meanings.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub conditions: Conditions,
    #[serde(deserialize_with = "word")]
    pub reason: String,
    pub message: Message,
    // RayCluster
    #[serde(deserialize_with = "word")]
    pub state: String,
    pub ready_worker_replicas: u32,
    pub desired_worker_replicas: u32,
    // RayJob
    #[serde(deserialize_with = "word")]
    pub job_deployment_status: String,
    #[serde(deserialize_with = "word")]
    pub job_status: String,
    #[serde(deserialize_with = "word")]
    pub job_id: String,
    #[serde(deserialize_with = "word")]
    pub ray_cluster_name: String,
    pub start_time: Option<Timestamp>,
    pub end_time: Option<Timestamp>,
    pub job_status_check_failure_start_time: Option<Timestamp>,
    pub ray_job_info: RayJobInfo,
    // RayService
    pub active_service_status: ServiceStatus,
    pub pending_service_status: ServiceStatus,
    // AppWrapper
    #[serde(deserialize_with = "word")]
    pub phase: String,
    // Workload
    #[serde(deserialize_with = "some")]
    pub admission_checks: Vec<AdmissionCheck>,
    pub scheduling_stats: SchedulingStats,
    // LocalQueue
    pub pending_workloads: u32,
    pub admitted_workloads: u32,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RayJobInfo {
    /// Of the present run in Ray.
    pub start_time: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct SchedulingStats {
    #[serde(deserialize_with = "some")]
    pub evictions: Vec<Evictions>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Evictions {
    #[serde(deserialize_with = "word")]
    pub reason: String,
    pub count: u32,
}

#[derive(Default, Deserialize)]
pub struct Conditions(#[serde(deserialize_with = "some")] pub Vec<Condition>);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    #[serde(deserialize_with = "word")]
    pub r#type: String,
    #[serde(deserialize_with = "word")]
    pub status: String,
    #[serde(deserialize_with = "word")]
    pub reason: String,
    #[serde(deserialize_with = "message")]
    pub message: String,
    pub last_transition_time: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct AdmissionCheck {
    #[serde(deserialize_with = "word")]
    pub name: String,
    #[serde(deserialize_with = "word")]
    pub state: String,
    #[serde(deserialize_with = "message")]
    pub message: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ServiceStatus {
    #[serde(deserialize_with = "word")]
    pub ray_cluster_name: String,
    /// The first Serve application that has failed, or else one that doesn't run yet.
    #[serde(rename = "applicationStatuses", deserialize_with = "worst_application")]
    pub application: Option<Application>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Application {
    #[serde(skip)]
    pub name: String,
    #[serde(deserialize_with = "word")]
    pub status: String,
    pub message: Message,
    #[serde(rename = "serveDeploymentStatuses")]
    deployments: BTreeMap<String, Application>,
}

impl Application {
    /// What a replica needs more of than the Ray cluster has free, and all that it needs. Serve says so only in words.
    pub fn lacking_resource(&self) -> Option<(String, RayAmounts)> {
        let amounts = |lead: &str| Some(amounts_in(self.message.text.split_once(lead)?.1));
        let (needs, free) = (amounts("required for each replica: ")?, amounts("resources available: ")?);
        let (name, _) = needs.iter().find(|(name, amount)| free.get(*name).is_none_or(|free| free < amount))?;
        Some((name.clone(), needs))
    }

    pub fn has_failed(&self) -> bool {
        matches!(&*self.status, "DEPLOY_FAILED" | "UNHEALTHY")
    }
}

fn worst_application<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Application>, D::Error> {
    let all: Option<BTreeMap<String, Application>> = Deserialize::deserialize(deserializer)?;
    let troubled = all.into_iter().flatten().filter(|(_, application)| application.status != "RUNNING");
    Ok(troubled.min_by_key(|(_, application)| !application.has_failed()).map(|(name, application)| {
        // An application's own message only names the deployments that have the error.
        let deployments =
            application.deployments.into_values().filter(|deployment| !deployment.message.text.is_empty());
        let worst = deployments.min_by_key(|deployment| !deployment.has_failed());
        let message = worst.map_or(application.message, |deployment| deployment.message);
        Application { name: as_name(&name), status: application.status, message, deployments: BTreeMap::new() }
    }))
}

pub fn word<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    Ok(as_name(&Option::<String>::deserialize(deserializer)?.unwrap_or_default()))
}

pub fn message<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    Ok(excerpt(&Option::<String>::deserialize(deserializer)?.unwrap_or_default(), MESSAGE_LIMIT))
}

/// The first few of a list.
pub fn some<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Vec<T>, D::Error> {
    Ok(Option::<Vec<T>>::deserialize(deserializer)?.into_iter().flatten().take(LIST_LIMIT).collect())
}

impl Conditions {
    pub fn get(&self, kind: &str, status: &str) -> Option<&Condition> {
        self.0.iter().rfind(|condition| condition.r#type == kind).filter(|latest| latest.status == status)
    }

    pub fn holds(&self, kind: &str) -> bool {
        self.get(kind, "True").is_some()
    }

    /// The condition's message, if it has one.
    pub fn message(&self, kind: &str, status: &str) -> Option<&str> {
        Some(self.get(kind, status)?.message.as_str()).filter(|message| !message.is_empty())
    }
}

impl Status {
    pub fn has_job_ended(&self) -> bool {
        matches!(&*self.job_deployment_status, "Complete" | "Failed")
    }

    /// Early releases of KubeRay call a job complete whatever became of it.
    pub fn has_job_failed(&self) -> bool {
        self.job_deployment_status == "Failed"
            || (self.has_job_ended() && matches!(&*self.job_status, "FAILED" | "STOPPED"))
    }

    pub fn is_serving(&self) -> bool {
        self.conditions.holds("Ready")
    }

    /// Whether all pods of a cluster have been ready at once.
    pub fn is_provisioned(&self) -> bool {
        self.conditions.holds("RayClusterProvisioned") || (self.conditions.0.is_empty() && self.state == "ready")
    }

    /// The Serve applications that don't run, that of the newer cluster first.
    pub fn applications(&self) -> impl Iterator<Item = &Application> {
        [&self.pending_service_status, &self.active_service_status].into_iter().flat_map(|status| &status.application)
    }

    /// The clusters that a RayJob or a RayService runs on, the newer first.
    pub fn clusters(&self) -> impl Iterator<Item = &str> {
        let of_service =
            [&self.pending_service_status, &self.active_service_status].map(|status| &status.ray_cluster_name);
        of_service.into_iter().chain([&self.ray_cluster_name]).map(String::as_str).filter(|name| !name.is_empty())
    }
}
