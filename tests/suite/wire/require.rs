use crate::{prelude::*, testbed::api::path};

fn owner_policy() -> Value {
    policy("owners", json!({"annotations": {"require": ["owner"]}}))
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn the_person_who_applies_reads_the_refusal_and_the_advice() {
    let plane = Plane::start();
    let _server = plane.webhook(&[]);
    let earlier_job = plane.create(&ray_job("earlier"));
    plane.enact(&owner_policy());

    let service = object("ray.io/v1", "RayService", "s").spec(json!({"rayClusterConfig": cluster_spec(&[("a", 1)])}));
    let cron_job =
        object("ray.io/v1", "RayCronJob", "n").spec(json!({"schedule": "@daily", "jobTemplate": ray_job("j")["spec"]}));
    for object in [cluster("c"), ray_job("j"), service, cron_job] {
        plane.dry_run(&object).assert_refused(&[
            "RayPodPolicy owners requires the annotation owner",
            "missing on head, ",
            "worker a",
            "add it to",
        ]);
        plane.dry_run(&object.clone().annotation("owner", "")).assert_refused(&["owners"]);
        assert_eq!(plane.dry_run(&object.annotation("owner", "ml")).code, 201);
    }
    plane.install_crds(&[("cluster.ray.io/v1", "RayCluster")]);
    let legacy = object("cluster.ray.io/v1", "RayCluster", "old")
        .spec(json!({"headPodType": "h", "podTypes": [{"name": "h", "podConfig": template()}]}));
    plane.dry_run(&legacy).assert_refused(&["(missing on head)"]);
    let mut in_templates =
        cluster("c").spec(json!({"headGroupSpec": {"template": json!({}).annotation("owner", "ml")}}));
    plane.dry_run(&in_templates).assert_refused(&["(missing on worker a)"]);
    in_templates["spec"]["workerGroupSpecs"][0]["template"] = template().annotation("owner", "ml");
    plane.dry_run(&in_templates).ok();

    let by_operator = plane.dry_run(&cluster("c").owned_by(&earlier_job));
    assert!(by_operator.code == 201 && by_operator.warns("requires the annotation owner"));
    plane.dry_run(&cluster("c").owned_by(&ray_job("made-up"))).assert_refused(&["owners"]);
    // Only the owner's operator is let off, since anyone can name a real owner.
    let tenant = plane.editor("tenant", "default");
    tenant.dry_run(&cluster("c").owned_by(&earlier_job)).assert_refused(&["requires the annotation owner"]);
    let child = tenant.create(&cluster("child").owned_by(&earlier_job).annotation("owner", "ml"));
    tenant.patch(&child, json!({"metadata": {"annotations": {"owner": null}}})).assert_refused(&["owners"]);

    let networks = "k8s.v1.cni.cncf.io/networks";
    let hopeful = cluster("hopeful")
        .annotation("owner", "ml")
        .annotation(networks, "fast")
        .annotation("meta.helm.sh/release-name", "r");
    let answer = plane.try_create(&hopeful);
    assert!(
        answer.warnings.len() == 1 && answer.warns(networks) && answer.warns("annotations.copy"),
        "{:?}",
        answer.warnings
    );
    assert_eq!(plane.patch(&hopeful, json!({}).annotation("later", "1")).warnings, [""; 0]);
    plane.patch(&hopeful, json!({"metadata": {"annotations": {"owner": null}}})).assert_refused(&["owners"]);
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn require_never_traps_an_existing_object() {
    let plane = Plane::start();
    plane.install(&["failurePolicy=Fail"]);
    let mut server = plane.serve(&plane.url, &["--on-error=deny"]);
    let finalizer = json!({"metadata": {"finalizers": ["example.com/hold"]}});
    let [first, second] = ["first", "second"].map(|name| plane.create(&cluster(name).merged(finalizer.clone())));
    plane.enact(&owner_policy());
    plane.dry_run(&cluster("new")).assert_refused(&["owners"]);

    for update in [
        json!({"spec": cluster_spec(&[("a", 9)])}),
        json!({"spec": cluster_spec(&[("a", 9), ("b", 1)])}),
        json!({}).label("k", "v"),
        json!({"spec": {"suspend": true}}),
    ] {
        plane.patch(&first, update).ok();
    }
    let pod = plane.try_create(&worker(&first));
    assert!(pod.code == 201 && pod.warns("requires the annotation owner"));

    let finish = |cluster: &Value| {
        plane.call("PATCH", &format!("{}/status", path(cluster)), &json!({"status": {"reason": "x"}})).ok();
        plane.patch(cluster, json!({"metadata": {"finalizers": ["example.com/other"]}})).ok();
        plane.delete(cluster);
        plane.patch(cluster, json!({"metadata": {"finalizers": null}})).ok();
        assert_eq!(plane.get(cluster), Value::Null);
    };
    finish(&first);
    // Not even with raystamp down.
    server.daemon.kill();
    finish(&second);
}
