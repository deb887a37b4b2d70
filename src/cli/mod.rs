//! The command line, start-up and shutdown.

mod certs;
mod doctor;
mod flags;
mod leader;
mod logging;
mod serve;
mod trial;

use std::{io::Write, process::ExitCode};

use clap::{Parser, Subcommand, error::ErrorKind};

use crate::{decide::pki, model::text::printable};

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
    Serve(Box<serve::Args>),
    /// Check that the API server reaches the webhook
    Doctor(doctor::Args),
    /// Write a CA and a serving certificate
    Certs(certs::Args),
}

/// Runs the `raystamp` command with this process's arguments.
pub fn run() -> ExitCode {
    let outcome = match Cli::try_parse() {
        Ok(cli) => dispatch(cli.command),
        Err(error) if !error.use_stderr() || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => {
            error.exit()
        }
        Err(error) => Err(anyhow::anyhow!(one_line(&error))),
    };
    outcome.unwrap_or_else(|error| {
        let _ = writeln!(std::io::stderr(), "raystamp: {}", printable(&format!("{error:#}")));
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

fn now() -> i64 {
    k8s_openapi::jiff::Timestamp::now().as_second()
}

/// Writes to standard output. A reader that has gone, as `head` does, is no error.
fn print(text: &str) -> std::io::Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}
