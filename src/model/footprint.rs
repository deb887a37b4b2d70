//! How much memory a record takes, and whether a cache had room for all of it.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use super::StringMap;

/// What a map spends on one entry, besides its text.
pub const ENTRY_BYTES: usize = 96;

/// It is no part of a record's value, so any two are equal.
#[derive(Clone, Debug, Default)]
pub struct Footprint {
    /// The record lacks its bulk, such as its labels and annotations, which must be read when they are needed.
    pub is_cut: bool,
    /// Its part of its namespace's share, which is given back when the record is dropped.
    pub share: OnceLock<Arc<dyn Any + Send + Sync>>,
}

impl Footprint {
    pub fn cut() -> Self {
        Self { is_cut: true, share: OnceLock::new() }
    }
}

impl PartialEq for Footprint {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Footprint {}

pub fn weight_of(map: &StringMap) -> usize {
    map.iter().map(|(key, value)| ENTRY_BYTES + key.len() + value.len()).sum()
}

pub fn weight_of_names<'a>(names: impl Iterator<Item = &'a String>) -> usize {
    names.map(|name| ENTRY_BYTES + name.len()).sum()
}
