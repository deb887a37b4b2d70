use crate::{prelude::*, testbed::install::mutating_configuration};

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn with_raystamp_down_and_fail_set_only_ray_pods_and_their_jobs_wait() {
    let plane = Plane::start();
    plane.install(&[
        "failurePolicy=Fail",
        "parentLabels={example.com/ray}",
        "networkPolicy.enabled=true",
        "networkPolicy.apiServerFrom[0].ipBlock.cidr=192.0.2.0/24",
    ]);
    let cluster = cluster("c");
    until("the registration", || plane.dry_run(&worker(&cluster)).code == 500);

    let in_job = || plain_pod().owned_by(&job("j"));
    for ours in [
        plain_pod().owned_by(&cluster),
        plain_pod().owned_by(&object("cluster.ray.io/v1", "RayCluster", "c")),
        plain_pod().label("ray.io/cluster", "c"),
        plain_pod().label("ray-cluster-name", "c"),
        plain_pod().label("example.com/ray", "c"),
        in_job().label("raystamp.io/submitter", "true"),
        in_job().label("ray.io/originated-from-crd", "RayJob"),
        job("j").owned_by(&ray_job("j")),
    ] {
        plane.dry_run(&ours).assert_refused(&["failed calling webhook"]);
    }
    for other in [
        plain_pod(),
        node(&cluster, "redis-cleanup", "headgroup"),
        plain_pod().label("app", "web"),
        in_job(),
        in_job().label("app", "batch"),
        plain_pod().owned_by(&object("notray.io/v1", "RayCluster", "c")),
        worker(&cluster).namespace("kube-system"),
        worker(&cluster).namespace("raystamp"),
        job("j"),
        job("j").owned_by(&object("batch/v1", "CronJob", "j")),
    ] {
        plane.dry_run(&other).ok();
    }
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn doctor_names_the_likely_cause() {
    let plane = Plane::start();
    let finds = |args: &[&str], area: &str| {
        until(area, || {
            let run = plane.raystamp(&[&["doctor"], args].concat());
            run.code == 1 && run.stdout.contains(&format!("problem ({area})"))
        });
    };
    finds(&[], "registration");
    plane.install(&[]);
    finds(&[], "port");

    let server = plane.serve(&plane.url, &["--mode=audit"]);
    assert!(plane.raystamp(&["doctor"]).ok().contains("in audit mode"));
    finds(&["-n", "kube-system"], "selector");
    finds(&["--webhook-configuration", "typo"], "registration");
    let minimum = json!({"limits": [{"type": "Container", "min": {"cpu": "10m", "memory": "16Mi"}}]});
    plane.create(&object("v1", "LimitRange", "floor").spec(minimum));
    let tiny = json!({"containers": [{"name": "c", "image": "i", "resources": {"requests": {"cpu": "1m"}}}]});
    until("the LimitRange", || plane.dry_run(&plain_pod().spec(tiny.clone())).code == 403);
    plane.raystamp(&["doctor"]).ok();
    assert_eq!(server.metric("missed_pods_total", ""), 0.0);

    // As behind a firewall that drops packets: nothing refuses, and nothing answers.
    server.daemon.signal("STOP");
    finds(&[], "firewall");
    server.daemon.signal("CONT");

    plane.delete(&object("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "raystamp"));
    finds(&[], "RBAC");
    let newcomer = plane.replica(&plane.url, &[]);
    until("the reason for unreadiness", || {
        newcomer.admin("/readyz").text.contains("rayclusters.ray.io: the API server answered 403")
    });
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn doctor_does_not_blame_a_firewall_for_what_it_could_not_check() {
    let plane = Plane::start();
    plane.install(&[]);
    let mut hooks = plane.get(&mutating_configuration())["webhooks"].take();
    hooks[0]["clientConfig"] =
        hooks[0]["clientConfig"].clone().merged(json!({"service": null, "url": "https://127.0.0.1:1/mutate"}));
    plane.patch(&mutating_configuration(), json!({"webhooks": hooks})).ok();
    assert!(plane.raystamp(&["doctor"]).stdout.starts_with("problem (url): the pod came back unstamped"));
    let tenant = plane.tenant(&json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["create"]}]));
    assert!(
        raystamp(&["doctor", "--kubeconfig", &tenant])
            .stdout
            .starts_with("problem (unknown): the pod came back unstamped")
    );
}
