//! The MutatingAdmissionPolicies in examples/admission, with no raystamp.

use crate::{prelude::*, testbed::files_in};

const GPU: &str = "nvidia.com/gpu";
const POOL: &str = "example.com/pool";
const DAY: u32 = 86_400;
const KINDS: [&str; 3] = ["RayCluster", "RayJob", "RayService"];
const FLAGS: [&str; 2] =
    ["--feature-gates=MutatingAdmissionPolicy=true", "--runtime-config=admissionregistration.k8s.io/v1beta1=true"];

fn container(name: &str, gpus: Value) -> Value {
    json!({"name": name, "image": "ray", "resources": {"limits": {GPU: gpus}}})
}

/// Pod specs as a user writes them, each with what the recipes add to it.
fn pod_specs() -> Vec<(Value, Value)> {
    let plain = json!({"name": "plain", "image": "ray"});
    let with_gpu = |rest: Value| json!({"containers": [container("ray", json!(1))]}).merged(rest);
    let toleration = json!({"key": GPU, "operator": "Exists"});
    let spot = json!({"key": "spot", "operator": "Exists"});
    let priority = json!({"priorityClassName": "ray-default"});
    let everything = priority.clone().merged(json!({"tolerations": [toleration], "nodeSelector": {POOL: "gpu"}}));
    vec![
        (with_gpu(json!({})), everything.clone()),
        (json!({"containers": [plain]}), priority.clone()),
        (template()["spec"].clone(), priority.clone()),
        (json!({"containers": [container("a", json!(0)), container("b", json!("0"))]}), priority),
        (json!({"containers": [plain, container("ray", json!("2"))]}), everything.clone()),
        (json!({"containers": [plain], "initContainers": [container("init", json!(1))]}), everything.clone()),
        (with_gpu(json!({"tolerations": [], "nodeSelector": {}, "priorityClassName": ""})), everything.clone()),
        (
            with_gpu(json!({"tolerations": [spot], "nodeSelector": {"zone": "a"}})),
            everything.merged(json!({"tolerations": [spot, toleration]})),
        ),
        (
            with_gpu(json!({
                "tolerations": [{"key": GPU, "value": "a100"}], "nodeSelector": {POOL: "a100"}, "priorityClassName": "mine",
            })),
            json!({}),
        ),
    ]
}

fn as_written() -> Vec<Value> {
    pod_specs().into_iter().map(|(written, _)| written).collect()
}

fn as_changed() -> Vec<Value> {
    let change = |(written, added): (Value, Value)| {
        let mut spec = written.merged(added);
        spec["containers"][0]["terminationMessagePolicy"] = "FallbackToLogsOnError".into();
        spec
    };
    pod_specs().into_iter().map(change).collect()
}

/// An object with this head, and a worker group for each of `workers`.
fn workload(kind: &str, name: &str, head: &Value, workers: &[Value]) -> Value {
    let group = |(index, spec): (usize, &Value)| json!({"groupName": format!("g{index}"), "minReplicas": 0, "maxReplicas": 1, "template": {"spec": spec}});
    let groups: Value = workers.iter().enumerate().map(group).collect();
    with_cluster(kind, name, json!({"headGroupSpec": {"template": {"spec": head}}, "workerGroupSpecs": groups}))
}

fn with_cluster(kind: &str, name: &str, cluster: Value) -> Value {
    object("ray.io/v1", kind, name).spec(match kind {
        "RayJob" => json!({"rayClusterSpec": cluster, "submitterPodTemplate": template()}),
        "RayService" => json!({"rayClusterConfig": cluster}),
        _ => cluster,
    })
}

/// The pod specs of the head and then of the worker groups.
fn pod_specs_in(object: &Value) -> Vec<Value> {
    let spec = &object["spec"];
    let cluster = spec.get("rayClusterSpec").or(spec.get("rayClusterConfig")).unwrap_or(spec);
    let workers = cluster["workerGroupSpecs"].as_array().into_iter().flatten();
    [&cluster["headGroupSpec"]].into_iter().chain(workers).map(|group| group["template"]["spec"].clone()).collect()
}

fn full(kind: &str, name: &str) -> Value {
    workload(kind, name, &as_written()[0], &as_written()[1..])
}

fn templates_get_what_they_lack_and_keep_what_they_have(plane: &Plane) {
    for kind in KINDS {
        assert_eq!(pod_specs_in(&plane.dry_run(&full(kind, "new")).ok()), as_changed(), "{kind}");
        for (written, changed) in as_written().iter().zip(as_changed()) {
            assert_eq!(pod_specs_in(&plane.dry_run(&workload(kind, "head", written, &[])).ok()), [changed], "{kind}");
        }
    }
    // KubeRay makes a job's cluster from templates that were changed already.
    let of_a_job = workload("RayCluster", "again", &as_changed()[0], &as_changed()[1..]);
    assert_eq!(pod_specs_in(&plane.dry_run(&of_a_job).ok()), as_changed());
    assert_eq!(plane.dry_run(&full("RayJob", "new")).ok()["spec"]["submitterPodTemplate"], template());
}

