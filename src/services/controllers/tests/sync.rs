use super::*;

const PODS: &str = "core/pods";

fn owned_by(owner: &str) -> Value {
    json!({"metadata": {"name": "c", "annotations": {"owner": owner}}})
}

async fn start(pods: usize) -> Scene {
    let mut cluster = Cluster::default();
    cluster.put("raystamp.io/raypodpolicies", json!({"metadata": {"name": "p"}, "spec": {"sync": true}}));
    cluster.put(CLUSTERS, owned_by("ann"));
    (0..pods).for_each(|number| drop(cluster.put(PODS, pod(&format!("p{number}")))));
    Scene::start(cluster).await
}

fn owner(cluster: &Cluster) -> Value {
    cluster.get(PODS, "p0").unwrap()["metadata"]["annotations"]["owner"].take()
}

#[tokio::test(start_paused = true)]
async fn each_pod_is_written_once_for_each_change_and_at_an_even_pace() {
    let scene = start(61).await;
    assert_eq!(owner(&*scene.after(20).await), "ann");
    let writes = scene.times_of("PATCH", "pods");
    assert_eq!((writes.len(), (writes[60] - writes[0]).as_secs()), (61, 2));
    scene.cluster.lock().put(CLUSTERS, owned_by("bob"));
    assert_eq!(owner(&*scene.after(20).await), "bob");
    assert_eq!(scene.times_of("PATCH", "pods").len(), 122);
}

#[tokio::test(start_paused = true)]
async fn sync_pauses_for_five_minutes_when_its_writes_keep_being_undone() {
    let scene = start(1).await;
    for _ in 0..10 {
        scene.after(5).await.put(PODS, pod("p0"));
    }
    assert_eq!(owner(&*scene.after(200).await), Value::Null);
    assert_eq!(scene.times_of("PATCH", "pods").len(), 3);
    assert_eq!(owner(&*scene.after(100).await), "ann");
}

fn pod(name: &str) -> Value {
    let owner = json!({"apiVersion": "ray.io/v1", "kind": "RayCluster", "name": "c", "uid": "uid-c"});
    json!({"metadata": {"name": name, "labels": {"ray.io/cluster": "c"}, "ownerReferences": [owner]}, "spec": {}})
}
