//! Decisions from end to end: objects in, a patched pod out.

mod annotations;
mod appwrapper;
mod cost_labels;
mod drift;
mod gang_properties;
mod gang_settings;
mod gang_size;
mod kai;
mod policies;
mod policy_properties;
mod properties;
mod switches;
mod volcano;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{admission::patch, context::Obstacle, keys::record, plan::plan};
use crate::admit::{Admitted, Admitter};
use crate::fuzzing::{finish, settings};
use crate::model::{Incoming, Pod, Settings};
use crate::sources::manifests::{self, documents::Loader};
use crate::sources::{Inventory, ObjectSource, Search};

pub use properties::seeded;

const GROUP_NAME: &str = "scheduling.k8s.io/group-name";
const TASK_SPEC: &str = "volcano.sh/task-spec";
const QUEUE_LABEL: &str = "volcano.sh/queue-name";
const QUEUE_ANNOTATION: &str = "scheduling.volcano.sh/queue-name";
const KAI_QUEUE: &str = "kai.scheduler/queue";

struct Stamped {
    pod: Value,
    patch: json_patch::Patch,
    /// Each as `key=reason`.
    skips: Vec<String>,
    obstacles: Vec<Obstacle>,
}

impl Stamped {
    fn annotation(&self, key: &str) -> Option<&str> {
        self.pod["metadata"]["annotations"][key].as_str()
    }

    /// All but those of the record of protected keys.
    fn annotations(&self) -> Value {
        let all = self.pod["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
        all.into_iter().filter(|(key, _)| !record::is_part(key)).collect()
    }

    fn label(&self, key: &str) -> Option<&str> {
        self.pod["metadata"]["labels"][key].as_str()
    }
}

fn admitter(objects: &[Value], settings: Settings) -> Admitter {
    let mut loader = Loader::new("ns");
    loader.add(serde_json::from_value(json!(objects)).unwrap(), "test", 1).unwrap();
    let manifests = loader.manifests;
    Admitter::new(None, finish(Inventory::load(ObjectSource::Files(&manifests), settings)).unwrap(), false)
}

fn admit<'a>(admitter: &'a Admitter, pod: &'a Pod) -> Option<Admitted<'a>> {
    finish(admitter.inspect(pod, None, search()))
}

fn view(pod: &Value) -> Pod {
    Incoming::deserialize(pod).unwrap().into_pod()
}

fn search() -> Search<'static> {
    Search::patient("ns")
}

fn stamp(objects: &[Value], pod: &Value) -> Stamped {
    stamp_from(&admitter(objects, settings()), pod)
}

fn stamp_from(admitter: &Admitter, pod: &Value) -> Stamped {
    let mut stamped = Stamped { pod: pod.clone(), patch: Default::default(), skips: vec![], obstacles: vec![] };
    let view = view(pod);
    if let Some(admitted) = admit(admitter, &view) {
        let plan = admitted.plan();
        stamped.patch = patch::for_pod(&view.metadata, &plan);
        stamped.skips = plan.skips.iter().map(|skip| format!("{}={}", skip.key, skip.reason.state().code())).collect();
        stamped.obstacles = admitted.context.obstacles.clone();
        json_patch::patch(&mut stamped.pod, &stamped.patch).unwrap();
    }
    stamped
}

/// The PodGroup that admitting this pod would make, or null, and every warning.
fn group_for(objects: &[Value], pod: &Value) -> (Value, Vec<String>) {
    let admitter = admitter(objects, settings());
    let report = admit(&admitter, &view(pod)).unwrap().report(true);
    (report.gang.manifest, report.warnings)
}

/// A cluster that asks for Volcano, with a head of one CPU and these worker groups.
fn gang(groups: Value) -> Value {
    let spec = json!({"headGroupSpec": {"template": template(json!(1))}, "workerGroupSpecs": groups});
    cluster(json!({})).with("labels", json!({"ray.io/scheduler-name": "volcano"})).merged(json!({"spec": spec}))
}

fn template(cpu: Value) -> Value {
    json!({"spec": {"containers": [{"resources": {"requests": {"cpu": cpu}}}]}})
}

fn head() -> Value {
    pod("head", "headgroup")
}

fn object(api_version: &str, kind: &str, name: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "uid": format!("uid-{name}")}})
}

fn cluster(annotations: Value) -> Value {
    object("ray.io/v1", "RayCluster", "c").with("annotations", annotations)
}

fn pod(node_type: &str, group: &str) -> Value {
    let labels = json!({"ray.io/cluster": "c", "ray.io/node-type": node_type, "ray.io/group": group});
    json!({"metadata": {"generateName": "c-", "labels": labels}, "spec": {}}).owned_by(&cluster(json!({})))
}

fn policy(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "raystamp.io/v1alpha1", "kind": "RayPodPolicy", "metadata": {"name": name}, "spec": spec})
}

fn worker() -> Value {
    pod("worker", "g")
}

trait Build {
    fn merged(self, patch: Value) -> Value;
    fn with(self, field: &str, value: Value) -> Value;
    fn owned_by(self, owner: &Value) -> Value;
    fn scheduled_by(self, scheduler: &str) -> Value;
}

impl Build for Value {
    fn merged(mut self, patch: Value) -> Value {
        json_patch::merge(&mut self, &patch);
        self
    }

    fn with(mut self, field: &str, value: Value) -> Value {
        self["metadata"][field] = value;
        self
    }

    fn owned_by(self, owner: &Value) -> Value {
        let name = &owner["metadata"]["name"];
        let uid = &owner["metadata"]["uid"];
        self.with(
            "ownerReferences",
            json!([{"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name, "uid": uid}]),
        )
    }

    fn scheduled_by(mut self, scheduler: &str) -> Value {
        self["spec"]["schedulerName"] = scheduler.into();
        self
    }
}