fn optional_fields_may_be_missing(plane: &Plane) {
    let no_pod_specs =
        json!({"headGroupSpec": {"template": {}}, "workerGroupSpecs": [{"groupName": "a", "template": {}}]});
    for kind in KINDS {
        assert_eq!(plane.dry_run(&object("ray.io/v1", kind, "no-spec")).ok().get("spec"), None);
        let stored = plane.dry_run(&with_cluster(kind, "empty", no_pod_specs.clone())).ok();
        assert_eq!(pod_specs_in(&stored), [Value::Null, Value::Null]);
        let head_only = with_cluster(kind, "head", json!({"headGroupSpec": {"template": {"spec": as_written()[0]}}}));
        assert_eq!(pod_specs_in(&plane.dry_run(&head_only).ok()), as_changed()[..1]);
    }
    let guest = object("ray.io/v1", "RayJob", "guest").spec(json!({"clusterSelector": {"ray.io/cluster": "c"}}));
    let stored = plane.dry_run(&guest).ok();
    assert_eq!((stored["spec"].get("rayClusterSpec"), &stored["spec"]["activeDeadlineSeconds"]), (None, &json!(DAY)));
}

fn a_job_gets_a_day_at_most(plane: &Plane) {
    let stored = plane.create(&ray_job("limited"));
    for (asked, given) in [(None, DAY), (Some(60), 60), (Some(DAY), DAY), (Some(DAY + 1), DAY)] {
        let limit = json!({"activeDeadlineSeconds": asked});
        let created = plane.dry_run(&ray_job("new").spec(limit.clone())).ok();
        let updated = plane.rehearse_patch(&stored, json!({"spec": limit})).ok();
        assert_eq!([created, updated].map(|job| job["spec"]["activeDeadlineSeconds"].clone()), [given; 2], "{asked:?}");
    }
}

fn a_second_apply_keeps_the_changes(plane: &Plane) {
    let objects = KINDS.map(|kind| full(kind, "applied"));
    let file = plane.folder().join("objects.json");
    std::fs::write(&file, json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string()).unwrap();
    for _ in 0..2 {
        plane.kubectl(&["apply", "-f", file.to_str().unwrap()]).ok();
        for object in &objects {
            assert_eq!(pod_specs_in(&plane.get(object)), as_changed(), "{}", object["kind"]);
        }
    }
}

#[test]
#[ignore = "needs kube-apiserver, etcd and kubectl: run scripts/test"]
fn the_recipes_change_new_ray_objects_and_leave_older_ones_alone() {
    let plane = Plane::unshared(Schemas::Real, &FLAGS);
    let older = KINDS.map(|kind| plane.create(&full(kind, "older")));
    plane.kubectl(&["apply", "-f", root().join("examples/admission").to_str().unwrap()]).ok();
    for kind in KINDS {
        // The API server has to load the policies, and the schema of each kind.
        let head = || {
            let answer = plane.dry_run(&workload(kind, "probe", &as_written()[0], &[]));
            (answer.code == 201).then(|| pod_specs_in(&answer.ok()).remove(0)).ok_or(answer.text)
        };
        until_eq("the recipes", head, Ok(as_changed().remove(0)));
    }
    until("the time limit", || plane.dry_run(&ray_job("probe")).ok()["spec"]["activeDeadlineSeconds"] == DAY);

    templates_get_what_they_lack_and_keep_what_they_have(&plane);
    optional_fields_may_be_missing(&plane);
    a_job_gets_a_day_at_most(&plane);
    a_second_apply_keeps_the_changes(&plane);
    for object in older {
        assert_eq!(plane.patch(&object, json!({}).label("touched", "yes")).ok()["spec"], object["spec"]);
    }
}

#[test]
fn each_recipe_says_which_kubernetes_and_flags_it_needs() {
    let files = files_in(&root().join("examples/admission"));
    assert_eq!(files.len(), 5, "a recipe has no test");
    for file in files {
        let text = std::fs::read_to_string(&file).unwrap();
        let header: String = text.lines().take_while(|line| line.starts_with('#')).collect();
        for needed in [&["Kubernetes 1."][..], &FLAGS].concat() {
            assert!(header.contains(needed), "{} doesn't mention {needed}", file.display());
        }
    }
}
