//! Finds and reads the files behind a path.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use walkdir::{DirEntry, WalkDir};

use super::error::{Cause, ManifestError};

const SIZE_LIMIT_MIB: u64 = 64;

/// A folder stands for the YAML and JSON files under it, in name order.
pub fn expand(path: &Path) -> Result<Vec<PathBuf>, ManifestError> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let error = |cause: Cause| ManifestError::new(&path.display().to_string(), None, cause);
    // A mounted ConfigMap keeps a second copy of each file in a hidden folder.
    let visible = |entry: &DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
    let mut files = Vec::new();
    for entry in WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter().filter_entry(visible) {
        let entry = entry.map_err(|cause| error(cause.into()))?;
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
        return Err(error("the folder has no .yaml, .yml or .json file; name one that does".into()));
    }
    Ok(files)
}

/// The file's name for messages, and its bytes.
pub fn read(path: &Path) -> Result<(String, Vec<u8>), ManifestError> {
    let (name, reader): (String, io::Result<Box<dyn Read>>) = if path == Path::new("-") {
        ("<stdin>".to_owned(), Ok(Box::new(io::stdin())))
    } else {
        (path.display().to_string(), File::open(path).map(|file| Box::new(file) as Box<dyn Read>))
    };
    let limit = SIZE_LIMIT_MIB << 20;
    let mut bytes = Vec::new();
    match reader.and_then(|reader| reader.take(limit + 1).read_to_end(&mut bytes)) {
        Err(cause) => {
            Err(ManifestError::explained(&name, None, format!("cannot read it: {cause}; check the path"), cause))
        }
        Ok(size) if size as u64 > limit => {
            Err(ManifestError::new(&name, None, format!("the file passes the limit of {SIZE_LIMIT_MIB} MiB; split it")))
        }
        Ok(_) => Ok((name, bytes)),
    }
}
