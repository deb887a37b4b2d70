use super::*;
use crate::decide::{gang::Membership, policy::PodFacts};

fn namespace(field: &str, entries: Value) -> Value {
    object("v1", "Namespace", "ns").with(field, entries)
}

#[test]
fn each_source_beats_those_after_it() {
    let rules = [
        ("set", json!({"set": {"k": "set"}})),
        ("namespace", json!({"copy": [{"keys": ["k"], "from": "Namespace", "overwrite": true}]})),
        ("own", json!({})),
        ("parent", json!({"copy": [{"keys": ["*"]}]})),
        ("namespace", json!({"copy": [{"keys": ["k"], "from": "Namespace"}]})),
        ("default", json!({"default": {"k": "default"}})),
    ];
    for field in ["annotations", "labels"] {
        for (first, (expected, _)) in rules.iter().enumerate() {
            let mut objects = vec![
                cluster(json!({})).with(field, json!({"k": "parent"})),
                namespace(field, json!({"k": "namespace"})),
            ];
            // The weaker sources get the higher priorities, which must not help them.
            let policies = rules.iter().enumerate().skip(first);
            objects.extend(policies.map(|(n, (_, rules))| {
                policy(&format!("p{n}"), json!({"priority": n, "inherit": false, field: rules}))
            }));
            let pod = if first <= 2 { worker().with(field, json!({"k": "own"})) } else { worker() };
            assert_eq!(stamp(&objects, &pod).pod["metadata"][field]["k"], *expected, "{field} {first}");
        }
    }
}

#[test]
fn a_conflict_goes_to_the_higher_priority_then_the_first_name() {
    let sets = |name: &str, priority: i32| policy(name, json!({"priority": priority, "labels": {"set": {"k": name}}}));
    assert_eq!(stamp(&[sets("a", -1), sets("c", 0), sets("b", 0)], &worker()).label("k"), Some("b"));
    let inherits =
        |inherit: bool, priority: i32| policy(&inherit.to_string(), json!({"priority": priority, "inherit": inherit}));
    for (priority, copied) in [(1, Some("1")), (-1, None)] {
        let objects = [
            cluster(json!({"a": "1"})),
            inherits(true, priority),
            inherits(false, 0),
            policy("silent", json!({"priority": 9})),
        ];
        assert_eq!(stamp(&objects, &worker()).annotation("a"), copied);
    }
}

#[test]
fn exclude_beats_every_copy_but_not_a_set() {
    let objects = [
        cluster(json!({"x/a": "1", "x/b": "1"})),
        policy("weak", json!({"priority": -9, "annotations": {"exclude": ["x*"]}})),
        policy("strong", json!({"annotations": {"copy": [{"keys": ["x/a"], "overwrite": true}], "set": {"x/b": "2"}}})),
    ];
    let stamped = stamp(&objects, &worker());
    assert_eq!(
        (stamped.annotation("x/a"), stamped.annotation("x/b"), &stamped.skips[..]),
        (None, Some("2"), &["x/a=excluded".to_owned()][..])
    );
}

#[test]
fn no_pattern_reaches_a_held_back_key() {
    let labels = json!({"kueue.x-k8s.io/queue-name": "q", "app.kubernetes.io/part-of": "x", "app.kubernetes.io/version": "1", "example.com/ray": "other", "ok": "1"});
    let copy = policy(
        "p",
        json!({"labels": {"copy": [{"keys": ["*", "app.kubernetes.io/part-o*", "app.kubernetes.io/version"]}]}}),
    );
    let stamped = stamp(&[cluster(json!({})).with("labels", labels), copy], &worker());
    assert_eq!(stamped.annotation("raystamp.io/labels"), Some("app.kubernetes.io/version,ok"));
}

