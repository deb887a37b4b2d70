//! Reads a document so that the items of a list never exist as values all at once. Those take ten times the memory of
//! their text, and kubectl saves a whole namespace as one list.

use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

/// The items of a list, each as JSON text, or else whatever stood in their place.
pub enum Streamed {
    Items(Vec<Box<str>>),
    /// With its `items` apart, if those are a list.
    Other(Value, Option<Vec<Box<str>>>),
}

impl<'de> Deserialize<'de> for Streamed {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(StreamedVisitor)
    }
}

struct StreamedVisitor;

impl<'de> Visitor<'de> for StreamedVisitor {
    type Value = Streamed;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a Kubernetes object, with an apiVersion and a kind, or a list of them")
    }

    fn visit_unit<E: Error>(self) -> Result<Streamed, E> {
        Ok(Streamed::Other(Value::Null, None))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Streamed, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = list.next_element::<Value>()? {
            items.extend((!item.is_null()).then(|| item.to_string().into()));
        }
        Ok(Streamed::Items(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Streamed, A::Error> {
        let (mut fields, mut items) = (Map::new(), None);
        while let Some(key) = map.next_key::<String>()? {
            let value = if key == "items" { map.next_value()? } else { Streamed::Other(map.next_value()?, None) };
            match value {
                Streamed::Items(list) => items = Some(list),
                Streamed::Other(value, _) => _ = fields.insert(key, value),
            }
        }
        Ok(Streamed::Other(fields.into(), items))
    }
}
