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
mod rights;
mod serve;
mod trial;
mod usage;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand, error::ErrorKind};

use self::output::{complain, print};
use crate::decide::certs::pki;

/// Bad flags or files, or no usable cluster.
const EXIT_ERROR: u8 = 2;
/// A large node has many cores, and each thread costs memory that we have no work for.
const THREAD_LIMIT: usize = 4;

/// Gives Ray pods cost labels, their parents' annotations and a gang, and says why a Ray job is stuck
#[derive(Parser)]
#[command(
    name = "raystamp",
    version,
    after_help = "As with kubectl, -n, --context, --kubeconfig, --as and --as-group may come before the command."
)]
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
    /// Say why a Ray job or pod is not starting or has died, and where each key of its pods came from
    Explain(explain::ExplainArgs),
    /// Find running Ray pods that differ from what they would get now, and fix them
    Audit(audit::AuditArgs),
    /// Add up the GPUs, CPUs and memory that Ray pods hold now, by their labels
    Usage(usage::UsageArgs),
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
    let parsed = command.try_get_matches_from(command_first(std::env::args_os().collect()));
    let outcome = match parsed.and_then(|matches| Ok((Cli::from_arg_matches(&matches)?, matches))) {
        Ok((cli, matches)) => dispatch(cli.command, matches.subcommand().map_or(&matches, |(_, own)| own)),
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

/// Moves the subcommand in front of kubectl's global flags, which each subcommand defines in its own way.
fn command_first(mut args: Vec<std::ffi::OsString>) -> Vec<std::ffi::OsString> {
    let flags = ["-n", "--namespace", "--context", "--kubeconfig", "--as", "--as-group"];
    let mut end = 1;
    while let Some(arg) = args.get(end).map(|arg| arg.to_string_lossy()) {
        end += match arg.split_once('=') {
            _ if flags.contains(&&*arg) => 2,
            Some((flag, _)) if flags.contains(&flag) => 1,
            _ if arg.starts_with("-n") => 1,
            _ => break,
        };
    }
    args.get_mut(1..=end).into_iter().for_each(|leading| leading.rotate_right(1));
    args
}

fn dispatch(command: Command, matches: &clap::ArgMatches) -> anyhow::Result<ExitCode> {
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
            Command::Explain(args) => explain::run(args, matches).await,
            Command::Audit(args) => audit::run(args, matches).await,
            Command::Usage(args) => usage::run(args, matches).await,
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
