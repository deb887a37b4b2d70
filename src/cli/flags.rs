//! Flags that several commands share.

use std::{path::PathBuf, time::Duration};

use clap::ArgAction;
use k8s_openapi::jiff::SignedDuration;

use crate::{
    decide::context::Settings,
    model::{names, syntax},
    sources::kube::{api_server::ApiServer, connect::connect},
};

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct ClusterFlags {
    /// The kubeconfig [default: $KUBECONFIG, the pod's service account, ~/.kube/config]
    #[arg(long, env = "RAYSTAMP_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use
    #[arg(long, env = "RAYSTAMP_CONTEXT", value_name = "NAME")]
    context: Option<String>,
}

impl ClusterFlags {
    pub async fn connect(&self) -> anyhow::Result<ApiServer> {
        Ok(ApiServer::new(connect(self.kubeconfig.as_deref(), self.context.as_deref()).await?))
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Decisions")]
pub struct DecisionFlags {
    /// Another label that names a pod's RayCluster (repeatable)
    #[arg(long, env = "RAYSTAMP_PARENT_LABEL", value_name = "KEY", value_delimiter = ',', value_parser = label_key)]
    parent_label: Vec<String>,
    /// Find the cluster of a pod that it doesn't own by the pod's labels
    #[arg(long, env = "RAYSTAMP_PARENT_BY_LABEL", value_name = "BOOL", default_value_t = true, action = ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
    parent_by_label: bool,
    /// A schedulerName that means Volcano (repeatable)
    #[arg(long, env = "RAYSTAMP_VOLCANO_SCHEDULER", value_name = "NAME", value_delimiter = ',', default_value = "volcano", value_parser = object_name)]
    volcano_scheduler: Vec<String>,
    /// Make a PodGroup for a cluster whose Volcano pods have none
    #[arg(long, env = "RAYSTAMP_POD_GROUPS", value_name = "BOOL", default_value_t = true, action = ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
    pod_groups: bool,
    /// Follow RayPodPolicies
    #[arg(long, env = "RAYSTAMP_POLICIES", value_name = "BOOL", default_value_t = true, action = ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
    policies: bool,
    /// Record who creates each Ray object, for the fact Creator
    #[arg(long, env = "RAYSTAMP_RECORD_CREATOR", value_name = "BOOL", default_value_t = false, action = ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
    record_creator: bool,
}

impl DecisionFlags {
    pub fn settings(&self) -> Settings {
        let built_in = [names::RAY_CLUSTER, names::LEGACY_CLUSTER].map(str::to_owned);
        let labels = built_in.into_iter().chain(self.parent_label.iter().cloned());
        Settings {
            parent_labels: labels.filter(|_| self.parent_by_label).collect(),
            volcano_schedulers: self.volcano_scheduler.clone(),
            pod_groups: self.pod_groups,
            policies: self.policies,
            record_creator: self.record_creator,
        }
    }
}

fn label_key(text: &str) -> Result<String, &'static str> {
    syntax::is_label_key(text).then(|| text.to_owned()).ok_or(syntax::KEY_RULE)
}

pub fn object_name(text: &str) -> Result<String, &'static str> {
    syntax::is_object_name(text).then(|| text.to_owned()).ok_or("use lower-case letters, digits, '-' and '.'")
}

pub fn duration(text: &str) -> Result<Duration, &'static str> {
    let parsed = text.parse::<SignedDuration>().ok().and_then(|signed| Duration::try_from(signed).ok());
    parsed.filter(|time| time.as_secs() <= 24 * 60 * 60).ok_or("give a time of up to a day, such as 500ms, 30s or 5m")
}
