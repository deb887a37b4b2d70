//! Flags that several commands share.

use std::{collections::BTreeSet, path::PathBuf, time::Duration};

use k8s_openapi::jiff::SignedDuration;

use crate::commands::installation::Installation;
use crate::commands::live::Live;
use crate::gather::Target;
use crate::model::{Mode, ParentKind, Settings, syntax::object_name};
use crate::sources::{ApiServer, Query, kube::connect::connect};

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

/// For the commands that look at a live cluster, and follow the server that is installed there.
#[derive(clap::Args)]
pub struct LiveFlags {
    #[command(flatten)]
    pub cluster: ClusterFlags,
    /// The server's MutatingWebhookConfiguration [default: the one that the chart installed]
    #[arg(long, env = "RAYSTAMP_WEBHOOK_CONFIGURATION", value_name = "NAME", value_parser = object_name)]
    webhook_configuration: Option<String>,
    #[command(flatten)]
    pub settings: Settings,
    /// Whether the server's decisions take effect. This and the flags above default to the installed server's
    #[arg(long, env = "RAYSTAMP_MODE")]
    mode: Option<Mode>,
}

impl LiveFlags {
    /// `matches` tells a flag that was given from its default.
    pub async fn load(mut self, api: ApiServer, matches: &clap::ArgMatches, pods: Query) -> anyhow::Result<Live> {
        let installation = Installation::read(&api, self.webhook_configuration.as_deref()).await;
        if let Ok(installed) = &installation.settings {
            self.settings = self.settings.or_installed(&installed.settings, matches)?;
            self.mode.get_or_insert(installed.mode);
        }
        Ok(Live::load(api, installation, self.mode.unwrap_or_default(), self.settings, pods).await?)
    }
}

/// Takes a kind as kubectl does: `rayjob`, `RayJobs` or `rayjobs.ray.io`.
pub fn target(text: &str) -> Result<Target, String> {
    let (given, name) = text.split_once('/').unwrap_or(("pod", text));
    let given = given.to_lowercase();
    if matches!(&*given, "po" | "pod" | "pods") {
        return Ok(Target::Pod(object_name(name)?));
    }
    if matches!(given.split('.').next(), Some("aw" | "appwrapper" | "appwrappers")) {
        return Ok(Target::AppWrapper(object_name(name)?));
    }
    let is_meant = |kind: &ParentKind| {
        let (plural, group) = kind.resource.plural_and_group();
        let word = given.strip_suffix(&format!(".{group}")).unwrap_or(&given);
        word == plural || word.eq_ignore_ascii_case(kind.as_str())
    };
    let Some(kind) = ParentKind::all().find(is_meant) else {
        let forms: BTreeSet<String> = ParentKind::all().map(|kind| kind.as_str().to_lowercase() + "/NAME").collect();
        return Err(format!("give one of POD, pod/POD, appwrapper/NAME, {}", Vec::from_iter(forms).join(", ")));
    };
    Ok(Target::Object(kind, object_name(name)?))
}

pub fn duration(text: &str) -> Result<Duration, &'static str> {
    let parsed = text.parse::<SignedDuration>().ok().and_then(|signed| Duration::try_from(signed).ok());
    parsed.filter(|time| time.as_secs() <= 24 * 60 * 60).ok_or("give a time of up to a day, such as 500ms, 30s or 5m")
}
