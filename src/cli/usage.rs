//! `raystamp usage`

use std::process::ExitCode;

use anyhow::ensure;

use super::flags::{LiveFlags, PodFlags, name_unseen};
use super::output::progress;
use super::output::{self, Format};
use crate::commands::usage::{self, idle};
use crate::model::{NAMESPACES, Object, syntax::label_key};

#[derive(clap::Args)]
#[command(after_help = "It counts the requests of the Ray pods that have a node and have not finished.

Examples:
  raystamp usage -A --by example.com/team
  raystamp usage -A --idle
  raystamp usage -n research --by example.com/workload --by example.com/creator -o csv")]
pub struct UsageArgs {
    /// The pod label to group by, or `namespace` (repeatable)
    #[arg(long, value_name = "KEY", value_delimiter = ',', value_parser = label_key)]
    by: Vec<String>,
    /// List the workloads that hold accelerators and do nothing. This asks each head
    #[arg(long, conflicts_with = "by")]
    idle: bool,
    #[command(flatten)]
    pods: PodFlags,
    /// How to print the result
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: UsageFormat,
    #[command(flatten)]
    live: LiveFlags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum UsageFormat {
    Table,
    Json,
    Yaml,
    Csv,
}

pub async fn run(mut args: UsageArgs, matches: &clap::ArgMatches) -> anyhow::Result<ExitCode> {
    let mut api = args.live.connect().await?;
    let installation = args.live.follow_server(&mut api, matches).await?;
    let query = args.pods.query(&api);
    let namespace = query.namespace.clone();
    let settings = &args.live.settings;
    let format = match args.output {
        UsageFormat::Table => Some(Format::Table),
        UsageFormat::Json => Some(Format::Json),
        UsageFormat::Yaml => Some(Format::Yaml),
        UsageFormat::Csv => None,
    };
    if !namespace.is_empty() {
        let found = api.read::<Object>(&NAMESPACES, "", &namespace).await;
        ensure!(!matches!(found, Ok(None)), "there is no namespace {namespace}; check -n and --context");
    }
    if args.idle {
        let show = |done: usize, total: usize| progress::show(format!("asking heads {done}/{total}"));
        let idleness = idle::find(&api, query, settings, show).await?;
        name_unseen(&api, &namespace);
        match format {
            Some(format) => format.print(&idleness, |page| output::usage::idle_table(page, &idleness))?,
            None => output::print(&output::usage::idle_csv(&idleness))?,
        }
        return Ok(ExitCode::SUCCESS);
    }
    let mut bill = usage::read(&api, query, &args.by, settings, &installation).await?;
    name_unseen(&api, &namespace);
    bill.warnings.extend(installation.warning());
    match format {
        Some(format) => format.print(&bill, |page| output::usage::table(page, &bill, &args.by))?,
        None => {
            bill.warnings.iter().for_each(|warning| output::complain(format_args!("warning: {warning}")));
            output::print(&output::usage::csv(&bill, &args.by))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
