//! `raystamp doctor`

use std::process::ExitCode;

use super::{
    flags::{ClusterFlags, object_name},
    output,
};
use crate::{commands::doctor::examine, model::text::printable};

#[derive(clap::Args)]
#[command(after_help = "It creates nothing: the pod is a dry run. Exits 1 if it finds a problem.

Example:
  raystamp doctor -n research")]
pub struct DoctorArgs {
    /// The namespace to try a Ray pod in [default: the context's]
    #[arg(short, long, value_parser = object_name)]
    namespace: Option<String>,
    /// The MutatingWebhookConfiguration [default: the one that the chart installed]
    #[arg(long, value_name = "NAME", value_parser = object_name)]
    webhook_configuration: Option<String>,
    #[command(flatten)]
    cluster: ClusterFlags,
}

pub async fn run(args: DoctorArgs) -> anyhow::Result<ExitCode> {
    let api = args.cluster.connect().await?;
    let namespace = args.namespace.as_deref().unwrap_or(api.default_namespace());
    match examine(&api, args.webhook_configuration.as_deref(), namespace).await? {
        Ok(echo) => {
            let version = printable(&echo.version);
            let mode = if echo.enforcing { "" } else { ", in audit mode" };
            output::print(&format!("ok: a Ray pod in {namespace} reaches raystamp {version}{mode}\n"))?;
            echo.warnings
                .iter()
                .try_for_each(|warning| output::print(&format!("warning: {}\n", printable(warning))))?;
            Ok(ExitCode::SUCCESS)
        }
        Err(problems) => {
            for problem in problems {
                output::print(&format!("problem ({}): {}\n", problem.area, printable(&problem.detail)))?;
            }
            Ok(ExitCode::FAILURE)
        }
    }
}
