//! An object in a file, read as the API server would read it.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::{
    documents::{Document, template_hint},
    error::{Cause, ManifestError},
    lines,
    outline::Step,
};
use crate::model::{
    metadata::{Field, Metadata, Object, group_of},
    string_map::StringMapExt,
    syntax,
};

/// One object, or a part of one, and where it stands in its file.
#[derive(Clone)]
pub struct Manifest {
    pub(super) document: Arc<Document>,
    pub(super) path: Vec<Step>,
    pub(super) default_namespace: Arc<str>,
}

impl Manifest {
    pub fn value(&self) -> &Value {
        self.path.iter().fold(&self.document.value, |value, step| step.enter(value))
    }

    pub fn group_and_kind(&self) -> (&str, &str) {
        (group_of(self.text("apiVersion")), self.text("kind"))
    }

    /// The part under `key`, which is null if there is none.
    pub fn child(&self, key: &str) -> Self {
        self.at([Step::Key(key.to_owned())])
    }

    /// The part at a path of keys and list positions.
    pub fn descend(&self, path: &[impl AsRef<str>]) -> Self {
        path.iter().map(AsRef::as_ref).fold(self.clone(), |part, step| match step.parse() {
            Ok(index) if part.value().is_array() => part.at([Step::Index(index)]),
            _ => part.child(step),
        })
    }

    /// For an object inside another, which gives it a namespace.
    pub fn in_namespace(self, namespace: &str) -> Self {
        if namespace.is_empty() { self } else { Self { default_namespace: namespace.into(), ..self } }
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.value().as_object().into_iter().flat_map(|map| map.keys().map(String::as_str))
    }

    pub fn items(&self) -> impl Iterator<Item = Self> + use<> {
        let list = self.clone();
        let count = self.value().as_array().map_or(0, Vec::len);
        (0..count).map(move |index| list.at([Step::Index(index)]))
    }

    /// A namespaced object, checked as the API server would check its metadata.
    pub fn object(&self) -> Result<Object, ManifestError> {
        let mut metadata = self.metadata()?;
        if metadata.display_name().is_empty() {
            return Err(self.error("the object has no metadata.name; add one"));
        }
        for (field, name) in [("name", &metadata.name), ("namespace", &metadata.namespace)] {
            if !name.is_empty() && !syntax::is_object_name(name) {
                return Err(self
                    .descend(&["metadata", field])
                    .error(format!("a {field} has only lower-case letters, digits, '-' and '.'")));
            }
        }
        if metadata.namespace.is_empty() {
            metadata.namespace = self.default_namespace.to_string();
        }
        Ok(Object {
            api_version: self.text("apiVersion").into(),
            metadata,
            spec: serde_json::value::to_raw_value(self.child("spec").value()).map_err(|error| self.error(error))?,
            overhead: self.child("overhead").value().is_object().then(|| self.child("overhead").typed()).transpose()?,
            status: serde_json::value::to_raw_value(self.child("status").value()).map_err(|error| self.error(error))?,
        })
    }

    /// The same for a kind that has no namespace.
    pub fn cluster_object(&self) -> Result<Object, ManifestError> {
        let mut object = self.object()?;
        object.metadata.namespace = "".into();
        Ok(object)
    }

    pub fn typed<'a, T: Deserialize<'a>>(&'a self) -> Result<T, ManifestError> {
        serde_path_to_error::deserialize(self.value()).map_err(|error| {
            let place = self.at(error.path().iter().filter_map(Step::of_segment));
            let unquoted = place.value().is_boolean() || place.value().is_number();
            if unquoted && error.inner().to_string().ends_with("expected a string") {
                let kind = if place.value().is_boolean() { "a boolean" } else { "a number" };
                place.error(format!(
                    "{} is {kind}, and Kubernetes wants a string there; put it in quotes",
                    place.field_path()
                ))
            } else {
                place.error(format!("{}: {}", place.field_path(), error.inner()))
            }
        })
    }

    pub fn error(&self, cause: impl Into<Cause>) -> ManifestError {
        let line = lines::line_of(&self.document, &self.path);
        let text = line.and_then(|line| self.document.text.lines().nth(usize::try_from(line).ok()?.checked_sub(1)?));
        let cause: Cause = cause.into();
        // A template's action in quotes is good YAML, and fails only as a name or a label.
        if text.is_some_and(|text| text.contains("{{")) {
            return ManifestError::explained(&self.document.file, line, cause.to_string() + template_hint("{{"), cause);
        }
        ManifestError::new(&self.document.file, line, cause)
    }

    pub fn text(&self, key: &str) -> &str {
        self.value().get(key).and_then(Value::as_str).unwrap_or_default()
    }

    fn at(&self, steps: impl IntoIterator<Item = Step>) -> Self {
        let mut part = self.clone();
        part.path.extend(steps);
        part
    }

    pub(super) fn field_path(&self) -> String {
        let path: String = self.path.iter().map(Step::to_string).collect();
        path.trim_start_matches('.').to_owned()
    }

    /// The checked `metadata` under this object or template.
    pub(super) fn metadata(&self) -> Result<Metadata, ManifestError> {
        #[derive(Deserialize)]
        #[serde(expecting = "a map")]
        struct Holder {
            metadata: Option<Metadata>,
        }
        let holder: Option<Holder> = self.typed()?;
        let metadata = holder.and_then(|holder| holder.metadata).unwrap_or_default();
        let place = |field: Field| self.child("metadata").child(field.plural());
        for field in Field::BOTH {
            let misspelt = self.child("metadata").child(&field.to_string());
            if !misspelt.value().is_null() {
                return Err(misspelt.error(format!("metadata has no field {field}; write {}", field.plural())));
            }
            for (key, value) in metadata.field(field).pairs() {
                if let Some(rule) = field.broken_rule(key, value) {
                    return Err(place(field)
                        .child(key)
                        .error(format!("Kubernetes refuses the {field} {key:?}: {rule}")));
                }
            }
        }
        if metadata.annotations.pairs().map(|(key, value)| key.len() + value.len()).sum::<usize>()
            > syntax::ANNOTATIONS_LIMIT
        {
            return Err(
                place(Field::Annotation).error("the annotations pass Kubernetes' limit of 256 KiB; shorten them")
            );
        }
        Ok(metadata)
    }
}
