//! `explain` gives the same answers from an API server as from a file.

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use crate::{
    prelude::*,
    states::{self, verdict_in},
    testbed::{
        api::{collection, path},
        files_in, read_yaml,
    },
};

fn plane() -> Plane {
    let plane = Plane::bare();
    let ray = ["RayCluster", "RayJob", "RayService"].map(|kind| ("ray.io/v1", kind));
    let others = [
        ("scheduling.volcano.sh/v1beta1", "PodGroup"),
        ("scheduling.volcano.sh/v1beta1", "Queue"),
        ("scheduling.run.ai/v2alpha2", "PodGroup"),
        ("scheduling.run.ai/v2", "Queue"),
        ("kueue.x-k8s.io/v1beta2", "Workload"),
        ("kueue.x-k8s.io/v1beta2", "ClusterQueue"),
        ("ray.io/v1", "RayCronJob"),
        ("workload.codeflare.dev/v1beta2", "AppWrapper"),
    ];
    plane.install_crds(&[&ray[..], &others].concat());
    plane
}

/// Stores saved objects as their owners and controllers would, and returns what `explain` says of them.
fn explain_stored(plane: &Plane, name: &str, target: &str, objects: &[Value]) -> String {
    plane.create(&namespace(name));
    let mut new_uids: Vec<[String; 2]> = Vec::new();
    let mut shared = Vec::new();
    for object in objects {
        let text = new_uids.iter().fold(object.to_string(), |text, [old, new]| text.replace(old, new));
        let mut object: Value = serde_json::from_str(&text).unwrap();
        let saved = object["metadata"].clone();
        let is_namespaced = collection(&object).contains("/namespaces/");
        let server_set = json!({"uid": null, "resourceVersion": null, "deletionTimestamp": null, "deletionGracePeriodSeconds": null});
        object = object.merged(json!({"metadata": server_set}));
        if is_namespaced {
            object = object.namespace(name);
        }
        match object["kind"].as_str().unwrap() {
            "Event" => object["involvedObject"]["namespace"] = name.into(),
            "Job" => object = job(object.name()).merged(json!({"metadata": object["metadata"]})),
            _ => {}
        }
        let stored = plane.create(&object);
        if !object["status"].is_null() && object["kind"] != "PodGroup" {
            plane.set_status(&stored, object["status"].clone());
        }
        if !saved["deletionTimestamp"].is_null() {
            plane.delete(&stored);
        }
        new_uids.extend(
            saved["uid"].as_str().map(|old| [old, stored["metadata"]["uid"].as_str().unwrap()].map(String::from)),
        );
        shared.extend((!is_namespaced).then(|| path(&stored)));
    }
    let explained = plane.raystamp(&["explain", &target.to_lowercase(), "-n", name, "-o", "json"]).ok();
    shared.iter().for_each(|path| drop(plane.call("DELETE", path, &Value::Null).ok()));
    explained
}

#[test]
#[ignore = "needs kube-apiserver and etcd: run scripts/test"]
fn each_state_has_its_answer() {
    let plane = plane();
    let fault = |(number, state): (usize, &states::State)| {
        state.fault_in(&explain_stored(&plane, &format!("n{number}"), &state.target, &state.objects))
    };
    let faults: Vec<String> = states::all().iter().enumerate().filter_map(fault).collect();
    assert!(faults.is_empty(), "{faults:#?}");

    // Further states, if a folder of them was given. The second line of each is its command.
    for (number, file) in
        std::env::var_os("RAYSTAMP_TEST_STATES").iter().flat_map(|folder| files_in(folder.as_ref())).enumerate()
    {
        let text = std::fs::read_to_string(&file).unwrap();
        let target = text.lines().nth(1).unwrap().split(' ').nth(3).unwrap();
        let items = |document: Value| document["items"].as_array().cloned().unwrap_or(vec![document]);
        let mut objects: Vec<Value> = read_yaml(&file).into_iter().flat_map(items).collect();
        let order = ["AppWrapper", "RayCronJob", "RayJob", "RayService", "RayCluster", "Job", "PodGroup", "Pod"];
        objects.sort_by_key(|object| order.iter().position(|kind| object["kind"] == *kind).unwrap_or(order.len()));
        // An event from before its object was made would be an earlier object's.
        for event in objects.iter_mut().filter(|object| object["kind"] == "Event") {
            event["lastTimestamp"] = format!("{:.0}", Timestamp::now() + SignedDuration::from_secs(20)).into();
        }
        let saved = raystamp(&["explain", target, "-o", "json", "-f", file.to_str().unwrap()]).ok();
        let stored = explain_stored(&plane, &format!("further{number}"), target, &objects);
        assert_eq!(verdict_in(&stored).0, verdict_in(&saved).0, "{file:?}: {stored}");
    }
}
