//! Kubernetes objects from files. The bytes of `files` become `documents`, whose objects pass the `checks` and go to
//! the inventory. An error keeps its path in the document, from which `lines` finds the line.

/// For a visitor that has no use for these values.
macro_rules! scalars {
    ($($visit:ident($($scalar:ty)?)),*) => {
        $(fn $visit<E: serde::de::Error>(self $(, _: $scalar)?) -> Result<Self, E> { Ok(self) })*
    };
}

pub mod checks;
pub mod documents;
pub mod error;
mod files;
mod lines;
pub mod manifest;
mod outline;
mod weight;

use std::{path::PathBuf, sync::Arc};

use self::{documents::Document, error::ManifestError, manifest::Manifest};

/// Reads files, folders and `-`. Objects with no namespace go into `namespace`.
pub fn load(paths: &[PathBuf], namespace: &str) -> Result<Vec<Manifest>, ManifestError> {
    let mut manifests = Vec::new();
    let mut room = documents::MEMORY_LIMIT;
    for path in paths {
        for file in files::expand(path)? {
            let (name, bytes) = files::read(&file)?;
            unpack(documents::parse(&name, bytes, &mut room)?, namespace, &mut manifests)?;
        }
    }
    Ok(manifests)
}

#[cfg(any(test, feature = "fuzzing"))]
pub fn parse(file: &str, bytes: &[u8], namespace: &str) -> Result<Vec<Manifest>, ManifestError> {
    let mut manifests = Vec::new();
    let mut room = documents::MEMORY_LIMIT;
    unpack(documents::parse(file, bytes.to_vec(), &mut room)?, namespace, &mut manifests)?;
    Ok(manifests)
}

fn unpack(documents: Vec<Document>, namespace: &str, manifests: &mut Vec<Manifest>) -> Result<(), ManifestError> {
    let default_namespace: Arc<str> = namespace.into();
    documents.into_iter().try_for_each(|document| {
        Manifest { document: Arc::new(document), path: Vec::new(), default_namespace: Arc::clone(&default_namespace) }
            .unpack(manifests)
    })
}

#[cfg(test)]
mod tests;
