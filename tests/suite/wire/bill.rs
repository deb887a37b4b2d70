//! Every GPU is counted once, and on its owner's bill, with the default chart and the chargeback policy.

use crate::prelude::*;
use crate::testbed::{api::Api, read_yaml};

pub const TEAM: &str = "example.com/team";
pub const WORKLOAD: &str = "example.com/workload";
pub const CREATOR: &str = "example.com/creator";
pub const RECORD: &str = "raystamp.io/protected";

pub fn chargeback() -> Value {
    read_yaml(&root().join("examples/policies/chargeback.yaml")).remove(0)
}

pub fn holding(pod: Value, limits: Value) -> Value {
    placed(pod).spec(json!({"containers": [{"name": "ray", "image": "ray", "resources": {"limits": limits}}]}))
}

pub fn with_gpus(pod: Value, gpus: u32) -> Value {
    holding(pod, json!({"nvidia.com/gpu": gpus}))
}

/// A namespace of that name, and its tenant.
pub fn team(plane: &Plane, name: &str) -> Api {
    plane.create(&namespace(name).label(TEAM, name));
    plane.editor(name, name)
}

/// What `kubectl get -o yaml` gives, under another name, and without the fields that a create refuses.
pub fn exported(stored: &Value, name: &str) -> Value {
    let server_side = json!({"uid": null, "resourceVersion": null, "creationTimestamp": null, "managedFields": null, "generation": null});
    stored.clone().merged(json!({"metadata": server_side.merged(json!({"name": name}))}))
}

/// `verb` is that of kubectl, with any flags.
pub fn kubectl_with(plane: &Plane, user: &str, verb: &str, object: &Value) -> crate::testbed::process::Finished {
    let file = plane.folder().join("applied.json");
    std::fs::write(&file, object.to_string()).unwrap();
    let user = if user == "admin" { "--v=0".to_owned() } else { format!("--as={user}") };
    plane.kubectl(&[verb.split(' ').collect(), vec![&user, "--validate=false", "-f", file.to_str().unwrap()]].concat())
}

pub fn usage(plane: &Plane, flags: &[&str]) -> Value {
    serde_json::from_str(&plane.raystamp(&[&["usage", "-A", "-o", "json"], flags].concat()).ok()).unwrap()
}

