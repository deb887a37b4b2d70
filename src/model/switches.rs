//! The two annotations by which a Ray object's owner steers the built-in copy.

use std::{collections::BTreeSet, sync::Arc};

use super::{Field, Globs, Parent, chain, glob::key_pattern, names};

const GLOB_LIMIT: usize = 32;
const LIST_BYTES_LIMIT: usize = 4096;
const WILDCARD_LIMIT: usize = 4;

#[derive(Clone, Debug, Default)]
pub struct Switches {
    pub exclude: Globs,
    pub copy_labels: Globs,
    /// On entries that are left out.
    pub warnings: Vec<String>,
}

impl Switches {
    /// The lists of all objects of the chain add up.
    pub fn of(chain: &[Arc<Parent>]) -> Self {
        let mut warnings = Vec::new();
        Self {
            exclude: read(chain, names::EXCLUDE, &mut warnings),
            copy_labels: read(chain, names::COPY_LABELS, &mut warnings),
            warnings,
        }
    }
}

fn read(chain: &[Arc<Parent>], switch: &str, warnings: &mut Vec<String>) -> Globs {
    let mut globs = BTreeSet::new();
    for (parent, _, list) in chain::entries(chain, Field::Annotation).filter(|(_, key, _)| *key == switch) {
        if list.len() > LIST_BYTES_LIMIT {
            warnings.push(format!("{switch} on {parent} is ignored: it is longer than {LIST_BYTES_LIMIT} bytes"));
            continue;
        }
        let mut entries = list.split([',', '\n']).map(str::trim).filter(|entry| !entry.is_empty());
        // An annotation's value stays out of logs, so a bad entry is named by its place.
        for (index, entry) in entries.by_ref().take(GLOB_LIMIT).enumerate() {
            if entry.matches('*').count() <= WILDCARD_LIMIT && key_pattern(entry).is_ok() {
                globs.insert(entry);
            } else {
                warnings.push(format!(
                    "entry {} of {switch} on {parent} is ignored: write keys with up to {WILDCARD_LIMIT} of the wildcard '*', with commas between",
                    index + 1
                ));
            }
        }
        warnings.extend(
            entries.next().map(|_| format!("only the first {GLOB_LIMIT} entries of {switch} on {parent} count")),
        );
    }
    globs.into_iter().collect()
}
