//! Saved objects and logs: those that `explain -f` reads, and those that `explain --save` writes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::decide::{
    Snapshot,
    diagnose::{event::name_stem, logs::LogName},
    keys::held_back,
};
use crate::model::{Resource, syntax};
use crate::sources::{Manifest, kube::logs};

const RECORD_KIND: (&str, &str) = ("explain.raystamp.io", "Record");
const OBJECTS_FILE: &str = "objects.json";
/// These can hold literal environment values or passwords, or are only large. No rule reads them.
const LEFT_OUT: [&str; 11] = [
    "args",
    "command",
    "entrypoint",
    "runtimeEnvYAML",
    "serveConfigV2",
    "redis-password",
    "redisPassword",
    "redisUsername",
    "httpHeaders",
    "managedFields",
    "images",
];

/// What `--save` knew, and kubectl's files don't say.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub time: Option<Timestamp>,
    /// The resources that could be read, so that an object which is not there did not exist.
    pub resources: BTreeSet<String>,
}

pub struct SavedFiles<'a> {
    by_kind: BTreeMap<(&'a str, &'a str), Vec<&'a Manifest>>,
    /// Where logs may lie.
    folders: Vec<&'a Path>,
    pub record: Record,
}

impl<'a> SavedFiles<'a> {
    pub fn new(manifests: &'a [Manifest], paths: &'a [PathBuf]) -> Self {
        let mut by_kind: BTreeMap<_, Vec<&Manifest>> = BTreeMap::new();
        manifests.iter().for_each(|manifest| by_kind.entry(manifest.group_and_kind()).or_default().push(manifest));
        let record = by_kind.get(&RECORD_KIND).and_then(|all| Record::deserialize(all.first()?.value()).ok());
        let folders = paths.iter().filter_map(|path| if path.is_dir() { Some(&**path) } else { path.parent() });
        Self { by_kind, folders: folders.collect(), record: record.unwrap_or_default() }
    }

    /// `None` if there may be none, or they may not have been saved.
    pub fn of(&self, resource: &Resource) -> Option<&[&'a Manifest]> {
        let saved = self.by_kind.get(&resource.group_and_kind()).map(Vec::as_slice);
        saved.or(self.record.resources.contains(resource.name).then_some(&[]))
    }

    pub fn log(&self, name: &LogName) -> Option<Vec<u8>> {
        let previous = LogName { is_previous: true, ..name.clone() };
        let read = |name: &LogName| {
            self.folders.iter().find_map(|folder| logs::tail_of_file(&folder.join(file_of(name)?)).ok())
        };
        // A shell loop saves kubectl's complaint in place of a log that isn't there.
        read(name).or_else(|| read(&previous)).filter(|log| !log.starts_with(b"Error from server"))
    }
}

/// The names come from objects that anyone may have written, and must not lead out of the folder.
fn file_of(name: &LogName) -> Option<String> {
    (syntax::is_object_name(&name.pod) && syntax::is_object_name(&name.container)).then(|| name.file())
}

/// What has been read so far, for `--save`.
#[derive(Default)]
pub struct Recording {
    pub resources: BTreeSet<String>,
    /// By resource, namespace and name.
    objects: BTreeMap<(&'static str, String), Value>,
    pub logs: BTreeMap<LogName, Vec<u8>>,
}

impl Recording {
    pub fn add(&mut self, resource: &'static Resource, json: &str) {
        let Ok(mut object) = serde_json::from_str::<Value>(json) else { return };
        scrub(&mut object);
        // The items of a list of a built-in kind don't name their kind.
        if object.get("kind").is_none() {
            json_patch::merge(&mut object, &json!({"apiVersion": resource.api_version(), "kind": resource.kind}));
        }
        let key = format!("{}/{}", text(&object, "/metadata/namespace"), text(&object, "/metadata/name"));
        self.objects.insert((resource.name, key), object);
    }

    /// It leaves out the pods and events of other workloads, and overwrites nothing.
    pub fn write(self, folder: &Path, snapshot: &Snapshot) -> io::Result<()> {
        let events = snapshot.events.values().flatten();
        let subjects: BTreeSet<(&str, &str)> = events.map(|event| subject(&event.kind, &event.name)).collect();
        let is_its = |object: &Value| match text(object, "/kind") {
            "Pod" => snapshot.pods().any(|pod| pod.name == text(object, "/metadata/name")),
            "Event" => {
                subjects.contains(&subject(text(object, "/involvedObject/kind"), text(object, "/involvedObject/name")))
            }
            _ => true,
        };
        let mut record = json!(Record { time: snapshot.now.latest, resources: self.resources });
        let (group, kind) = RECORD_KIND;
        json_patch::merge(
            &mut record,
            &json!({"apiVersion": format!("{group}/v1"), "kind": kind, "metadata": {"name": "saved"}}),
        );
        let items: Vec<Value> = std::iter::once(record).chain(self.objects.into_values().filter(is_its)).collect();
        let list = format!("{:#}\n", json!({"apiVersion": "v1", "kind": "List", "items": items}));

        fs::create_dir_all(folder)?;
        if fs::read_dir(folder)?.next().is_some() {
            return Err(io::Error::other("the folder is not empty; name a new one"));
        }
        let logs = self.logs.iter().filter_map(|(name, log)| Some((file_of(name)?, log.as_slice())));
        for (name, contents) in logs.chain([(OBJECTS_FILE.to_owned(), list.as_bytes())]) {
            io::Write::write_all(&mut fs::File::create_new(folder.join(name))?, contents)?;
        }
        Ok(())
    }
}

/// One event in a snapshot stands for the alike ones of a whole worker group.
fn subject<'a>(kind: &'a str, name: &'a str) -> (&'a str, &'a str) {
    (kind, if kind == "Pod" { name_stem(name) } else { name })
}

fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

/// At any depth, since Ray objects, Workloads and AppWrappers all hold pod templates.
fn scrub(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(scrub),
        Value::Object(fields) => {
            fields.retain(|key, _| !LEFT_OUT.contains(&&**key) && !held_back::is_snapshot(key));
            for variable in fields.get_mut("env").and_then(Value::as_array_mut).into_iter().flatten() {
                variable.as_object_mut().map(|variable| variable.remove("value"));
            }
            // An answer quotes a probe's command.
            fields.iter_mut().filter(|(key, _)| *key != "exec").for_each(|(_, value)| scrub(value));
        }
        _ => {}
    }
}
