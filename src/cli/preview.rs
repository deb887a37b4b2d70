//! `raystamp preview`

use std::{path::PathBuf, process::ExitCode};

use serde_json::json;

use super::output::{self, OutputFlags, pods};
use crate::admit::Admitter;
use crate::commands::preview::Previewer;
use crate::model::{Settings, syntax::object_name};
use crate::sources::manifests::{self, checks};
use crate::sources::{Inventory, ObjectSource};

#[derive(clap::Args)]
#[command(after_help = "Exits 1 if something would be refused, and 2 for bad input.

Examples:
  raystamp preview -f cluster.yaml -f policies/
  helm template my-cluster ./chart | raystamp preview -f - -o json")]
pub struct PreviewArgs {
    /// Files or folders with Ray objects, pods, reviews, policies and Namespaces; - for standard input
    #[arg(short, long, value_name = "PATH", required = true, num_args = 1..)]
    filename: Vec<PathBuf>,
    /// The namespace of objects that name none
    #[arg(short, long, default_value = "default", value_parser = object_name)]
    namespace: String,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    settings: Settings,
}

pub async fn run(args: PreviewArgs) -> anyhow::Result<ExitCode> {
    let manifests = manifests::load(&args.filename, &args.namespace)?;
    let inventory = Inventory::load(ObjectSource::Files(&manifests), args.settings).await?;
    let admitter = Admitter::new(None, inventory, true);
    let objects = Previewer { admitter: &admitter, manifests: &manifests }.run().await?;
    checks::doubts(&manifests, &admitter.inventory.settings)
        .iter()
        .for_each(|doubt| output::complain(format_args!("warning: {doubt}")));
    args.output.print(&json!({"objects": objects}), |page| pods::previews(page, &objects))?;
    Ok(if objects.iter().all(|object| object.refusals.is_empty()) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
