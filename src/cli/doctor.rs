//! `raystamp doctor`

use std::process::ExitCode;

use serde_json::{Value, json};

use super::flags::ClusterFlags;
use super::output::OutputFlags;
use super::output::page::{BAD, GOOD, NOTICE};
use crate::commands::doctor::examine;
use crate::model::syntax::object_name;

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
    output: OutputFlags,
    #[command(flatten)]
    cluster: ClusterFlags,
}

pub async fn run(args: DoctorArgs) -> anyhow::Result<ExitCode> {
    let api = args.cluster.connect().await?;
    let namespace = args.namespace.as_deref().unwrap_or(api.default_namespace());
    let outcome = examine(&api, args.webhook_configuration.as_deref(), namespace).await?;
    let echo = outcome.as_ref().ok();
    let problems = outcome.as_ref().err().map(Vec::as_slice).unwrap_or_default();
    let warnings = echo.map(|echo| echo.warnings.as_slice()).unwrap_or_default();
    let data = json!({
        "ok": echo.is_some(),
        "namespace": namespace,
        "version": echo.map(|echo| &echo.version),
        "enforcing": echo.map(|echo| echo.enforcing),
        "problems": problems.iter().map(|problem| json!({"area": problem.area, "detail": problem.detail})).collect::<Value>(),
        "warnings": warnings,
    });
    args.output.print(&data, |page| {
        if let Some(echo) = echo {
            let mode = if echo.enforcing { "" } else { ", in audit mode" };
            page.line(GOOD, format!("ok: a Ray pod in {namespace} reaches raystamp {}{mode}", echo.version));
        }
        warnings.iter().for_each(|warning| page.line(NOTICE, format!("warning: {warning}")));
        problems.iter().for_each(|problem| page.line(BAD, format!("problem ({}): {}", problem.area, problem.detail)));
    })?;
    Ok(if echo.is_some() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
