//! What has become of a key on a pod. The JSON of `preview` and `explain`, logs and metrics all use these words.

use serde::{Serialize, Serializer};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
    WebhookNotCalled,
    AuditMode,
    ParentNotFound,
    Unknown,
}

impl KeyState {
    pub fn code(self) -> &'static str {
        match self {
            Self::Stamped => "stamped",
            Self::Own => "own",
            Self::Removed => "removed",
            Self::Never => "never",
            Self::ByName => "by_name",
            Self::Excluded => "excluded",
            Self::Exclusive => "exclusive",
            Self::NotInherited => "not_inherited",
            Self::OwnValue => "own_value",
            Self::TooLarge => "too_large",
            Self::Illegal => "illegal",
            Self::NotSelected => "not_selected",
            Self::ChangedSince => "changed_since",
            Self::WebhookNotCalled => "webhook_not_called",
            Self::AuditMode => "audit_mode",
            Self::ParentNotFound => "parent_not_found",
            Self::Unknown => "unknown",
        }
    }
}

impl Serialize for KeyState {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.code())
    }
}