#[test]
fn a_rayjobs_label_reaches_head_workers_and_submitter() {
    let ray_job = object("ray.io/v1", "RayJob", "j").with("labels", json!({"cost-center": "7"}));
    let job = object("batch/v1", "Job", "j").owned_by(&ray_job);
    let submitter = json!({"metadata": {}, "spec": {}}).owned_by(&job);
    let objects = [
        cluster(json!({})).owned_by(&ray_job),
        ray_job,
        job,
        policy("p", json!({"labels": {"copy": [{"keys": ["cost-center"]}]}})),
    ];
    for pod in [pod("head", "headgroup"), worker(), submitter] {
        assert_eq!(stamp(&objects, &pod).label("cost-center"), Some("7"));
    }
}

#[test]
fn every_selector_must_match() {
    let objects =
        [cluster(json!({})).with("labels", json!({"size": "big"})), namespace("labels", json!({"tier": "a"}))];
    for (selectors, selected) in [
        (
            json!({"roles": ["worker"], "groups": ["x", "gpu-*"], "namespaceSelector": {"matchLabels": {"tier": "a"}}, "clusterSelector": {"matchLabels": {"size": "big"}}}),
            true,
        ),
        (
            json!({"clusterSelector": {}, "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "ns"}}}),
            true,
        ),
        (json!({"roles": ["head"]}), false),
        (json!({"groups": ["gpu"]}), false),
        (json!({"namespaceSelector": {"matchLabels": {"size": "big"}}}), false),
        (json!({"clusterSelector": {"matchLabels": {"tier": "a"}}}), false),
    ] {
        let mut policy = policy("p", selectors.clone());
        policy["spec"]["labels"] = json!({"set": {"k": "v"}});
        assert_eq!(
            stamp(&[&objects[..], &[policy]].concat(), &pod("worker", "gpu-a")).label("k").is_some(),
            selected,
            "{selectors}"
        );
    }
}

#[test]
fn never_gives_no_volcano_keys_and_always_leaves_other_schedulers_alone() {
    let with = |schedule: &str, scheduler| {
        stamp(
            &[cluster(json!({})), policy("p", json!({"volcano": {"schedule": schedule}}))],
            &worker().scheduled_by(scheduler),
        )
    };
    assert!(with("Never", "volcano").patch.is_empty() && with("Always", "yunikorn").patch.is_empty());
    assert_eq!(with("Always", "default-scheduler").pod["spec"]["schedulerName"], "volcano");
}

#[test]
fn no_group_is_made_while_a_policys_queue_is_undecided() {
    let queue = policy("p", json!({"namespaceSelector": {"matchLabels": {"tier": "a"}}, "volcano": {"queue": "q"}}));
    let admitter = admitter(&[cluster(json!({})), queue], settings());
    let pod = worker().scheduled_by("volcano");
    let pod = view(&pod);
    let Admitted { mut context, policies, .. } = admit(&admitter, &pod).unwrap();
    assert_eq!(plan(&pod, &context, &policies.enforced).gang.group(), Some("podgroup-uid-c"));

    // As when the Namespace can't be read.
    context.namespace = None;
    let (policies, _) = finish(admitter.inventory.policies.current(crate::sources::Search::patient("")));
    let selected = policies.select(PodFacts::of(&pod, &context));
    let membership = plan(&pod, &context, &selected.enforced).gang.membership;
    assert_eq!(membership, Membership::Wait("podgroup-uid-c".into()));
}

#[test]
fn an_allow_list_holds_for_the_podgroups_annotations_too() {
    let cluster = cluster(json!({"listed": "1", "other": "1"}));
    let allow_list = policy("p", json!({"inherit": false, "annotations": {"copy": [{"keys": ["listed"]}]}}));
    let admitter = admitter(&[cluster, allow_list], settings());
    let pod = worker().scheduled_by("volcano");
    let spec = admit(&admitter, &view(&pod)).unwrap().group.unwrap();
    assert_eq!(spec.manifest["metadata"]["annotations"], json!({"listed": "1", "raystamp.io/start": "pending:1"}));
}
