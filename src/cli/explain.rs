//! `raystamp explain`

use std::process::ExitCode;

use serde_json::json;

use super::{
    flags::{ClusterFlags, DecisionFlags, object_name},
    output::{OutputFlags, pods},
};
use crate::commands::{explain::Explainer, live::Live};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  raystamp explain train-head-x7k2p -n research
  raystamp explain raycluster/train -n research -o json")]
pub struct ExplainArgs {
    /// POD, pod/POD or raycluster/NAME
    #[arg(value_parser = target)]
    target: Target,
    /// Its namespace [default: the context's]
    #[arg(short, long, value_parser = object_name)]
    namespace: Option<String>,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    cluster: ClusterFlags,
    #[command(flatten)]
    decisions: DecisionFlags,
}

#[derive(Clone)]
enum Target {
    Pod(String),
    Cluster(String),
}

fn target(text: &str) -> Result<Target, &'static str> {
    let (kind, name) = text.split_once('/').unwrap_or(("pod", text));
    match kind.to_lowercase().trim_end_matches(".ray.io") {
        "pod" | "pods" | "po" => object_name(name).map(Target::Pod),
        "raycluster" | "rayclusters" => object_name(name).map(Target::Cluster),
        _ => Err("give POD, pod/POD or raycluster/NAME"),
    }
}

pub async fn run(args: ExplainArgs) -> anyhow::Result<ExitCode> {
    let api = args.cluster.connect().await?;
    let namespace = args.namespace.unwrap_or_else(|| api.default_namespace().to_owned());
    let (live, pods) = Live::load(api, args.decisions.settings(), &namespace).await?;
    let mut explainer = Explainer::new(&live, &namespace, &pods);
    let explanations = match &args.target {
        Target::Pod(name) => vec![explainer.pod(name).await?],
        Target::Cluster(name) => explainer.cluster(name).await?,
    };
    let data = json!({"namespace": namespace, "explanations": explanations});
    args.output.print(&data, |page| pods::explanations(page, &explanations))?;
    Ok(ExitCode::SUCCESS)
}
