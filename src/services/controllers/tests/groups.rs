use super::*;
use crate::services::controllers::work_queue::{Requeue, WorkQueue};

fn gang(name: &str, workers: u32) -> Value {
    let metadata = json!({"name": name, "generation": workers, "labels": {"ray.io/scheduler-name": "volcano"}});
    let spec = json!({"headGroupSpec": {}, "workerGroupSpecs": [{"groupName": "g", "replicas": workers}]});
    json!({"apiVersion": "ray.io/v1", "metadata": metadata, "spec": spec})
}

fn worker(cluster: &str, number: u32, group: &str) -> Value {
    let labels = json!({"ray.io/cluster": cluster, "ray.io/group": "g"});
    let annotations = json!({"scheduling.k8s.io/group-name": group, "volcano.sh/task-spec": "g"});
    json!({"metadata": {"name": format!("{cluster}-{number}"), "labels": labels, "annotations": annotations}})
}

/// With one pod that waits.
fn put_gang(cluster: &mut Cluster, name: &str) {
    cluster.put(CLUSTERS, gang(name, 2));
    cluster.put(PODS, worker(name, 0, &format!("podgroup-uid-{name}")));
}

async fn start(names: &[&str], fault: Option<Fault>) -> Scene {
    let mut cluster = Cluster { fault, ..Cluster::default() };
    names.iter().for_each(|name| put_gang(&mut cluster, name));
    Scene::start(cluster).await
}

fn min_member(cluster: &Cluster, name: &str) -> Option<u64> {
    cluster.get(GROUPS, &format!("podgroup-uid-{name}"))?["spec"]["minMember"].as_u64()
}

#[tokio::test(start_paused = true)]
async fn a_group_is_made_for_its_first_pod_follows_the_spec_and_goes_once_it_has_been_idle() {
    let scene = start(&[], None).await;
    scene.cluster.lock().put(CLUSTERS, gang("c", 2));
    assert_eq!(min_member(&*scene.after(20).await, "c"), None);
    put_gang(&mut scene.cluster.lock(), "c");
    assert_eq!(min_member(&*scene.after(2).await, "c"), Some(3));
    scene.cluster.lock().put(CLUSTERS, gang("c", 4));
    scene.after(2).await.remove(PODS, "c-0");
    assert_eq!(min_member(&*scene.after(590).await, "c"), Some(5));
    assert_eq!(min_member(&*scene.after(20).await, "c"), None);
    assert_eq!(min_member(&*scene.after(60).await, "c"), None);
    assert_eq!(["POST", "PATCH", "DELETE"].map(|method| scene.times_of(method, "podgroups").len()), [1, 1, 1]);
}

#[tokio::test(start_paused = true)]
async fn an_idle_group_below_its_clusters_size_keeps_its_floor_and_reserves_nothing() {
    let sized = |workers: u32| {
        let mut cluster = gang("c", workers);
        let container = json!({"resources": {"requests": {"cpu": "1"}}});
        cluster["spec"]["workerGroupSpecs"][0]["template"] = json!({"spec": {"containers": [container]}});
        cluster
    };
    let reserves =
        |cluster: &Cluster| cluster.get(GROUPS, "podgroup-uid-c").unwrap()["spec"]["minResources"].is_object();
    let mut pod = worker("c", 0, "podgroup-uid-c");
    pod["spec"] = json!({"containers": [{"resources": {"requests": {"cpu": "1"}}}]});
    let scene = start(&[], None).await;
    scene.cluster.lock().put(CLUSTERS, sized(2));
    scene.cluster.lock().put(PODS, pod.clone());
    let mut running = pod.clone();
    running["spec"]["nodeName"] = "n".into();
    scene.after(2).await.put(PODS, running);
    scene.after(2).await.put(CLUSTERS, sized(6));
    scene.after(2).await.remove(PODS, "c-0");
    assert!(reserves(&*scene.after(590).await));
    assert!(!reserves(&*scene.after(20).await));
    assert_eq!(min_member(&*scene.after(3600).await, "c"), Some(3));
    scene.cluster.lock().fault = Some(|line, _| line.contains("runtimeclasses").then(|| Answer::status(500)));
    let mut unreadable = sized(7);
    unreadable["spec"]["workerGroupSpecs"][0]["template"]["spec"]["runtimeClassName"] = "gpu".into();
    scene.after(600).await.put(CLUSTERS, unreadable);
    assert_eq!(min_member(&*scene.after(60).await, "c"), Some(3), "a failed look-up must not cost the floor");
    scene.cluster.lock().put(CLUSTERS, sized(6));
    drop(scene.after(60).await);

    let stored = |cluster: &Cluster| cluster.get(GROUPS, "podgroup-uid-c").unwrap().clone();
    let mut enqueued = stored(&scene.cluster.lock());
    enqueued["status"] = json!({"phase": "Inqueue"});
    scene.cluster.lock().put(GROUPS, enqueued);
    scene.after(2).await.put(PODS, pod);
    assert!(reserves(&*scene.after(2).await));
    assert_eq!(stored(&scene.cluster.lock())["status"]["phase"], "Pending", "it must wait its turn");
    assert_eq!(min_member(&scene.cluster.lock(), "c"), Some(3));
    scene.cluster.lock().remove(PODS, "c-0");
    scene.cluster.lock().put(CLUSTERS, sized(2));
    assert_eq!(min_member(&*scene.after(610).await, "c"), None);
}

