use super::{gang_size::workers, *};

fn annotated(annotations: Value) -> Value {
    json!({}).with("annotations", annotations)
}

/// A gang with these parts of a pod template on its head and its workers.
fn with_templates(head: Value, worker: Value) -> Value {
    let groups = json!([workers("g", json!(1), json!({"replicas": 2, "template": worker}))]);
    gang(groups).merged(json!({"spec": {"headGroupSpec": {"template": head}}}))
}

fn queue(name: &str, fields: Value) -> Value {
    object("scheduling.volcano.sh/v1beta1", "Queue", name).merged(fields)
}

#[test]
fn each_source_of_the_queue_beats_those_after_it() {
    let sources = ["policy", "label", "head", "worker", "pod", "annotation", "namespace"];
    for (first, expected) in sources.iter().enumerate() {
        let keys =
            |source: &str, key: &str| if sources[first..].contains(&source) { json!({key: source}) } else { json!({}) };
        let on = |source: &str| annotated(keys(source, QUEUE_ANNOTATION));
        let cron =
            object("ray.io/v1", "RayCronJob", "n").with("labels", keys("label", QUEUE_LABEL)).merged(on("annotation"));
        let job = object("ray.io/v1", "RayJob", "j").owned_by(&cron);
        let objects = [
            with_templates(on("head"), on("worker")).owned_by(&job),
            job,
            cron,
            object("v1", "Namespace", "ns").merged(on("namespace")),
            policy("p", json!({"volcano": keys("policy", "queue")})),
        ];
        let (group, warnings) = group_for(&objects, &head().merged(on("pod")));
        assert_eq!(group["spec"]["queue"], *expected);
        assert_eq!(
            warnings.concat().contains("the head's template and the template of the group g disagree"),
            *expected == "head"
        );
    }
}

#[test]
fn priority_topology_and_volcanos_keys_come_from_templates_then_the_chain() {
    let keys = json!({
        "volcano.sh/network-topology-mode": "Soft", "volcano.sh/network-topology-highest-tier": "3",
        "volcano.sh/preemptable": "true", "volcano.sh/jdb-max-unavailable": "10%",
    });
    let template = annotated(keys)
        .with("labels", json!({"volcano.sh/cooldown-time": "60s"}))
        .merged(json!({"spec": {"priorityClassName": "low"}}));
    let cluster = with_templates(json!({}), template)
        .with("annotations", json!({"volcano.sh/preemptable": "false", "volcano.sh/revocable-zone": "*"}));
    let (group, warnings) = group_for(std::slice::from_ref(&cluster), &head());
    let settings = |group: &Value| json!([group["spec"]["priorityClassName"], group["spec"]["networkTopology"]]);
    assert_eq!((settings(&group), warnings), (json!(["low", {"mode": "soft", "highestTierAllowed": 3}]), vec![]));
    assert_eq!(
        group["metadata"]["annotations"],
        json!({"volcano.sh/preemptable": "true", "volcano.sh/jdb-max-unavailable": "10%", "volcano.sh/revocable-zone": "*", "raystamp.io/start": "pending:3"})
    );
    assert_eq!(group["metadata"]["labels"]["volcano.sh/cooldown-time"], "60s");

    let labels = json!({"ray.io/priority-class-name": "high", "volcano.sh/network-topology-mode": "hard"});
    let (group, _) = group_for(&[cluster.merged(json!({"metadata": {"labels": labels}}))], &head());
    assert_eq!(settings(&group), json!(["high", {"mode": "hard"}]));
}

#[test]
fn an_unreadable_setting_is_named_and_costs_nothing_else() {
    for (field, key) in [
        ("labels", "volcano.sh/network-topology-mode"),
        ("labels", "volcano.sh/network-topology-highest-tier-allowed"),
        ("annotations", "volcano.sh/network-topology-highest-tier"),
        ("annotations", "volcano.sh/preemptable"),
        ("annotations", "volcano.sh/cooldown-time"),
        ("annotations", "volcano.sh/jdb-min-available"),
    ] {
        let sound = gang(json!([])).merged(json!({"metadata": {"labels": {QUEUE_LABEL: "q"}}}));
        let (group, warnings) =
            group_for(&[sound.clone().merged(json!({"metadata": {field: {key: "s3cret"}}}))], &head());
        assert_eq!(group, group_for(&[sound], &head()).0);
        assert!(warnings.len() == 1 && warnings[0].contains(key) && !warnings[0].contains("s3cret"), "{warnings:?}");
    }
}

#[test]
fn a_pod_whose_queue_cannot_take_the_group_waits_for_it_on_volcano() {
    let queues = [
        queue("science", json!({})),
        queue("physics", json!({"spec": {"parent": "science"}})),
        queue("shut", json!({"status": {"state": "Closed"}})),
    ];
    for (name, cause) in
        [("science", "not a leaf"), ("root", "not a leaf"), ("shut", "is Closed"), ("Not a name", "not a valid name")]
    {
        let objects = [&queues[..], &[gang(json!([])).with("annotations", json!({QUEUE_ANNOTATION: name}))]].concat();
        let (group, warnings) = group_for(&objects, &head());
        assert!(group.is_null() && warnings[0].contains(cause), "{warnings:?}");
        let stamped = stamp(&objects, &head());
        assert_eq!(
            (&stamped.pod["spec"]["schedulerName"], stamped.annotation(GROUP_NAME)),
            (&json!("volcano"), Some("podgroup-uid-c"))
        );
        assert!(stamp(&objects, &stamped.pod).patch.is_empty());
    }
}

#[test]
fn kuberays_group_is_joined_only_if_it_is_this_chains() {
    let group = || object("scheduling.volcano.sh/v1beta1", "PodGroup", "ray-c-pg");
    let cluster = gang(json!([]));
    for (found, joined) in [
        (group().owned_by(&cluster), "ray-c-pg"),
        (group().owned_by(&object("ray.io/v1", "RayJob", "c").with("uid", json!("job"))), "podgroup-uid-c"),
        (group().owned_by(&cluster.clone().with("uid", json!("earlier"))), "podgroup-uid-c"),
        (group().owned_by(&cluster).with("deletionTimestamp", json!("2026-01-01T00:00:00Z")), "podgroup-uid-c"),
    ] {
        assert_eq!(stamp(&[cluster.clone(), found], &head()).annotation(GROUP_NAME), Some(joined));
    }
}

#[test]
fn a_policys_scheduler_or_queue_that_does_not_hold_is_said() {
    let always = policy("p", json!({"volcano": {"schedule": "Always", "queue": "q"}}));
    let kuberays = |queue: &str| {
        object("scheduling.volcano.sh/v1beta1", "PodGroup", "ray-c-pg").merged(json!({"spec": {"queue": queue}}))
    };
    for (more, pod, cause) in [
        (vec![], head(), ""),
        (vec![kuberays("q")], head(), ""),
        (
            vec![kuberays("other")],
            head(),
            "it says the queue q, but KubeRay or someone else manages the PodGroup ray-c-pg",
        ),
        (vec![], head().scheduled_by("other"), "it says Volcano, but the pod names the scheduler other"),
        (
            vec![],
            head().scheduled_by("volcano").merged(annotated(json!({GROUP_NAME: "own"}))),
            "it says the queue q, but the pod names a group of its own",
        ),
        (vec![], pod("redis-cleanup", "headgroup"), ""),
    ] {
        let (_, warnings) = group_for(&[vec![cluster(json!({})), always.clone()], more].concat(), &pod);
        assert_eq!(warnings.concat().trim_start_matches("RayPodPolicy p is not applied: "), cause);
    }
}
