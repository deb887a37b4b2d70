//! Lists of names and `*` patterns.

use wildmatch::WildMatch;

#[derive(Debug, Default)]
pub struct Globs {
    names: Vec<String>,
    patterns: Vec<WildMatch>,
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} may have only letters, digits, '-', '_', '.', '/' and the wildcard '*'")]
pub struct BadPattern(String);

impl Globs {
    pub fn new<'a>(entries: impl IntoIterator<Item = &'a str>) -> Result<Self, BadPattern> {
        let mut globs = Self::default();
        for entry in entries {
            // This also keeps out `?`, which wildmatch would take for a wildcard.
            if entry.is_empty() || !entry.bytes().all(|c| c.is_ascii_alphanumeric() || b"-_./*".contains(&c)) {
                return Err(BadPattern(entry.to_owned()));
            } else if entry.contains('*') {
                globs.patterns.push(WildMatch::new(entry));
            } else {
                globs.names.push(entry.to_owned());
            }
        }
        Ok(globs)
    }

    /// Whether `text` is listed exactly, which is what a held-back key takes.
    pub fn names(&self, text: &str) -> bool {
        self.names.iter().any(|name| name == text)
    }

    pub fn matches(&self, text: &str) -> bool {
        self.names(text) || self.patterns.iter().any(|pattern| pattern.matches(text))
    }
}
