use super::*;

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
    assert_eq!(stamp(&objects, &worker()).annotations(), json!({}));
    assert_eq!(outcome(&objects, &pod("redis-cleanup", "headgroup")), json!([null, null]));
    assert_eq!(outcome(&objects, &worker().scheduled_by("other")), json!(["other", null]));
    let never = policy("p", json!({"kai": {"schedule": "Never"}}));
    assert_eq!(outcome(&[&objects[..], &[never]].concat(), &worker()), json!([null, null]));
}

#[test]
fn a_policys_queue_wins_on_the_pod_and_says_where_kai_will_overrule_it() {
    let spec =
        json!({"kai": {"schedule": "Always", "queue": "q"}, "labels": {"copy": [{"keys": ["*"], "overwrite": true}]}});
    let objects = [cluster(json!({})).with("labels", json!({KAI_QUEUE: "tenants"})), policy("p", spec)];
    let pod = worker().merged(json!({"metadata": {"labels": {KAI_QUEUE: "own"}}}));
    assert_eq!(outcome(&objects, &pod), json!(["kai-scheduler", "q"]));
    assert!(group_for(&objects, &pod).1[0].contains("it says the queue q, but KAI takes the queue tenants"));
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
