//! Prints strings from outside with no surprises.

use std::borrow::Cow;

/// Whether it could move a terminal's cursor, reorder a line or forge a log entry.
pub fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unprintable) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if is_unprintable(c) {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    Cow::Owned(escaped)
}

/// Cuts `text` to at most `limit` bytes, and marks the cut.
pub fn shortened(mut text: String, limit: usize) -> String {
    if text.len() > limit {
        text.truncate(text.floor_char_boundary(limit.saturating_sub(3)));
        text.push_str("...");
    }
    text
}

/// A message from outside, on one line. A long one keeps its start and its end, where a traceback has its error.
pub fn excerpt(text: &str, limit: usize) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    if line.len() <= limit {
        return line;
    }
    let start = line.get(..line.floor_char_boundary(limit / 2)).unwrap_or_default();
    let end = line.get(line.ceil_char_boundary(line.len() - limit / 2)..).unwrap_or_default();
    format!("{start} ... {end}")
}

/// For a field that should hold a name or a uid, and that the API server doesn't check. No name is that long.
pub fn as_name(text: &str) -> String {
    as_word(text, 256)
}

/// For a value that is kept as JSON, where a control character takes six bytes.
pub fn as_word(text: &str, limit: usize) -> String {
    shortened(text.chars().take(limit + 1).map(|c| if c.is_control() { '?' } else { c }).collect(), limit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_escaped_and_other_text_is_kept() {
        assert_eq!(printable("a\n\u{1b}[2Jé\u{202e}"), "a\\n\\u{1b}[2Jé\\u{202e}");
    }

    #[test]
    fn a_cut_never_splits_a_character() {
        assert_eq!(shortened("ééééé".into(), 8), "éé...");
        assert_eq!(shortened("éééé".into(), 8), "éééé");
    }
}
