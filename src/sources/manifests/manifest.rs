//! An object in a file, read as the API server would read it.

use std::{borrow::Cow, fmt, sync::Arc};

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use serde_path_to_error::Segment;

use crate::model::{Object, metadata::group_of, syntax};

/// Names the file, then the object and the field if there are any.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ManifestError(String);

impl ManifestError {
    pub fn new(place: impl fmt::Display, cause: impl fmt::Display) -> Self {
        Self(format!("{place}: {cause}"))
    }
}

/// One object, or a part of one.
#[derive(Clone)]
pub struct Manifest {
    object: Arc<FileObject>,
    path: Vec<Step>,
    default_namespace: Arc<str>,
}

struct FileObject {
    file: String,
    /// Such as `RayCluster train`.
    title: String,
    value: Value,
    /// The whole object, where `value` has only its type and its name.
    text: Option<Box<str>>,
}

#[derive(Clone)]
enum Step {
    Key(String),
    Index(usize),
}

impl Manifest {
    pub fn new(file: &str, title: String, mut value: Value, is_text: bool, default_namespace: Arc<str>) -> Self {
        let text = is_text.then(|| value.to_string().into());
        if is_text {
            let [api_version, kind, name, namespace] =
                ["/apiVersion", "/kind", "/metadata/name", "/metadata/namespace"].map(|path| value.pointer(path));
            value =
                json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": namespace}});
        }
        let object = Arc::new(FileObject { file: file.to_owned(), title, value, text });
        Self { object, path: Vec::new(), default_namespace }
    }

    /// Of the whole object.
    pub fn json(&self) -> Cow<'_, str> {
        self.object.text.as_deref().map_or_else(|| self.object.value.to_string().into(), Cow::from)
    }

    pub fn file(&self) -> &str {
        &self.object.file
    }

    pub fn value(&self) -> &Value {
        let found = self.path.iter().try_fold(&self.object.value, |value, step| match step {
            Step::Key(key) => value.get(key),
            Step::Index(index) => value.get(index),
        });
        found.unwrap_or(&Value::Null)
    }

    pub fn group_and_kind(&self) -> (&str, &str) {
        (group_of(self.text("apiVersion")), self.text("kind"))
    }

    pub fn namespace(&self) -> &str {
        let own = self.value().pointer("/metadata/namespace").and_then(Value::as_str);
        own.filter(|name| !name.is_empty()).unwrap_or(&self.default_namespace)
    }

    /// The part under `key`, which is null if there is none.
    pub fn child(&self, key: &str) -> Self {
        self.at(Step::Key(key.to_owned()))
    }

    /// The part at a path of keys and list positions.
    pub fn descend(&self, path: &[impl AsRef<str>]) -> Self {
        path.iter().map(AsRef::as_ref).fold(self.clone(), |part, step| match step.parse() {
            Ok(index) if part.value().is_array() => part.at(Step::Index(index)),
            _ => part.child(step),
        })
    }

    /// For an object inside another, which gives it a namespace.
    pub fn in_namespace(self, namespace: &str) -> Self {
        if namespace.is_empty() { self } else { Self { default_namespace: namespace.into(), ..self } }
    }

    /// Whether it is of this kind. Unknown kinds are skipped, so a known one with the wrong capitals has to be an error.
    pub fn is(&self, (group, kind): (&str, &str)) -> Result<bool, ManifestError> {
        let (own_group, own_kind) = self.group_and_kind();
        if own_group == group && own_kind != kind && own_kind.eq_ignore_ascii_case(kind) {
            return Err(self.child("kind").error(format!("Kubernetes knows no kind {own_kind:?}; write {kind}")));
        }
        Ok((own_group, own_kind) == (group, kind))
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.value().as_object().into_iter().flat_map(|map| map.keys().map(String::as_str))
    }

    pub fn items(&self) -> impl Iterator<Item = Self> + use<> {
        let list = self.clone();
        let count = self.value().as_array().map_or(0, Vec::len);
        (0..count).map(move |index| list.at(Step::Index(index)))
    }

    /// The object, checked as the API server would check its metadata.
    pub fn object(&self) -> Result<Object, ManifestError> {
        let mut metadata = self.checked_metadata()?;
        if metadata.display_name().is_empty() {
            return Err(self.error("the object has no metadata.name; add one"));
        }
        for (field, name) in [("name", &metadata.name), ("namespace", &metadata.namespace)] {
            if !name.is_empty() && !syntax::is_object_name(name) {
                return Err(self
                    .descend(&["metadata", field])
                    .error("use only lower-case letters, digits, '-' and '.'"));
            }
        }
        if metadata.namespace.is_empty() {
            metadata.namespace = self.default_namespace.to_string();
        }
        let spec = self.child(if self.group_and_kind() == ("kaito.sh", "Workspace") { "inference" } else { "spec" });
        Ok(Object {
            api_version: self.text("apiVersion").into(),
            metadata,
            spec: serde_json::value::to_raw_value(spec.value()).map_err(|error| self.error(error))?,
            overhead: self.child("overhead").value().is_object().then(|| self.child("overhead").typed()).transpose()?,
            status: serde_json::value::to_raw_value(self.child("status").value()).map_err(|error| self.error(error))?,
        })
    }

    pub fn typed<T: DeserializeOwned>(&self) -> Result<T, ManifestError> {
        serde_path_to_error::deserialize(self.value()).map_err(|error| {
            let steps = error.path().iter().map(|segment| match segment {
                Segment::Seq { index } => index.to_string(),
                other => other.to_string(),
            });
            self.descend(&steps.collect::<Vec<_>>()).error(error.inner())
        })
    }

    /// An error about this part, which names its field.
    pub fn error(&self, cause: impl fmt::Display) -> ManifestError {
        let mut field = String::new();
        for step in &self.path {
            field += &match step {
                Step::Key(key) if !key.chars().all(|c| c.is_ascii_alphanumeric()) => format!("[{key:?}]"),
                Step::Key(key) if field.is_empty() => format!(": {key}"),
                Step::Key(key) => format!(".{key}"),
                Step::Index(index) => format!("[{index}]"),
            };
        }
        ManifestError::new(format_args!("{}: {}{field}", self.object.file, self.object.title), cause)
    }

    pub fn text(&self, key: &str) -> &str {
        self.value().get(key).and_then(Value::as_str).unwrap_or_default()
    }

    fn at(&self, step: Step) -> Self {
        let mut part = self.clone();
        part.path.push(step);
        part
    }
}
