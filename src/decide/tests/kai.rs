use super::{gang_size::*, *};

const SUB_GROUP: &str = "kai.scheduler/subgroup-name";
const GRACE_PERIOD: &str = "kai.scheduler/staleness-grace-period";

fn on_kai(groups: Value) -> Value {
    gang(groups).with("labels", json!({"ray.io/scheduler-name": "kai-scheduler"}))
}

fn outcome(objects: &[Value], pod: &Value) -> Value {
    let stamped = stamp(objects, pod);
    assert!(stamp(objects, &stamped.pod).patch.is_empty(), "a second pass changed the pod");
    json!([stamped.pod["spec"]["schedulerName"], stamped.label(KAI_QUEUE)])
}

#[test]
fn the_chains_label_sends_heads_and_workers_to_kai_with_its_queue() {
    let job = object("ray.io/v1", "RayJob", "j")
        .with("labels", json!({"ray.io/scheduler-name": "kai-scheduler", KAI_QUEUE: "team"}));
    let objects = [cluster(json!({})).owned_by(&job), job];
    assert_eq!(outcome(&objects, &worker()), json!(["kai-scheduler", "team"]));
    let stamped = stamp(&objects, &worker());
    assert_eq!(
        stamped.annotations(),
        json!({"pod-group-name": "podgroup-uid-c", "kai.scheduler/skip-podgrouper": "true"})
    );
    assert_eq!(stamped.label(SUB_GROUP), Some("g"));
    assert_eq!(outcome(&objects, &pod("redis-cleanup", "headgroup")), json!([null, null]));
    assert_eq!(outcome(&objects, &worker().scheduled_by("other")), json!(["other", null]));
    let never = policy("p", json!({"kai": {"schedule": "Never"}}));
    assert_eq!(outcome(&[&objects[..], &[never]].concat(), &worker()), json!([null, null]));
}

#[test]
fn a_policys_queue_wins_on_the_pod_and_on_the_group() {
    let spec =
        json!({"kai": {"schedule": "Always", "queue": "q"}, "labels": {"copy": [{"keys": ["*"], "overwrite": true}]}});
    let objects = [cluster(json!({})).with("labels", json!({KAI_QUEUE: "tenants"})), policy("p", spec)];
    let pod = worker().merged(json!({"metadata": {"labels": {KAI_QUEUE: "own"}}}));
    assert_eq!(outcome(&objects, &pod), json!(["kai-scheduler", "q"]));
    assert_eq!(group_for(&objects, &pod).0["spec"]["queue"], "q");
}

#[test]
fn between_two_schedulers_priority_decides_then_the_name() {
    let always = |name: &str, priority: i32, scheduler: &str| {
        policy(name, json!({"priority": priority, scheduler: {"schedule": "Always"}}))
    };
    for (priority, winner) in [(0, "volcano"), (1, "kai-scheduler")] {
        let objects = [gang(json!([])), always("a", 0, "volcano"), always("b", priority, "kai")];
        assert_eq!(outcome(&objects, &head())[0], winner);
    }
}

#[test]
fn a_tenant_cannot_hand_a_member_back_to_kais_grouper() {
    let keys = json!({"kai.scheduler/skip-podgrouper": "false", "pod-group-name": "mine"});
    let objects = [on_kai(json!([])).with("annotations", json!({"kai.scheduler/skip-podgrouper": "false"}))];
    let stamped =
        stamp(&objects, &worker().with("annotations", keys).merged(json!({"metadata": {"labels": {SUB_GROUP: "X"}}})));
    assert_eq!(
        stamped.annotations(),
        json!({"pod-group-name": "podgroup-uid-c", "kai.scheduler/skip-podgrouper": "true"})
    );
    assert_eq!(stamped.label(SUB_GROUP), Some("g"));
    assert!(stamped.annotation("raystamp.io/protected-annotations").unwrap().contains("skip-podgrouper"));
}

#[test]
fn a_pod_that_is_on_kai_unasked_or_in_a_gang_of_kubernetes_own_is_left_there() {
    let unasked = stamp(&[cluster(json!({}))], &worker().scheduled_by("kai-scheduler"));
    assert_eq!(unasked.annotations(), json!({GRACE_PERIOD: "-59s"}));
    let native = worker().merged(json!({"spec": {"schedulingGroup": {"podGroupName": "c-cluster"}}}));
    for cluster in [on_kai(json!([])), gang(json!([]))] {
        assert!(stamp(&[cluster], &native).patch.is_empty());
    }
}

#[test]
fn a_users_grace_period_wins_over_the_pause_of_eviction() {
    let (pod, own) = (worker().scheduled_by("kai-scheduler"), json!({GRACE_PERIOD: "5m"}));
    assert_eq!(stamp(&[cluster(own.clone())], &pod).annotation(GRACE_PERIOD), Some("5m"));
    let paused = stamp(&[cluster(json!({}))], &pod).pod;
    assert_eq!(stamp(&[cluster(own.clone())], &paused).annotation(GRACE_PERIOD), Some("5m"));
    assert!(stamp(&[cluster(json!({}))], &pod.with("annotations", own)).patch.is_empty());
}

#[test]
fn any_worker_group_name_gives_a_legal_sub_group_of_its_own() {
    let names = ["gpu", "GPU", "a_b", "a.b", "a-b", "headgroup", &"X".repeat(63), "1"];
    let objects = [on_kai(names.iter().map(|name| json!({"groupName": name, "replicas": 1})).collect())];
    let group = group_for(&objects, &head()).0;
    let listed: Vec<&str> =
        group["spec"]["subGroups"].as_array().unwrap().iter().map(|sub| sub["name"].as_str().unwrap()).collect();
    assert_eq!(listed.len(), names.len() + 1);
    for name in names {
        let stamped = stamp(&objects, &pod("worker", name));
        let label = stamped.label(SUB_GROUP).unwrap();
        assert!(listed.contains(&label) && label.len() <= 63 && !label.starts_with('-'), "{label}");
        assert!(
            label.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-'),
            "{label}"
        );
    }
}

