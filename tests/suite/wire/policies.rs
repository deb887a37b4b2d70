use crate::prelude::*;

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_bad_policy_is_refused_with_the_path_of_its_field() {
    let plane = Plane::start();
    let _server = plane.webhook(&["--on-error=deny"]);
    for (spec, field) in [
        (json!({"mode": "Warn"}), "spec.mode"),
        (json!({"roles": ["driver"]}), "spec.roles[0]"),
        (json!({"annotations": {"set": {"a b": "1"}}}), "spec.annotations.set"),
        (json!({"labels": {"default": {"k": "a b"}}}), "spec.labels.default.k"),
        (json!({"labels": {"require": ["*"]}}), "spec.labels.require[0]"),
        (json!({"labels": {"copy": [{"keys": ["a?"]}]}}), "spec.labels.copy[0].keys[0]"),
        (
            json!({"clusterSelector": {"matchExpressions": [{"key": "k", "operator": "In"}]}}),
            "spec.clusterSelector.matchExpressions[0]",
        ),
        (json!({"volcano": {"queue": "Q"}}), "spec.volcano.queue"),
        (json!({"labels": {"derive": [{"key": "k", "fact": "Owner"}]}}), "spec.labels.derive[0].fact"),
        (
            json!({"labels": {"derive": [{"key": "k"}]}}),
            "spec.labels.derive.0: give exactly one of fact, annotation and label",
        ),
        (
            json!({"labels": {"derive": [{"key": "k", "annotation": "a.io/last-applied"}]}}),
            "spec.labels.derive.0: a.io/last-applied is a snapshot",
        ),
        (json!({"labels": {"allow": {"k": ["a b"]}}}), "spec.labels.allow.k: no label can match"),
        (
            json!({"annotations": {"set": {"ray.io/ft-enabled": "true"}}}),
            "spec.annotations.set.ray.io/ft-enabled: no policy can write",
        ),
    ] {
        plane.try_create(&policy("bad", spec)).assert_refused(&[field]);
    }

    plane.enact(&object("raystamp.io/v1alpha1", "RayPodPolicy", "empty"));
    plane.enact(&policy("good", json!({"annotations": {"default": {"prometheus.io/scrape": "true"}}})));

    let cluster = plane.create(&cluster("c"));
    assert_eq!(plane.create(&head(&cluster)).annotation_at("raystamp.io/annotations"), Some("prometheus.io/scrape"));
    assert_eq!(
        plane.create(&head(&cluster).annotation("prometheus.io/scrape", "false")).annotation_at("prometheus.io/scrape"),
        Some("false")
    );

    assert!(
        plane
            .kubectl(&["get", "rpp", "good"])
            .ok()
            .split_whitespace()
            .collect::<Vec<_>>()
            .windows(3)
            .any(|row| row == ["Enforce", "0", "True"])
    );
    until("kubectl explain", || {
        plane.kubectl(&["explain", "raypodpolicy.spec.labels.copy.from"]).stdout.contains("tenants cannot edit")
    });
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_policy_in_audit_leaves_pods_alone_and_says_what_it_would_do() {
    let plane = Plane::start();
    let server = plane.webhook(&["--on-error=deny"]);
    let cluster = plane.create(&cluster("c").annotation("a", "1"));
    let visible = |pod: Value| json!([pod["metadata"]["labels"], pod["metadata"]["annotations"], pod["spec"]]);
    let without = visible(plane.create(&head(&cluster)));

    let spec = json!({"inherit": false, "labels": {"set": {"k": "v"}, "require": ["owner"]}, "volcano": {"schedule": "Always"}});
    let trial = policy("trial", spec);
    plane.enact(&trial);
    assert_ne!(visible(plane.dry_run(&head(&cluster)).ok()), without);
    plane.patch(&trial, json!({"spec": {"mode": "Audit"}})).ok();
    plane.await_policy(&trial);

    let answer = plane.try_create(&head(&cluster));
    assert!(
        answer.warns("RayPodPolicy trial would change annotation a, ") && answer.warns("label k, the scheduler"),
        "{answer:?}"
    );
    assert_eq!(visible(answer.ok()), without);
    until_eq("no group", || plane.list(&pod_group("")).len(), 0);
    let answer = plane.try_create(&ray_job("j"));
    assert!(
        answer.code == 201 && answer.warns("would refuse: RayPodPolicy trial requires the label owner"),
        "{answer:?}"
    );

    assert!(
        server.review("/mutate", &review_of(&head(&cluster)))["auditAnnotations"]["policy-audit"]
            .as_str()
            .unwrap()
            .contains("trial")
    );
    assert_eq!(server.metric("policy_findings_total", r#"policy="trial",finding="would_change""#), 2.0);
    assert_eq!(server.metric("policy_findings_total", r#"policy="trial",finding="would_refuse""#), 1.0);
    assert!(server.daemon.log().contains("an audited policy would change the pod"));
}

mod slow {
    use super::*;

    #[test]
    #[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
    fn no_request_is_answered_from_a_half_loaded_set_or_without_its_new_namespace() {
        let plane = Plane::start();
        plane.install(&["failurePolicy=Ignore"]);
        // More than one page of a list.
        in_parallel(300, 4, |n| {
            plane.create(&policy(&format!("p{n:03}"), json!({"labels": {"set": {format!("k{n}"): "v"}}})))
        });
        plane.create(&policy("z", json!({"namespaceSelector": {"matchLabels": {"tier": "locked"}}, "inherit": false})));
        let marked = |pod: &Value| pod.annotation_at("raystamp.io/labels").map_or(0, |keys| keys.split(',').count());
        let open = plane.create(&cluster("c").annotation("a", "1"));

        let proxy = plane.proxy();
        proxy.inject(|request| request.contains("raypodpolicies") && request.contains("continue="), Fault::Status(500));
        let server = plane.replica(&proxy.url, &["--on-error=allow"]);
        until("the failed list", || {
            server.admin("/readyz").text.contains("raypodpolicies.raystamp.io: the API server answered 500")
        });
        assert_eq!(server.mutate(&head(&open)), head(&open));
        assert_eq!(server.metric("missed_pods_total", "read_failed"), 1.0);
        proxy.lift();
        server.await_ready();
        assert_eq!(marked(&server.mutate(&head(&open))), 300);

        proxy.inject(|request| is_watch(request) && request.contains("/namespaces?"), Fault::Silence);
        plane.create(&namespace("new").label("tier", "locked"));
        let locked = plane.create(&cluster("c").namespace("new").annotation("a", "1"));
        assert_eq!(
            [&open, &locked].map(|cluster| server.mutate(&head(cluster)).annotation_at("a").is_some()),
            [true, false]
        );

        // With its namespace unreadable, the policy that might apply still withholds.
        proxy.inject(|request| request.contains("/api/v1/namespaces"), Fault::Silence);
        plane.create(&namespace("newer").label("tier", "locked"));
        let pod = head(&plane.create(&cluster("c").namespace("newer").annotation("a", "1")));
        let response = server.review("/mutate?timeout=2s", &review_of(&pod));
        assert!(
            response["warnings"][0].as_str().unwrap().contains("Namespace/newer")
                && patched(&pod, &response).annotation_at("a").is_none()
        );
    }
}
