//! Labels and annotations, read as plain text.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};

pub type StringMap = BTreeMap<String, String>;

pub trait StringMapExt {
    fn value(&self, key: &str) -> Option<&str>;
    fn pairs(&self) -> impl Iterator<Item = (&str, &str)>;

    /// Like `value`, for keys whose readers take an empty value for none.
    fn filled(&self, key: &str) -> Option<&str> {
        self.value(key).filter(|value| !value.is_empty())
    }
}

impl StringMapExt for StringMap {
    fn value(&self, key: &str) -> Option<&str> {
        self.get(key).map(String::as_str)
    }

    fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }
}

pub fn string_map<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> StringMap {
    pairs.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}

/// Go reads a null map as an empty one, and a null value in it as an empty string.
pub fn nulls_as_empty<'de, D: Deserializer<'de>>(deserializer: D) -> Result<StringMap, D::Error> {
    let entries: Option<BTreeMap<String, Option<String>>> = Option::deserialize(deserializer)?;
    Ok(entries.into_iter().flatten().map(|(key, value)| (key, value.unwrap_or_default())).collect())
}
