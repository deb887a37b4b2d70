//! `raystamp audit`

use std::{path::PathBuf, process::ExitCode};

use anyhow::ensure;

use super::flags::{LiveFlags, PodFlags, TargetArg, name_unseen, target};
use super::output::{self, OutputFlags, progress};
use crate::commands::adoption::adopt;
use crate::commands::audit::Audit;
use crate::model::syntax::label_key;
use crate::sources::{inventory::policies::trial_policies, manifests};

#[derive(clap::Args)]
#[command(
    after_help = "Exits 1 if any pod differs or breaks a require or an allow; with --fix, if any still does. No pod is restarted.

Examples:
  raystamp audit -A
  raystamp audit -n research -f new-policy.yaml
  raystamp audit -n research --fix --dry-run"
)]
pub struct AuditArgs {
    /// Only this POD, or the pods of this KIND/NAME, such as rayjob/train
    #[arg(value_parser = target, conflicts_with = "all_namespaces")]
    target: Option<TargetArg>,
    #[command(flatten)]
    pods: PodFlags,
    /// Try the policies in these files, as if they were applied and enforced
    #[arg(short, long, value_name = "PATH", num_args = 1..)]
    filename: Vec<PathBuf>,
    /// Patch the pods
    #[arg(long)]
    fix: bool,
    /// First record the creator of each workload that has none, from this label of its pods
    #[arg(long, value_name = "KEY", requires = "fix", value_parser = label_key)]
    creator_from: Option<String>,
    /// Have the API server check the patches, and store nothing
    #[arg(long, requires = "fix")]
    dry_run: bool,
    /// How many pods to patch at once
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = clap::value_parser!(u8).range(1..=64))]
    concurrency: u8,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    live: LiveFlags,
}

pub async fn run(args: AuditArgs, matches: &clap::ArgMatches) -> anyhow::Result<ExitCode> {
    ensure!(
        args.filename.is_empty() || !args.fix || args.dry_run,
        "--fix follows only applied policies; apply the file first, or add --dry-run"
    );
    let manifests = manifests::load(&args.filename, "default")?;
    let trials = trial_policies(&manifests).await?;
    ensure!(args.filename.is_empty() || !trials.is_empty(), "the files of -f have no RayPodPolicy");
    let api = args.live.connect().await?;
    let query = args.pods.query(&api);
    let namespace = query.namespace.clone();
    let mut live = args.live.clone().load(api.clone(), matches, query.clone()).await?;
    ensure!(
        namespace.is_empty() || live.next_namespace().await?.is_some() || live.has_namespace(&namespace).await,
        "there is no namespace {namespace}; check -n and --context"
    );
    let target = args.target.map(|target| target.resolve(&live.admitter.inventory.settings)).transpose()?;
    let mut adoptions = Vec::new();
    if let Some(key) = &args.creator_from {
        adoptions = adopt(&mut live, key, target.as_ref(), args.dry_run).await?;
        live = args.live.load(api, matches, query).await?;
    }
    live.admitter.inventory.policies.add(trials);
    let mut audit = Audit::run(&mut live, &namespace, target.as_ref(), args.pods.selector.is_some()).await?;
    name_unseen(&live.api, &namespace);
    audit.warnings.extend(live.warnings());
    audit.adoptions = adoptions;
    if !args.filename.is_empty() {
        // No pod can have a record of policies that are only on trial.
        audit.unrecorded.clear();
    }
    if args.fix {
        let show = |done: usize, total: usize| progress::show(format!("patching {done}/{total}"));
        audit.fix(&live, args.dry_run, args.concurrency.into(), show).await;
    }

    let patchable = audit.pods().filter(|pod| pod.drift.needs_patch() && pod.error.is_none()).count();
    let unfixable = audit.pods().filter(|pod| pod.error.is_some() || !pod.drift.is_fixable()).count();
    let mut closing = match (args.fix, args.dry_run) {
        (true, true) => format!(" {patchable} would be patched (dry run)."),
        (true, false) => format!(" {patchable} patched."),
        _ if patchable > 0 && args.filename.is_empty() => format!(" --fix would patch {patchable}."),
        _ => String::new(),
    };
    if args.fix && unfixable > 0 {
        closing += &format!(
            " The exit code is 1, since {unfixable} have a fault that no patch has fixed; the red lines say what to do."
        );
    }
    args.output.print(&audit, |page| output::audit::audit(page, &audit, &closing))?;
    ensure!(audit.unchecked == 0, "{} pods could not be checked; see the warnings", audit.unchecked);
    let settled = audit.pods().all(|pod| pod.fixed && pod.drift.is_fixable())
        && audit.adoptions.iter().all(|adoption| adoption.error.is_none())
        && audit.unrecorded.iter().all(|unrecorded| unrecorded.pod.error.is_none());
    Ok(if settled { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
