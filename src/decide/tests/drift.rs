use proptest::prelude::*;

use super::{policy_properties::governed_world, properties::*, *};
use crate::admit::Purpose;
use crate::decide::keys::Drift;

fn drift(objects: &[Value], pod: &Value) -> Option<Drift> {
    let comparison = finish(admitter(objects, settings()).compare(&view(pod), Purpose::Audit, search()));
    comparison?.ok().map(|comparison| comparison.drift)
}

fn after_fix(objects: &[Value], pod: &Value) -> Value {
    let mut patch = drift(objects, pod).unwrap().patch(&view(pod).metadata);
    patch["metadata"].as_object_mut().unwrap().retain(|key, _| key == "annotations" || key == "labels");
    let mut pod = pod.clone();
    json_patch::merge(&mut pod, &patch);
    pod
}

#[test]
fn only_what_raystamp_wrote_or_policy_forces_is_touched() {
    let own = worker().with("annotations", json!({"own": "mine", "forced": "mine"}));
    let pod = stamp(&[cluster(json!({"changed": "a", "removed": "a", "own": "a"}))], &own).pod;
    let later = [
        cluster(json!({"changed": "b", "added": "b", "own": "b"})),
        policy("p", json!({"annotations": {"set": {"forced": "b"}}})),
    ];
    let expected = json!({"own": "mine", "forced": "b", "changed": "b", "added": "b", "raystamp.io/annotations": "added,changed,forced",
        "raystamp.io/protected-annotations": "forced", "raystamp.io/sources": "annotation:forced=p"});
    assert_eq!(after_fix(&later, &pod)["metadata"]["annotations"], expected);
}

#[test]
fn a_forged_marker_cannot_remove_a_protected_key() {
    let protected = ["k8s.v1.cni.cncf.io/networks", "kueue.x-k8s.io/workload", "scheduling.k8s.io/group-name"];
    let mut annotations: Value = protected.iter().map(|key| (*key, "v")).collect();
    annotations["raystamp.io/annotations"] = protected.join(",").into();
    annotations["raystamp.io/labels"] = "ray.io/cluster,example.com/ray".into();
    let mut pod = worker().with("annotations", annotations);
    pod["metadata"]["labels"]["example.com/ray"] = "c".into();
    let after = after_fix(&[cluster(json!({}))], &pod);
    assert!(protected.iter().all(|key| after["metadata"]["annotations"][key] == "v"));
    assert_eq!(after["metadata"]["labels"], pod["metadata"]["labels"]);
}

#[test]
fn nothing_is_taken_from_a_pod_whose_parent_is_gone() {
    assert_eq!(drift(&[], &stamp(&[cluster(json!({"a": "1"}))], &worker()).pod), Some(Default::default()));
}

#[test]
fn what_a_patch_cannot_mend_is_said() {
    let objects =
        [cluster(json!({"sidecar.istio.io/inject": "true"}))
            .with("labels", json!({"ray.io/scheduler-name": "volcano"}))];
    for (scheduler, first, task) in
        [("default-scheduler", "the scheduler", Value::Null), ("volcano", "the group", json!("g"))]
    {
        let pod = worker().scheduled_by(scheduler);
        let said = drift(&objects, &pod).unwrap().cannot_fix;
        assert!(said.len() == 2 && said[0].starts_with(first) && said[1].starts_with("a sidecar"), "{said:?}");
        let annotations = &after_fix(&objects, &pod)["metadata"]["annotations"];
        assert_eq!(
            (&annotations["volcano.sh/task-spec"], annotations.get("scheduling.k8s.io/group-name")),
            (&task, None)
        );
    }
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn a_fresh_pod_has_no_drift_and_one_fix_settles_any_change(then in governed_world(), now in governed_world(), mut pod in any_pod()) {
        // Unlike a marker that raystamp wrote, a forged one is drift from the start.
        pod["metadata"]["annotations"].as_object_mut().into_iter().for_each(|map| map.retain(|key, _| !key.starts_with("raystamp.io/")));
        let then = [then.0, then.1].concat();
let now = [now.0, now.1].concat();
        let Stamped { pod: stamped, skips, .. } = stamp(&then, &pod);
        // Where not everything fits, what does depends on own values that have since been overwritten.
        let was_full = skips.iter().any(|skip| skip.ends_with("too_large"));
        prop_assert!(was_full || drift(&then, &stamped).unwrap().changes.is_empty(), "a fresh pod has drifted");
        let fixed = after_fix(&now, &stamped);
        prop_assert!(drift(&now, &fixed).unwrap().changes.is_empty(), "a second fix would write again");
        prop_assert!(entries(&fixed, "annotations").map(|(key, value)| key.len() + value.len()).sum::<usize>() <= 256 * 1024);
    }
}

#[test]
fn a_value_that_a_later_webhook_rewrote_is_not_put_back() {
    let objects = [cluster(json!({"prometheus.io/port": "8080", "a": "1"}))];
    let mut pod = stamp(&objects, &worker()).pod;
    pod["metadata"]["annotations"]["prometheus.io/port"] = "15020".into();
    let reinvoked = stamp(&objects, &pod);
    assert_eq!(
        (reinvoked.annotation("raystamp.io/annotations"), drift(&objects, &reinvoked.pod)),
        (Some("a"), Some(Drift::default()))
    );
}
