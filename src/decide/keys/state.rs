//! What has become of a key on a pod. The JSON of `preview` and `explain`, logs and metrics all use these words.

use serde::Serialize;
use serde_json::json;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum KeyState {
    Stamped,
    Own,
    Removed,
    // Why a pod lacks a key that was on offer.
    Never,
    ByName,
    Excluded,
    Exclusive,
    NotInherited,
    OwnValue,
    TooLarge,
    Illegal,
    // Why a running pod differs from a new one.
    NotSelected,
    ChangedSince,
    Edited,
    WebhookNotCalled,
    AuditMode,
    ParentNotFound,
    Unknown,
}

impl KeyState {
    pub fn code(self) -> String {
        json!(self).as_str().unwrap_or_default().to_owned()
    }
}
