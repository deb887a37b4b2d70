use crate::prelude::*;

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn every_kind_of_ray_pod_is_stamped() {
    let plane = Plane::start();
    plane.install_crds(&[("cluster.ray.io/v1", "RayCluster")]);
    let _server = plane.webhook(&["--on-error=deny"]);
    let parent = plane.create(&ray_job("j").annotation("example.com/job", "j").annotation("example.com/a", "far"));
    let cluster = cluster("c").annotation("example.com/a", "1").annotation("kubernetes.io/config.mirror", "x");
    let cluster = plane.create(&cluster.owned_by(&parent));
    plane.create(&pod_group("ray-j-pg"));
    let annotations = |pod: Value| plane.create(&pod.on_volcano())["metadata"]["annotations"].clone();

    let copied = json!({"example.com/a": "1", "example.com/job": "j", "raystamp.io/annotations": "example.com/a,example.com/job"});
    let in_gang = |task: Value| {
        let protected = if task.is_null() { GROUP_NAME.to_owned() } else { format!("{GROUP_NAME},{TASK_SPEC}") };
        copied
            .clone()
            .merged(json!({GROUP_NAME: "ray-j-pg", TASK_SPEC: task, "raystamp.io/protected-annotations": protected}))
    };
    assert_eq!(annotations(head(&cluster)), in_gang(json!("headgroup")));
    assert_eq!(annotations(node(&cluster, "worker", "a")), in_gang(json!("a")));
    assert_eq!(annotations(node(&cluster, "worker", "b")), in_gang(json!("b")));
    assert_eq!(annotations(plain_pod().label("ray.io/cluster", "c")), in_gang(Value::Null));

    let cleanup_job = plane.create(&job("cleanup").owned_by(&cluster));
    assert_eq!(annotations(node(&cluster, "redis-cleanup", "headgroup").owned_by(&cleanup_job)), copied);

    let submitter_job = plane.create(&job("j").owned_by(&parent));
    assert_eq!(submitter_job["spec"]["template"].label_at("raystamp.io/submitter"), Some("true"));
    assert_eq!(annotations(pod_of(&submitter_job)), copied.clone().merged(json!({"example.com/a": "far"})));
    assert_eq!(annotations(pod_of(&plane.create(&job("other")))), Value::Null);

    let legacy = plane.create(&object("cluster.ray.io/v1", "RayCluster", "c").annotation("old", "1"));
    let legacy_pod = plain_pod()
        .label("ray-cluster-name", "c")
        .label("ray-node-type", "worker")
        .label("ray-user-node-type", "small");
    let expected = json!({"old": "1", "raystamp.io/annotations": "old", TASK_SPEC: "small", "raystamp.io/protected-annotations": TASK_SPEC});
    assert_eq!(annotations(legacy_pod.clone().owned_by(&legacy)), expected);
    assert_eq!(annotations(legacy_pod), expected);

    let earlier = plane.create(&worker(&cluster));
    plane.patch(&cluster, json!({}).annotation("example.com/a", "2")).ok();
    until_eq("new pods to get the new value", || annotations(worker(&cluster))["example.com/a"].clone(), "2");
    assert_eq!(plane.get(&earlier), earlier);
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn an_appwrappers_cluster_and_pods_are_labelled() {
    let plane = Plane::start();
    let _server = plane.webhook(&[]);
    let wrapper = object("workload.codeflare.dev/v1beta2", "AppWrapper", "w").spec(json!({"components": []}));
    let wrapper = plane.create(&wrapper);
    let both = json!({"raystamp.io/appwrapper": "w", "app.kubernetes.io/managed-by": "appwrapper"});

    let direct = plane.create(&cluster("direct").owned_by(&wrapper));
    assert_eq!(direct["metadata"]["labels"], both);
    assert_eq!(direct["spec"], plane.dry_run(&cluster("unowned")).ok()["spec"]);
    assert_eq!(plane.patch(&direct, json!({"metadata": {"labels": null}})).ok()["metadata"]["labels"], both);
    assert_eq!(plane.create(&worker(&direct)).label_at("raystamp.io/appwrapper"), Some("w"));

    let job = plane.create(&ray_job("j").owned_by(&wrapper));
    let indirect = plane.create(&cluster("indirect").label("app.kubernetes.io/managed-by", "Helm").owned_by(&job));
    assert_eq!(indirect["metadata"]["labels"], both.merged(json!({"app.kubernetes.io/managed-by": "Helm"})));
    assert_eq!(plane.create(&head(&indirect)).label_at("raystamp.io/appwrapper"), Some("w"));

    let lookalike = plane.create(&cluster("lookalike").owned_by(&object("example.com/v1", "AppWrapper", "w")));
    assert_eq!(lookalike["metadata"]["labels"], Value::Null);
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_pod_at_the_annotation_limit_is_still_admitted() {
    let plane = Plane::start();
    let _server = plane.webhook(&[]);
    let cluster = plane.create(&cluster("c").annotation("big", &"x".repeat(1000)).annotation("small", "1"));
    let room = 256 * 1024 - "ownsmall1raystamp.io/annotationssmall".len();
    let answer = plane.try_create(&worker(&cluster).annotation("own", &"x".repeat(room)));
    assert_eq!((answer.ok().annotation_at("small"), answer.ok().annotation_at("big")), (Some("1"), None));
    assert!(answer.warns("skipped annotation big"));
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn the_examples_apply_with_kubectl_and_its_snapshot_stays_behind() {
    let plane = Plane::start();
    let _server = plane.webhook(&[]);
    plane.kubectl(&["apply", "-f", root().join("examples").to_str().unwrap()]).ok();
    let pod = plane.create(&head(&plane.get(&cluster("annotated"))));
    assert_eq!(pod.annotation_at("raystamp.io/annotations"), Some("example.com/cost-center,prometheus.io/scrape"));
}

mod slow {
    use super::*;

    #[test]
    #[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
    fn five_hundred_pods_right_after_their_clusters_miss_nothing() {
        let plane = Plane::start();
        let _server = plane.webhook(&[]);
        let stamped = in_parallel(500, 8, |n| {
            let cluster = plane.create(&cluster(&format!("c{n}")).annotation("n", &n.to_string()));
            plane.create(&worker(&cluster)).annotation_at("n") == Some(&n.to_string())
        });
        assert_eq!(stamped.iter().filter(|stamped| **stamped).count(), 500);
    }

    #[test]
    #[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
    fn sigterm_goes_unready_and_keeps_answering_until_it_drains() {
        let plane = Plane::start();
        let mut server = plane.webhook(&[]);
        let pod = worker(&plane.create(&cluster("c").annotation("a", "1")));
        // The signal lands in the middle of the load.
        let stamped = in_parallel(60, 4, |n| {
            if n == 30 {
                server.daemon.signal("TERM");
            }
            plane.create(&pod).annotation_at("a") == Some("1")
        });
        assert!(stamped.iter().all(|stamped| *stamped));
        until_eq("readiness", || server.admin("/readyz").text, "server: shutting down\n");
        until_eq("a clean exit", || server.daemon.exit_status().map(|status| status.success()), Some(true));
    }
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn the_last_day_of_the_year_9999_in_managed_fields_makes_no_object_unreadable() {
    let plane = Plane::start();
    let _server = plane.webhook(&[]);
    let mut parent = plane.create(&cluster("c").annotation("owner", "ann"));
    parent["metadata"]["managedFields"][0]["time"] = "9999-12-31T23:59:59Z".into();
    parent["metadata"]["managedFields"][0]["manager"] = "other".into();
    let fields = json!({"metadata": {"managedFields": parent["metadata"]["managedFields"]}});
    assert!(plane.patch(&parent, fields).ok().to_string().contains("9999-12-31"));
    plane.patch(&parent, json!({}).annotation("owner", "bob")).ok();
    until("the new value", || plane.dry_run(&worker(&parent)).ok().annotation_at("owner") == Some("bob"));
}
