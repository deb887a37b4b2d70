//! The controllers on the paused clock, against a cluster that is only a map.

mod gang_life;
mod groups;
mod sync;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::sync::SyncController;
use crate::admit::Admitter;
use crate::decide::{GroupFormat, gang};
use crate::fuzzing::settings;
use crate::sources::kube::fake::{self, Answer};
use crate::sources::{Inventory, ObjectSource, RayPods, Readiness};

const CLUSTERS: &str = "ray.io/rayclusters";
const PODS: &str = "core/pods";
const GROUPS: &str = "scheduling.volcano.sh/podgroups";

/// Gets a request's first line and its body, and may answer in the cluster's place.
type Fault = fn(&str, &Value) -> Option<Answer>;

#[derive(Default)]
struct Cluster {
    /// By resource and name, all in one namespace.
    objects: BTreeMap<(String, String), Value>,
    events: Vec<(String, Value)>,
    /// Every request that is no GET, with its time.
    writes: Vec<(Instant, String)>,
    fault: Option<Fault>,
}

impl Cluster {
    fn put(&mut self, resource: &str, mut object: Value) -> Value {
        let name = object["metadata"]["name"].as_str().unwrap_or_default().to_owned();
        let namespace = if resource.ends_with("policies") || resource.ends_with("queues") { "" } else { "ns" };
        let version = (self.events.len() + 1).to_string();
        let metadata = json!({"namespace": namespace, "uid": format!("uid-{name}"), "resourceVersion": version});
        json_patch::merge(&mut object["metadata"], &metadata);
        self.events.push((resource.to_owned(), json!({"type": "MODIFIED", "object": object})));
        self.objects.insert((resource.to_owned(), name), object.clone());
        object
    }

    fn get(&self, resource: &str, name: &str) -> Option<Value> {
        self.objects.get(&(resource.to_owned(), name.to_owned())).cloned()
    }

    fn remove(&mut self, resource: &str, name: &str) -> Option<Value> {
        let last = self.put(resource, self.get(resource, name)?);
        self.events.last_mut().unwrap().1["type"] = "DELETED".into();
        self.objects.remove(&(resource.to_owned(), name.to_owned()));
        Some(last)
    }

    fn answer(&mut self, line: &str, body: Value) -> Answer {
        let (method, uri) = line.split_once(' ').unwrap();
        if method != "GET" {
            self.writes.push((Instant::now(), line.to_owned()));
        }
        if let Some(answer) = self.fault.and_then(|fault| fault(line, &body)) {
            return answer;
        }
        let (path, query) = uri.split_once('?').unwrap_or((uri, ""));
        let path = path
            .replace("/api/", "/apis/core/")
            .replace("/namespaces/ns/", "/")
            .replace("/namespaces/kube-public/", "/")
            + "/";
        let [_, _, group, _, plural, name, ..] = path.split('/').collect::<Vec<_>>()[..] else { panic!("{line}") };
        // Only the first of the watches for Ray pods has no ",!" in its selector.
        let resource = if query.contains("%2C%21") { String::new() } else { format!("{group}/{plural}") };
        match (method, self.get(&resource, name)) {
            ("POST", _) if plural.ends_with("reviews") => Answer::ok(json!({"status": {"allowed": true}})),
            ("POST", _) => Answer::ok(self.put(&resource, body)),
            ("GET", _) if query.contains("watch=") => {
                let seen =
                    query.split('&').find_map(|pair| pair.strip_prefix("resourceVersion=")?.parse().ok()).unwrap();
                let news = self.events.iter().skip(seen).filter(|(of, _)| *of == resource);
                // A kind that no test changes needs no new watch each second.
                let is_busy =
                    ["pods", "podgroups", "rayclusters", "raypodpolicies"].contains(&plural) && !resource.is_empty();
                let seconds = if is_busy { 1 } else { fake::term_of(line).unwrap() };
                Answer {
                    body: news.map(|(_, event)| format!("{event}\n")).collect(),
                    ..Answer::status(200).lasting(seconds)
                }
            }
            ("GET", _) if name.is_empty() => {
                let only = query.split('&').find_map(|pair| pair.strip_prefix("fieldSelector=metadata.name%3D"));
                let listed = self
                    .objects
                    .iter()
                    .filter(|((of, name), _)| *of == resource && only.is_none_or(|only| only == name));
                let is_picked =
                    |item: &&Value| !query.contains("spec.nodeName") || item["spec"]["nodeName"].is_string();
                let items: Vec<_> = listed.map(|(_, item)| item).filter(is_picked).collect();
                Answer::ok(json!({"metadata": {"resourceVersion": self.events.len().to_string()}, "items": items}))
            }
            (_, None) => Answer { code: 404, ..Answer::ok(json!({"code": 404, "details": {"name": name}})) },
            ("PATCH", Some(mut object)) => {
                json_patch::merge(&mut object, &body);
                Answer::ok(self.put(&resource, object))
            }
            ("DELETE", Some(_)) => Answer::ok(self.remove(&resource, name).unwrap()),
            (_, Some(object)) => Answer::ok(object),
        }
    }
}

/// A leader with the group controller and `sync`, which stop when this is dropped.
struct Scene {
    cluster: Arc<Mutex<Cluster>>,
    tasks: JoinSet<()>,
}

impl Scene {
    /// With the controller for Volcano.
    async fn start(cluster: Cluster) -> Self {
        let mut scene = Self::without_leader(cluster);
        scene.lead(gang::formats().next().unwrap()).await;
        scene
    }

    fn without_leader(cluster: Cluster) -> Self {
        Self { cluster: Arc::new(Mutex::new(cluster)), tasks: JoinSet::new() }
    }

    async fn lead(&mut self, format: &'static GroupFormat) {
        let served = Arc::clone(&self.cluster);
        let api = fake::api(move |line, body| served.lock().answer(line, body));
        let inventory = Inventory::load(ObjectSource::Watches(&api), settings()).await.unwrap();
        inventory.follow(&Readiness::default(), &mut self.tasks);
        self.tasks.spawn(async move {
            let admitter = &Admitter::new(Some(&api), inventory, true);
            let pods = RayPods::new(&api, &admitter.inventory.settings, None);
            let groups = super::groups::run(admitter, &api, format, Duration::from_secs(600), &pods);
            let sync = SyncController::new(admitter, &api);
            tokio::join!(biased; groups, sync.run(&pods), pods.follow());
        });
    }

    fn stop(&mut self) {
        self.tasks.abort_all();
    }

    /// The cluster, that many seconds later.
    async fn after(&self, seconds: u64) -> parking_lot::MutexGuard<'_, Cluster> {
        sleep(Duration::from_secs(seconds)).await;
        self.cluster.lock()
    }

    fn times_of(&self, method: &str, plural: &str) -> Vec<Instant> {
        let cluster = self.cluster.lock();
        let writes = cluster.writes.iter().filter(|(_, line)| line.starts_with(method) && line.contains(plural));
        writes.map(|(time, _)| *time).collect()
    }
}
