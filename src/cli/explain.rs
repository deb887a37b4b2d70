//! `raystamp explain`

use std::{path::PathBuf, process::ExitCode};

use super::flags::{LiveFlags, TargetArg, name_unseen, target};
use super::output::{OutputFlags, answers, progress};
use crate::admit::Admitter;
use crate::commands::explain::list::{ListOptions, list};
use crate::commands::explain::{self, saved};
use crate::gather::{Origin, SavedFiles, Target};
use crate::model::{PODS, syntax::object_name};
use crate::sources::{Inventory, ObjectSource, Query, manifests};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  raystamp explain rayjob/train -n research
  raystamp explain train-head-x7k2p -n research -o json
  raystamp explain -A
  raystamp explain rayjob/train -n research --save ticket
  raystamp explain rayjob/train -f ticket")]
pub struct ExplainArgs {
    /// POD, raycluster/NAME, rayjob/NAME, rayservice/NAME, raycronjob/NAME, appwrapper/NAME, or KIND/NAME of a parent kind.
    /// With none, list the workloads that are stuck or failing
    #[arg(value_parser = target)]
    target: Option<TargetArg>,
    /// Its namespace [default: the context's]
    #[arg(short, long, value_parser = object_name)]
    namespace: Option<String>,
    /// List those of every namespace
    #[arg(short = 'A', long, conflicts_with_all = ["namespace", "target"])]
    all_namespaces: bool,
    /// List the other workloads too
    #[arg(long, conflicts_with = "target")]
    all: bool,
    /// Read logs for the list too, to find the jobs that wait inside Ray
    #[arg(long, conflicts_with = "target")]
    logs: bool,
    /// Show the keys of a workload's pods, as for one pod
    #[arg(long, requires = "target", conflicts_with = "filename")]
    keys: bool,
    /// Answer from these saved objects and logs, and use no cluster (repeatable)
    #[arg(short, long, value_name = "PATH")]
    filename: Vec<PathBuf>,
    /// Write what was read into this new folder, without literal environment values
    #[arg(long, value_name = "DIR", requires = "target", conflicts_with = "filename")]
    save: Option<PathBuf>,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    live: LiveFlags,
}

pub async fn run(args: ExplainArgs, matches: &clap::ArgMatches) -> anyhow::Result<ExitCode> {
    if args.filename.is_empty() {
        in_cluster(args, matches).await?
    } else {
        in_files(args).await?
    }
    Ok(ExitCode::SUCCESS)
}

impl ExplainArgs {
    fn list_options(&self) -> ListOptions {
        ListOptions { with_healthy: self.all, with_logs: self.logs }
    }
}

async fn in_cluster(mut args: ExplainArgs, matches: &clap::ArgMatches) -> anyhow::Result<()> {
    let (mut api, options) = (args.live.connect().await?, args.list_options());
    let namespace = args.namespace.unwrap_or_else(|| api.default_namespace().to_owned());
    let Some(target) = args.target else {
        let installation = args.live.follow_server(&mut api, matches).await?;
        let inventory = Inventory::load(ObjectSource::Reads(&api), args.live.settings).await?;
        let admitter = Admitter::new(Some(&api), inventory, false);
        let namespace = if args.all_namespaces { "" } else { &namespace };
        let mut listed = list(&admitter, Origin::Cluster(&api, None), namespace, options).await?;
        name_unseen(&api, namespace);
        listed.warnings.extend(installation.warning());
        return args.output.print(&listed, |page| answers::list(page, &listed, options));
    };
    let mut live = args.live.load(api, matches, Query::whole(&PODS).within(&namespace)).await?;
    live.turn_to(&namespace).await?;
    let target = target.resolve(&live.admitter.inventory.settings)?;
    let with_keys = args.keys || matches!(target, Target::Pod(_)) || !args.output.is_table();
    let explained = explain::explain(&live, &namespace, &target, with_keys, args.save.as_deref()).await?;
    args.output.print(&explained, |page| answers::explanation(page, &explained))
}

async fn in_files(args: ExplainArgs) -> anyhow::Result<()> {
    let (namespace, options) = (args.namespace.as_deref(), args.list_options());
    progress::show("reading the files".to_owned());
    let manifests = manifests::load_saved(&args.filename, namespace.unwrap_or("default"))?;
    let files = SavedFiles::new(&manifests, &args.filename);
    let target = args.target.map(|target| target.resolve(&args.live.settings)).transpose()?;
    let admitter =
        Admitter::new(None, Inventory::load(ObjectSource::Files(&manifests), args.live.settings).await?, false);
    let Some(target) = target else {
        let listed = list(&admitter, Origin::Files(&files), namespace.unwrap_or_default(), options).await?;
        return args.output.print(&listed, |page| answers::list(page, &listed, options));
    };
    let explained = saved::explain(&admitter, &manifests, &files, namespace, &target).await?;
    args.output.print(&explained, |page| answers::explanation(page, &explained))
}
