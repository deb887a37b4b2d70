use proptest::test_runner::{Config, RngSeed};
use proptest::{collection::btree_map, option, prelude::*, sample::select};

use super::*;

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1752), failure_persistence: None, ..Config::default() }
}

/// Few enough that maps collide, with members of each held-back class.
pub const KEYS: &[&str] = &[
    "a",
    "b",
    "example.com/a",
    "example.com/b.c",
    "k8s.v1.cni.cncf.io/networks",
    "ray.io/ft-enabled",
    "kueue.x-k8s.io/queue-name",
    "raystamp.io/annotations",
    "raystamp.io/labels",
    "volcano.sh/task-spec",
    "scheduling.k8s.io/group-name",
    "controller.kubernetes.io/pod-deletion-cost",
];

fn annotations() -> impl Strategy<Value = Value> {
    let value = prop_oneof![
        ".{0,6}",
        select(&["a,b", "ray.io/ft-enabled,example.com/a", "ray-c-pg"][..]).prop_map(String::from)
    ];
    (btree_map(select(KEYS), value, 0..6), option::weighted(0.3, (select(&KEYS[..3]), 0..150usize))).prop_map(
        |(mut map, fill)| {
            // Fills the map to within a few bytes of the limit.
            if let Some((key, spare)) = fill {
                map.remove(key);
                let used: usize = map.iter().map(|(key, value)| key.len() + value.len()).sum();
                map.insert(key, "x".repeat(256 * 1024 - used - key.len() - spare));
            }
            json!(map)
        },
    )
}

pub fn labels() -> impl Strategy<Value = Value> {
    btree_map(select(KEYS), "[a-c]{0,2}", 0..4).prop_map(|map| json!(map))
}

prop_compose! {
    pub fn world()(near in annotations(), far in annotations(), mut labels in labels(), wrapped: bool, grouped: bool, gang: bool) -> Vec<Value> {
        let mut job = object("ray.io/v1", "RayJob", "j").with("annotations", far);
        if gang {
            labels["ray.io/scheduler-name"] = "volcano".into();
        }
        if wrapped {
            job = job.owned_by(&object("mcad.ibm.com/v1beta1", "AppWrapper", "w"));
        }
        let mut objects = vec![cluster(near).with("labels", labels).owned_by(&job), job];
        objects.extend(grouped.then(|| object("scheduling.volcano.sh/v1beta1", "PodGroup", "ray-c-pg")));
        objects
    }
}

prop_compose! {
    pub fn any_pod()(
        node_type in select(&["head", "worker", "redis-cleanup", ""][..]),
        group in select(&["g", "headgroup", ""][..]),
        scheduler in select(&["volcano", "default-scheduler", "other"][..]),
        annotations in option::of(prop_oneof![4 => annotations(), 1 => Just(Value::Null)]),
        labels in option::weighted(0.8, labels()),
    ) -> Value {
        let mut pod = pod(node_type, group).scheduled_by(scheduler);
        pod["spec"]["fieldFromTheFuture"] = json!([{"a": null}]);
        match labels {
            Some(labels) => json_patch::merge(&mut pod["metadata"]["labels"], &labels),
            None => pod["metadata"]["labels"] = Value::Null,
        }
        annotations.map_or(pod.clone(), |annotations| pod.with("annotations", annotations))
    }
}

pub fn entries<'a>(pod: &'a Value, field: &str) -> impl Iterator<Item = (&'a String, &'a str)> + use<'a> {
    pod["metadata"][field].as_object().into_iter().flatten().map(|(key, value)| (key, value.as_str().unwrap()))
}

/// What must hold for any pod, whatever it is stamped from.
pub fn assert_sound(admitter: &Admitter, pod: &Value) -> Stamped {
    let stamped = stamp_from(admitter, pod);
    let size: usize = entries(&stamped.pod, "annotations").map(|(key, value)| key.len() + value.len()).sum();
    assert!(size <= 256 * 1024, "{size} bytes of annotations");
    for (key, value) in entries(&stamped.pod, "labels") {
        assert!(value.len() <= 63 && value.bytes().all(|c| c.is_ascii_alphanumeric() || b"-_.".contains(&c)), "{key}");
    }
    for field in ["annotations", "labels"] {
        for key in ["ray.io/ft-enabled", "kueue.x-k8s.io/queue-name", "controller.kubernetes.io/pod-deletion-cost"] {
            assert_eq!(stamped.pod["metadata"][field][key], pod["metadata"][field][key], "{key}");
        }
    }
    let rest = |pod: &Value| pod.clone().with("annotations", Value::Null).with("labels", Value::Null).scheduled_by("");
    assert_eq!(rest(&stamped.pod), rest(pod));
    if stamped.pod["spec"]["schedulerName"] != pod["spec"]["schedulerName"] {
        assert_eq!(pod["spec"]["schedulerName"], "default-scheduler");
        assert!(stamped.annotation("scheduling.k8s.io/group-name").is_some_and(|name| !name.is_empty()));
    }
    assert!(stamp_from(admitter, pod).patch == stamped.patch, "the same input gave another patch");
    assert!(stamp_from(admitter, &stamped.pod).patch.is_empty(), "a second pass changed the pod");
    stamped
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn the_patch_applies_leaves_a_valid_pod_touches_nothing_else_and_is_idempotent(objects in world(), pod in any_pod()) {
        let stamped = assert_sound(&admitter(&objects, settings()), &pod);
        for field in ["annotations", "labels"] {
            for (key, value) in entries(&pod, field).filter(|(key, value)| !key.starts_with("raystamp.io/") && !value.is_empty()) {
                prop_assert!(stamped.pod["metadata"][field][key] == value, "{key} was lost");
            }
        }
    }
}
