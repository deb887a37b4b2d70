//! A cluster that holds what a release stored.

use std::collections::BTreeMap;

use super::{Arrays, assert_kept, fixture, fixture_path};
use crate::{
    prelude::*,
    testbed::{api::path, read_yaml},
};

/// Holds objects.yaml and stored.yaml, which no webhook has touched, and today's chart. No server runs.
pub struct Upgraded {
    release: &'static str,
    pub plane: Plane,
    /// By name, with real uids in place of `uid-of-NAME`.
    pub objects: BTreeMap<String, Value>,
    uids: Vec<(String, String)>,
}

impl Upgraded {
    pub fn from(release: &'static str, values: &[&str]) -> Self {
        let mut this = Self { release, plane: Plane::start(), objects: BTreeMap::new(), uids: Vec::new() };
        this.plane.install_crds(&[("scheduling.run.ai/v2", "Queue"), ("scheduling.run.ai/v2alpha2", "PodGroup")]);
        let written =
            ["objects.yaml", "stored.yaml"].map(|name| read_yaml(&fixture_path(&format!("{release}/{name}")))).concat();
        let (policies, others): (Vec<_>, _) = written.iter().partition(|object| object["kind"] == "RayPodPolicy");
        others.into_iter().for_each(|object| this.store(object));
        let queue = this.plane.create(&queue("research"));
        this.plane.call("PATCH", &format!("{}/status", path(&queue)), &json!({"status": {"state": "Open"}})).ok();
        this.plane.install(values);
        policies.into_iter().for_each(|policy| this.store(policy));
        this
    }

    fn store(&mut self, written: &Value) {
        let object = self.with_uids(written);
        // A gang is sized by what its pods ask for, and the fixtures give that only in the templates.
        let is_member =
            object["kind"] == "Pod" && object["spec"]["schedulerName"] == "volcano" && self.release == "0.1.0";
        let whole = if is_member { object.clone().merged(template()) } else { object.clone() };
        let uid = self.plane.create(&whole)["metadata"]["uid"].as_str().unwrap().to_owned();
        if ["RayCluster", "RayJob", "Job"].contains(&object["kind"].as_str().unwrap()) {
            self.uids.push((format!("uid-of-{}", object.name()), uid));
        }
        self.objects.insert(written.name().to_owned(), object);
    }

    fn with_uids(&self, written: &Value) -> Value {
        // A later name may start with an earlier one.
        let text =
            self.uids.iter().rev().fold(written.to_string(), |text, (stand_in, uid)| text.replace(stand_in, uid));
        serde_json::from_str(&text).unwrap()
    }

    pub fn get(&self, name: &str) -> Value {
        self.plane.get(&self.objects[name])
    }

    pub fn annotate(&self, name: &str, annotations: Value) {
        self.plane.patch(&self.objects[name], json!({"metadata": {"annotations": annotations}})).ok();
    }

    /// Runs a command that commands.json has the exit code and output of.
    #[track_caller]
    pub fn assert_as_recorded(&self, command: &str) {
        self.assert_as_recorded_but(command, json!({}));
    }

    /// `intended` is a merge patch for what has changed on purpose since.
    #[track_caller]
    pub fn assert_as_recorded_but(&self, command: &str, intended: Value) {
        let args: Vec<_> = command.split(' ').chain(["-o", "json"]).collect();
        let run = self.plane.raystamp(&args);
        let output: Value = serde_json::from_str(&run.stdout).expect(&run.stderr);
        let released = self.with_uids(&fixture(&format!("{}/commands.json", self.release))[command]).merged(intended);
        assert_kept(command, &released, &json!({"code": run.code, "output": output}), Arrays::InOrder);
    }
}

/// An exposition in the shape of metrics.yaml.
pub fn metrics_of(server: &Server) -> Value {
    let text = server.admin("/metrics").text;
    let mut metrics = json!({});
    let mut kind = "";
    for line in text.lines() {
        if line.starts_with("# TYPE ") {
            kind = line.rsplit(' ').next().unwrap();
        } else if !line.starts_with('#') {
            let series = line.rsplit_once(' ').unwrap().0;
            let (name, labels) = series.trim_end_matches("\"}").split_once('{').unwrap_or((series, ""));
            let labels: Value = labels.split("\",").filter_map(|label| label.split_once("=\"")).collect();
            let metric = metrics.as_object_mut().unwrap().entry(name).or_insert(json!({"type": kind, "series": []}));
            metric["series"].as_array_mut().unwrap().push(labels);
        }
    }
    metrics
}
