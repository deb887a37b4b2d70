use super::*;
use crate::model::Settings;

fn group(name: &str) -> Value {
    object("scheduling.volcano.sh/v1beta1", "PodGroup", name)
}

#[test]
fn the_task_is_derived_from_the_pods_group() {
    for (node_type, group, task) in [
        ("head", "headgroup", Some("headgroup")),
        ("head", "", Some("headgroup")),
        ("worker", "a", Some("a")),
        ("worker", "b", Some("b")),
        ("worker", "headgroup", Some("headgroup-worker")),
        ("worker", "", None),
        ("redis-cleanup", "headgroup", None),
    ] {
        let stamped = stamp(&[cluster(json!({TASK_SPEC: "copied"}))], &pod(node_type, group).scheduled_by("volcano"));
        assert_eq!(stamped.annotation(TASK_SPEC), task, "{node_type} {group}");
    }
}

#[test]
fn an_empty_task_is_filled_and_the_pods_own_keys_stay() {
    let with = |own| {
        stamp(&[cluster(json!({})), group("ray-c-pg")], &worker().scheduled_by("volcano").with("annotations", own))
    };
    assert_eq!(with(json!({TASK_SPEC: ""})).annotation(TASK_SPEC), Some("g"));
    assert!(with(json!({TASK_SPEC: "own", GROUP_NAME: "own"})).patch.is_empty());
}

#[test]
fn a_pod_on_another_scheduler_is_left_alone() {
    for scheduler in ["default-scheduler", "yunikorn"] {
        assert!(stamp(&[cluster(json!({})), group("ray-c-pg")], &worker().scheduled_by(scheduler)).patch.is_empty());
    }
}

#[test]
fn the_best_group_that_exists_is_joined() {
    let cluster = cluster(json!({GROUP_NAME: "named"})).owned_by(&object("ray.io/v1", "RayJob", "j"));
    let mut objects = vec![cluster];
    for name in ["ray-c-pg", "ray-j-pg", "named"] {
        objects.push(group(name));
        assert_eq!(stamp(&objects, &worker().scheduled_by("volcano")).annotation(GROUP_NAME), Some(name));
    }
}

#[test]
fn a_group_in_another_namespace_is_not_used() {
    let objects = [cluster(json!({GROUP_NAME: "named"})), group("named").with("namespace", json!("other"))];
    assert_ne!(stamp(&objects, &worker().scheduled_by("volcano")).annotation(GROUP_NAME), Some("named"));
}

#[test]
fn a_pod_with_no_parent_still_gets_what_can_be_derived() {
    let stamped = stamp(&[group("ray-c-pg")], &worker().scheduled_by("volcano"));
    assert_eq!(stamped.annotations(), json!({TASK_SPEC: "g", GROUP_NAME: "ray-c-pg"}));
}

#[test]
fn volcano_keys_are_fitted_first() {
    let pod = worker().scheduled_by("volcano").with("annotations", json!({"own": "x".repeat(256 * 1024 - 70)}));
    let stamped = stamp(&[cluster(json!({"a": "1"})), group("ray-c-pg")], &pod);
    assert_eq!((stamped.annotation(GROUP_NAME), stamped.annotation("a")), (Some("ray-c-pg"), None));
}

#[test]
fn a_pod_is_moved_to_volcano_only_together_with_a_group() {
    let asking = [cluster(json!({})).with("labels", json!({"ray.io/scheduler-name": "volcano"}))];
    let moved = stamp(&asking, &worker());
    assert_eq!(
        (&moved.pod["spec"]["schedulerName"], moved.annotation(GROUP_NAME)),
        (&json!("volcano"), Some("podgroup-uid-c"))
    );

    assert!(stamp(&asking, &worker().scheduled_by("yunikorn")).patch.is_empty());
    assert!(stamp(&asking, &pod("redis-cleanup", "headgroup")).patch.is_empty());
    assert!(stamp(&asking, &worker().with("annotations", json!({GROUP_NAME: "missing"}))).patch.is_empty());
    assert!(
        stamp(&asking, &worker().with("annotations", json!({"full": "x".repeat(256 * 1024 - 10)}))).patch.is_empty()
    );
    assert!(stamp_from(&admitter(&asking, Settings { pod_groups: false, ..settings() }), &worker()).patch.is_empty());
}

#[test]
fn a_member_with_no_parent_label_gets_one_that_the_controller_watches() {
    let label = |pod: Value| {
        stamp(&[cluster(json!({}))], &pod.scheduled_by("volcano")).label("raystamp.io/gang-member").is_some()
    };
    assert!(label(worker().with("labels", json!({}))) && !label(worker()));
}
