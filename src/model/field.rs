//! Which of an object's two maps a key is in.

use std::fmt;

use serde::Serialize;

use super::{names, syntax};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Field {
    Annotation,
    Label,
}

impl Field {
    pub const BOTH: [Self; 2] = [Self::Annotation, Self::Label];

    pub fn pick<T>(self, for_annotations: T, for_labels: T) -> T {
        match self {
            Self::Annotation => for_annotations,
            Self::Label => for_labels,
        }
    }

    /// The map's name under `metadata`.
    pub fn plural(self) -> &'static str {
        self.pick("annotations", "labels")
    }

    /// The annotation that lists what raystamp wrote in this map.
    pub fn marker(self) -> &'static str {
        self.pick(names::ANNOTATIONS_MARKER, names::LABELS_MARKER)
    }

    /// The annotation that lists this map's protected keys.
    pub fn protected_list(self) -> &'static str {
        self.pick(names::PROTECTED_ANNOTATIONS, names::PROTECTED_LABELS)
    }

    pub fn name(self) -> &'static str {
        self.pick("annotation", "label")
    }

    /// The rule that this entry breaks, if the API server would refuse it.
    pub fn broken_rule(self, key: &str, value: &str) -> Option<&'static str> {
        match self {
            Self::Annotation if !syntax::is_annotation_key(key) => Some(syntax::KEY_RULE),
            Self::Label if !syntax::is_label_key(key) => Some(syntax::KEY_RULE),
            Self::Label if !syntax::is_label_value(value) => Some(syntax::LABEL_VALUE_RULE),
            _ => None,
        }
    }
}

impl fmt::Display for Field {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}
