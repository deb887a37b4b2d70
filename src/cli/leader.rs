//! Wires the controllers to the election.

use std::{sync::Arc, time::Duration};

use futures::future::OptionFuture;
use tokio_util::sync::CancellationToken;

use super::flags::{duration, object_name};
use crate::{
    services::controllers::{groups::GroupController, lease::Election, policy_status},
    sources::{api::Api, group_writer::GroupWriter, inventory::Inventory, ray_pods::RayPods},
};

#[derive(clap::Args)]
#[command(next_help_heading = "Controllers")]
pub struct ControllerFlags {
    /// How long one of our PodGroups may have no member before it is deleted
    #[arg(long, env = "RAYSTAMP_POD_GROUP_IDLE", value_name = "TIME", default_value = "5m", value_parser = duration)]
    pod_group_idle: Duration,
    /// The Lease by which replicas choose who runs the controllers
    #[arg(long, env = "RAYSTAMP_LEASE", value_name = "NAME", default_value = "raystamp", value_parser = object_name)]
    lease: String,
}

pub struct Leader {
    pub flags: ControllerFlags,
    pub api: Api,
    pub namespace: String,
    pub inventory: Arc<Inventory>,
    /// `None` when groups aren't ours to write.
    pub writer: Option<Arc<GroupWriter>>,
}

impl Leader {
    pub async fn run(self, stop: CancellationToken) {
        let Self { flags, api, namespace, inventory, writer } = self;
        if writer.is_none() && !inventory.settings.policies {
            return;
        }
        let groups = writer.map(|writer| GroupController {
            inventory: Arc::clone(&inventory),
            writer,
            idle_limit: flags.pod_group_idle,
        });
        let work = || async {
            let pods = RayPods::new(&api, &inventory.settings.parent_labels);
            let gangs = groups.as_ref().map(|groups| futures::future::join(pods.follow(), groups.run(&pods)));
            tokio::join!(OptionFuture::from(gangs), policy_status::run(&api, &inventory.policies.stored));
        };
        Election::new(api.clone(), namespace, flags.lease).run(stop, work).await;
    }
}
