//! Lines and tables for a terminal.

use std::fmt::Display;

use clap::builder::styling::{AnsiColor, Style};

use crate::model::text::{printable, shortened};

const VALUE_WIDTH: usize = 48;

pub const PLAIN: Style = Style::new();
pub const HEADING: Style = Style::new().bold();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const NOTICE: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();

/// Everything that goes on it is escaped here, so no caller can forget.
pub struct Page {
    pub text: String,
    pub colour: bool,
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

    pub fn table(&mut self, rows: Vec<(Style, impl AsRef<[String]>)>) {
        let escaped =
            |cells: &[String]| -> Vec<String> { cells.iter().map(|cell| printable(cell).into_owned()).collect() };
        let rows: Vec<_> = rows.into_iter().map(|(style, cells)| (style, escaped(cells.as_ref()))).collect();
        let columns = rows.first().map_or(0, |(_, cells)| cells.len());
        let width = |column: usize| {
            rows.iter().filter_map(|(_, cells)| cells.get(column)).map(|cell| cell.chars().count()).max()
        };
        // A formatting width can't pass 65,535.
        let widths: Vec<usize> = (0..columns).map(|column| width(column).unwrap_or(0).min(400)).collect();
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
