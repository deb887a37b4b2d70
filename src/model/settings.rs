//! The settings that bear on a decision.

use clap::{ArgAction, ArgMatches, parser::ValueSource};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::syntax::{label_key, object_name};
use super::{Declaration, ParentKind, declared_kinds, names};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum OnError {
    /// Admit the pod with what could be derived, and warn
    Allow,
    /// Refuse the pod, and name the cause
    Deny,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// Change and refuse objects
    #[default]
    Enforce,
    /// Log and count what would happen, but change and refuse nothing
    Audit,
}

/// A server takes these from its flags. The chart publishes them under the same names, for the commands to follow.
#[derive(Clone, Debug, clap::Args, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
#[command(next_help_heading = "Decisions", about = None, long_about = None)]
pub struct Settings {
    /// Another label that names a pod's RayCluster (repeatable)
    #[arg(long = "parent-label", env = "RAYSTAMP_PARENT_LABEL", value_name = "KEY", value_delimiter = ',', value_parser = label_key)]
    pub parent_labels: Vec<String>,
    /// Find a pod's RayCluster by the pod's labels when no RayCluster owns it
    #[arg(long, env = "RAYSTAMP_PARENT_BY_LABEL", value_name = "BOOL", default_value_t = true, action = ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
    pub parent_by_label: bool,
    /// A kind of another operator that can be above a Ray pod: a preset's name, or a declaration in JSON (repeatable)
    #[arg(long = "parent-kind", env = "RAYSTAMP_PARENT_KIND", value_name = "KIND", value_delimiter = ';', value_parser = declared_kinds::parent_kind)]
    #[serde(default, with = "declared_kinds")]
    pub parent_kinds: Vec<ParentKind>,
    /// Read only this namespace, as in a pilot (repeatable) [default: all]
    #[arg(long = "watch-namespace", env = "RAYSTAMP_WATCH_NAMESPACE", value_name = "NAME", value_delimiter = ',', value_parser = object_name)]
    #[serde(default)]
    pub watch_namespaces: Vec<String>,
    /// A schedulerName that means Volcano (repeatable)
    #[arg(long = "volcano-scheduler", env = "RAYSTAMP_VOLCANO_SCHEDULER", value_name = "NAME", value_delimiter = ',', default_value = "volcano", value_parser = object_name)]
    pub volcano_schedulers: Vec<String>,
    /// Make a PodGroup for a cluster whose Volcano or KAI pods have none
    #[arg(long, env = "RAYSTAMP_POD_GROUPS", value_name = "BOOL", default_value_t = true, action = ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
    pub pod_groups: bool,
    /// Follow RayPodPolicies
    #[arg(long, env = "RAYSTAMP_POLICIES", value_name = "BOOL", default_value_t = true, action = ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
    pub policies: bool,
    /// Record who creates each Ray object, so that policies can derive a label from it
    #[arg(long, env = "RAYSTAMP_RECORD_CREATOR", value_name = "BOOL", default_value_t = true, action = ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
    pub record_creator: bool,
}

impl Settings {
    /// Ray's kinds, and then those that are declared.
    pub fn kinds(&self) -> impl Iterator<Item = ParentKind> {
        ParentKind::all().chain(self.parent_kinds.iter().copied())
    }

    pub fn kind_of(&self, group: &str, kind: &str) -> Option<ParentKind> {
        self.kinds().find(|known| known.as_str() == kind && known.resource.group_and_kind() == (group, kind))
    }

    pub fn declarations(&self) -> impl Iterator<Item = &'static Declaration> {
        self.parent_kinds.iter().filter_map(|kind| kind.declaration)
    }

    /// The labels that name a pod's cluster, in the order in which they are tried.
    pub fn cluster_labels(&self) -> impl Iterator<Item = &str> {
        let built_in = [names::RAY_CLUSTER, names::LEGACY_CLUSTER].into_iter();
        let labels = built_in.chain(self.parent_labels.iter().map(String::as_str));
        self.parent_by_label.then_some(labels).into_iter().flatten()
    }

    /// The labels by which the controllers find Ray pods. KubeRay's is one even when it doesn't find parents.
    pub fn watched_labels(&self) -> impl Iterator<Item = &str> {
        let others = self.cluster_labels().filter(|label| *label != names::RAY_CLUSTER);
        std::iter::once(names::RAY_CLUSTER).chain(others).chain([names::GANG_MEMBER, names::SUBMITTER])
    }

    /// Label selectors that together find every Ray pod. A selector can't say "or", so each leaves out earlier ones' pods.
    pub fn pod_selectors(&self, also: Option<&'static str>) -> Vec<String> {
        let built_in = self.watched_labels().map(|label| (label, String::new()));
        let declared =
            self.declarations().filter_map(|kind| Some((kind.pod_label.as_deref()?, kind.pod_selector.as_terms())));
        let mut earlier = String::new();
        let select = |(label, terms): (&str, String)| {
            let selector = format!("{label}{terms}{earlier}");
            if terms.is_empty() {
                earlier += &format!(",!{label}");
            }
            selector
        };
        built_in.chain(declared).chain(also.map(|label| (label, String::new()))).map(select).collect()
    }

    /// These settings, with the `installed` server's value for each that no flag or variable gave.
    pub fn or_installed(&self, installed: &Self, matches: &ArgMatches) -> serde_json::Result<Self> {
        let given = matches.ids().filter(|id| matches.value_source(id.as_str()) != Some(ValueSource::DefaultValue));
        let given: Vec<String> = given.map(|id| id.as_str().replace('_', "")).collect();
        let mut own: serde_json::Map<_, _> = Deserialize::deserialize(json!(self))?;
        own.retain(|name, _| given.contains(&name.to_lowercase()));
        let mut merged = json!(installed);
        json_patch::merge(&mut merged, &own.into());
        Self::deserialize(merged)
    }

    #[cfg(any(test, feature = "fuzzing"))]
    pub fn of_flags(flags: &[&str]) -> Result<Self, clap::Error> {
        let command = <Self as clap::Args>::augment_args(clap::Command::default().no_binary_name(true));
        clap::FromArgMatches::from_arg_matches(&command.try_get_matches_from(flags)?)
    }
}
