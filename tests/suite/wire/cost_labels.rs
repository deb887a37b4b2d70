//! Where keys come from, with the managedFields and the users of a real API server.

use crate::{prelude::*, testbed::api::collection};

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_key_that_kuberay_copied_down_follows_its_origin_and_one_set_by_hand_stays() {
    let plane = Plane::start();
    let _server = plane.webhook(&[]);
    let annotated = |object: Value| {
        ["edited", "removed", "by-hand"].iter().fold(object, |object, key| object.annotation(key, "old"))
    };
    let parent = plane.create(&annotated(ray_job("j")));
    let child = annotated(cluster("c").owned_by(&parent));
    let child = plane.call("POST", &format!("{}?fieldManager=kuberay-operator", collection(&child)), &child).ok();
    let running = plane.create(&worker(&child));

    plane.patch(&child, json!({}).annotation("by-hand", "mine")).ok();
    plane
        .patch(&parent, json!({"metadata": {"annotations": {"edited": "new", "removed": null, "by-hand": "new"}}}))
        .ok();
    let keys = |pod: Value| json!(["edited", "removed", "by-hand"].map(|key| pod.annotation_at(key)));
    let expected = json!(["new", null, "mine"]);
    until_eq("a new pod's keys", || keys(plane.dry_run(&worker(&child)).ok()), expected.clone());
    assert_eq!(plane.raystamp(&["audit"]).code, 1);
    plane.raystamp(&["audit", "--fix"]).ok();
    assert_eq!(keys(plane.get(&running)), expected);
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn only_an_operator_can_add_to_a_workload_and_no_owner_reference_changes_it_later() {
    let plane = Plane::start();
    let (server, proxy) = plane.proxied_webhook(&[]);
    let facts = ["WorkloadKind", "WorkloadName", "Creator"];
    plane.enact(&policy("p", json!({"labels": {"derive": facts.map(|fact| json!({"key": fact, "fact": fact}))}})));
    let labels = |cluster: &Value| {
        let pod = plane.dry_run(&head(cluster)).ok();
        facts.map(|fact| pod.label_at(fact).unwrap_or("none")).join(" ")
    };
    let tenant = plane.editor("tenant", "default");

    // The plane's own user may write statuses, as KubeRay may.
    let job = tenant.create(&ray_job("").merged(json!({"metadata": {"name": null, "generateName": "nightly-"}})));
    let child = plane.create(&cluster("child").owned_by(&job));
    let expected = format!("RayJob {} tenant", job.name());
    assert_eq!(labels(&child), expected);
    let others = plane.create(&ray_job("others"));
    for owners in [Value::Null, cluster("").owned_by(&others)["metadata"]["ownerReferences"].take()] {
        let seen = owners.to_string();
        tenant.patch(&child, json!({"metadata": {"ownerReferences": owners}}).annotation("seen", &seen)).ok();
        until("the edit to reach pods", || plane.dry_run(&head(&child)).ok().annotation_at("seen") == Some(&seen));
        assert_eq!(labels(&child), expected, "{seen}");
    }
    for record in [json!("RayJob/forged/bob"), Value::Null] {
        let forgery = json!({"metadata": {"ownerReferences": null, "annotations": {"raystamp.io/workload": record}}});
        until("a refusal, or the record as it was", || {
            let answer = tenant.rehearse_patch(&child, forgery.clone());
            answer.text.contains("protects the annotation raystamp.io/workload")
                || answer.ok().annotation_at("raystamp.io/workload") == child.annotation_at("raystamp.io/workload")
        });
    }

    let claim = tenant.try_create(&cluster("claim").owned_by(&others));
    assert!(claim.warns("does not count as part of the workload of RayJob/others"), "{claim:?}");
    assert_eq!(labels(&claim.ok()), "RayCluster claim tenant");
    proxy.inject(|request| request.contains("/subjectaccessreviews"), Fault::PlainNotFound);
    plane
        .try_create(&cluster("unchecked").owned_by(&others))
        .assert_refused(&["its creator's rights on RayJob/others"]);
    assert_eq!(server.metric("unconfirmed_owners_total", ""), 1.0);
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_failed_read_costs_no_cluster_the_workload_that_its_job_has_on_record() {
    let plane = Plane::start();
    let (server, proxy) = plane.proxied_webhook(&["--on-error=allow"]);
    let cron = plane.create(
        &object("ray.io/v1", "RayCronJob", "nightly")
            .spec(json!({"schedule": "0 0 * * *", "jobTemplate": ray_job("")["spec"]})),
    );
    let job = plane.create(&ray_job("nightly-1").owned_by(&cron));
    proxy.inject(
        |request| request.contains("/raycronjobs") || request.contains("/subjectaccessreviews"),
        Fault::PlainNotFound,
    );
    until_eq("the cache to be doubted", || server.metric("cache_trusted", "raycronjobs"), 0.0);
    let made = plane.try_create(&cluster("c").owned_by(&job));
    assert!(made.warns("could not read RayCronJob/nightly") && made.warns("its creator's rights"), "{made:?}");
    let record = format!("RayCronJob/nightly/{}", cron.annotation_at("raystamp.io/creator").unwrap());
    assert_eq!(made.ok().annotation_at("raystamp.io/workload"), Some(&*record));
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn sync_takes_back_a_forged_label_and_follows_an_appwrapper() {
    let plane = Plane::start();
    plane.install(&["sync.enabled=true"]);
    let _server = plane.serve(&plane.url, &[]);
    let rules = json!({
        "copy": [{"keys": ["team"], "from": "Namespace", "exclusive": true}],
        "derive": [{"key": "project", "annotation": "example.com/project", "from": "AppWrapper"}],
        "allow": {"project": ["Deep_*"]},
    });
    plane.enact(&policy("p", json!({"sync": true, "labels": rules})));
    let wrapper = object("workload.codeflare.dev/v1beta2", "AppWrapper", "w")
        .spec(json!({"components": [{"template": cluster("c")}]}));
    let wrapper = plane.create(&wrapper.annotation("example.com/project", "Deep Sea"));
    let pod = plane.create(&head(&plane.create(&cluster("c").owned_by(&wrapper))).label("team", "forged"));
    assert_eq!([pod.label_at("team"), pod.label_at("project")], [None, Some("Deep_Sea")]);
    assert!(
        plane
            .raystamp(&["explain", pod.name()])
            .ok()
            .contains("the annotation example.com/project of AppWrapper/w, by policy p")
    );

    plane.patch(&pod, json!({}).label("team", "forged")).ok();
    plane.patch(&wrapper, json!({}).annotation("example.com/project", "Other")).ok();
    let labels = || json!(["team", "project"].map(|key| plane.get(&pod)["metadata"]["labels"][key].clone()));
    until_eq("the pod's labels", labels, json!([null, "Other"]));
    plane
        .try_create(&cluster("d").owned_by(&wrapper))
        .assert_refused(&["allows only Deep_* for the label project", "AppWrapper/w"]);
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn only_a_real_pod_of_a_ray_operator_counts_as_missed() {
    let plane = Plane::start();
    let server = plane.webhook(&["--mode=audit", "--log-format=json"]);
    let orphan = worker(&cluster("gone"));
    assert!(plane.dry_run(&orphan).warns("not found"));
    let launched = plane.try_create(&plain_pod().label("ray-cluster-name", "sky-1").label("ray-node-type", "head"));
    assert!(launched.code == 201 && !launched.warns("raystamp"), "{launched:?}");
    assert_eq!(server.metric("missed_pods_total", ""), 0.0);
    plane.create(&orphan);
    assert_eq!(server.metric("missed_pods_total", "parent_not_found"), 1.0);

    plane.create(&head(&plane.create(&cluster("c").annotation("a", "1"))));
    let log = server.daemon.log();
    let line: Value = serde_json::from_str(log.lines().rfind(|line| line.contains("audit mode")).unwrap()).unwrap();
    assert_eq!([&line["namespace"], &line["pod"]], ["default", "pod-"]);
}
