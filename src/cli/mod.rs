//! The command line. Each subcommand reads its flags, joins the parts that it needs, and has `output` print the result.
//! An error ends here, as one line and exit code 2.

mod audit;
mod certs;
mod doctor;
mod explain;
mod flags;
mod leader;
mod logging;
mod output;
mod preview;
mod serve;
mod trial;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand, error::ErrorKind};

use self::output::{complain, print};
use crate::decide::certs::pki;

/// Bad flags or files, or no usable cluster.
const EXIT_ERROR: u8 = 2;
/// A large node has many cores, and each thread costs memory that we have no work for.
const THREAD_LIMIT: usize = 4;

/// Stamps Ray pods with their parent's annotations and their Volcano gang
#[derive(Parser)]
#[command(name = "raystamp", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the admission webhook
    Serve(Box<serve::ServeArgs>),
    /// Show what the pods of the objects in some files would get, with no cluster
    Preview(preview::PreviewArgs),
    /// Say where each key of a live pod came from, why one is missing, and why the pod is Pending
    Explain(explain::ExplainArgs),
    /// Find running Ray pods that differ from what they would get now, and mend them
    Audit(audit::AuditArgs),
    /// Check that the API server reaches the webhook
    Doctor(doctor::DoctorArgs),
    /// Write a CA and a serving certificate
    Certs(certs::CertsArgs),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(raystamp completions bash)")]
    Completions { shell: clap_complete::Shell },
}

/// Runs the `raystamp` command with this process's arguments.
pub fn run() -> ExitCode {
    let is_plugin =
        std::env::args_os().next().is_some_and(|program| program.as_encoded_bytes().ends_with(b"kubectl-raystamp"));
    let command = Cli::command().bin_name(if is_plugin { "kubectl raystamp" } else { "raystamp" });
    let outcome = match command.try_get_matches().and_then(|matches| Cli::from_arg_matches(&matches)) {
        Ok(cli) => dispatch(cli.command),
        Err(error) if !error.use_stderr() || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => {
            error.exit()
        }
        Err(error) => Err(anyhow::anyhow!(one_line(&error))),
    };
    outcome.unwrap_or_else(|error| {
        complain(format_args!("{error}"));
        ExitCode::from(EXIT_ERROR)
    })
}

fn dispatch(command: Command) -> anyhow::Result<ExitCode> {
    // Fails only if a provider is installed already.
    let _ = pki::provider().install_default();
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(THREAD_LIMIT);
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build()?;
    runtime.block_on(async {
        match command {
            Command::Serve(args) => serve::run(*args).await,
            Command::Doctor(args) => doctor::run(args).await,
            Command::Certs(args) => certs::run(&args),
            Command::Preview(args) => preview::run(args).await,
            Command::Explain(args) => explain::run(args).await,
            Command::Audit(args) => audit::run(args).await,
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "raystamp", &mut script);
                print(&String::from_utf8_lossy(&script))?;
                Ok(ExitCode::SUCCESS)
            }
        }
    })
}

/// clap's message and tips, without the usage block, for a log that shows one line.
fn one_line(error: &clap::Error) -> String {
    let text = error.render().to_string();
    let message =
        text.lines().map(str::trim).take_while(|line| !line.starts_with("Usage:") && !line.starts_with("For more"));
    let words: Vec<&str> = message.filter(|line| !line.is_empty()).collect();
    format!("{}; see --help", words.join(" ").trim_start_matches("error: "))
}
