use std::{thread, time::Duration};

use crate::{prelude::*, testbed::api::write_kubeconfig};

fn json_of(plane: &Plane, args: &[&str]) -> (i32, Value) {
    let run = plane.raystamp(&[args, &["-o", "json"]].concat());
    (run.code, serde_json::from_str(&run.stdout).unwrap_or_else(|_| panic!("{}", run.stderr)))
}

fn explained(plane: &Plane, pod: &Value) -> Value {
    json_of(plane, &["explain", pod.name()]).1["explanations"][0].take()
}

fn state_of(explanation: &Value, key: &str) -> String {
    let row = explanation["keys"].as_array().unwrap().iter().find(|row| row["key"] == key);
    row.map_or("no row", |row| row["state"].as_str().unwrap()).to_owned()
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn pods_made_while_the_webhook_was_down_are_found_explained_and_fixed() {
    let plane = Plane::start();
    plane.install(&["failurePolicy=Ignore"]);
    let mut server = plane.serve(&plane.url, &[]);
    plane.enact(&policy("p", json!({"labels": {"set": {"team": "ml"}}})));
    let cluster = plane.create(&cluster("c").annotation("a", "1"));
    let submitter_job = job("j").owned_by(&plane.create(&ray_job("j").annotation("a", "1")));
    let stamped = plane.create(&worker(&cluster));
    assert_eq!(plane.raystamp(&["audit"]).ok(), "0 of 1 Ray pods differ.\n");

    server.daemon.kill();
    let missed = [head(&cluster), plain_pod().owned_by(&cluster), pod_of(&plane.create(&submitter_job))]
        .map(|pod| plane.create(&pod));
    plane.create(&plain_pod());
    plane.create(&head(&plane.create(&cluster_in_kube_system())));
    let (code, audit) = json_of(&plane, &["audit", "-A"]);
    let found: Vec<_> = audit["clusters"]
        .as_array()
        .unwrap()
        .iter()
        .map(|group| (group["parent"].as_str().unwrap(), group["pods"].as_array().unwrap().len()))
        .collect();
    assert_eq!((code, &audit["checked"], found), (1, &json!(4), vec![("RayCluster/c", 2), ("RayJob/j", 1)]));
    let explanation = explained(&plane, &missed[0]);
    assert_eq!(["a", "team"].map(|key| state_of(&explanation, key)), ["webhook_not_called"; 2]);

    let stored = || plane.list(&plain_pod());
    let before = stored();
    let rehearsal = plane.raystamp(&["audit", "--fix", "--dry-run"]);
    assert!(
        rehearsal.code == 1 && rehearsal.stdout.contains("3 would be patched") && stored() == before,
        "{}",
        rehearsal.stdout
    );
    assert!(plane.raystamp(&["audit", "--fix"]).ok().contains("3 patched"));
    for pod in &missed {
        let now = plane.get(pod);
        assert_eq!(
            (&now["metadata"]["annotations"], now.label_at("team"), &now["spec"]),
            (&stamped["metadata"]["annotations"], Some("ml"), &pod["spec"])
        );
    }

    let proxy = plane.proxy();
    assert!(raystamp(&["audit", "--fix", "--kubeconfig", &plane.admin_through(&proxy)]).ok().contains("0 of 4"));
    assert_eq!(proxy.take(|request| !request.starts_with("GET")), [""; 0]);

    let trial = plane.raystamp(&["audit", "-f", root().join("examples/policies/protect-heads.yaml").to_str().unwrap()]);
    assert!(
        trial.code == 1 && trial.stdout.contains("karpenter.sh/do-not-disrupt") && trial.stdout.contains("1 of 4"),
        "{}",
        trial.stdout
    );
}

fn cluster_in_kube_system() -> Value {
    cluster("unselected").namespace("kube-system").annotation("a", "1")
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_policy_that_turns_invalid_takes_nothing_from_running_pods() {
    let plane = Plane::start();
    let _server = plane.webhook(&[]);
    plane.delete(&object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "00-raystamp"));
    let team = json!({"matchLabels": {"kubernetes.io/metadata.name": "team"}});
    let forcing = policy("forcing", json!({"namespaceSelector": team, "annotations": {"set": {"forced": "1"}}}));
    plane.enact(&forcing);
    plane.create(&namespace("team"));
    let clusters = ["team", "default"].map(|place| plane.create(&cluster("c").namespace(place)));
    let [selected, other] = clusters.each_ref().map(|cluster| plane.create(&worker(cluster)));
    assert_eq!(selected.annotation_at("forced"), Some("1"));

    until("the slip to be stored", || {
        plane.patch(&forcing, json!({"spec": {"annotations": {"set": {"forced": null, "ray.io/forced": "1"}}}})).code
            == 200
    });
    plane.patch(&clusters[1], json!({}).annotation("late", "1")).ok();
    let fix = plane.raystamp(&["audit", "-A", "--fix"]);
    assert!(fix.code == 1 && fix.stdout.contains("the policy forcing is invalid"), "{}", fix.stdout);
    assert_eq!((plane.get(&selected), plane.get(&other).annotation_at("late")), (selected, Some("1")));
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn sync_reaches_five_hundred_pods_with_one_write_each_and_then_stops() {
    let _turn = crate::testbed::take_turn_at_load();
    let plane = Plane::start();
    plane.install(&["sync.enabled=true"]);
    let proxy = plane.proxy();
    let server = plane.serve(&proxy.url, &["--webhook-configuration", crate::testbed::chart::WEBHOOK_NAME]);
    plane.create(&namespace("team").label("cost", "1"));
    let synced = policy(
        "synced",
        json!({"sync": true, "roles": ["worker"], "labels": {"copy": [{"keys": ["cost"], "from": "Namespace"}]}}),
    );
    plane.enact(&synced);
    assert_eq!(plane.get(&synced)["status"]["conditions"][1]["status"], "True");
    let large = plane.create(&cluster("large").annotation("a", "1"));
    let small = plane.create(&cluster("small").namespace("team"));
    in_parallel(500, 8, |_| plane.create(&worker(&large)));
    let unselected = plane.create(&head(&large));
    let other = plane.create(&worker(&small));

    let out_of_scope = plane.create(&worker(&plane.create(&cluster_in_kube_system())));

    let is_pod_write = |request: &str| request.contains("/pods") && !request.starts_with("GET");
    for (round, value) in [(1.0, json!("2")), (2.0, Value::Null)] {
        plane.patch(&large, json!({"metadata": {"annotations": {"a": value}}})).ok();
        until_eq("the writes", || server.metric("synced_pods_total", "patched"), 500.0 * round);
        // Any event starts another pass, which must find nothing to do.
        plane.patch(&large, json!({}).label("round", &format!("r{round}"))).ok();
        thread::sleep(Duration::from_secs(3));
        assert_eq!(proxy.take(is_pod_write).len(), 500);
        let workers = plane.list(&plain_pod()).into_iter().filter(|pod| pod.name() != unselected.name());
        assert_eq!(workers.filter(|pod| pod["metadata"]["annotations"]["a"] == value).count(), 500);
    }
    assert_eq!((plane.get(&unselected), plane.get(&out_of_scope)), (unselected, out_of_scope));

    plane.patch(&namespace("team"), json!({}).label("cost", "2")).ok();
    until("the Namespace's change", || plane.get(&other).label_at("cost") == Some("2"));
    plane.patch(&synced, json!({"spec": {"namespaceSelector": {"matchLabels": {"cost": "2"}}, "labels": null}})).ok();
    until("the policy's change", || plane.get(&other).label_at("cost").is_none());
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_group_that_cannot_be_made_is_given_as_the_cause() {
    let plane = Plane::bare();
    plane.install_crds(&[("ray.io/v1", "RayCluster")]);
    let pod = plane.create(&worker(&plane.create(&gang("c").label("volcano.sh/queue-name", "typo"))));
    let both_say = |cause: &str, new_pod_would_wait: bool| {
        for args in [&["audit"][..], &["explain", pod.name()]] {
            let said = plane.raystamp(args).stdout;
            assert!(
                said.contains(cause)
                    && said.contains("that a new pod would") == (new_pod_would_wait && args[0] == "explain"),
                "{said}"
            );
        }
    };
    both_say("Volcano is not installed", false);
    plane.install_crds(&["PodGroup", "Queue"].map(|kind| ("scheduling.volcano.sh/v1beta1", kind)));
    both_say("the queue typo does not exist", true);
    plane.create(&queue("typo"));
    assert!(plane.raystamp(&["audit"]).stdout.contains("the scheduler: it should be Volcano"));
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn explain_gives_each_reason() {
    let plane = Plane::start();
    let _server = plane.webhook(&[]);
    plane.enact(&policy("hide", json!({"annotations": {"exclude": ["secret"]}})));
    plane.enact(&policy("heads", json!({"roles": ["head"], "annotations": {"set": {"for-heads": "1"}}})));
    plane.create(&pod_group("elsewhere").namespace(plane.create(&namespace("other")).name()));
    let keys = ["copied", "own", "secret", "helm.sh/hook", "changed", "removed"];
    let cluster = plane.create(
        &keys.iter().fold(gang("c").annotation(GROUP_NAME, "elsewhere").label("uncopied", "1"), |cluster, key| {
            cluster.annotation(key, "1")
        }),
    );
    assert!(plane.raystamp(&["explain", "raycluster/c", "--keys"]).ok().contains("No pod yet: worker a"));

    let [pod, _] = [(); 2].map(|()| plane.create(&worker(&cluster).annotation("own", "2")));
    plane.patch(&cluster, json!({"metadata": {"annotations": {"changed": "2", "removed": null}}})).ok();
    let explanation = explained(&plane, &pod);
    assert_eq!(
        keys.map(|key| state_of(&explanation, key)),
        ["stamped", "own_value", "excluded", "by_name", "changed_since", "changed_since"]
    );
    assert_eq!(["for-heads", "uncopied"].map(|key| state_of(&explanation, key)), ["not_selected"; 2]);
    assert!(explanation["warnings"][0].as_str().unwrap().contains("elsewhere, which is not in its namespace"));
    assert_eq!(plane.raystamp(&["audit"]).code, 1);

    plane.create(&queue("default"));
    let pending = explained(&plane, &pod)["pending"].take();
    assert_eq!(
        (&pending["members"], &pending["minMember"], &pending["cause"]),
        (&json!(2), &json!(3), &json!("the gang has 2 of the 3 pods that it waits for"))
    );
    let lost = plane.create(&head(&cluster).on_volcano().annotation(GROUP_NAME, "typo"));
    assert!(plane.raystamp(&["explain", lost.name()]).ok().contains("Pending: its PodGroup typo does not exist"));
    let bound = plane.create(&worker(&cluster).annotation("own", "2").spec(json!({"nodeName": "n"})));
    let late = plane.create(&worker(&cluster).annotation("own", "2"));
    let whole = json_of(&plane, &["explain", "raycluster/c"]).1;
    let sets = whole["explanations"].as_array().unwrap();
    let set_of =
        |pod: &Value| sets.iter().find(|set| set["pods"].as_array().unwrap().contains(&pod.name().into())).unwrap();
    let size_and_wait = |pod| (set_of(pod)["pods"].as_array().unwrap().len(), set_of(pod)["pending"].is_object());
    assert_eq!([&lost, &pod, &bound, &late].map(size_and_wait), [(1, true), (2, true), (1, false), (1, true)]);

    // With nothing to copy at first there is no marker, so only the times tell this from a miss.
    let bare = plane.create(&crate::prelude::cluster("bare"));
    let early = plane.create(&worker(&bare));
    thread::sleep(Duration::from_millis(1100));
    plane.patch(&bare, json!({}).annotation("late", "1")).ok();
    assert_eq!(state_of(&explained(&plane, &early), "late"), "changed_since");
    plane.delete(&cluster);
    assert_eq!(state_of(&explained(&plane, &pod), "copied"), "parent_not_found");

    plane.raystamp(&["explain", "nobody"]).assert_error(&["no pod nobody in the namespace default"]);
    plane.raystamp(&["explain", plane.create(&plain_pod()).name()]).assert_error(&["is not a Ray pod"]);
    plane.raystamp(&["audit", "-n", "typo"]).assert_error(&["no namespace typo"]);
    plane.raystamp(&["audit", "--context", "typo"]).assert_error(&["typo", "--context"]);
    let file = plane.folder().join("other");
    for (url, token, cause) in [
        (plane.url.as_str(), plane.token_of("nobody"), "403"),
        ("https://127.0.0.1:1", String::new(), "cannot reach the API server"),
    ] {
        write_kubeconfig(&file, url, &plane.folder().join("ca.crt"), &token);
        raystamp(&["explain", "any", "--kubeconfig", file.to_str().unwrap()]).assert_error(&[cause]);
    }
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn without_the_right_to_patch_pods_the_policy_says_so() {
    let plane = Plane::start();
    let mut server = plane.webhook(&[]);
    let synced = policy("synced", json!({"sync": true}));
    plane.enact(&synced);
    let condition =
        || ["type", "status", "reason"].map(|field| plane.get(&synced)["status"]["conditions"][1][field].clone());
    assert_eq!(condition(), ["Syncing", "False", "Forbidden"]);
    server.daemon.signal("TERM");
    until("a clean exit", || server.daemon.exit_status().is_some());
    let _server = plane.serve(&plane.url, &["--sync=false"]);
    until_eq("the new leader's word", condition, ["Syncing", "False", "Disabled"]);
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn audit_says_what_it_passed_over_and_what_it_could_not_tell() {
    let plane = Plane::start();
    plane.install(&["webhook.namespaceSelector.matchLabels.ray=yes-please", "failurePolicy=Ignore"]);
    plane.create(&namespace("team").label("ray", "yes-please"));
    for place in ["team", "default"] {
        plane.create(&worker(&plane.create(&cluster("c").namespace(place).annotation("a", "1"))));
    }
    for policies in ["--policies=true", "--policies=false"] {
        let (_, audit) = json_of(&plane, &["audit", "-A", policies]);
        assert_eq!((&audit["clusters"][0]["namespace"], &audit["unselected"]), (&json!("team"), &json!(["default"])));
    }

    let tenant = plane.tenant(&json!([
        {"apiGroups": ["", "ray.io", "raystamp.io"], "resources": ["pods", "rayclusters", "rayjobs", "raypodpolicies"], "verbs": ["list", "get"]},
    ]));
    let run = |args: &[&str]| raystamp(&[args, &["--kubeconfig", &tenant]].concat());
    assert!(run(&["audit"]).stdout.contains("warning: every namespace was checked"));
    let submitter = plane.create(&pod_of(&plane.create(&job("j").owned_by(&plane.create(&ray_job("j"))))));
    for args in [&["audit"][..], &["explain", submitter.name()]] {
        run(args).assert_error(&["cannot read jobs.batch/j", "403"]);
    }
}
