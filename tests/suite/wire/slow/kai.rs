use crate::prelude::*;

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn kai_gets_pods_only_where_it_is_installed_and_doctor_says_what_is_missing() {
    let plane = Plane::start();
    let _server = plane.webhook(&["--on-error=deny"]);
    plane.enact(&policy("kai", json!({"kai": {"schedule": "Always", "queue": "team"}})));
    let applied = plane.try_create(&cluster("c"));
    assert!(applied.warns("KAI is not installed"), "{applied:?}");
    let cluster = applied.ok();
    let early = plane.try_create(&head(&cluster));
    assert!(early.warns("KAI is not installed") && early.ok()["spec"]["schedulerName"] == "default-scheduler");
    assert!(
        plane.raystamp(&["doctor"]).ok().contains("warning: RayPodPolicy kai asks for KAI, but it is not installed")
    );

    plane.install_crds(&[("scheduling.run.ai/v2", "Queue")]);
    let answer = plane.try_create(&worker(&cluster));
    assert!(answer.warns("KAI will not start it: the queue team does not exist"), "{answer:?}");
    let pod = answer.ok();
    assert_eq!(
        (&pod["spec"]["schedulerName"], pod.label_at("kai.scheduler/queue")),
        (&json!("kai-scheduler"), Some("team"))
    );
    plane.create(&object("scheduling.run.ai/v2", "Queue", "team"));
    until("the queue to be seen", || !plane.raystamp(&["doctor"]).ok().contains("warning"));
    assert!(
        plane.raystamp(&["explain", pod.name()]).ok().contains("on kai-scheduler: KAI makes its group; queue team")
    );
    assert!(plane.raystamp(&["audit"]).stdout.contains("the scheduler: it should be KAI"));
    assert_eq!(plane.list(&pod_group("")).len(), 0);
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn no_pod_is_moved_to_a_scheduler_that_is_not_known_to_be_there() {
    let plane = Plane::bare();
    plane.install_crds(&[("ray.io/v1", "RayCluster")]);
    let clusters =
        ["kai-scheduler", "volcano"].map(|name| plane.create(&cluster(name).label("ray.io/scheduler-name", name)));
    plane.install(&[]);
    let proxy = plane.proxy();
    let asks_for_a_scheduler = |request: &str| request.contains("/apis/scheduling.");
    proxy.inject(asks_for_a_scheduler, Fault::Status(429));
    let [denying, allowing] = ["--on-error=deny", "--on-error=allow"].map(|flag| plane.replica(&proxy.url, &[flag]));
    for cluster in &clusters {
        let ask = |server: &Server| server.review("/mutate?timeout=2s", &review_of(&head(cluster)));
        assert_eq!(ask(&denying)["allowed"], false);
        let answer = ask(&allowing);
        assert_eq!(patched(&head(cluster), &answer)["spec"].get("schedulerName"), None);
        assert!(answer["warnings"].to_string().contains("could not read whether"), "{answer}");
    }

    // The last definite answer stands.
    proxy.lift();
    let is_absent = |cluster: &Value| {
        denying.review("/mutate", &review_of(&head(cluster))).to_string().contains("is not installed")
    };
    clusters.iter().for_each(|cluster| until("the answer", || is_absent(cluster)));
    proxy.inject(asks_for_a_scheduler, Fault::Status(429));
    assert!(is_absent(&clusters[0]));
}
