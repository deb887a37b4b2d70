//! `raystamp explain`

use std::{path::PathBuf, process::ExitCode};

use super::flags::{LiveFlags, target};
use super::output::{OutputFlags, pods};
use crate::commands::explain::{explain, saved};
use crate::gather::Target;
use crate::model::{PODS, syntax::object_name};
use crate::sources::{Query, manifests};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  raystamp explain train-head-x7k2p -n research
  raystamp explain rayjob/train -n research -o json
  raystamp explain rayjob/train -f saved.yaml")]
pub struct ExplainArgs {
    /// POD, raycluster/NAME, rayjob/NAME, rayservice/NAME, raycronjob/NAME or appwrapper/NAME
    #[arg(value_parser = target)]
    target: Target,
    /// Its namespace [default: the context's]
    #[arg(short, long, value_parser = object_name)]
    namespace: Option<String>,
    /// Answer from these saved objects, and use no cluster (repeatable)
    #[arg(short, long, value_name = "PATH")]
    filename: Vec<PathBuf>,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    live: LiveFlags,
}

pub async fn run(args: ExplainArgs, matches: &clap::ArgMatches) -> anyhow::Result<ExitCode> {
    let explained = if args.filename.is_empty() {
        let api = args.live.cluster.connect().await?;
        let namespace = args.namespace.unwrap_or_else(|| api.default_namespace().to_owned());
        let live = args.live.load(api, matches, Query::whole(&PODS).within(&namespace)).await?;
        explain(&live, &namespace, &args.target).await?
    } else {
        let namespace = args.namespace.as_deref();
        let manifests = manifests::load(&args.filename, namespace.unwrap_or("default"))?;
        saved::explain(&manifests, args.live.settings, namespace, &args.target).await?
    };
    args.output.print(&explained, |page| pods::explanations(page, &explained))?;
    Ok(ExitCode::SUCCESS)
}
