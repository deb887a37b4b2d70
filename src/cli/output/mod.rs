//! Prints a command's findings: as JSON or YAML, or as tables that are drawn on a `Page`, which escapes users' text.

pub mod answers;
pub mod audit;
pub mod page;
pub mod pods;
pub mod progress;
pub mod usage;

use std::io::{IsTerminal, Write};

use serde::Serialize;

use self::page::Page;
use crate::model::text::{is_unprintable, printable};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Table,
    Json,
    Yaml,
}

#[derive(clap::Args)]
pub struct OutputFlags {
    /// How to print the result. A table cuts long values short
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
}

impl OutputFlags {
    pub fn is_table(&self) -> bool {
        matches!(self.output, Format::Table)
    }

    pub fn print(&self, data: &impl Serialize, table: impl FnOnce(&mut Page)) -> anyhow::Result<()> {
        self.output.print(data, table)
    }
}

impl Format {
    pub fn print(self, data: &impl Serialize, table: impl FnOnce(&mut Page)) -> anyhow::Result<()> {
        let json = || serde_json::to_string_pretty(data).map(|json| escape_controls(&json) + "\n");
        let text = match self {
            Format::Json => json()?,
            Format::Yaml => match serde_saphyr::to_string(data)? {
                // The YAML writer leaves a few of these raw. JSON is YAML too, and can escape them.
                yaml if yaml.contains(|c| c != '\n' && is_unprintable(c)) => json()?,
                yaml => yaml,
            },
            Format::Table => {
                let colour = std::io::stdout().is_terminal()
                    && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
                let mut page = Page { text: String::new(), colour };
                table(&mut page);
                page.text
            }
        };
        Ok(print(&text)?)
    }
}

/// JSON escapes only the first 32 control characters, and a terminal obeys others too.
fn escape_controls(json: &str) -> String {
    let escape =
        |c: char| if c > '~' && is_unprintable(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() };
    json.chars().map(escape).collect()
}

pub fn complain(message: impl std::fmt::Display) {
    progress::clear();
    let _ = writeln!(std::io::stderr(), "raystamp: {}", printable(&message.to_string()));
}

/// Writes to standard output. A reader that has gone, as `head` does, is no error.
pub fn print(text: &str) -> std::io::Result<()> {
    progress::clear();
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}
