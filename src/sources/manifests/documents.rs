//! Splits a file's bytes into JSON or YAML documents.

use std::{ops::Range, sync::Arc};

use serde_json::Value;
use serde_saphyr::{Error, Options, UserMessageFormatter, budget::BudgetBreach};

use super::ManifestError;

const NESTING_LIMIT: usize = 64;
const ALIAS_LIMIT: usize = 10_000;
const NODE_LIMIT: usize = 5_000_000;

pub struct Document {
    pub file: Arc<str>,
    pub value: Value,
    /// Kept so that a line can be found when, and only when, there is an error to report.
    pub text: Arc<str>,
    /// The part of `text` that holds it, and its place among the documents there.
    pub range: Range<usize>,
    pub index: usize,
}

pub fn parse(file: &str, bytes: &[u8]) -> Result<Vec<Document>, ManifestError> {
    // Follows a byte order mark to UTF-16.
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed || text.contains('\0') {
        let line = text.lines().position(|line| line.contains(['\u{fffd}', '\0'])).map(|index| index as u64 + 1);
        return Err(ManifestError::new(file, line, "this is not UTF-8 text; save the file as UTF-8"));
    }
    let (file, text): (Arc<str>, Arc<str>) = (file.into(), text.into());
    let document = |value: Value, range: Range<usize>, index: usize| Document {
        file: Arc::clone(&file),
        value,
        text: Arc::clone(&text),
        range,
        index,
    };
    if let Some(values) = json_stream(&text) {
        return Ok(values.into_iter().map(|(value, range)| document(value, range, 0)).collect());
    }
    let values: Vec<Value> = serde_saphyr::from_str_multiple_with_options(&text, yaml_options()).map_err(|error| {
        // Pasted from a web page, it looks like a space and isn't one.
        let hint = if text.contains('\u{a0}') { "; the file has a no-break space, which may be the cause" } else { "" };
        ManifestError::new(&file, error.location().map(|location| location.line()), describe(&error) + hint)
    })?;
    Ok(values.into_iter().enumerate().map(|(index, value)| document(value, 0..text.len(), index)).collect())
}

/// JSON values one after another, as jq prints them, are not YAML. `None` if the text isn't JSON.
fn json_stream(text: &str) -> Option<Vec<(Value, Range<usize>)>> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter();
    let (mut values, mut start) = (Vec::new(), 0);
    while let Some(value) = stream.next() {
        values.push((value.ok()?, start..stream.byte_offset()));
        start = stream.byte_offset();
    }
    Some(values)
}

pub fn yaml_options() -> Options {
    serde_saphyr::options! {
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_depth: NESTING_LIMIT,
            max_aliases: ALIAS_LIMIT,
            max_nodes: NODE_LIMIT,
            max_events: 2 * NODE_LIMIT,
            max_documents: NODE_LIMIT,
            // One anchor for a hundred worker groups is ordinary here.
            enforce_alias_anchor_ratio: false,
        },
    }
}

fn describe(error: &Error) -> String {
    match error {
        Error::Budget { breach: BudgetBreach::Depth { .. }, .. } => {
            format!("the file passes the limit of {NESTING_LIMIT} levels of nesting")
        }
        Error::Budget { breach: BudgetBreach::Aliases { .. }, .. } => {
            format!("the file passes the limit of {ALIAS_LIMIT} YAML aliases")
        }
        Error::Budget { breach: BudgetBreach::Nodes { .. } | BudgetBreach::Events { .. }, .. } => {
            format!("the file passes the limit of {NODE_LIMIT} values; split it")
        }
        _ => format!("cannot read this as YAML or JSON: {}", error.render_with_formatter(&UserMessageFormatter)),
    }
}
