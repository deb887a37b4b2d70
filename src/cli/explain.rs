//! `raystamp explain`

use std::{path::PathBuf, process::ExitCode};

use super::flags::{LiveFlags, TargetArg, target};
use super::output::{OutputFlags, pods, progress};
use crate::commands::explain::{explain, saved};

use crate::model::{PODS, syntax::object_name};
use crate::sources::{Query, manifests};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  raystamp explain train-head-x7k2p -n research
  raystamp explain rayjob/train -n research -o json
  raystamp explain rayjob/train -f saved.yaml")]
pub struct ExplainArgs {
    /// POD, raycluster/NAME, rayjob/NAME, rayservice/NAME, raycronjob/NAME, appwrapper/NAME, or KIND/NAME of a parent kind
    #[arg(value_parser = target)]
    target: TargetArg,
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
        let api = args.live.connect().await?;
        let namespace = args.namespace.unwrap_or_else(|| api.default_namespace().to_owned());
        let mut live = args.live.load(api, matches, Query::whole(&PODS).within(&namespace)).await?;
        live.turn_to(&namespace).await?;
        explain(&live, &namespace, &args.target.resolve(&live.admitter.inventory.settings)?).await?
    } else {
        let namespace = args.namespace.as_deref();
        progress::show("reading the files".to_owned());
        let manifests = manifests::load_saved(&args.filename, namespace.unwrap_or("default"))?;
        let target = args.target.resolve(&args.live.settings)?;
        saved::explain(&manifests, args.live.settings, namespace, &target).await?
    };
    args.output.print(&explained, |page| pods::explanations(page, &explained))?;
    Ok(ExitCode::SUCCESS)
}
