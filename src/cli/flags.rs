//! Flags that several commands share.

use std::{path::PathBuf, time::Duration};

use clap::ArgAction;
use k8s_openapi::jiff::SignedDuration;

use crate::{
    commands::{
        installation::Installation,
        live::{Live, Target},
    },
    decide::context::{Mode, Settings},
    model::{names, parent::ParentKind, syntax},
    sources::kube::{
        api_server::{ApiServer, Query},
        connect::connect,
    },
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
    /// The user to act as
    #[arg(long = "as", value_name = "USER")]
    as_user: Option<String>,
    /// A group to act as, with --as (repeatable)
    #[arg(long, value_name = "GROUP", requires = "as_user")]
    as_group: Vec<String>,
}

impl ClusterFlags {
    pub async fn connect(&self) -> anyhow::Result<ApiServer> {
        let impersonated = self.as_user.as_deref().map(|user| (user, self.as_group.as_slice()));
        Ok(ApiServer::new(connect(self.kubeconfig.as_deref(), self.context.as_deref(), impersonated).await?))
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
    #[arg(long, env = "RAYSTAMP_RECORD_CREATOR", value_name = "BOOL", default_value_t = true, action = ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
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

/// For the commands that look at a live cluster, and follow the server that is installed there.
#[derive(clap::Args)]
pub struct LiveFlags {
    #[command(flatten)]
    pub cluster: ClusterFlags,
    /// The server's MutatingWebhookConfiguration [default: the one that the chart installed]
    #[arg(long, env = "RAYSTAMP_WEBHOOK_CONFIGURATION", value_name = "NAME", value_parser = object_name)]
    webhook_configuration: Option<String>,
    #[command(flatten)]
    decisions: DecisionFlags,
    /// Whether the server's decisions take effect. This and the flags above default to the installed server's
    #[arg(long, env = "RAYSTAMP_MODE")]
    mode: Option<Mode>,
}

impl LiveFlags {
    /// `matches` tells a flag that was given from its default.
    pub async fn load(mut self, api: ApiServer, matches: &clap::ArgMatches, pods: Query) -> anyhow::Result<Live> {
        let installation = Installation::read(&api, self.webhook_configuration.as_deref()).await;
        if let Ok(installed) = installation.settings.clone() {
            let flags = &mut self.decisions;
            follow(matches, "parent_label", &mut flags.parent_label, installed.parent_labels);
            follow(matches, "parent_by_label", &mut flags.parent_by_label, installed.parent_by_label);
            follow(matches, "volcano_scheduler", &mut flags.volcano_scheduler, installed.volcano_schedulers);
            follow(matches, "pod_groups", &mut flags.pod_groups, installed.pod_groups);
            follow(matches, "policies", &mut flags.policies, installed.policies);
            follow(matches, "record_creator", &mut flags.record_creator, installed.record_creator);
            self.mode.get_or_insert(installed.mode);
        }
        Ok(Live::load(api, installation, self.mode.unwrap_or_default(), self.decisions.settings(), pods).await?)
    }
}

fn follow<T>(matches: &clap::ArgMatches, id: &str, flag: &mut T, installed: T) {
    if matches!(matches.value_source(id), None | Some(clap::parser::ValueSource::DefaultValue)) {
        *flag = installed;
    }
}

pub fn target(text: &str) -> Result<Target, &'static str> {
    let (kind, name) = text.split_once('/').unwrap_or(("pod", text));
    let kind = match kind.to_lowercase().trim_end_matches(".ray.io").trim_end_matches('s') {
        "pod" | "po" => return object_name(name).map(Target::Pod),
        "raycluster" => ParentKind::Cluster,
        "rayjob" => ParentKind::Job,
        "rayservice" => ParentKind::Service,
        "raycronjob" => ParentKind::CronJob,
        _ => return Err("give POD, pod/POD, raycluster/NAME, rayjob/NAME, rayservice/NAME or raycronjob/NAME"),
    };
    object_name(name).map(|name| Target::Object(kind, name))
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
