//! Prints a command's findings as a table, JSON or YAML.

pub mod audit;
pub mod pods;

use std::{fmt::Display, io::IsTerminal};

use clap::builder::styling::{AnsiColor, Style};
use serde::Serialize;

use crate::model::text::{is_unprintable, printable, shortened};

const VALUE_WIDTH: usize = 48;

pub const PLAIN: Style = Style::new();
pub const HEADING: Style = Style::new().bold();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const NOTICE: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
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
    pub fn print(&self, data: &impl Serialize, table: impl FnOnce(&mut Page)) -> anyhow::Result<()> {
        let json = || serde_json::to_string_pretty(data).map(|json| escape_controls(&json) + "\n");
        let text = match self.output {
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
        Ok(super::print(&text)?)
    }
}

/// JSON escapes only the first 32 control characters, and a terminal obeys others too.
fn escape_controls(json: &str) -> String {
    let escape =
        |c: char| if c > '~' && is_unprintable(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() };
    json.chars().map(escape).collect()
}

/// Everything that goes on it is escaped here, so no caller can forget.
pub struct Page {
    text: String,
    colour: bool,
}

impl Page {
    pub fn line(&mut self, style: Style, text: impl Display) {
        let style = if self.colour { style } else { PLAIN };
        self.text += &format!("{style}{}{style:#}\n", printable(&text.to_string()));
    }

    /// A blank line, except at the top.
    pub fn gap(&mut self) {
        if !self.text.is_empty() {
            self.text.push('\n');
        }
    }

    pub fn table<const N: usize>(&mut self, rows: Vec<(Style, [String; N])>) {
        let rows: Vec<_> =
            rows.into_iter().map(|(style, cells)| (style, cells.map(|cell| printable(&cell).into_owned()))).collect();
        let width = |column: usize| {
            rows.iter().filter_map(|(_, cells)| cells.get(column)).map(|cell| cell.chars().count()).max()
        };
        // A formatting width can't pass 65,535.
        let widths: Vec<usize> = (0..N).map(|column| width(column).unwrap_or(0).min(400)).collect();
        for (style, cells) in rows {
            let line: String = cells.iter().zip(&widths).map(|(cell, width)| format!("  {cell:width$}")).collect();
            self.line(style, line.trim_end());
        }
    }
}

pub fn value_cell(value: Option<&str>) -> String {
    match value {
        None => "-".to_owned(),
        Some("") => "\"\"".to_owned(),
        Some(value) => shortened(value.to_owned(), VALUE_WIDTH),
    }
}

/// The first few names, and a count of the rest.
pub fn some_of(names: &[impl AsRef<str>]) -> String {
    let shown: Vec<&str> = names.iter().take(3).map(AsRef::as_ref).collect();
    match names.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
