//! Finds and reads the files behind a path.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::{ManifestError, documents::SIZE_LIMIT_MIB};

/// A folder stands for the YAML and JSON files under it, in name order.
pub fn expand(path: &Path) -> Result<Vec<PathBuf>, ManifestError> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }

    // A mounted ConfigMap keeps a second copy of each file in a hidden folder.
    let visible = |entry: &DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
    let mut files = Vec::new();
    for entry in WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter().filter_entry(visible) {
        let entry = entry.map_err(|cause| ManifestError::new(path.display(), cause))?;
        let extension = entry.path().extension().unwrap_or_default();
        // A kustomization needs no kind, so it would be an error.
        if entry.file_type().is_file()
            && entry.path().file_stem().is_none_or(|stem| stem != "kustomization")
            && ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known))
        {
            files.push(entry.into_path());
        }
    }
    if files.is_empty() {
        return Err(ManifestError::new(
            path.display(),
            "the folder has no .yaml, .yml or .json file; name one that does",
        ));
    }
    Ok(files)
}

/// The file's name for messages, and its contents.
pub fn open(path: &Path) -> Result<(String, Box<dyn Read>), ManifestError> {
    if path == Path::new("-") {
        return Ok(("<stdin>".to_owned(), Box::new(io::stdin())));
    }
    if path.metadata().is_ok_and(|file| file.len() > (SIZE_LIMIT_MIB << 20) as u64) {
        return Err(ManifestError::new(
            path.display(),
            format!("it exceeds the limit of {SIZE_LIMIT_MIB} MiB; split it"),
        ));
    }
    match File::open(path) {
        Ok(file) => Ok((path.display().to_string(), Box::new(file))),
        Err(cause) => Err(ManifestError::new(path.display(), format!("cannot read it: {cause}; check the path"))),
    }
}
