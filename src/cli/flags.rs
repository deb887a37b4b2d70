//! Flags that several commands share.

use std::{collections::BTreeSet, path::PathBuf, time::Duration};

use anyhow::bail;
use k8s_openapi::jiff::SignedDuration;

use super::output::{complain, progress};
use crate::commands::installation::Installation;
use crate::commands::live::Live;
use crate::gather::Target;
use crate::model::{Mode, PODS, ParentKind, Settings, declared_kinds::presets, syntax::object_name};
use crate::sources::{ApiServer, Query, kube::connect::connect};

#[derive(Clone, clap::Args)]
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
#[derive(Clone, clap::Args)]
pub struct LiveFlags {
    #[command(flatten)]
    cluster: ClusterFlags,
    /// The server's MutatingWebhookConfiguration [default: the one that the chart installed]
    #[arg(long, env = "RAYSTAMP_WEBHOOK_CONFIGURATION", value_name = "NAME", value_parser = object_name)]
    webhook_configuration: Option<String>,
    #[command(flatten)]
    pub settings: Settings,
    /// The server's --mode. This flag and those above default to the settings of the installed server
    #[arg(long, env = "RAYSTAMP_MODE")]
    mode: Option<Mode>,
}

impl LiveFlags {
    pub async fn connect(&self) -> anyhow::Result<ApiServer> {
        let mut api = self.cluster.connect().await?;
        api.on_page = Some(progress::show_list);
        Ok(api)
    }

    /// Takes the installed server's settings where no flag was given, which `matches` tells.
    pub async fn follow_server(
        &mut self,
        api: &mut ApiServer,
        matches: &clap::ArgMatches,
    ) -> anyhow::Result<Installation> {
        let installation = Installation::read(api, self.webhook_configuration.as_deref()).await;
        if let Ok(installed) = &installation.settings {
            self.settings = self.settings.or_installed(&installed.settings, matches)?;
            self.mode.get_or_insert(installed.mode);
        }
        *api = api.clone().confined_to(&self.settings.watch_namespaces);
        Ok(installation)
    }

    pub async fn load(mut self, mut api: ApiServer, matches: &clap::ArgMatches, pods: Query) -> anyhow::Result<Live> {
        let installation = self.follow_server(&mut api, matches).await?;
        Ok(Live::load(api, installation, self.mode.unwrap_or_default(), self.settings, pods).await?)
    }
}

/// What `-A` has left out, in a pilot. It is the empty `namespace`.
pub fn name_unseen(api: &ApiServer, namespace: &str) {
    if namespace.is_empty() && !api.namespaces.is_empty() {
        complain(format_args!(
            "note: raystamp watches only {}, so no other namespace was read",
            api.namespaces.join(", ")
        ));
    }
    for namespace in api.presence.unseen(&PODS) {
        complain(format_args!("warning: the namespace {namespace} is left out, since you may not list its pods"));
    }
}

/// Which pods a command looks at.
#[derive(clap::Args)]
pub struct PodFlags {
    /// Only the pods that have these labels
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    pub selector: Option<String>,
    /// The namespace [default: the context's]
    #[arg(short, long, value_parser = object_name)]
    namespace: Option<String>,
    /// Every namespace
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
}

impl PodFlags {
    pub fn query(&self, api: &ApiServer) -> Query {
        let namespace =
            if self.all_namespaces { "" } else { self.namespace.as_deref().unwrap_or(api.default_namespace()) };
        Query { labels: self.selector.clone(), ..Query::whole(&PODS).within(namespace) }
    }
}

/// A target as it was typed. Which kinds there are is known only once the server's settings are.
#[derive(Clone)]
pub struct TargetArg {
    kind: String,
    name: String,
}

pub fn target(text: &str) -> Result<TargetArg, &'static str> {
    let (kind, name) = text.split_once('/').unwrap_or(("pod", text));
    Ok(TargetArg { kind: kind.to_lowercase(), name: object_name(name)? })
}

impl TargetArg {
    /// Takes a kind as kubectl does: `rayjob`, `RayJobs` or `rayjobs.ray.io`. A declared one also goes by its name.
    pub fn resolve(self, settings: &Settings) -> anyhow::Result<Target> {
        let Self { kind: given, name } = self;
        if matches!(&*given, "po" | "pod" | "pods") {
            return Ok(Target::Pod(name));
        }
        if matches!(given.split('.').next(), Some("aw" | "appwrapper" | "appwrappers")) {
            return Ok(Target::AppWrapper(name));
        }
        let is_meant = |kind: &ParentKind| {
            let (plural, group) = kind.resource.plural_and_group();
            let word = given.strip_suffix(&format!(".{group}")).unwrap_or(&given);
            word == plural || word.eq_ignore_ascii_case(kind.as_str()) || kind.declared_name() == Some(word)
        };
        if let Some(kind) = settings.kinds().find(is_meant) {
            return Ok(Target::Object(kind, name));
        }
        if let Some(preset) = presets().find(is_meant).and_then(ParentKind::declared_name) {
            bail!(
                "the kind {given} is turned off; see the chart's parentKinds.{preset}, or add --parent-kind={preset}"
            );
        }
        let forms: BTreeSet<String> = settings.kinds().map(|kind| kind.as_str().to_lowercase() + "/NAME").collect();
        bail!(
            "there is no kind {given}; give one of POD, pod/POD, appwrapper/NAME, {}",
            Vec::from_iter(forms).join(", ")
        )
    }
}

pub fn duration(text: &str) -> Result<Duration, &'static str> {
    let parsed = text.parse::<SignedDuration>().ok().and_then(|signed| Duration::try_from(signed).ok());
    parsed.filter(|time| time.as_secs() <= 24 * 60 * 60).ok_or("give a time of up to a day, such as 500ms, 30s or 5m")
}
