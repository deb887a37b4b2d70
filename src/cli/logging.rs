//! The server's log, on standard error.

use std::{collections::HashMap, time::Duration};

use anyhow::anyhow;
use parking_lot::Mutex;
use tokio::time::Instant;
use tracing::{Level, Subscriber, callsite::Identifier, field::Field, level_filters::LevelFilter};
use tracing_subscriber::{Layer, filter::Targets, fmt, prelude::*};

use crate::sources::METRICS;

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

/// One object that is retried without end must not bury every other line, nor use up another namespace's.
#[derive(Default)]
struct LineLimit(Mutex<Minute>);

#[derive(Default)]
struct Minute {
    start: Option<Instant>,
    /// By the kind of line, and the namespace that it names.
    counts: HashMap<(Identifier, String), u32>,
}

const WARNINGS_PER_MINUTE: u32 = 60;
/// Audit mode writes one for each pod.
const NOTES_PER_MINUTE: u32 = 6000;

impl<S: Subscriber> Layer<S> for LineLimit {
    fn event_enabled(&self, event: &tracing::Event<'_>, _: tracing_subscriber::layer::Context<'_, S>) -> bool {
        let limit = match *event.metadata().level() {
            Level::WARN => WARNINGS_PER_MINUTE,
            Level::INFO => NOTES_PER_MINUTE,
            _ => return true,
        };
        let mut namespace = String::new();
        event.record(&mut |field: &Field, value: &dyn std::fmt::Debug| {
            if field.name() == "namespace" {
                namespace = format!("{value:?}");
            }
        });
        let mut minute = self.0.lock();
        if minute.start.is_none_or(|start| start.elapsed() >= Duration::from_secs(60)) {
            *minute = Minute { start: Some(Instant::now()), counts: HashMap::new() };
        }
        let count = minute.counts.entry((event.metadata().callsite(), namespace)).or_default();
        *count = count.saturating_add(1);
        METRICS.dropped_log_lines.inc_by((*count > limit).into());
        *count <= limit
    }
}

impl LogFlags {
    pub fn install(&self) -> anyhow::Result<()> {
        // Only our own lines: at debug, libraries quote whole objects, annotation values included.
        let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), self.log_level);
        let lines = fmt::layer().with_writer(std::io::stderr).with_target(false).log_internal_errors(false);
        let registry = tracing_subscriber::registry().with(ours).with(LineLimit::default());
        match self.log_format {
            LogFormat::Text => registry.with(lines).try_init(),
            LogFormat::Json => registry.with(lines.json().flatten_event(true).with_span_list(false)).try_init(),
        }
        .map_err(|error| anyhow!("cannot start logging: {error}"))
    }
}
