//! What the API server accepts as a name, a key and a label value.

/// Keys plus values, in bytes, for all the annotations of one object.
pub const ANNOTATIONS_LIMIT: usize = 256 * 1024;
pub const LABEL_VALUE_LIMIT: usize = 63;

pub const KEY_RULE: &str = "a key is an optional DNS prefix and a slash, then up to 63 letters, digits, '-', '_' or '.', with a letter or digit at each end";
pub const LABEL_VALUE_RULE: &str =
    "a label value is up to 63 letters, digits, '-', '_' or '.', with a letter or digit at each end";

/// Whether `name` can name an object (a DNS subdomain), and so is safe in a URL path.
pub fn is_object_name(name: &str) -> bool {
    is_subdomain(name, |c| c.is_ascii_lowercase() || c.is_ascii_digit())
}

/// For a flag's value.
pub fn object_name(text: &str) -> Result<String, &'static str> {
    is_object_name(text).then(|| text.to_owned()).ok_or("use lower-case letters, digits, '-' and '.'")
}

/// For a flag's value.
pub fn label_key(text: &str) -> Result<String, &'static str> {
    is_label_key(text).then(|| text.to_owned()).ok_or(KEY_RULE)
}

pub fn is_label_key(key: &str) -> bool {
    is_key(key, is_object_name)
}

/// Unlike a label's, an annotation's prefix may have capitals.
pub fn is_annotation_key(key: &str) -> bool {
    is_key(key, |prefix| is_subdomain(prefix, u8::is_ascii_alphanumeric))
}

pub fn is_label_value(value: &str) -> bool {
    value.is_empty() || is_key_name(value)
}

fn is_key(key: &str, is_prefix: impl Fn(&str) -> bool) -> bool {
    match key.split_once('/') {
        Some((prefix, name)) => is_prefix(prefix) && is_key_name(name),
        None => is_key_name(key),
    }
}

fn is_key_name(name: &str) -> bool {
    name.len() <= LABEL_VALUE_LIMIT && is_word(name.as_bytes(), u8::is_ascii_alphanumeric, b"-_.")
}

fn is_subdomain(name: &str, is_plain: impl Fn(&u8) -> bool + Copy) -> bool {
    let mut parts = name.as_bytes().split(|c| *c == b'.');
    name.len() <= 253 && parts.all(|part| is_word(part, is_plain, b"-"))
}

fn is_word(word: &[u8], is_plain: impl Fn(&u8) -> bool + Copy, inner: &[u8]) -> bool {
    word.first().is_some_and(is_plain)
        && word.last().is_some_and(is_plain)
        && word.iter().all(|c| is_plain(c) || inner.contains(c))
}

/// A key's domain, then each domain above that.
pub fn domains(key: &str) -> impl Iterator<Item = &str> {
    let domain = key.split_once('/').map(|(domain, _)| domain);
    std::iter::successors(domain, |domain| Some(domain.split_once('.')?.1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_follow_the_api_servers_rule() {
        for key in ["a", "A_b.c-9", "example.com/Team", &"x".repeat(63)] {
            assert!(is_label_key(key) && is_annotation_key(key), "{key}");
        }
        for key in ["", "/a", "a/", "a/b/c", "-a", "a b", "a..b/c", "é", "a,b", &"x".repeat(64)] {
            assert!(!is_label_key(key) && !is_annotation_key(key), "{key}");
        }
        assert!(is_annotation_key("Example.com/a") && !is_label_key("Example.com/a"));
    }

    #[test]
    fn a_name_cannot_leave_its_url_segment() {
        for name in ["", "..", "a/b", "a?watch=1", "a%2Fb", "A"] {
            assert!(!is_object_name(name), "{name}");
        }
        assert!(is_object_name("train-1.a"));
    }
}
