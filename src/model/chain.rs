//! Reads keys from a chain: a pod's parent and the Ray objects above it, nearest first.

use std::sync::Arc;

use super::{Field, Parent, RayOwner, StringMapExt};

/// Every entry, nearest object first. A key that KubeRay copied down is left to the object above, while that exists.
pub fn entries(chain: &[Arc<Parent>], field: Field) -> impl Iterator<Item = (&Parent, &str, &str)> {
    chain.iter().enumerate().flat_map(move |(level, parent)| {
        let copied = if level + 1 < chain.len() { parent.copied.as_deref() } else { None };
        let is_copy = move |index: usize| {
            copied.and_then(|keys| field.pick(&keys.annotations, &keys.labels).get(index)) == Some(&true)
        };
        let own = parent.field(field).pairs().enumerate().filter(move |(index, _)| !is_copy(*index));
        own.map(move |(_, (key, value))| (&**parent, key, value))
    })
}

/// The value that wins for `key`, unless it is empty, and the object that has it.
pub fn find<'a>(chain: &'a [Arc<Parent>], field: Field, key: &str) -> Option<(&'a str, &'a Parent)> {
    let (parent, _, value) = entries(chain, field).find(|(_, other, _)| *other == key)?;
    (!value.is_empty()).then_some((value, parent))
}

/// The name of the AppWrapper that owns the chain.
pub fn appwrapper(chain: &[Arc<Parent>]) -> Option<&str> {
    chain.iter().find_map(|parent| parent.appwrapper.as_deref())
}

/// The owner that would come next. Owner references can form a circle, so no kind comes twice.
pub fn next_owner(chain: &[Arc<Parent>]) -> Option<&RayOwner> {
    chain.last()?.owner.as_ref().filter(|owner| chain.iter().all(|parent| parent.kind != owner.kind))
}