/// The value of `key` and the GPUs of each row.
fn rows(bill: &Value, key: &str) -> Value {
    bill["rows"].as_array().unwrap().iter().map(|row| json!([row["values"][key], row["gpus"]])).collect()
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_plain_pod_cannot_bring_the_record_and_another_teams_label() {
    let plane = Plane::start();
    let mut server = plane.webhook(&[]);
    plane.enact(&chargeback());
    let tenant = team(&plane, "speech");
    let outsider = plane.editor("speech", "kube-system");
    let forged = with_gpus(plain_pod(), 8).namespace("speech").label(TEAM, "vision").label(RECORD, "true");
    let stored = tenant.create(&forged);
    assert_eq!(stored.label_at(RECORD), None);
    let add_record = json!({}).label(RECORD, "true");
    until("the admission policy", || tenant.rehearse_patch(&stored, add_record.clone()).code == 403);
    until("the policy for other namespaces", || outsider.dry_run(&forged.clone().namespace("kube-system")).code == 403);
    let bill = usage(&plane, &["--by", TEAM]);
    assert_eq!((&bill["rows"], &bill["otherPods"]), (&json!([]), &json!({"pods": 1, "gpus": "8"})));

    server.daemon.kill();
    tenant.try_create(&forged).assert_refused(&["given-records.raystamp.io"]);
    tenant.create(&with_gpus(plain_pod(), 1).namespace("speech"));
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_renamed_copy_is_a_workload_of_its_own_however_often_it_is_applied() {
    let plane = Plane::start();
    let _server = plane.webhook(&[]);
    plane.enact(&chargeback());
    team(&plane, "vision");
    let original = plane.editor("alice", "vision").create(&cluster("original").namespace("vision"));
    for (user, apply) in [("admin", "apply"), ("vision", "apply"), ("admin", "apply --server-side --force-conflicts")] {
        let name = format!("copy-{user}-{}", apply.len());
        let copy = exported(&original, &name);
        for round in 0..3 {
            kubectl_with(&plane, user, apply, &copy).ok();
            let stored = plane.get(&copy);
            // An edit shows when the server has seen this version.
            plane.patch(&stored, json!({}).annotation("round", &round.to_string())).ok();
            let pod = || plane.dry_run(&head(&stored)).ok();
            until("the edit to be seen", || pod().annotation_at("round") == Some(&round.to_string()));
            assert_eq!([WORKLOAD, CREATOR].map(|key| pod().label_at(key).unwrap().to_owned()), [&name, user]);
        }
        if apply == "apply" {
            let file = plane.folder().join("applied.json");
            let user = if user == "admin" { "--v=0".to_owned() } else { format!("--as={user}") };
            assert_eq!(plane.kubectl(&["diff", &user, "-f", file.to_str().unwrap()]).ok(), "");
        }
    }
}

#[test]
#[ignore = "needs kube-apiserver and etcd: run scripts/test"]
fn fractions_and_claims_are_counted_and_what_cannot_be_is_named() {
    let plane = Plane::start();
    let parent = plane.create(&cluster("c"));
    let of_team = |name: &str| holding(worker(&parent), json!({"cpu": "1"})).label("team", name);
    let on_kai = |name: &str| of_team(name).spec(json!({"schedulerName": "kai-scheduler"}));
    plane.create(&on_kai("fractions").annotation("gpu-fraction", "0.5"));
    plane.create(&on_kai("fractions").annotation("gpu-fraction", "0.25").annotation("gpu-fraction-num-devices", "3"));
    plane.create(&on_kai("typo").annotation("gpu-fraction", "half"));
    let claim = |name: &str| {
        let request = json!({"name": "gpu", "exactly": {"deviceClassName": "gpu.nvidia.com", "count": 2}});
        plane.create(
            &object("resource.k8s.io/v1", "ResourceClaim", name).spec(json!({"devices": {"requests": [request]}})),
        )
    };
    let device = |name| json!({"request": "gpu", "driver": "gpu.nvidia.com", "pool": "node", "device": name});
    let results = [device("gpu-0"), device("gpu-1")];
    plane.set_status(&claim("shared"), json!({"allocation": {"devices": {"results": results}}}));
    claim("waiting");
    for name in ["shared", "shared", "waiting"] {
        plane.create(&of_team(name).spec(json!({"resourceClaims": [{"name": "gpu", "resourceClaimName": name}]})));
    }
    let bill = usage(&plane, &["--by", "team"]);
    assert_eq!(rows(&bill, "team"), json!([["shared", "2"], ["fractions", "1.25"], ["typo", "0"], ["waiting", "0"]]));
    let warnings = bill["warnings"].to_string();
    assert!(warnings.contains("gpu-fraction") && warnings.contains("1 pods have a claim that is not"), "{warnings}");

    plane.create(&namespace("raystamp"));
    let only_pods = plane.tenant(&json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}]));
    let blind = raystamp(&["usage", "-A", "-o", "json", "--kubeconfig", &only_pods]).ok();
    assert!(blind.contains("3 pods have a claim that is not allocated, or could not be read"), "{blind}");
}

