//! Cuts the deep parts out of a JSON text, 64 bytes at a time.
//!
//! Three quarters of a pod's review are containers' settings and managedFields, which we never read.
//! Having serde step over them costs more than deciding the pod. What is cut is checked only for
//! closed strings and a matching count of brackets.

use wide::u8x16;

const BLOCK: usize = 64;

/// `json` with everything emptied that is inside more than `depth_limit` objects and arrays.
/// `None` if its brackets or quotes don't add up.
pub fn prune(json: &[u8], depth_limit: usize) -> Option<Vec<u8>> {
    let (blocks, rest) = json.as_chunks::<BLOCK>();
    let mut last = [b' '; BLOCK];
    last.get_mut(..rest.len())?.copy_from_slice(rest);

    let (mut strings, mut pruned) = (Strings::default(), Vec::with_capacity(json.len().min(4096)));
    let (mut depth, mut kept_from) = (0usize, 0);
    for (index, block) in blocks.iter().chain([&last]).enumerate() {
        let outside = !strings.next(block);
        // With this bit set, [ and ] are { and }.
        let (opening, closing) = (positions(block, 0x20, b'{') & outside, positions(block, 0x20, b'}') & outside);
        let closed = closing.count_ones() as usize;
        if depth > depth_limit + closed {
            // Too deep to surface within this block.
            depth = depth + opening.count_ones() as usize - closed;
            continue;
        }
        let mut brackets = opening | closing;
        while brackets != 0 {
            let bit = brackets.trailing_zeros();
            brackets &= brackets - 1;
            // Without a branch on the direction, which no processor can predict.
            let opens = (opening >> bit & 1) as usize;
            let inner = depth + opens;
            depth = (inner + opens).checked_sub(1)?;
            if inner == depth_limit + 1 {
                let at = index * BLOCK + bit as usize;
                if opens == 1 {
                    pruned.extend_from_slice(json.get(kept_from..=at)?);
                } else {
                    kept_from = at;
                }
            }
        }
    }
    pruned.extend_from_slice(json.get(kept_from..)?);
    (depth == 0 && !strings.is_open).then_some(pruned)
}

/// A bit for each byte that equals `wanted` once `ignored` is set in it.
fn positions(block: &[u8; BLOCK], ignored: u8, wanted: u8) -> u64 {
    block.as_chunks::<16>().0.iter().rev().fold(0, |bits, lane| {
        let equal = (u8x16::from_array(*lane) | u8x16::splat(ignored)).simd_eq(u8x16::splat(wanted));
        bits << 16 | u64::from(equal.to_bitmask())
    })
}

/// What carries over from one block to the next.
#[derive(Default)]
struct Strings {
    is_open: bool,
    escapes_first: bool,
}

impl Strings {
    /// A bit for each byte that is inside a string.
    fn next(&mut self, block: &[u8; BLOCK]) -> u64 {
        let mut escaped = u64::from(std::mem::take(&mut self.escapes_first));
        let mut backslashes = positions(block, 0, b'\\') & !escaped;
        while backslashes != 0 {
            let first = backslashes & backslashes.wrapping_neg();
            self.escapes_first = first >> 63 == 1;
            escaped |= first << 1;
            backslashes &= !(first | first << 1);
        }
        // Each bit becomes the parity of the quotes up to it.
        let quotes = positions(block, 0, b'"') & !escaped;
        let parity = [1, 2, 4, 8, 16, 32].into_iter().fold(quotes, |bits, shift| bits ^ bits << shift);
        let inside = parity ^ u64::from(self.is_open).wrapping_neg();
        self.is_open = inside >> 63 == 1;
        inside
    }
}

/// The same, the slow and obvious way.
#[cfg(any(test, feature = "fuzzing"))]
pub fn prune_value(value: &mut serde_json::Value, depth_limit: usize) {
    match (value, depth_limit.checked_sub(1)) {
        (serde_json::Value::Object(map), Some(inner)) => map.values_mut().for_each(|value| prune_value(value, inner)),
        (serde_json::Value::Array(items), Some(inner)) => items.iter_mut().for_each(|value| prune_value(value, inner)),
        (serde_json::Value::Object(map), None) => map.clear(),
        (serde_json::Value::Array(items), None) => items.clear(),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*};
    use serde_json::Value;

    use super::*;
    use crate::decide::tests::seeded;

    fn any_json() -> impl Strategy<Value = Value> {
        let text = r#"[\\"{}\[\]aé\n]{0,40}"#;
        text.prop_map(Value::from).prop_recursive(6, 40, 4, move |inner| {
            prop_oneof![
                vec(inner.clone(), 0..4).prop_map(Value::from),
                vec((text, inner), 0..4).prop_map(Value::from_iter)
            ]
        })
    }

    proptest! {
        #![proptest_config(seeded(512))]

        #[test]
        fn pruning_the_text_is_pruning_the_value(mut value in any_json(), limit in 0..4usize, indent in 0..64usize) {
            let pruned = prune(format!("{}{value}", " ".repeat(indent)).as_bytes(), limit).unwrap();
            prune_value(&mut value, limit);
            prop_assert_eq!(serde_json::from_slice::<Value>(&pruned).unwrap(), value);
        }
    }

    #[test]
    fn what_does_not_add_up_is_left_to_the_full_parser() {
        for text in ["]", "[[[]]", "[[\"]]", "[[\"\\\"]]"] {
            assert_eq!(prune(text.as_bytes(), 1), None, "{text}");
        }
    }
}
