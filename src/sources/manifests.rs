//! Kubernetes objects from files, with errors that name the file and the line.

mod documents;
mod files;
mod lines;

use std::{collections::HashMap, fmt, path::PathBuf, sync::Arc};

use serde::Deserialize;
use serde_json::Value;

use self::{documents::Document, lines::Step};
use crate::model::{
    metadata::{Field, Metadata, Object, group_of},
    syntax,
};

const KNOWN_KINDS: [&str; 10] = [
    "RayCluster",
    "RayJob",
    "RayService",
    "RayCronJob",
    "AppWrapper",
    "Pod",
    "Job",
    "PodGroup",
    "Namespace",
    "AdmissionReview",
];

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

/// Each object that differs from an earlier one of the same kind and name, which it replaces.
pub fn repeats(manifests: &[Manifest]) -> Vec<ManifestError> {
    let mut seen = HashMap::new();
    let repeat = |manifest| {
        let (metadata, (group, kind)) = (Manifest::object(manifest).ok()?.metadata, manifest.group_and_kind());
        let name = Some(metadata.name.to_string()).filter(|name| !name.is_empty())?;
        let earlier: &Manifest = seen.insert((group, kind, metadata.namespace.to_string(), name), manifest)?;
        (earlier.value() != manifest.value()).then(|| {
            manifest
                .error(format!("{kind} {} is also in {}; look-ups use this one", metadata.name, earlier.document.file))
        })
    };
    manifests.iter().filter_map(repeat).collect()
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

    /// Checks the metadata of every pod template below this.
    pub fn check_templates(&self) -> Result<(), ManifestError> {
        for key in self.value().as_object().into_iter().flat_map(|map| map.keys()) {
            match key.as_str() {
                "template" | "submitterPodTemplate" | "podConfig" => self.child(key).metadata().map(drop)?,
                "metadata" | "status" => {}
                _ => self.child(key).check_templates()?,
            }
        }
        self.items().try_for_each(|item| item.check_templates())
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

    /// The checked `metadata` under this object or template.
    pub fn metadata(&self) -> Result<Metadata<'_>, ManifestError> {
        #[derive(Deserialize)]
        #[serde(expecting = "a map")]
        struct Holder<'a> {
            #[serde(borrow)]
            metadata: Option<Metadata<'a>>,
        }
        let holder: Option<Holder<'_>> = self.typed()?;
        let metadata = holder.and_then(|holder| holder.metadata).unwrap_or_default();
        let place = |field: Field| self.child("metadata").child(field.plural());
        for field in Field::BOTH {
            for (key, value) in metadata.field(field).iter() {
                if let Some(rule) = field.broken_rule(key, value) {
                    return Err(place(field)
                        .child(key)
                        .error(format!("Kubernetes refuses the {field} {key:?}: {rule}")));
                }
            }
        }
        if metadata.annotations.bytes() > syntax::ANNOTATIONS_LIMIT {
            return Err(
                place(Field::Annotation).error("the annotations pass Kubernetes' limit of 256 KiB; shorten them")
            );
        }
        Ok(metadata)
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
        } else if kind.is_empty() || self.text("apiVersion").is_empty() {
            Err(self.error("this is not a Kubernetes object: it needs an apiVersion and a kind"))
        } else if let Some(field) = self.misspelt_type() {
            Err(self
                .child(field)
                .error(format!("Kubernetes knows no {field} {:?}; check its spelling and capitals", self.text(field))))
        } else {
            manifests.push(self);
            Ok(())
        }
    }

    /// Unknown kinds are passed over, so a slip in one of ours would lose the object without a word.
    fn misspelt_type(&self) -> Option<&'static str> {
        let (group, kind) = self.group_and_kind();
        let is_miscased = KNOWN_KINDS.iter().any(|known| known.eq_ignore_ascii_case(kind) && *known != kind);
        if !self.text("apiVersion").split('/').all(syntax::is_object_name)
            || (kind == "RayPodPolicy" && group != "raystamp.io")
        {
            Some("apiVersion")
        } else if is_miscased
            || !kind.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'-')
            || (group == "raystamp.io" && kind != "RayPodPolicy")
        {
            Some("kind")
        } else {
            None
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
