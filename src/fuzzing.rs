//! What the fuzz targets run. Each takes any bytes, and panics only on a bug. Not a public interface.

#![allow(clippy::unwrap_used, reason = "a panic is how a fuzz target reports")]

use std::sync::LazyLock;

use serde_json::Value;

use crate::admit::Admitter;
use crate::commands::preview::Previewer;
use crate::decide::Reply;
use crate::decide::admission::{patch, review};
use crate::model::{Globs, Incoming, ParentKind, Quantity, Settings};
use crate::sources::manifests::{self, checks};
use crate::sources::{Inventory, ObjectSource, Search};

const OBJECTS: &str = r#"
{"apiVersion": "ray.io/v1", "kind": "RayCluster", "metadata": {"name": "c", "uid": "u", "annotations": {"a/b": "1"}, "labels": {"l": "1", "ray.io/scheduler-name": "volcano"}}}
---
{"apiVersion": "raystamp.io/v1alpha1", "kind": "RayPodPolicy", "metadata": {"name": "p"}, "spec": {"labels": {"copy": [{"keys": ["*"]}], "require": ["r"]}}}"#;

pub(crate) fn finish<T>(work: impl Future<Output = T>) -> T {
    thread_local!(static RUNTIME: tokio::runtime::Runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap());
    RUNTIME.with(|runtime| runtime.block_on(work))
}

pub(crate) fn settings() -> Settings {
    static SETTINGS: LazyLock<Settings> =
        LazyLock::new(|| Settings::of_flags(&["--parent-label=example.com/ray", "--parent-kind=jobset"]).unwrap());
    SETTINGS.clone()
}

/// A review that parses gets a reply, and a patch that applies to its object.
pub fn review(bytes: &[u8]) {
    static ADMITTER: LazyLock<Admitter> = LazyLock::new(|| {
        let manifests = manifests::parse("objects", OBJECTS.as_bytes(), "default").unwrap();
        Admitter::new(None, finish(Inventory::load(ObjectSource::Files(&manifests), settings())).unwrap(), false)
    });
    let search = Search::patient("default");
    let Ok((request, incoming)) = review::parse(bytes) else { return };
    if let Some(object) = request.object.ray_object(ParentKind::JOB) {
        let old = request.old_object.ray_object(ParentKind::JOB);
        let checked = finish(ADMITTER.review(ParentKind::JOB, &object, old.as_ref(), usize::MAX, search));
        checked.findings().for_each(|(_, shortfall)| Reply::default().warn(shortfall));
    }
    let mut reply = Reply::default();
    let pod = incoming.map(Incoming::into_pod).unwrap_or_default();
    if let Some(admitted) = finish(ADMITTER.inspect(&pod, None, search)) {
        reply.patch = patch::for_pod(&pod.metadata, &admitted.plan());
    }
    let answer: Value = serde_json::from_slice(&reply.encode(&request.uid).unwrap()).unwrap();
    assert_eq!(answer.pointer("/response/uid").and_then(Value::as_str), Some(&*request.uid));
    // We skip over what we don't read, so we accept a little more than a full parse does.
    if let Ok(mut whole) = serde_json::from_slice::<Value>(bytes)
        && !reply.patch.is_empty()
    {
        json_patch::patch(whole.pointer_mut("/request/object").unwrap(), &reply.patch).unwrap();
    }
}

/// A quantity survives being written, and agrees with a floating-point reading.
pub fn quantity(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let Ok(quantity) = text.parse::<Quantity>() else { return };
    for binary in [true, false] {
        assert_eq!(quantity.format(binary).parse(), Ok(quantity));
    }
    assert_eq!(quantity.plus(quantity), quantity.times(2));
    if let Ok(float) = text.parse::<f64>() {
        let written = quantity.format(false).replace('m', "e-3").replace('u', "e-6").replace('n', "e-9");
        assert!((written.parse::<f64>().unwrap() - float).abs() <= 1.1e-9 + float * 1e-12);
    }
}

/// The first line is a pattern and the rest a key. Matching agrees with trying every way to spend each wildcard.
pub fn glob(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let Some((pattern, key)) = text.split_once('\n') else { return };
    // The lengths of the key's prefixes that the pattern so far matches.
    let mut reached = std::collections::BTreeSet::from([0]);
    for byte in pattern.bytes() {
        reached = match reached.first() {
            Some(&shortest) if byte == b'*' => (shortest..=key.len()).collect(),
            _ => reached.iter().filter(|&&at| key.as_bytes().get(at) == Some(&byte)).map(|at| at + 1).collect(),
        };
    }
    assert_eq!(Globs::from_iter([pattern]).matches(key), reached.contains(&key.len()));
}

/// A file is previewed, or is refused with an error.
pub fn manifest(bytes: &[u8]) {
    let Ok(manifests) = manifests::parse("file", bytes, "default") else { return };
    let Ok(inventory) = finish(Inventory::load(ObjectSource::Files(&manifests), settings())) else { return };
    checks::doubts(&manifests, &inventory.settings);
    if let Ok(previews) =
        finish((Previewer { admitter: &Admitter::new(None, inventory, true), manifests: &manifests }).run())
    {
        serde_json::to_string(&previews).unwrap();
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, path::Path};

    /// The seeds include each input that has found a bug.
    #[test]
    fn every_seed_passes() {
        for (name, target) in [
            ("review", super::review as fn(&[u8])),
            ("quantity", super::quantity),
            ("glob", super::glob),
            ("manifest", super::manifest),
        ] {
            let seeds = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(".fuzz/seeds").join(name)).unwrap();
            assert!(seeds.map(|seed| target(&fs::read(seed.unwrap().path()).unwrap())).count() > 0);
        }
    }
}
