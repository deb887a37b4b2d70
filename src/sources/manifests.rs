//! Kubernetes objects from files, with errors that name the file and the line.

mod checks;
mod documents;
mod files;
mod lines;

use std::{fmt, path::PathBuf, sync::Arc};

use serde::Deserialize;
use serde_json::Value;

pub use self::checks::doubts;
use self::{documents::Document, lines::Step};
use crate::model::{
    metadata::{Object, group_of},
    syntax,
};

#[derive(Debug, thiserror::Error)]
pub struct ManifestError {
    file: String,
    line: Option<u64>,
    cause: String,
}

impl ManifestError {
    fn new(file: &str, line: Option<u64>, cause: impl fmt::Display) -> Self {
        Self { file: file.to_owned(), line, cause: cause.to_string() }
    }
}

impl fmt::Display for ManifestError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(formatter, "{}:{line}: {}", self.file, self.cause),
            None => write!(formatter, "{}: {}", self.file, self.cause),
        }
    }
}

/// One object, or a part of one, and where it stands in its file.
#[derive(Clone)]
pub struct Manifest {
    document: Arc<Document>,
    path: Vec<Step>,
    default_namespace: Arc<str>,
}

/// Reads files, folders and `-`. Objects with no namespace go into `namespace`.
pub fn load(paths: &[PathBuf], namespace: &str) -> Result<Vec<Manifest>, ManifestError> {
    let mut manifests = Vec::new();
    for path in paths {
        for file in files::expand(path)? {
            let (name, bytes) = files::read(&file)?;
            manifests.extend(parse(&name, &bytes, namespace)?);
        }
    }
    Ok(manifests)
}

pub fn parse(file: &str, bytes: &[u8], namespace: &str) -> Result<Vec<Manifest>, ManifestError> {
    let mut manifests = Vec::new();
    for document in documents::parse(file, bytes)? {
        let root = Manifest { document: Arc::new(document), path: Vec::new(), default_namespace: namespace.into() };
        root.unpack(&mut manifests)?;
    }
    Ok(manifests)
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
        let (list, count) = (self.clone(), self.value().as_array().map_or(0, Vec::len));
        (0..count).map(move |index| list.at([Step::Index(index)]))
    }

    /// A namespaced object, checked as the API server would check its metadata.
    pub fn object(&self) -> Result<Object<'_>, ManifestError> {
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
            metadata.namespace = (*self.default_namespace).into();
        }
        Ok(Object {
            api_version: self.text("apiVersion").into(),
            metadata,
            spec: self.child("spec").value().clone(),
            status: Value::Null,
        })
    }

    /// The same for a kind that has no namespace.
    pub fn cluster_object(&self) -> Result<Object<'_>, ManifestError> {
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

    pub fn error(&self, cause: impl fmt::Display) -> ManifestError {
        ManifestError::new(&self.document.file, lines::line_of(&self.document, &self.path), cause)
    }

    /// Adds this object, or the objects of this list.
    fn unpack(self, manifests: &mut Vec<Self>) -> Result<(), ManifestError> {
        let (items, kind) = (self.child("items"), self.text("kind"));
        if self.value().is_null() {
            Ok(())
        } else if kind.ends_with("List") && self.value().get("items").is_some() {
            items.typed::<Option<Vec<serde::de::IgnoredAny>>>()?;
            items.items().try_for_each(|item| item.unpack(manifests))
        } else if self.value().is_array() {
            self.items().try_for_each(|item| item.unpack(manifests))
        } else {
            self.check_type()?;
            self.check_keys()?;
            manifests.push(self);
            Ok(())
        }
    }

    pub fn text(&self, key: &str) -> &str {
        self.value().get(key).and_then(Value::as_str).unwrap_or_default()
    }

    fn at(&self, steps: impl IntoIterator<Item = Step>) -> Self {
        let mut part = self.clone();
        part.path.extend(steps);
        part
    }

    fn field_path(&self) -> String {
        let path: String = self.path.iter().map(Step::to_string).collect();
        path.trim_start_matches('.').to_owned()
    }
}

#[cfg(test)]
mod tests;
