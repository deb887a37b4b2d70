//! The shape of a document, with the line of each part.

use std::{collections::HashSet, fmt};

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_path_to_error::Segment;
use serde_saphyr::Spanned;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Key(String),
    Index(usize),
}

impl Step {
    pub fn of_segment(segment: &Segment) -> Option<Self> {
        match segment {
            Segment::Map { key } => Some(Self::Key(key.clone())),
            Segment::Seq { index } => Some(Self::Index(*index)),
            Segment::Enum { .. } | Segment::Unknown => None,
        }
    }

    pub fn enter<'a>(&self, value: &'a Value) -> &'a Value {
        let inner = match self {
            Self::Key(key) => value.get(key),
            Self::Index(index) => value.get(index),
        };
        inner.unwrap_or(&Value::Null)
    }
}

impl fmt::Display for Step {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Key(key) if key.chars().all(|c| c.is_ascii_alphanumeric()) => write!(formatter, ".{key}"),
            Self::Key(key) => write!(formatter, "[{key:?}]"),
            Self::Index(index) => write!(formatter, "[{index}]"),
        }
    }
}

/// One for each document.
pub struct Outlines(pub Vec<Spanned<Outline>>);

/// A value's shape, without its contents.
#[derive(Default)]
pub struct Outline(pub Vec<Part>);

pub struct Part {
    pub step: Step,
    pub line: u64,
    pub outline: Outline,
}

impl Outline {
    pub fn repeated_key(&self) -> Option<(&str, u64)> {
        let mut seen = HashSet::new();
        self.0.iter().find_map(|part| match &part.step {
            Step::Key(key) if !seen.insert(key) => Some((key.as_str(), part.line)),
            _ => part.outline.repeated_key(),
        })
    }
}

impl<'de> Deserialize<'de> for Outline {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for Outline {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("any value")
    }

    scalars!(visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_seq<S: SeqAccess<'de>>(mut self, mut items: S) -> Result<Self, S::Error> {
        while let Some(item) = items.next_element::<Spanned<Self>>()? {
            self.0.push(Part { step: Step::Index(self.0.len()), line: item.referenced.line(), outline: item.value });
        }
        Ok(self)
    }

    fn visit_map<M: MapAccess<'de>>(mut self, mut entries: M) -> Result<Self, M::Error> {
        while let Some((key, outline)) = entries.next_entry::<Spanned<String>, Self>()? {
            self.0.push(Part { step: Step::Key(key.value), line: key.referenced.line(), outline });
        }
        Ok(self)
    }
}
