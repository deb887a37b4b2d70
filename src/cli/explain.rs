//! `raystamp explain`

use std::process::ExitCode;

use super::flags::{LiveFlags, target};
use super::output::{OutputFlags, pods};
use crate::commands::{explain::explain, live::Target};
use crate::model::{PODS, syntax::object_name};
use crate::sources::Query;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  raystamp explain train-head-x7k2p -n research
  raystamp explain rayjob/train -n research -o json")]
pub struct ExplainArgs {
    /// POD, raycluster/NAME, rayjob/NAME, rayservice/NAME or raycronjob/NAME
    #[arg(value_parser = target)]
    target: Target,
    /// Its namespace [default: the context's]
    #[arg(short, long, value_parser = object_name)]
    namespace: Option<String>,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    live: LiveFlags,
}

pub async fn run(args: ExplainArgs, matches: &clap::ArgMatches) -> anyhow::Result<ExitCode> {
    let api = args.live.cluster.connect().await?;
    let namespace = args.namespace.unwrap_or_else(|| api.default_namespace().to_owned());
    let live = args.live.load(api, matches, Query::whole(&PODS).within(&namespace)).await?;
    let explained = explain(&live, &namespace, &args.target).await?;
    args.output.print(&explained, |page| pods::explanations(page, &explained))?;
    Ok(ExitCode::SUCCESS)
}
