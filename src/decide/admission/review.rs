//! AdmissionReview on the wire. kube's own types fail the whole review for a bad object, which then gets no answer with
//! its uid, and send the patch as an array of numbers.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use json_patch::Patch;
use k8s_openapi::api::authentication::v1::UserInfo;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::model::{
    metadata::Metadata,
    pod::Incoming,
    policy::POLICY_KIND,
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
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a, O: Default + Deserialize<'de>"))]
struct Envelope<'a, O> {
    api_version: Text<'a>,
    kind: Text<'a>,
    request: Option<Request<'a, O>>,
}

/// `O` is what its objects are read as.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a, O: Default + Deserialize<'de>"))]
pub struct Request<'a, O> {
    pub uid: Text<'a>,
    pub kind: Kind<'a>,
    pub sub_resource: Text<'a>,
    pub namespace: Text<'a>,
    pub name: Text<'a>,
    pub operation: Text<'a>,
    pub dry_run: Option<bool>,
    pub user_info: Unread<'a>,
    pub object: O,
    pub old_object: O,
}

/// `/mutate` wants the same few fields of every kind, so it reads them with the envelope, in one pass.
pub type Mutation<'a> = Request<'a, Option<Incoming<'a>>>;
/// What `/validate` reads of an object depends on its kind.
pub type Validation<'a> = Request<'a, Unread<'a>>;

impl<'a, O> Request<'a, O> {
    pub fn user(&self) -> UserInfo {
        self.user_info.read().unwrap_or_default()
    }

    /// Takes from the object what the request leaves out, as it does the name of one made with `generateName`.
    fn complete(&mut self, object: &Metadata<'a>) {
        let first =
            |names: [&Text<'a>; 3]| names.into_iter().find(|name| !name.is_empty()).cloned().unwrap_or_default();
        self.name = first([&self.name, &object.name, &object.generate_name]);
        self.namespace = first([&self.namespace, &object.namespace, &"default".into()]);
    }
}

impl<'a> Validation<'a> {
    fn read_objects(self) -> Mutation<'a> {
        let Self { uid, kind, sub_resource, namespace, name, operation, dry_run, user_info, .. } = self;
        let [object, old_object] = [self.object, self.old_object].map(Unread::read);
        Request { uid, kind, sub_resource, namespace, name, operation, dry_run, user_info, object, old_object }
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

    pub fn is_large(self) -> bool {
        self.0.is_some_and(|json| json.get().len() > LARGE_OBJECT)
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Kind<'a> {
    pub group: Text<'a>,
    pub kind: Text<'a>,
}

pub fn validation(body: &[u8]) -> Result<Validation<'_>, ParseError> {
    let mut request: Validation<'_> = parse(body)?;
    // A policy has no namespace to default.
    if (&*request.kind.group, &*request.kind.kind) != POLICY_KIND {
        request.complete(&request.object.read().and_then(|object: Incoming<'_>| object.metadata).unwrap_or_default());
    }
    Ok(request)
}

pub fn mutation(body: &[u8]) -> Result<Mutation<'_>, ParseError> {
    let Ok(mut request) = parse::<Option<Incoming<'_>>>(body) else {
        // If only an object is of the wrong shape, the review still gets an answer.
        return validation(body).map(Validation::read_objects);
    };
    let object = request.object.take();
    request.complete(object.as_ref().and_then(|object| object.metadata.as_ref()).unwrap_or(&Metadata::default()));
    Ok(Request { object, ..request })
}

fn parse<'a, O: Default + Deserialize<'a>>(body: &'a [u8]) -> Result<Request<'a, O>, ParseError> {
    let envelope: Envelope<'_, O> = serde_json::from_str(str::from_utf8(body)?)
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

    /// Leaves only the verdict and the patch.
    pub fn drop_remarks(&mut self) {
        self.warnings.clear();
        self.notes.clear();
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