#[test]
fn the_group_has_what_kais_grouper_would_have_read() {
    let placement = |kind: &str, level: &str| json!({"kai.scheduler/topology": "t", format!("kai.scheduler/topology-{kind}-placement"): level});
    let template = json!({"metadata": {"annotations": placement("required", "rack"), "labels": {KAI_QUEUE: "loses", "kai.scheduler/node-pool": "p"}}});
    let labels = json!({KAI_QUEUE: "team", "priorityClassName": "build", "kai.scheduler/preemptibility": "non-preemptible", "pool": "x"});
    let times = json!({"kai.scheduler/preemption-delay": "5 minutes", "kai.scheduler/staleness-grace-period": "soon"});
    let cluster = on_kai(json!([{"groupName": "g", "replicas": 2, "template": template}, {"groupName": "idle"}]))
        .merged(json!({"metadata": {"labels": labels, "annotations": placement("preferred", "zone").merged(times)}}));
    let (group, warnings) = group_for(&[cluster], &head());
    let spec = json!({
        "minMember": 3, "queue": "team", "priorityClassName": "build", "preemptibility": "non-preemptible", "preemptionDelay": "300s", "stalenessGracePeriod": "-1s",
        "topologyConstraint": {"topology": "t", "preferredTopologyLevel": "zone"},
        "subGroups": [
            {"name": "g", "minMember": 2, "topologyConstraint": {"topology": "t", "requiredTopologyLevel": "rack"}},
            {"name": "headgroup", "minMember": 1},
            {"name": "idle", "minMember": 0},
        ],
    });
    assert_eq!(group["spec"], spec);
    assert_eq!(["kai.scheduler/node-pool", "pool"].map(|key| &group["metadata"]["labels"][key]), ["p", "x"]);
    assert!(warnings.concat().contains("staleness-grace-period of RayCluster/c must be a duration"), "{warnings:?}");

    let plain = |labels: Value| {
        group_for(&[on_kai(json!([])).merged(json!({"metadata": {"labels": labels}}))], &head()).0["spec"].take()
    };
    assert_eq!(["queue", "priorityClassName"].map(|field| plain(json!({}))[field].take()), ["default-queue", "train"]);
    assert_eq!(plain(json!({"project": "a", "kai.scheduler/node-pool": "b"}))["queue"], "a-b");
}

#[test]
fn every_member_is_in_a_listed_sub_group_and_a_smaller_size_is_shared_out_in_whole_replicas() {
    let objects = [on_kai(json!([{"groupName": "g", "replicas": 3, "numOfHosts": 2}]))];
    let nameless = worker().merged(json!({"metadata": {"labels": {"ray.io/group": null}}}));
    let pods = [nameless, pod("worker", "removed")].map(|pod| stamp(&objects, &pod).pod);
    assert_eq!(
        json!(size_with(&objects, &pods, None).unwrap().tasks),
        json!({"headgroup": 1, "g": 5, "default": 1, "removed": 0})
    );

    let smaller = objects[0].clone().with("annotations", json!({"kai.scheduler/batch-min-member": "4"}));
    assert_eq!(json!(size_with(&[smaller], &[], None).unwrap().tasks), json!({"headgroup": 1, "g": 4}));

    let order = |index: &str| {
        let labels = json!({"ray.io/worker-group-replica-name": "r", "ray.io/worker-group-replica-index": index});
        let stamped = stamp(&objects, &worker().merged(json!({"metadata": {"labels": labels}})));
        stamped.label("kai.scheduler/task-priority").unwrap().parse::<u32>().unwrap()
    };
    assert!(order("2") > order("10"));
}

#[test]
fn a_wrappers_labels_count_and_the_longest_duration_stays_one_that_go_reads() {
    let wrapper =
        object("workload.codeflare.dev/v1beta2", "AppWrapper", "w").with("labels", json!({KAI_QUEUE: "team"}));
    let never = json!({"kai.scheduler/staleness-grace-period": "2562047h47m16.854775807s"});
    let spec =
        group_for(&[on_kai(json!([])).with("annotations", never).owned_by(&wrapper), wrapper], &head()).0["spec"]
            .take();
    assert_eq!([&spec["queue"], &spec["stalenessGracePeriod"]], ["team", "9000000000s"]);
}

#[test]
fn no_pod_leaves_a_policys_queue_by_naming_a_missing_group_or_in_silence() {
    let objects = [cluster(json!({})), policy("p", json!({"kai": {"schedule": "Always", "queue": "q"}}))];
    let own = worker().with("annotations", json!({"pod-group-name": "gone", "kai.scheduler/skip-podgrouper": "true"}));
    assert_eq!(outcome(&objects, &own)[0], "kai-scheduler");

    let kais = object("scheduling.run.ai/v2alpha2", "PodGroup", "pg-c").merged(json!({"spec": {"queue": "earlier"}}));
    let running = worker()
        .scheduled_by("kai-scheduler")
        .with("uid", json!("u"))
        .with("annotations", json!({"pod-group-name": "pg-c"}));
    let warnings = group_for(&[&objects[..], &[kais]].concat(), &running).1;
    assert!(
        warnings.concat().contains("it says the queue q, but KAI makes its group, in the queue earlier"),
        "{warnings:?}"
    );
}