#[test]
#[ignore = "needs kube-apiserver and etcd: run scripts/test"]
fn rows_are_sorted_by_cards_and_gpus_outside_ray_are_shown() {
    let plane = Plane::start();
    for (name, limits) in
        [("shared", json!({"nvidia.com/gpu": 1, "nvidia.com/gpumem": 30_000})), ("whole", json!({"nvidia.com/gpu": 4}))]
    {
        plane.create(&namespace(name));
        plane.create(&holding(head(&plane.create(&cluster("c").namespace(name))), limits));
    }
    plane.create(&with_gpus(plain_pod(), 5));
    let bill = usage(&plane, &["--by", "namespace"]);
    assert_eq!(rows(&bill, "namespace"), json!([["whole", "4"], ["shared", "1"]]));
    assert_eq!([&bill["total"]["gpus"], &bill["otherPods"]["gpus"]], ["5", "5"]);
    let table = plane.raystamp(&["usage", "-A", "--by", "namespace"]).ok();
    assert!(table.lines().any(|line| line.split_whitespace().eq(["(not", "Ray)", "1", "5"])), "{table}");
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_dry_run_counts_the_pods_that_would_lose_their_creator_and_one_command_adopts_them() {
    let plane = Plane::start();
    plane.create(&namespace("vision").label(TEAM, "vision"));
    let [older, mixed] = ["older", "mixed"].map(|name| plane.create(&cluster(name).namespace("vision")));
    for (pod, name) in [(head(&older), "ann"), (worker(&older), "ann"), (head(&mixed), "ann"), (worker(&mixed), "bob")]
    {
        plane.create(&pod.label(CREATOR, name));
    }
    let _server = plane.webhook(&[]);
    let file = root().join("examples/policies/chargeback.yaml");
    let trial = plane.raystamp(&["audit", "-A", "-f", file.to_str().unwrap()]).stdout;
    assert!(trial.contains("4 ") && trial.contains("--creator-from"), "{trial}");
    plane.enact(&chargeback());

    let adopt = |flags: &[&str]| {
        let run = plane.raystamp(&[&["audit", "-n", "vision", "--fix", "--creator-from", CREATOR], flags].concat());
        run.stdout + &run.stderr
    };
    let creator_of = |cluster: &Value| plane.dry_run(&worker(cluster)).ok().label_at(CREATOR).map(str::to_owned);
    adopt(&["--dry-run"]);
    assert_eq!(plane.get(&older).annotation_at("raystamp.io/creator"), None);
    let said = adopt(&[]);
    assert!(said.contains("its pods name several creators: ann, bob"), "{said}");
    until_eq("a new pod to keep the label", || creator_of(&older), Some("ann".to_owned()));
    assert_eq!(creator_of(&mixed), None);
}

#[test]
#[ignore = "needs kube-apiserver and etcd: run scripts/test"]
fn a_head_is_idle_only_if_it_says_so_and_a_finished_job_needs_no_head() {
    let plane = Plane::start();
    let with_token = cluster("c").spec(json!({"authOptions": {"mode": "token"}}));
    plane.create(&object("v1", "Secret", "c").merged(json!({"stringData": {"auth_token": "s3cret"}})));
    plane.create(&with_gpus(head(&plane.create(&with_token)), 2));
    plane.create(&placed(head(&plane.create(&cluster("no-gpus")))));
    let job = plane.create(&ray_job("done"));
    plane.set_status(&job, json!({"jobDeploymentStatus": "Complete", "jobStatus": "SUCCEEDED"}));
    let kept = head(&plane.create(&cluster("kept").owned_by(&job))).merged(json!({"metadata": {"name": "kept"}}));
    plane.create(&with_gpus(kept, 4));
    // It says that it is the head of `c`, and would get that cluster's token.
    let impostor = plain_pod().label("ray.io/cluster", "c").label("ray.io/node-type", "head");
    plane.create(&placed(impostor).merged(json!({"metadata": {"name": "impostor"}})));

    let proxy = plane.proxy();
    let kubeconfig = plane.admin_through(&proxy);
    macro_rules! head_says {
        ($driver:literal, $actors:literal) => {
            Fault::Text(concat!(
                r#"{"driver": {"is_active": ""#,
                $driver,
                r#""}, "data": {"result": {"#,
                $actors,
                "}}}"
            ))
        };
    }
    let no_actors = head_says!("INACTIVE", r#""num_filtered": 0, "total": 3, "num_after_truncation": 3, "result": []"#);
    let cut_short = head_says!("INACTIVE", r#""num_filtered": 0, "total": 3, "num_after_truncation": 2, "result": []"#);
    let an_actor = head_says!(
        "INACTIVE",
        r#""num_filtered": 1, "total": 1, "num_after_truncation": 1, "result": [{"class_name": "ServeController"}]"#
    );
    for (answer, list) in [
        (no_actors, "idle"),
        (an_actor, "neither"),
        (head_says!("ACTIVE", ""), "neither"),
        (cut_short, "unknown"),
        (head_says!("INACTIVE", ""), "unknown"),
        (head_says!("s3cret", ""), "unknown"),
        (Fault::Text("<html>s3cret"), "unknown"),
        (Fault::Status(403), "unknown"),
        (Fault::Silence, "unknown"),
    ] {
        proxy.inject(|request| request.contains("/pods/kept:"), Fault::Status(503));
        proxy.inject_too(|request| request.contains("/proxy/"), answer);
        let said = raystamp(&["usage", "--idle", "-o", "json", "--kubeconfig", &kubeconfig]).ok();
        let found: Value = serde_json::from_str(&said).unwrap();
        let targets = |name: &str| -> Vec<Value> {
            found[name].as_array().unwrap().iter().map(|entry| json!([entry["target"], entry["gpus"]])).collect()
        };
        let own = |name: &str| (name == list).then(|| json!(["RayCluster/c", "2"]));
        assert_eq!(
            targets("idle"),
            Vec::from_iter([json!(["RayJob/done", "4"])].into_iter().chain(own("idle"))),
            "{said}"
        );
        assert_eq!(targets("unknown"), Vec::from_iter(own("unknown")), "{answer:?}");
        assert!(!said.contains("s3cret"));
    }
    assert_eq!(proxy.count(|request| request.contains("/pods/impostor")), 0);
}
