use std::{collections::BTreeMap, path::PathBuf};

use crate::{
    prelude::*,
    testbed::{api::RAY_KINDS, case_files, files_in, read_yaml, sample_files, storable},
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
            let worker = node(stored, "worker", group["groupName"].as_str().unwrap());
            from_template(worker.label("ray.io/worker-group-replica-name", "r"), &group["template"])
        });
        return std::iter::once(from_template(head(stored), &spec["headGroupSpec"]["template"]))
            .chain(workers)
            .collect();
    }
    if stored["kind"] == "RayCronJob" {
        let child = object("ray.io/v1", "RayJob", &format!("{}-xxxxx", stored.name())).owned_by(stored);
        return pods_of(plane, &plane.create(&child.spec(spec["jobTemplate"].clone())));
    }
    let copied =
        json!({"metadata": {"labels": stored["metadata"]["labels"], "annotations": stored["metadata"]["annotations"]}});
    let child = object("ray.io/v1", "RayCluster", &format!("{}-xxxxx", stored.name())).merged(copied).owned_by(stored);
    let mut cluster_spec = spec.get("rayClusterSpec").unwrap_or(&spec["rayClusterConfig"]).clone();
    if spec["submissionMode"] == "SidecarMode" {
        let submitter = json!({"name": "submitter", "resources": {"requests": {"cpu": "500m", "memory": "200Mi"}}});
        cluster_spec["headGroupSpec"]["template"]["spec"]["containers"].as_array_mut().unwrap().push(submitter);
    }
    let mut pods = pods_of(plane, &plane.create(&child.spec(cluster_spec)));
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
fn preview_agrees_with_what_the_api_server_stores_under_policies() {
    let spec = json!({"annotations": {"default": {"key1": "d", "example.com/d": "d"}}, "labels": {"copy": [{"keys": ["*"]}]}, "volcano": {"schedule": "Always"}});
    let policies = [policy("all", spec), read_yaml(&root().join("examples/policies/protect-heads.yaml")).remove(0)];
    assert_files_agree(&sample_files(), &policies);
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn preview_agrees_with_what_the_api_server_stores_for_examples_and_cases() {
    assert_files_agree(&[files_in(&root().join("examples")), case_files()].concat(), &[]);
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn preview_agrees_with_what_the_api_server_stores_for_a_task_in_a_label() {
    let mut cluster = gang("c");
    cluster["spec"]["workerGroupSpecs"][0]["template"] = template().label(TASK_SPEC, "mine");
    let plane = Plane::start();
    let _server = plane.webhook(&[]);
    let file = plane.folder().join("cluster.json");
    std::fs::write(&file, cluster.to_string()).unwrap();
    let output: Value =
        serde_json::from_str(&raystamp(&["preview", "-o", "json", "-f", file.to_str().unwrap()]).ok()).unwrap();
    let stored = plane.create(&cluster);
    for (pod, report) in pods_of(&plane, &stored).iter().zip(output["objects"][0]["pods"].as_array().unwrap()) {
        let pod = plane.create(pod);
        assert_agree(&plane, &pod, report);
        assert_eq!(pod.annotation_at(TASK_SPEC).is_some(), pod.label_at(TASK_SPEC).is_none());
    }
    assert_eq!(plane.get(&group_of(&stored))["spec"]["minTaskMember"], json!({"headgroup": 1, "mine": 2}));
}

fn assert_files_agree(files: &[PathBuf], policies: &[Value]) {
    let plane = Plane::with_real_schemas();
    let _server = plane.webhook(&[]);
    for name in ["root", "research", "tutorial"] {
        plane.create(&queue(name));
    }
    policies.iter().for_each(|policy| plane.enact(policy));
    let policy_file = plane.folder().join("policies.json");
    std::fs::write(&policy_file, json!(policies).to_string()).unwrap();

    let mut compared = 0;
    for (index, file) in files.iter().enumerate() {
        let output =
            raystamp(&["preview", "-o", "json", "-f", file.to_str().unwrap(), "-f", policy_file.to_str().unwrap()])
                .ok();
        let output: Value = serde_json::from_str(&output).unwrap();
        let mut previews = output["objects"].as_array().unwrap().iter();
        let documents = read_yaml(file);
        let of_kind = |kind: &'static str| documents.iter().filter(move |document| document["kind"] == kind);
        let place = plane.create(of_kind("Namespace").next().unwrap_or(&namespace(&format!("n{index}"))));
        let volcanos = of_kind("Queue").filter(|queue| queue["apiVersion"] == "scheduling.volcano.sh/v1beta1");
        volcanos.chain(of_kind("RuntimeClass")).for_each(|object| drop(plane.create(object)));
        of_kind("RayPodPolicy").for_each(|policy| plane.enact(policy));
        for document in &documents {
            let wrapped = document.pointer("/spec/components/0/template").map(|inner| inner.clone().owned_by(document));
            let object = storable(wrapped.as_ref().unwrap_or(document)).namespace(place.name());
            if !RAY_KINDS.contains(&object["kind"].as_str().unwrap()) {
                continue;
            }
            let preview = previews.next().unwrap();
            let reports: Vec<_> =
                preview["pods"].as_array().unwrap().iter().filter(|pod| pod["role"] != "cleanup").collect();
            let pods = pods_of(&plane, &plane.create(&object));
            assert_eq!(pods.len(), reports.len(), "{file:?}");
            for (pod, report) in pods.iter().zip(reports) {
                assert_agree(&plane, &plane.create(pod), report);
                compared += 1;
            }
        }
        of_kind("RayPodPolicy").for_each(|policy| plane.delete(policy));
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
        let group = || plane.get(&pod_group(name).namespace(pod["metadata"]["namespace"].as_str().unwrap()));
        if let Some(manifest) = report["gang"].get("manifest") {
            let predicted: Value = serde_json::from_str(&manifest.to_string().replace("<uid>", uid)).unwrap();
            until_eq(pod.name(), || comparable(&group()), comparable(&predicted));
        }
        let is_unmade = report["warnings"].to_string().contains("could not make the PodGroup");
        let size = if is_unmade { Value::Null } else { report["gang"]["minMember"].clone() };
        until_eq(pod.name(), || group()["spec"]["minMember"].take(), size);
    }
}

/// What raystamp decides of a PodGroup, with the real CRD's default for the queue. `minResources` follows the stored pods,
/// and these have not their templates' containers.
fn comparable(group: &Value) -> Value {
    let metadata = &group["metadata"];
    let annotations = metadata.get("annotations").cloned().unwrap_or(json!({}));
    let spec = json!({"queue": "default"}).merged(group["spec"].clone()).merged(json!({"minResources": null}));
    json!([metadata["name"], metadata["labels"], annotations, metadata["ownerReferences"], spec])
}
