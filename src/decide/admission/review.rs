//! AdmissionReview on the wire. kube's own types fail the whole review for a bad object, which then gets no answer with
//! its uid, and send the patch as an array of numbers.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use json_patch::Patch;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::model::{
    metadata::Metadata,
    text::{Text, printable, shortened},
};

const API_VERSION: &str = "admission.k8s.io/v1";
/// The API server cuts warnings to this length once they total 4,096 characters.
const WARNING_LIMIT: usize = 256;

const WARNING_COUNT_LIMIT: usize = 16;
const LARGE_OBJECT: usize = 512 * 1024;
const NOTE_LIMIT: usize = 2048;

#[derive(Debug, thiserror::Error)]
pub enum ParseError {
    // serde's own message can quote a value, and values stay out of logs.
    #[error("the body is not valid JSON (line {}, column {})", .0.line(), .0.column())]
    NotJson(#[source] serde_json::Error),
    #[error("the body is not valid JSON: it is not UTF-8")]
    NotUtf8(#[from] std::str::Utf8Error),
    #[error("the body is not an AdmissionReview: a field has the wrong type (line {}, column {})", .0.line(), .0.column())]
    WrongShape(#[source] serde_json::Error),
    #[error("the body is not an AdmissionReview of admission.k8s.io/v1")]
    WrongKind,
    #[error("the AdmissionReview has no request")]
    NoRequest,
    #[error("the AdmissionReview has no request.uid")]
    NoUid,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Envelope<'a> {
    api_version: Text<'a>,
    kind: Text<'a>,
    request: Option<Request<'a>>,
}

/// The objects stay unread until their kind is known.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct Request<'a> {
    pub uid: Text<'a>,
    pub kind: Kind<'a>,
    pub sub_resource: Text<'a>,
    pub namespace: Text<'a>,
    pub name: Text<'a>,
    pub operation: Text<'a>,
    pub dry_run: Option<bool>,
    pub user_info: Option<UserInfo<'a>>,
    object: Option<&'a RawValue>,
    old_object: Option<&'a RawValue>,
}

impl<'a> Request<'a> {
    /// `None` if it is absent, or doesn't have this shape.
    pub fn object<T: Deserialize<'a>>(&self) -> Option<T> {
        serde_json::from_str(self.object?.get()).ok()
    }

    pub fn old_object<T: Deserialize<'a>>(&self) -> Option<T> {
        serde_json::from_str(self.old_object?.get()).ok()
    }

    pub fn is_large(&self) -> bool {
        self.object.is_some_and(|json| json.get().len() > LARGE_OBJECT)
    }

    pub fn user(&self) -> &str {
        self.user_info.as_ref().map_or("", |user| &user.username)
    }

    pub fn namespace_of<'s>(&'s self, object: &'s Metadata<'_>) -> &'s str {
        [&*self.namespace, &*object.namespace].into_iter().find(|name| !name.is_empty()).unwrap_or("default")
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Kind<'a> {
    pub group: Text<'a>,
    pub kind: Text<'a>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct UserInfo<'a> {
    username: Text<'a>,
}

pub fn parse(body: &[u8]) -> Result<Request<'_>, ParseError> {
    let envelope: Envelope<'_> = serde_json::from_str(str::from_utf8(body)?)
        .map_err(|error| if error.is_data() { ParseError::WrongShape(error) } else { ParseError::NotJson(error) })?;
    if &*envelope.kind != "AdmissionReview" || &*envelope.api_version != API_VERSION {
        return Err(ParseError::WrongKind);
    }
    let request = envelope.request.ok_or(ParseError::NoRequest)?;
    if request.uid.is_empty() {
        return Err(ParseError::NoUid);
    }
    Ok(request)
}

/// An answer. The default allows the object unchanged.
#[derive(Debug, Default)]
pub struct Reply {
    pub patch: Patch,
    pub denial: Option<String>,
    /// The patch answers a dry-run probe, so audit mode lets it through.
    pub is_echo: bool,
    warnings: Vec<String>,
    notes: BTreeMap<&'static str, String>,
}

impl Reply {
    /// Adds a line for whoever made the request.
    pub fn warn(&mut self, message: impl std::fmt::Display) {
        if self.warnings.len() < WARNING_COUNT_LIMIT {
            // The API server drops a warning that has a control character.
            let line = printable(&format!("raystamp: {message}")).into_owned();
            self.warnings.push(shortened(line, WARNING_LIMIT));
        }
    }

    /// Adds an annotation to the API server's audit log entry, unless `text` is empty.
    pub fn note(&mut self, key: &'static str, text: String) {
        if !text.is_empty() {
            self.notes.insert(key, shortened(text, NOTE_LIMIT));
        }
    }

    pub fn encode(&self, uid: &str) -> serde_json::Result<Vec<u8>> {
        let has_patch = !self.patch.is_empty() && self.denial.is_none();
        let patch = has_patch.then(|| serde_json::to_vec(&self.patch)).transpose()?;
        let status = self.denial.as_deref().map(|message| Status {
            code: 403,
            reason: "Forbidden",
            message: printable(message).into_owned(),
        });

        let response = Response {
            uid,
            allowed: status.is_none(),
            status,
            patch_type: has_patch.then_some("JSONPatch"),
            patch: patch.map(|json| BASE64_STANDARD.encode(json)),
            warnings: &self.warnings,
            audit_annotations: &self.notes,
        };
        serde_json::to_vec(&ReplyEnvelope { api_version: API_VERSION, kind: "AdmissionReview", response })
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ReplyEnvelope<'a> {
    api_version: &'static str,
    kind: &'static str,
    response: Response<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Response<'a> {
    uid: &'a str,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Status>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_type: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<String>,
    #[serde(skip_serializing_if = "<[String]>::is_empty")]
    warnings: &'a [String],
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    audit_annotations: &'a BTreeMap<&'static str, String>,
}

#[derive(Serialize)]
struct Status {
    code: u16,
    reason: &'static str,
    message: String,
}