#[tokio::test(start_paused = true)]
async fn kuberays_group_is_resized_only_if_it_stays_wrong_and_then_only_once() {
    let kuberays = |members: u32| {
        let owner = json!({"apiVersion": "ray.io/v1", "kind": "RayCluster", "name": "c", "uid": "uid-c"});
        json!({"metadata": {"name": "ray-c-pg", "ownerReferences": [owner]}, "spec": {"minMember": members}})
    };
    let mut cluster = Cluster::default();
    cluster.put(CLUSTERS, gang("c", 2));
    cluster.put(PODS, worker("c", 0, "ray-c-pg"));
    cluster.put(GROUPS, kuberays(9));
    let scene = Scene::start(cluster).await;
    scene.after(5).await.put(GROUPS, kuberays(3));
    scene.after(60).await.put(CLUSTERS, gang("c", 1));
    assert_eq!(scene.times_of("PATCH", "podgroups"), []);
    assert_eq!(scene.after(15).await.get(GROUPS, "ray-c-pg").unwrap()["spec"]["minMember"], 2);
    scene.cluster.lock().put(GROUPS, kuberays(3));
    drop(scene.after(600).await);
    assert_eq!(scene.times_of("PATCH", "podgroups").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_write_that_fails_is_tried_again_ever_more_slowly_until_it_works() {
    let scene = start(
        &["c"],
        Some(|line, _| (line.starts_with("POST") && line.contains("podgroups")).then(|| Answer::status(500))),
    )
    .await;
    scene.after(30).await.fault = None;
    let tries = scene.times_of("POST", "podgroups");
    let pauses: Vec<u64> = tries.windows(2).map(|pair| (pair[1] - pair[0]).as_secs()).collect();
    assert_eq!(pauses, [0, 0, 1, 2, 4, 8, 8]);
    assert_eq!(min_member(&*scene.after(9).await, "c"), Some(3));
}

#[tokio::test(start_paused = true)]
async fn one_slow_call_delays_one_gang() {
    let scene = start(
        &["slow"],
        Some(|_, body| (body["metadata"]["name"] == "podgroup-uid-slow").then(|| Answer::status(500).lasting(14))),
    )
    .await;
    put_gang(&mut *scene.after(2).await, "c");
    assert_eq!(min_member(&*scene.after(2).await, "c"), Some(3));
    assert_eq!(scene.times_of("POST", "podgroups").len(), 2, "the slow call is still under way");
}

#[tokio::test(start_paused = true)]
async fn a_new_gang_goes_before_the_backlog_of_a_new_leader() {
    let names: Vec<String> = (0..600).map(|number| format!("a{number}")).collect();
    let scene = start(&names.iter().map(String::as_str).collect::<Vec<_>>(), None).await;
    put_gang(&mut *scene.after(1).await, "c");
    assert_eq!(min_member(&*scene.after(2).await, "c"), Some(3));
    assert!(scene.times_of("POST", "podgroups").len() < 500);
}

#[tokio::test(start_paused = true)]
async fn a_new_gang_gets_its_group_while_the_pods_are_listed_and_no_running_gang_is_touched() {
    let mut cluster = Cluster::default();
    put_gang(&mut cluster, "old");
    let mut scene = Scene::start(cluster).await;
    assert_eq!(min_member(&*scene.after(2).await, "old"), Some(3));
    scene.stop();
    scene.cluster.lock().fault = Some(|line, _| {
        (line.contains("v1/pods?") && line.contains("limit=250")).then(|| Answer::status(500).after(50))
    });
    scene.lead(gang::formats().next().unwrap()).await;
    scene.after(1).await.put(CLUSTERS, gang("old", 1));
    put_gang(&mut scene.cluster.lock(), "new");
    assert_eq!(min_member(&*scene.after(3).await, "new"), Some(3));
    assert_eq!(min_member(&scene.cluster.lock(), "old"), Some(3));
    scene.cluster.lock().fault = None;
    assert_eq!(min_member(&*scene.after(60).await, "old"), Some(2));
}

#[tokio::test(start_paused = true)]
async fn neither_a_failing_key_nor_the_backlog_is_overrun_by_news() {
    let (mut queue, keys) = WorkQueue::new(|_| "");
    keys.add("busy");
    let key = queue.next().await;
    keys.add(key);
    let failed = Instant::now();
    queue.finish(key, Requeue::WithBackoff);
    keys.add_to_backlog("old");
    assert_eq!([queue.next().await, queue.next().await], ["old", "busy"]);
    assert!(failed.elapsed() >= Duration::from_millis(250));

    let (mut queue, keys) = WorkQueue::new(|_| "");
    (1..20).for_each(|key| keys.add(key));
    let mut order = Vec::new();
    while !order.contains(&0) {
        order.push(queue.next().await);
        queue.finish(order[order.len() - 1], Requeue::Never);
        keys.add_to_backlog(0);
    }
    assert_eq!(order.len(), 9);
}

#[tokio::test(start_paused = true)]
async fn a_namespace_with_many_changes_leaves_workers_for_the_others() {
    let (mut queue, keys) = WorkQueue::new(|(namespace, _): &(&str, u32)| namespace);
    (0..100).for_each(|number| keys.add(("noisy", number)));
    while tokio::time::timeout(Duration::from_secs(1), queue.next()).await.is_ok() {}
    keys.add(("quiet", 0));
    assert_eq!(tokio::time::timeout(Duration::from_secs(1), queue.next()).await, Ok(("quiet", 0)));
}

#[tokio::test(start_paused = true)]
async fn the_namespaces_take_turns_in_the_backlog_too() {
    let (mut queue, keys) = WorkQueue::new(|(namespace, _): &(&str, u32)| namespace);
    (0..100).for_each(|number| keys.add_to_backlog(("a-noisy", number)));
    keys.add_to_backlog(("quiet", 0));
    assert_eq!([queue.next().await, queue.next().await], [("a-noisy", 0), ("quiet", 0)]);
}
