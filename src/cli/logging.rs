//! The server's log, on standard error.

use anyhow::anyhow;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

#[derive(Clone, Copy, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Logs")]
pub struct LogFlags {
    /// How log lines are written
    #[arg(long, env = "RAYSTAMP_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
    /// error, warn, info or debug
    #[arg(long, env = "RAYSTAMP_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    log_level: LevelFilter,
}

impl LogFlags {
    pub fn install(&self) -> anyhow::Result<()> {
        // Only our own lines: at debug, libraries quote whole objects, annotation values included.
        let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), self.log_level);
        let lines = fmt::layer().with_writer(std::io::stderr).with_target(false).log_internal_errors(false);
        let registry = tracing_subscriber::registry().with(ours);
        match self.log_format {
            LogFormat::Text => registry.with(lines).try_init(),
            LogFormat::Json => registry.with(lines.json().flatten_event(true).with_span_list(false)).try_init(),
        }
        .map_err(|error| anyhow!("cannot start logging: {error}"))
    }
}
