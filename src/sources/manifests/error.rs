//! An error in a file, with its line.

#[derive(Debug, thiserror::Error)]
#[error("{file}{}: {source}", line.map(|line| format!(":{line}")).unwrap_or_default())]
pub struct ManifestError {
    file: String,
    line: Option<u64>,
    source: Cause,
}

pub type Cause = Box<dyn std::error::Error + Send + Sync>;

impl ManifestError {
    pub fn new(file: &str, line: Option<u64>, cause: impl Into<Cause>) -> Self {
        Self { file: file.to_owned(), line, source: cause.into() }
    }

    /// Keeps the library's error behind our own words.
    pub fn explained(file: &str, line: Option<u64>, message: String, source: impl Into<Cause>) -> Self {
        Self::new(file, line, Reworded { message, source: source.into() })
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct Reworded {
    message: String,
    source: Cause,
}
