//! What a document would cost in memory, found without building it. A small map costs a hundred times its text.

use std::fmt;

use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};

/// A value in a list that has room to grow, or a key with its value in a half-full tree node.
const SLOT: usize = 64;
/// The first node of a map.
const NODE: usize = 640;
const NODE_ENTRIES: usize = 11;

/// In bytes.
#[derive(Default)]
pub struct Weight(pub usize);

impl<'de> Deserialize<'de> for Weight {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for Weight {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("any value")
    }

    scalars!(visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64));

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self, E> {
        Ok(Self(text.len() + 32))
    }

    fn visit_seq<S: SeqAccess<'de>>(mut self, mut items: S) -> Result<Self, S::Error> {
        while let Some(Self(item)) = items.next_element()? {
            self.0 += item + if self.0 == 0 { 3 * SLOT } else { SLOT };
        }
        Ok(self)
    }

    fn visit_map<M: MapAccess<'de>>(mut self, mut entries: M) -> Result<Self, M::Error> {
        let mut count = 0;
        while let Some((Self(key), Self(value))) = entries.next_entry()? {
            self.0 += key
                + value
                + if count == 0 {
                    NODE
                } else if count < NODE_ENTRIES {
                    0
                } else {
                    2 * SLOT
                };
            count += 1;
        }
        Ok(self)
    }
}
