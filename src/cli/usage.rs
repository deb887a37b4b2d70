//! `raystamp usage`

use std::process::ExitCode;

use anyhow::ensure;

use super::flags::{LiveFlags, PodFlags};
use super::output::{self, Format};
use crate::commands::usage::Usage;
use crate::model::{NAMESPACES, Object, syntax::label_key};

#[derive(clap::Args)]
#[command(after_help = "It counts the requests of the Ray pods that have a node and have not finished.

Examples:
  raystamp usage -A --by example.com/team
  raystamp usage -n research --by example.com/workload --by example.com/creator -o csv")]
pub struct UsageArgs {
    /// The pod label to group by (repeatable)
    #[arg(long, value_name = "KEY", value_delimiter = ',', value_parser = label_key)]
    by: Vec<String>,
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
    let api = args.live.connect().await?;
    let installation = args.live.follow_server(&api, matches).await?;
    let query = args.pods.query(&api);
    let namespace = query.namespace.clone();
    let mut usage = Usage::read(&api, query, &args.by, &args.live.settings).await?;
    if usage.rows.is_empty() && !namespace.is_empty() {
        let found = api.read::<Object>(&NAMESPACES, "", &namespace).await;
        ensure!(!matches!(found, Ok(None)), "there is no namespace {namespace}; check -n and --context");
    }
    usage.warnings.extend(installation.warning());

    let format = match args.output {
        UsageFormat::Table => Format::Table,
        UsageFormat::Json => Format::Json,
        UsageFormat::Yaml => Format::Yaml,
        UsageFormat::Csv => {
            usage.warnings.iter().for_each(|warning| output::complain(format_args!("warning: {warning}")));
            output::print(&output::usage::csv(&usage, &args.by))?;
            return Ok(ExitCode::SUCCESS);
        }
    };
    format.print(&usage, |page| output::usage::table(page, &usage, &args.by))?;
    Ok(ExitCode::SUCCESS)
}
