//! The README and the docs, compared with the code and with each other.

mod cost_recipe;
mod links;
mod reference;

use std::path::PathBuf;

use crate::testbed::{files_in, root};

/// A file of the repository.
pub fn read(path: &str) -> String {
    std::fs::read_to_string(root().join(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
}

fn pages() -> Vec<PathBuf> {
    let files = [files_in(root()), files_in(&root().join("docs"))].concat();
    files.into_iter().filter(|file| file.extension().is_some_and(|extension| extension == "md")).collect()
}

/// The text of each fenced block in this language.
pub fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    page.split("```").skip(1).step_by(2).filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

/// A page without its fenced blocks.
fn prose(page: &str) -> String {
    page.split("```").step_by(2).collect()
}

/// What stands between backticks.
fn code_spans(prose: &str) -> impl Iterator<Item = &str> {
    prose.split('`').skip(1).step_by(2)
}
