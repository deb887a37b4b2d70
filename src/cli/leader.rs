//! Wires the controllers to the election.

use std::{collections::HashSet, sync::Arc, time::Duration};

use anyhow::bail;
use futures::future::{OptionFuture, join_all};
use k8s_openapi::jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::flags::duration;
use crate::admit::Admitter;
use crate::decide::gang;
use crate::model::syntax::{label_key, object_name};
use crate::services::controllers::{
    groups, lease::Election, pod_events, policy_status, status_events, sync::SyncController, usage_gauge,
};
use crate::sources::{ApiServer, RayPods};

#[derive(clap::Args)]
#[command(next_help_heading = "Controllers")]
pub struct ControllerFlags {
    /// How long one of our PodGroups may have no member before it is deleted
    #[arg(long, env = "RAYSTAMP_POD_GROUP_IDLE", value_name = "TIME", default_value = "5m", value_parser = duration)]
    pod_group_idle: Duration,
    /// Update running pods for policies that say sync: true
    #[arg(long, env = "RAYSTAMP_SYNC", value_name = "BOOL", default_value_t = true, action = clap::ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
    sync: bool,
    /// Say in events why a workload doesn't start, or why a pod of it died
    #[arg(long, env = "RAYSTAMP_STATUS_EVENTS", value_name = "BOOL", default_value_t = true, action = clap::ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
    pub status_events: bool,
    /// Export what the Ray pods hold, by namespace and by this pod label (repeatable)
    #[arg(long, env = "RAYSTAMP_USAGE_BY", value_name = "KEY", value_delimiter = ',', value_parser = label_key)]
    pub usage_by: Vec<String>,
    /// The Lease that replicas use to elect the leader, which runs the controllers
    #[arg(long, env = "RAYSTAMP_LEASE", value_name = "NAME", default_value = "raystamp", value_parser = object_name)]
    pub lease: String,
}

impl ControllerFlags {
    /// Prometheus refuses a whole scrape that has one label twice.
    pub fn check(&self) -> anyhow::Result<()> {
        let mut names = HashSet::new();
        match self.usage_by.iter().find(|key| !names.insert(usage_gauge::label_name(key))) {
            Some(key) => {
                bail!("two keys of --usage-by make the metric label {}; drop one", usage_gauge::label_name(key))
            }
            None => Ok(()),
        }
    }
}

pub struct Leader {
    pub flags: ControllerFlags,
    pub api: ApiServer,
    pub namespace: String,
    pub configuration: Option<String>,
    pub admitter: Arc<Admitter>,
    /// False in audit mode, where only policies' statuses are written.
    pub enforcing: bool,
}

impl Leader {
    pub async fn run(self, stop: CancellationToken) {
        let Self { flags, api, namespace, configuration, admitter, enforcing } = self;
        let settings = &admitter.inventory.settings;
        let makes_groups = enforcing && settings.pod_groups;
        let sync = (enforcing && settings.policies && flags.sync).then(|| SyncController::new(&admitter, &api));
        let explains = enforcing && flags.status_events;
        let billed_by = (!flags.usage_by.is_empty()).then(|| usage_gauge::keys(&flags.usage_by));
        if !makes_groups && !settings.policies && !explains && billed_by.is_none() {
            return;
        }
        let work = async |handover: Option<Timestamp>| {
            admitter.inventory.read_scope(&api, configuration.as_deref()).await;
            let pods = RayPods::new(&api, settings, billed_by.as_deref());
            let keep_groups = |format| groups::run(&admitter, &api, format, flags.pod_group_idle, &pods);
            tokio::join!(
                biased;
                admitter.inventory.follow_scope(&api, configuration.as_deref()),
                OptionFuture::from(enforcing.then(|| pod_events::run(&admitter, &api, &pods))),
                OptionFuture::from(
                    makes_groups.then(|| join_all(gang::formats().map(keep_groups)))
                ),
                OptionFuture::from(sync.as_ref().map(|sync| sync.run(&pods))),
                OptionFuture::from(explains.then(|| status_events::run(&admitter, &api, &pods, handover))),
                OptionFuture::from(billed_by.as_ref().map(|keys| usage_gauge::run(&admitter, &api, &pods, keys))),
                policy_status::run(&api, &admitter.inventory, sync.is_some()),
                // Last, so that each controller has subscribed before the first pod comes.
                OptionFuture::from((enforcing || billed_by.is_some()).then(|| pods.follow())),
            );
        };
        Election::new(&api, &namespace, flags.lease.clone()).run(stop, work).await;
    }
}
