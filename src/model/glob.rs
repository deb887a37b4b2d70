//! Lists of names and `*` patterns. Tenants write some of them, so matching never backtracks, as glob crates do.

#[derive(Clone, Debug, Default)]
pub struct Globs(Vec<String>);

#[derive(Debug, thiserror::Error)]
#[error("{0:?} may have only letters, digits, '-', '_', '.', '/' and the wildcard '*'")]
pub struct BadPattern(String);

/// Whether `entry` can match a key or a group's name.
pub fn key_pattern(entry: &str) -> Result<&str, BadPattern> {
    let is_legal = !entry.is_empty() && entry.bytes().all(|c| c.is_ascii_alphanumeric() || b"-_./*".contains(&c));
    if is_legal { Ok(entry) } else { Err(BadPattern(entry.to_owned())) }
}

impl<T: Into<String>> FromIterator<T> for Globs {
    fn from_iter<I: IntoIterator<Item = T>>(entries: I) -> Self {
        Self(entries.into_iter().map(Into::into).collect())
    }
}

impl Globs {
    pub fn entries(&self) -> &[String] {
        &self.0
    }

    /// Whether `key` is listed exactly, which is what a held-back key takes.
    pub fn names(&self, key: &str) -> bool {
        self.0.iter().any(|entry| entry == key)
    }

    pub fn matches(&self, text: &str) -> bool {
        self.0.iter().any(|entry| matches(entry, text))
    }
}

fn matches(pattern: &str, text: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = text.strip_prefix(first).and_then(|text| text.strip_suffix(last));
    between.and_then(|text| middle.split('*').try_fold(text, |text, part| Some(text.split_once(part)?.1))).is_some()
}
