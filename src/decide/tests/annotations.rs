use super::*;
use crate::model::Settings;

#[test]
fn the_pod_wins_then_the_nearest_parent() {
    let cron = object("ray.io/v1", "RayCronJob", "n")
        .with("annotations", json!({"a": "cron", "b": "cron", "c": "cron", "d": "cron"}));
    let job = object("ray.io/v1", "RayJob", "j")
        .with("annotations", json!({"a": "job", "b": "job", "c": "job"}))
        .owned_by(&cron);
    let cluster = cluster(json!({"a": "cluster", "b": "cluster"})).owned_by(&job);
    let stamped = stamp(&[cron, job, cluster], &worker().with("annotations", json!({"a": ""})));
    let expected = json!({"a": "", "b": "cluster", "c": "job", "d": "cron", "raystamp.io/annotations": "b,c,d"});
    assert_eq!(stamped.pod["metadata"]["annotations"], expected);
    assert_eq!(stamped.skips, ["a=own_value"]);
}

#[test]
fn a_multi_line_value_is_copied_byte_for_byte() {
    let key = "vault.hashicorp.com/agent-inject-template-db";
    let template = "{{ with secret \"db\" }}\r\n\té~/\u{0}\n{{ end }}\n";
    assert_eq!(stamp(&[cluster(json!({key: template}))], &worker()).annotation(key), Some(template));
}

#[test]
fn the_patch_applies_whatever_shape_the_pods_annotations_have() {
    for own in [None, Some(json!(null)), Some(json!({})), Some(json!({"own": "1"}))] {
        let pod = own.clone().map_or(worker(), |own| worker().with("annotations", own));
        let stamped = stamp(&[cluster(json!({"example.com/a": "1"}))], &pod);
        assert_eq!(stamped.annotation("example.com/a"), Some("1"));
        assert_eq!(stamped.annotation("own"), own.as_ref().and_then(|own| own["own"].as_str()));
    }
}

#[test]
fn held_back_keys_stay_behind_with_a_reason() {
    let annotations =
        json!({"kubectl.kubernetes.io/last-applied-configuration": "{}", "meta.helm.sh/release-name": "r"});
    let stamped = stamp(&[cluster(annotations)], &worker());
    assert!(stamped.patch.is_empty());
    assert_eq!(
        stamped.skips,
        ["kubectl.kubernetes.io/last-applied-configuration=never", "meta.helm.sh/release-name=by_name"]
    );
}

#[test]
fn a_key_that_would_pass_the_limit_is_skipped_and_the_rest_goes_on() {
    let big = "x".repeat(200 * 1024);
    let stamped = stamp(&[cluster(json!({"a": big, "b": "1"}))], &worker().with("annotations", json!({"own": big})));
    assert_eq!((stamped.annotation("a"), stamped.annotation("b")), (None, Some("1")));
    assert_eq!(stamped.skips, ["a=too_large"]);
}

#[test]
fn the_limit_counts_the_marker_to_the_byte() {
    let room = 256 * 1024 - "own".len() - "a1".len() - "raystamp.io/annotationsa".len();
    for (size, copied) in [(room, Some("1")), (room + 1, None)] {
        let pod = worker().with("annotations", json!({"own": "x".repeat(size)}));
        assert_eq!(stamp(&[cluster(json!({"a": "1"}))], &pod).annotation("a"), copied);
    }
}

#[test]
fn a_forged_marker_keeps_only_what_raystamp_could_have_written() {
    let own = json!({"mine": "1", "ray.io/x": "1", "raystamp.io/annotations": "ray.io/x,mine,later", "raystamp.io/labels": "ray.io/cluster"});
    let stamped = stamp(&[cluster(json!({"a": "1"}))], &worker().with("annotations", own));
    assert_eq!(stamped.annotation("raystamp.io/annotations"), Some("a,mine"));
    assert_eq!(stamped.annotation("raystamp.io/labels"), None);
}

#[test]
fn a_new_cluster_with_an_old_name_is_not_the_parent() {
    let stamped = stamp(&[cluster(json!({"a": "1"})).with("uid", json!("new"))], &worker());
    assert!(stamped.patch.is_empty());
    assert_eq!(stamped.obstacles, [Obstacle::ParentNotFound { kind: "RayCluster", name: "c".into() }]);
}

#[test]
fn the_chain_ends_quietly_at_an_owner_that_is_unknown_gone_or_itself() {
    for owner in [
        object("orchestration.aibrix.ai/v1alpha1", "RayClusterReplicaSet", "r"),
        object("ray.io/v1", "RayService", "gone"),
        cluster(json!({})),
    ] {
        let stamped = stamp(&[cluster(json!({"a": "1"})).owned_by(&owner)], &worker());
        assert_eq!((stamped.annotation("a"), stamped.obstacles.len()), (Some("1"), 0));
    }
}

#[test]
fn any_parent_label_finds_the_cluster_unless_that_is_turned_off() {
    let objects = [cluster(json!({"a": "1"}))];
    for key in settings().cluster_labels() {
        let pod = json!({"metadata": {"labels": {key: "c"}}, "spec": {}});
        assert_eq!(stamp(&objects, &pod).annotation("a"), Some("1"));
        let off = admitter(&objects, Settings { parent_by_label: false, ..settings() });
        assert!(stamp_from(&off, &pod).patch.is_empty());
    }
}

#[test]
fn a_parent_in_another_namespace_is_not_used() {
    assert!(stamp(&[cluster(json!({"a": "1"})).with("namespace", json!("other"))], &worker()).patch.is_empty());
}

#[test]
fn a_jobs_pod_inherits_only_if_a_rayjob_owns_the_job() {
    let ray_job = object("ray.io/v1", "RayJob", "j").with("annotations", json!({"a": "1"}));
    let job = object("batch/v1", "Job", "j");
    let pod = json!({"metadata": {}, "spec": {}}).owned_by(&job);
    assert_eq!(stamp(&[ray_job.clone(), job.clone().owned_by(&ray_job)], &pod).annotation("a"), Some("1"));
    let unrelated = stamp(&[ray_job, job], &pod);
    assert!(unrelated.patch.is_empty() && unrelated.obstacles.is_empty());
}
