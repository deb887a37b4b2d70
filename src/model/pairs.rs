//! A map of labels or annotations.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};

use super::text::Text;

/// Sorted by key, so iteration order is stable. For a dozen entries a sorted list is smaller
/// than a tree or a hash map.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pairs<'a>(Vec<(Text<'a>, Text<'a>)>);

impl<'a> Pairs<'a> {
    pub fn get(&self, key: &str) -> Option<&str> {
        let index = self.0.binary_search_by(|(other, _)| (**other).cmp(key)).ok()?;
        self.0.get(index).map(|(_, value)| &**value)
    }

    /// Like `get`, for keys whose readers take an empty value for none.
    pub fn filled(&self, key: &str) -> Option<&str> {
        self.get(key).filter(|value| !value.is_empty())
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (&**key, &**value))
    }

    /// Keys plus values, as the limit on annotations counts them.
    pub fn bytes(&self) -> usize {
        self.iter().map(|(key, value)| key.len() + value.len()).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn into_owned(self) -> Pairs<'static> {
        let owned = |(key, value): (Text<'_>, Text<'_>)| (key.into_owned(), value.into_owned());
        let mut entries: Vec<_> = self.0.into_iter().map(owned).collect();
        entries.shrink_to_fit();
        Pairs(entries)
    }

    /// Empties the values of the keys that `unwanted` picks, and keeps the keys.
    pub fn blank(&mut self, unwanted: impl Fn(&str) -> bool) {
        for (_, value) in self.0.iter_mut().filter(|(key, _)| unwanted(key)) {
            *value = Text::default();
        }
    }
}

impl<'a, K: Into<Text<'a>>, V: Into<Text<'a>>> FromIterator<(K, V)> for Pairs<'a> {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        let texts = entries.into_iter().map(|(key, value)| (key.into(), value.into()));
        // The last value of a repeated key wins, as it does in Go.
        Self(BTreeMap::from_iter(texts).into_iter().collect())
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Pairs<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // An error can name its key only if that is read as a plain string.
        let entries: Option<BTreeMap<String, Text<'a>>> = Option::deserialize(deserializer)?;
        Ok(Self(entries.into_iter().flatten().map(|(key, value)| (key.into(), value)).collect()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_are_sorted_and_the_last_repeat_wins() {
        let pairs: Pairs = serde_json::from_str(r#"{"b":"1","a":null,"b":"2\n"}"#).unwrap();
        assert_eq!(pairs.iter().collect::<Vec<_>>(), [("a", ""), ("b", "2\n")]);
    }
}
