//! Kubernetes objects from files. `documents` reads each of the `files`, and makes a `manifest` of each object in it.
//! The inventory and `preview` then take the kinds that they know, and run the `checks` on them.

pub mod checks;
pub mod documents;
mod files;
pub mod manifest;
mod streamed;

pub use self::manifest::{Manifest, ManifestError};

use std::path::PathBuf;

use self::documents::Loader;

/// Reads files, folders and `-`. Objects with no namespace go into `namespace`.
pub fn load(paths: &[PathBuf], namespace: &str) -> Result<Vec<Manifest>, ManifestError> {
    read(paths, Loader::new(namespace))
}

/// The same for a namespace that was saved, whose pods, nodes and events are only read as text.
pub fn load_saved(paths: &[PathBuf], namespace: &str) -> Result<Vec<Manifest>, ManifestError> {
    read(paths, Loader { text_kinds: &["Pod", "Node", "Event"], ..Loader::new(namespace) })
}

fn read(paths: &[PathBuf], mut loader: Loader) -> Result<Vec<Manifest>, ManifestError> {
    for path in paths {
        for file in files::expand(path)? {
            let (name, reader) = files::open(&file)?;
            loader.read(&name, reader)?;
        }
    }
    Ok(loader.manifests)
}

#[cfg(any(test, feature = "fuzzing"))]
pub fn parse(file: &str, bytes: &[u8], namespace: &str) -> Result<Vec<Manifest>, ManifestError> {
    let mut loader = Loader::new(namespace);
    loader.read(file, bytes)?;
    Ok(loader.manifests)
}
