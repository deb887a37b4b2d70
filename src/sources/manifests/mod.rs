//! Kubernetes objects from files. The bytes of `files` become `documents`, whose objects pass the `checks` and go to
//! the inventory. An error keeps its path in the document, from which `lines` finds the line.

pub mod checks;
pub mod documents;
pub mod error;
mod files;
mod lines;
pub mod manifest;
mod outline;

use std::{path::PathBuf, sync::Arc};

use self::{error::ManifestError, manifest::Manifest};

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

#[cfg(test)]
mod tests;
