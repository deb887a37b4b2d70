//! Turns any text into a legal label value, the same one each time.

use std::borrow::Cow;

use ring::digest::{SHA256, digest};

use crate::model::syntax;

/// Other characters become `_` and the ends are trimmed. What is then too long, or empty, ends in a hash of `text`.
pub fn legalised(text: &str) -> Cow<'_, str> {
    if syntax::is_label_value(text) {
        return text.into();
    }
    let replaced = text.replace(|c: char| !c.is_ascii_alphanumeric() && !matches!(c, '-' | '.'), "_");
    let trimmed = replaced.trim_matches(['-', '.', '_']);
    if (1..=syntax::LABEL_VALUE_LIMIT).contains(&trimmed.len()) {
        return trimmed.to_owned().into();
    }
    let hash = short_hash(text);
    let start: String = trimmed.chars().take(syntax::LABEL_VALUE_LIMIT - hash.len() - 1).collect();
    format!("{start}-{hash}").trim_start_matches('-').to_owned().into()
}

pub fn short_hash(text: &str) -> String {
    digest(&SHA256, text.as_bytes()).as_ref().iter().take(5).map(|byte| format!("{byte:02x}")).collect()
}
