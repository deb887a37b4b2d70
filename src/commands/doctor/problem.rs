//! What `doctor` finds.

#[derive(Debug)]
pub struct Problem {
    /// One word: port, firewall, bundle, selector, RBAC, and so on.
    pub area: &'static str,
    pub detail: String,
}

impl Problem {
    pub fn new(area: &'static str, detail: impl Into<String>) -> Self {
        Self { area, detail: detail.into() }
    }
}
