//! Finds the line on which a part of a document stands.

use serde_saphyr::DuplicateKeyPolicy;

use super::{
    documents::{Document, yaml},
    outline::{Outline, Outlines, Step},
};

/// The line of the part at `path`, or of the nearest part above it that exists.
pub fn line_of(document: &Document, path: &[Step]) -> Option<u64> {
    Some(locate(document, path)?.0 + document.text.get(..document.range.start)?.matches('\n').count() as u64)
}

/// The first key that a map at or below `path` has twice, and its line. For YAML.
pub fn repeated_key<'a>(document: &'a Document, path: &[Step]) -> Option<(&'a str, u64)> {
    locate(document, path)?.1.repeated_key()
}

fn locate<'a>(document: &'a Document, path: &[Step]) -> Option<(u64, &'a Outline)> {
    let text = document.text.get(document.range.clone())?;
    let outlines =
        document.outlines.get_or_init(|| Outlines(yaml(text, DuplicateKeyPolicy::PassThrough).unwrap_or_default()));
    let root = outlines.0.get(document.index)?;
    let mut line = root.referenced.line();
    let mut outline = &root.value;
    for step in path {
        let Some(part) = outline.0.iter().rfind(|part| part.step == *step) else { break };
        (line, outline) = (part.line, &part.outline);
    }
    Some((line, outline))
}
