//! Why a request to the API server failed.

use std::{error::Error, sync::Arc, time::Duration};

use crate::decide::FailedRead;
use crate::model::text::shortened;

#[derive(Clone, Debug, thiserror::Error)]
pub enum ApiError {
    #[error("the cluster does not serve that kind of object")]
    NotServed,
    #[error("the answer was \"not found\", but the API server has not confirmed that")]
    Unconfirmed,
    #[error("the API server answered {code}: {message}")]
    Refused { code: u16, message: String, retry_after: Duration },
    /// With the token by which it can go on, at the present version.
    #[error("the list took so long that its version has expired")]
    ListExpired(String),
    #[error("the API server's resource versions have gone back, as after a restore of etcd")]
    VersionWentBack,
    #[error("the API server did not answer in time")]
    Timeout,
    #[error("the answer exceeds the limit of {0} MiB")]
    TooLarge(usize),
    #[error("the namespace {0} is over its share of raystamp; try again")]
    OverShare(String),
    #[error("cannot reach the API server: {}", root_cause(.0))]
    Transport(#[source] Arc<dyn Error + Send + Sync>),
    #[error("the API server's answer could not be read")]
    Unreadable(#[source] Arc<serde_json::Error>),
}

fn root_cause(error: &(dyn Error + 'static)) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

impl ApiError {
    pub fn is_not_served(&self) -> bool {
        matches!(self, Self::NotServed)
    }

    /// The API server's words for a missing right are long, and the same each time.
    pub fn briefly(&self) -> String {
        if self.has_code(403) { "this account lacks the right (403)".to_owned() } else { self.to_string() }
    }

    pub fn retry_after(&self) -> Duration {
        if let Self::Refused { retry_after, .. } = self { *retry_after } else { Duration::ZERO }
    }

    /// Whether the same request may well work a little later.
    pub fn may_pass(&self) -> bool {
        matches!(self, Self::Refused { code: 429 | 500..=504, .. } | Self::Transport(_) | Self::Timeout)
    }

    /// Where a watch can still begin, if this one's version was too old. The API server says that only in words.
    pub fn oldest_version(&self) -> Option<u64> {
        let Self::Refused { code: 410, message, .. } = self else { return None };
        message.strip_prefix("too old resource version: ")?.split_once('(')?.1.strip_suffix(')')?.parse().ok()
    }

    pub fn has_code(&self, wanted: u16) -> bool {
        matches!(self, Self::Refused { code, .. } if *code == wanted)
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        match error {
            // A missing object is named in the details; a missing CRD or version isn't.
            kube::Error::Api(status)
                if status.code == 404 && status.details.as_ref().is_none_or(|details| details.name.is_empty()) =>
            {
                Self::NotServed
            }
            kube::Error::Api(status)
                if let Some(token) = status.metadata.as_ref().and_then(|list| list.continue_.clone()) =>
            {
                Self::ListExpired(token)
            }
            kube::Error::Api(status) => Self::Refused {
                code: status.code,
                message: shortened(status.message, 400),
                retry_after: Duration::ZERO,
            },
            error => Self::Transport(Arc::new(error)),
        }
    }
}

impl From<kube::core::request::Error> for ApiError {
    fn from(error: kube::core::request::Error) -> Self {
        Self::Transport(Arc::new(error))
    }
}

impl From<serde_json::Error> for ApiError {
    fn from(error: serde_json::Error) -> Self {
        Self::Unreadable(Arc::new(error))
    }
}

impl From<&ApiError> for FailedRead {
    fn from(error: &ApiError) -> Self {
        let is_over_share = matches!(error, ApiError::OverShare(_));
        Self { cause: error.to_string(), is_forbidden: error.has_code(403), is_over_share }
    }
}
