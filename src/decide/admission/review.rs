//! AdmissionReview on the wire. kube's own types fail the whole review for a bad object, which then gets no answer with
//! its uid, and send the patch as an array of numbers.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use json_patch::Patch;
use k8s_openapi::api::authentication::v1::UserInfo;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::model::text::{printable, shortened};
use crate::model::{Incoming, POLICIES, ParentKind, RayObject, Resource, Settings};

const API_VERSION: &str = "admission.k8s.io/v1";
/// The API server cuts warnings to this length once they total 4,096 characters.
const WARNING_LIMIT: usize = 256;

const WARNING_COUNT_LIMIT: usize = 16;
const NOTE_LIMIT: usize = 2048;
const DENIAL_LIMIT: usize = 8192;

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
#[serde(default, rename_all = "camelCase")]
struct Envelope<'a> {
    api_version: String,
    kind: String,
    #[serde(borrow)]
    request: Option<Request<'a>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct Request<'a> {
    pub uid: String,
    pub kind: Kind,
    pub sub_resource: String,
    pub namespace: String,
    pub name: String,
    pub operation: String,
    pub dry_run: Option<bool>,
    pub user_info: Unread<'a>,
    /// What is read of these depends on their kind.
    pub object: Unread<'a>,
    pub old_object: Unread<'a>,
}

impl Request<'_> {
    pub fn user(&self) -> UserInfo {
        self.user_info.read().unwrap_or_default()
    }
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(transparent)]
pub struct Unread<'a>(#[serde(borrow)] Option<&'a RawValue>);

impl<'a> Unread<'a> {
    /// `None` if it is absent, or doesn't have this shape.
    pub fn read<T: Deserialize<'a>>(self) -> Option<T> {
        serde_json::from_str(self.0?.get()).ok()
    }

    pub fn ray_object(self, kind: ParentKind) -> Option<RayObject> {
        RayObject::new(kind, self.read()?).ok()
    }

    pub fn size(self) -> usize {
        self.0.map_or(0, |json| json.get().len())
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Kind {
    pub group: String,
    pub kind: String,
}

impl Kind {
    pub fn is(&self, resource: &Resource) -> bool {
        resource.group_and_kind() == (&self.group, &self.kind)
    }

    pub fn parent_kind(&self, settings: &Settings) -> Option<ParentKind> {
        settings.kind_of(&self.group, &self.kind)
    }
}

/// The request, and the fields that every kind of object has, unless those have the wrong shape.
pub fn parse(body: &[u8]) -> Result<(Request<'_>, Option<Incoming>), ParseError> {
    let envelope: Envelope<'_> = serde_json::from_str(str::from_utf8(body)?)
        .map_err(|error| if error.is_data() { ParseError::WrongShape(error) } else { ParseError::NotJson(error) })?;
    if envelope.kind != "AdmissionReview" || envelope.api_version != API_VERSION {
        return Err(ParseError::WrongKind);
    }
    let mut request = envelope.request.ok_or(ParseError::NoRequest)?;
    if request.uid.is_empty() {
        return Err(ParseError::NoUid);
    }
    // The request has no name for an object that is made with `generateName`.
    let object: Option<Incoming> = request.object.read();
    if let Some(metadata) = object.as_ref().and_then(|object| object.metadata.as_ref()) {
        if request.name.is_empty() {
            request.name = metadata.display_name().to_owned();
        }
        if request.namespace.is_empty() {
            request.namespace.clone_from(&metadata.namespace);
        }
    }
    if request.namespace.is_empty() && !request.kind.is(&POLICIES) {
        request.namespace = "default".to_owned();
    }
    Ok((request, object))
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
            message: shortened(printable(message).into_owned(), DENIAL_LIMIT),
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
