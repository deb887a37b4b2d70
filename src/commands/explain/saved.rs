//! `explain -f`: the answer from objects that were saved with `--save`, or with kubectl.

use std::collections::{BTreeMap, BTreeSet};

use super::{Explained, gather};
use crate::admit::Admitter;
use crate::commands::live::InspectError;
use crate::decide::{State, diagnose::answer};
use crate::gather::{Gatherer, Origin, Reader, SavedFiles, Source, Target};
use crate::model::{ParentKind, parent::is_appwrapper_kind};
use crate::sources::Manifest;

/// Of the objects that an error lists.
const NAMED_LIMIT: usize = 8;

/// With no `namespace`, it is that of the target in the files.
pub async fn explain(
    admitter: &Admitter,
    manifests: &[Manifest],
    files: &SavedFiles<'_>,
    namespace: Option<&str>,
    target: &Target,
) -> Result<Explained, InspectError> {
    let (kind, name) = target.kind_and_name();
    let title = target.title();
    let is_wrapper = |manifest: &&Manifest| is_appwrapper_kind(manifest.group_and_kind().0, manifest.text("kind"));
    let own = manifests
        .iter()
        .filter(|manifest| manifest.text("kind") == kind && manifest.child("metadata").text("name") == name);
    let mut namespaces: BTreeSet<&str> = own.map(Manifest::namespace).collect();
    if namespaces.is_empty() {
        namespaces = manifests.iter().filter(is_wrapper).map(Manifest::namespace).take(1).collect();
    }
    if namespace.is_none() && namespaces.len() > 1 {
        return Err(InspectError::Ambiguous(title, Vec::from_iter(namespaces).join(", ")));
    }
    let wanted = namespace.map_or_else(|| title.clone(), |namespace| format!("{title} in the namespace {namespace}"));
    let namespace = namespace.or(namespaces.first().copied()).unwrap_or("default");
    let gatherer = Gatherer { admitter, source: Source::new(Origin::Files(files), namespace), reader: Reader::Target };
    let snapshot =
        gather(&gatherer, target).await.ok_or_else(|| InspectError::NotSaved(wanted, contents(manifests)))?;
    let (answer, source) = (answer(&snapshot), gatherer.source);
    let mut warnings = Vec::from_iter(source.unread.into_inner());
    // A job that has ended has often lost its cluster, and nothing could change its success.
    if answer.state != State::Succeeded {
        warnings.extend(source.unsaved.into_inner().iter().map(|resource| format!("the files hold no {resource}")));
    }
    Ok(Explained { namespace: namespace.to_owned(), target: title, answer, explanations: Vec::new(), warnings })
}

/// The objects that could be a target by name, and a count of each other kind.
fn contents(manifests: &[Manifest]) -> String {
    let mut parts = Vec::new();
    let mut counts = BTreeMap::<&str, usize>::new();
    for manifest in manifests {
        let (group, kind) = manifest.group_and_kind();
        if parts.len() < NAMED_LIMIT && (ParentKind::of(group, kind).is_some() || is_appwrapper_kind(group, kind)) {
            parts.push(format!("{kind}/{} in {}", manifest.child("metadata").text("name"), manifest.namespace()));
        } else {
            *counts.entry(kind).or_default() += 1;
        }
    }
    parts.extend(counts.into_iter().take(NAMED_LIMIT).map(|(kind, count)| format!("{count} of the kind {kind}")));
    if parts.is_empty() { "no object".to_owned() } else { parts.join(", ") }
}
