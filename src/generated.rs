//! Keeps files that are generated from the code in step with it.

use std::{fs, path::Path};

pub fn assert_current(path: &str, expected: &str) {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join(path);
    if std::env::var_os("UPDATE_GENERATED").is_some() {
        fs::write(&file, expected).unwrap();
    }
    let actual = fs::read_to_string(&file).unwrap_or_default();
    assert!(actual == expected, "{path} is out of date: run UPDATE_GENERATED=1 cargo test --lib");
}
