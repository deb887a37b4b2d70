use std::collections::BTreeMap;

use crate::{
    prelude::*,
    testbed::{read_yaml, sample_files, storable},
};

/// Each pod that KubeRay would make, with the objects in between stored.
fn pods_of(plane: &Plane, stored: &Value) -> Vec<Value> {
    let from_template = |pod: Value, template: &Value| {
        let metadata = &template["metadata"];
        let own = json!({"metadata": {"labels": metadata["labels"], "annotations": metadata["annotations"]}, "spec": {"schedulerName": template["spec"]["schedulerName"]}});
        own.merged(pod)
    };
    let spec = &stored["spec"];
    if stored["kind"] == "RayCluster" {
        let workers = spec["workerGroupSpecs"].as_array().into_iter().flatten();
        let workers = workers.map(|group| {
            from_template(node(stored, "worker", group["groupName"].as_str().unwrap()), &group["template"])
        });
        return std::iter::once(from_template(head(stored), &spec["headGroupSpec"]["template"]))
            .chain(workers)
            .collect();
    }
    let copied =
        json!({"metadata": {"labels": stored["metadata"]["labels"], "annotations": stored["metadata"]["annotations"]}});
    let child = object("ray.io/v1", "RayCluster", &format!("{}-xxxxx", stored.name())).merged(copied).owned_by(stored);
    let mut pods = pods_of(
        plane,
        &plane.create(&child.spec(spec.get("rayClusterSpec").unwrap_or(&spec["rayClusterConfig"]).clone())),
    );
    if stored["kind"] == "RayJob" && spec["submissionMode"].as_str().is_none_or(|mode| mode == "K8sJobMode") {
        pods.push(from_template(
            pod_of(&plane.create(&job(stored.name()).owned_by(stored))),
            &spec["submitterPodTemplate"],
        ));
    }
    pods
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn preview_agrees_with_what_the_api_server_stores() {
    let plane = Plane::start();
    let _server = plane.webhook(&["--on-error=deny"]);
    let spec = json!({"annotations": {"default": {"key1": "d", "example.com/d": "d"}}, "labels": {"copy": [{"keys": ["*"]}]}, "volcano": {"schedule": "Always", "queue": "default"}});
    let policies = [policy("all", spec), read_yaml(&root().join("examples/policies/protect-heads.yaml")).remove(0)];
    policies.iter().for_each(|policy| plane.enact(policy));
    let policy_file = plane.folder().join("policies.json");
    std::fs::write(&policy_file, json!(policies).to_string()).unwrap();

    let mut compared = 0;
    for (index, file) in sample_files().iter().enumerate() {
        let place = plane.create(&namespace(&format!("n{index}")));
        let output =
            raystamp(&["preview", "-o", "json", "-f", file.to_str().unwrap(), "-f", policy_file.to_str().unwrap()])
                .ok();
        let output: Value = serde_json::from_str(&output).unwrap();
        let mut previews = output["objects"].as_array().unwrap().iter();
        for document in read_yaml(file) {
            let wrapped =
                document.pointer("/spec/components/0/template").map(|inner| inner.clone().owned_by(&document));
            let object = storable(&wrapped.unwrap_or(document)).namespace(place.name());
            if !object["kind"].as_str().unwrap().starts_with("Ray") {
                continue;
            }
            let (stored, preview) = (plane.create(&object), previews.next().unwrap());
            let reports: Vec<_> =
                preview["pods"].as_array().unwrap().iter().filter(|pod| pod["role"] != "cleanup").collect();
            let pods = pods_of(&plane, &stored);
            assert_eq!(pods.len(), reports.len(), "{file:?}");
            for (pod, report) in pods.iter().zip(reports) {
                assert_agree(&plane, &plane.create(pod), report);
                compared += 1;
            }
        }
    }
    println!("{compared} pods compared");
    assert!(compared >= 6);
}

fn assert_agree(plane: &Plane, pod: &Value, report: &Value) {
    let uid = pod["metadata"]["ownerReferences"][0]["uid"].as_str().unwrap();
    for field in ["annotation", "label"] {
        let rows = report["keys"].as_array().unwrap().iter().filter(|row| row["field"] == field);
        let predicted =
            rows.filter_map(|row| Some((row["key"].as_str()?, row["value"].as_str()?.replace("<uid>", uid))));
        let stored = pod["metadata"][format!("{field}s")].as_object().into_iter().flatten();
        let stored = stored.map(|(key, value)| (key.as_str(), value.as_str().unwrap().to_owned()));
        // A preview leaves out markers and the operator's identity labels.
        let shown = |(key, _): &(&str, String)| {
            *key == "raystamp.io/appwrapper"
                || !["ray.io/", "raystamp.io/", "batch.kubernetes.io/"].iter().any(|prefix| key.starts_with(prefix))
                    && !["job-name", "controller-uid"].contains(key)
        };
        assert_eq!(
            predicted.filter(shown).collect::<BTreeMap<_, _>>(),
            stored.filter(shown).collect(),
            "{}",
            pod.name()
        );
    }
    assert_eq!(pod["spec"]["schedulerName"], report["gang"]["scheduler"]);
    if let Some(name) = pod.annotation_at(GROUP_NAME) {
        let group = plane.get(&pod_group(name).namespace(pod["metadata"]["namespace"].as_str().unwrap()));
        for field in ["minMember", "queue"] {
            assert_eq!(group["spec"][field], report["gang"][field], "{field}");
        }
    }
}
