//! What the built-in copy leaves out, and what a tenant can do about it.

use super::*;

#[test]
fn no_tools_snapshot_or_record_reaches_a_pod_or_its_group() {
    let held = json!({
        "app.oam.dev/last-applied-configuration": "{}", "example.com/last-handled-spec": "{}",
        "kyverno.io/verify-images": "{}", "policies.kyverno.io/last-applied-patches": "x",
        "external-dns.alpha.kubernetes.io/hostname": "a.example.com", "scheduling.volcano.sh/queue-allocation-gate": "true",
    });
    let objects = [gang(json!([])).with("annotations", held.merged(json!({"a": "1"})))];
    assert_eq!(stamp(&objects, &head()).annotation("raystamp.io/annotations"), Some("a"));
    assert_eq!(
        group_for(&objects, &head()).0["metadata"]["annotations"],
        json!({"a": "1", "raystamp.io/start": "pending:1"})
    );
}

#[test]
fn a_sidecar_is_turned_on_only_for_pods_that_need_not_end() {
    let gets = |role: &str, annotations: Value, key: &str| {
        stamp(&[cluster(annotations)], &pod(role, "g")).annotation(key).is_some()
    };
    let vault = "vault.hashicorp.com/agent-inject";
    for (key, on, off) in [
        ("sidecar.istio.io/inject", "True", "false"),
        ("linkerd.io/inject", "ingress", "disabled"),
        (vault, "1", "false"),
        ("consul.hashicorp.com/connect-inject", "true", "false"),
        ("dapr.io/enabled", "yes", "no"),
        ("kuma.io/sidecar-injection", "enabled", "disabled"),
    ] {
        let roles = ["head", "worker", "submitter", "redis-cleanup"];
        assert_eq!(roles.map(|role| gets(role, json!({key: on}), key)), [true, true, false, false], "{key}");
        assert_eq!(roles.map(|role| gets(role, json!({key: off}), key)), [true; 4], "{key}");
    }
    assert!(gets("submitter", json!({vault: "true", "vault.hashicorp.com/agent-pre-populate-only": "true"}), vault));
}

#[test]
fn a_tenants_switches_steer_the_built_in_copy_and_no_policy() {
    let job = object("ray.io/v1", "RayJob", "j").with("annotations", json!({"raystamp.io/exclude": "x/*, b?,\n l2,"}));
    let annotations = json!({"x/1": "1", "x/2": "2", "bb": "3", "raystamp.io/copy-labels": "*"});
    let labels = json!({"l1": "1", "l2": "2", "app.kubernetes.io/part-of": "held"});
    let cluster = cluster(annotations).with("labels", labels).owned_by(&job);
    let markers = |spec: Value| {
        let stamped = stamp(&[job.clone(), cluster.clone(), policy("p", spec)], &worker());
        json!([stamped.annotation("raystamp.io/annotations"), stamped.annotation("raystamp.io/labels")])
    };
    assert_eq!(markers(json!({})), json!(["bb", "l1"]));
    assert_eq!(markers(json!({"annotations": {"copy": [{"keys": ["x/2"]}]}})), json!(["bb,x/2", "l1"]));
    assert_eq!(markers(json!({"inherit": false})), json!([null, null]));
    let (_, warnings) = group_for(&[job, cluster], &worker());
    assert!(
        matches!(&warnings[..], [only] if only.starts_with("entry 2 of raystamp.io/exclude on RayJob/j is ignored")),
        "{warnings:?}"
    );
}

#[test]
fn a_switch_that_would_be_dear_to_match_is_ignored() {
    for list in ["*****".to_owned(), "*".to_owned() + &",".repeat(5000)] {
        let objects = [cluster(json!({"a": "1", "raystamp.io/exclude": list}))];
        assert_eq!(
            (stamp(&objects, &worker()).annotation("a"), group_for(&objects, &worker()).1.len()),
            (Some("1"), 1)
        );
    }
}
