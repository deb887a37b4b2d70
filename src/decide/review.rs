//! AdmissionReview on the wire. kube's own types parse the whole object, at five times the cost,
//! and send the patch as an array of numbers.

use std::{collections::BTreeMap, sync::LazyLock};

use base64::engine::{Engine, Simd, general_purpose::PAD};
use serde::{Deserialize, Serialize, de::IgnoredAny};

use super::{patch::Patch, prune::prune};
use crate::model::{
    metadata::Metadata,
    pod::Pod,
    text::{Text, printable, shortened},
};

const API_VERSION: &str = "admission.k8s.io/v1";
/// The API server cuts warnings to this length once they total 4,096 characters.
const WARNING_LIMIT: usize = 256;
/// The deepest thing that we read of a pod: review, request, object, metadata, ownerReferences, one of them.
const POD_DEPTH: usize = 6;
const WARNING_COUNT_LIMIT: usize = 16;
const NOTE_LIMIT: usize = 2048;

static BASE64: LazyLock<Simd> = LazyLock::new(|| Simd::standard(PAD));

#[derive(Debug, thiserror::Error)]
pub enum ParseError {
    // serde's own message can quote a value, and values stay out of logs.
    #[error("the body is not valid JSON (line {0}, column {1})")]
    NotJson(usize, usize),
    #[error("the body is not valid JSON: it is not UTF-8")]
    NotUtf8,
    #[error("the body is not an AdmissionReview: a field has the wrong type (line {0}, column {1})")]
    WrongShape(usize, usize),
    #[error("the body is not an AdmissionReview of admission.k8s.io/v1")]
    WrongKind,
    #[error("the AdmissionReview has no request")]
    NoRequest,
    #[error("the AdmissionReview has no request.uid")]
    NoUid,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope<'a, New, Old> {
    #[serde(borrow, default)]
    api_version: Text<'a>,
    #[serde(borrow, default)]
    kind: Text<'a>,
    request: Option<Request<'a, New, Old>>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request<'a, New, Old = IgnoredAny> {
    #[serde(borrow, default)]
    pub uid: Text<'a>,
    #[serde(borrow, default)]
    pub kind: Kind<'a>,
    #[serde(borrow, default)]
    pub sub_resource: Text<'a>,
    #[serde(borrow, default)]
    pub namespace: Text<'a>,
    #[serde(borrow, default)]
    pub operation: Text<'a>,
    pub dry_run: Option<bool>,
    pub object: Option<New>,
    pub old_object: Option<Old>,
}

impl<New, Old> Request<'_, New, Old> {
    pub fn namespace_of<'s>(&'s self, object: &'s Metadata<'_>) -> &'s str {
        [&*self.namespace, &*object.namespace].into_iter().find(|name| !name.is_empty()).unwrap_or("default")
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Kind<'a> {
    #[serde(borrow)]
    pub group: Text<'a>,
    #[serde(borrow)]
    pub kind: Text<'a>,
}

/// What `/mutate` reads of a Pod, a Job or a RayCluster, so that one pass serves all three.
#[derive(Debug, Deserialize)]
pub struct Subject<'a> {
    #[serde(borrow)]
    pub metadata: Option<Metadata<'a>>,
    #[serde(borrow)]
    pub spec: Option<SubjectSpec<'a>>,
}

impl<'a> Subject<'a> {
    pub fn into_pod(self) -> Pod<'a> {
        Pod { metadata: self.metadata.unwrap_or_default(), scheduler: self.spec.map(|spec| spec.scheduler_name) }
    }
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a spec")]
pub struct SubjectSpec<'a> {
    #[serde(borrow, default)]
    pub scheduler_name: Text<'a>,
    #[serde(borrow)]
    pub template: Option<Box<Template<'a>>>,
}

#[derive(Debug, Deserialize)]
pub struct Template<'a> {
    #[serde(borrow)]
    pub metadata: Option<Metadata<'a>>,
}

/// An object that doesn't have the expected shape comes back as `None`: the review itself is sound,
/// and still needs an answer with its uid.
pub fn parse<'a, New, Old>(body: &'a [u8]) -> Result<Request<'a, New, Old>, ParseError>
where
    New: Deserialize<'a>,
    Old: Deserialize<'a>,
{
    match parse_exactly(body) {
        Err(ParseError::WrongShape(..)) => {
            let Request::<IgnoredAny> { uid, kind, sub_resource, namespace, operation, dry_run, .. } =
                parse_exactly(body)?;
            Ok(Request { uid, kind, sub_resource, namespace, operation, dry_run, object: None, old_object: None })
        }
        parsed => parsed,
    }
}

/// `parse` for `/mutate`. A pod's review is read from a pruned copy, which is kept in `scratch`.
/// The subject is boxed because serde and each future on the way would move it.
pub fn parse_subject<'a>(
    body: &'a [u8],
    scratch: &'a mut Vec<u8>,
) -> Result<Request<'a, Box<Subject<'a>>>, ParseError> {
    *scratch = prune(body, POD_DEPTH).unwrap_or_default();
    match parse_exactly::<Box<Subject<'a>>, _>(scratch) {
        Ok(request) if &*request.kind.kind == "Pod" => Ok(request),
        _ => parse(body),
    }
}

fn parse_exactly<'a, New, Old>(body: &'a [u8]) -> Result<Request<'a, New, Old>, ParseError>
where
    New: Deserialize<'a>,
    Old: Deserialize<'a>,
{
    // Once for the whole text is quicker than once for each string.
    let text = str::from_utf8(body).map_err(|_| ParseError::NotUtf8)?;
    let envelope: Envelope<'a, New, Old> = serde_json::from_str(text).map_err(|error| {
        if error.is_data() {
            ParseError::WrongShape(error.line(), error.column())
        } else {
            ParseError::NotJson(error.line(), error.column())
        }
    })?;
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
        let patch = Some(self.patch.json()).filter(|_| !self.patch.is_empty() && self.denial.is_none());
        let status = self.denial.as_deref().map(|message| Status {
            code: 403,
            reason: "Forbidden",
            message: printable(message).into_owned(),
        });
        let mut body = Vec::with_capacity(1024 + self.patch.json().len() * 4 / 3);
        let response = Response {
            uid,
            allowed: status.is_none(),
            status,
            patch_type: patch.map(|_| "JSONPatch"),
            warnings: &self.warnings,
            audit_annotations: &self.notes,
        };
        serde_json::to_writer(&mut body, &Answer { api_version: API_VERSION, kind: "AdmissionReview", response })?;
        // Base64 needs no escaping, so it goes in without serde's look at each byte.
        if let Some(patch) = patch {
            body.truncate(body.len() - "}}".len());
            for part in [r#","patch":""#, &BASE64.encode(patch), r#""}}"#] {
                body.extend_from_slice(part.as_bytes());
            }
        }
        Ok(body)
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Answer<'a> {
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
