//! Why a workload waits, from statuses and events as Volcano, Kueue and KubeRay write them.

use crate::prelude::*;

const OVERUSED: &str = "resource in cluster is overused: overused cpu";
const OVER_QUOTA: &str = "queue resource quota insufficient: insufficient cpu";

struct Scene(Plane);

impl Scene {
    /// A head and two workers of one CPU each, in a queue of the same name. Returns the pods.
    fn gang(&self, name: &str, queue_spec: Value) -> (Value, [Value; 3]) {
        let plane = &self.0;
        plane.create(&queue(name).spec(queue_spec));
        let cluster = plane.create(&gang(name).label("volcano.sh/queue-name", name));
        let pods = [head(&cluster), worker(&cluster), worker(&cluster)].map(|pod| plane.create(&pod));
        (plane.await_stored(&group_of(&cluster)), pods)
    }

    fn event(&self, about: &Value, severity: &str, reason: &str, message: &str) {
        let metadata = &about["metadata"];
        let involved =
            json!({"kind": about["kind"], "name": metadata["name"], "namespace": "default", "uid": metadata["uid"]});
        let event = json!({"apiVersion": "v1", "kind": "Event", "metadata": {"generateName": "e-"}, "involvedObject": involved});
        self.0.create(&event.merged(json!({"type": severity, "reason": reason, "message": message})));
    }

    fn complain(&self, group: &Value, pod: &Value, message: &str) {
        self.0.patch(group, json!({"status": {"phase": "Inqueue"}})).ok();
        let condition =
            json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message});
        self.0.set_status(pod, json!({"conditions": [condition]}));
    }

    fn pending(&self, target: &str) -> Value {
        serde_json::from_str::<Value>(&self.0.raystamp(&["explain", target, "-o", "json"]).ok()).unwrap()["pending"]
            .take()
    }

    /// Also with the events gone, when it may only become `unknown`.
    #[track_caller]
    fn assert_waits(&self, target: &str, reason: &str, cause: &str) {
        let pending = self.pending(target);
        assert!(pending["reason"] == reason && pending["cause"].as_str().unwrap().contains(cause), "{pending}");
        self.0.call("DELETE", "/api/v1/namespaces/default/events", &Value::Null).ok();
        let later = self.pending(target);
        assert!(later["reason"] == reason || later["reason"] == "unknown", "{later}");
    }
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn an_object_with_no_pods_is_explained() {
    let scene = Scene(Plane::start());
    let plane = &scene.0;
    plane.install(&["failurePolicy=Ignore"]);
    plane.install_crds(&[("kueue.x-k8s.io/v1beta2", "Workload")]);
    let suspended = |name: &str| ray_job(name).spec(json!({"suspend": true, "shutdownAfterJobFinishes": true}));
    plane.create(&suspended("paused"));
    scene.assert_waits("rayjob/paused", "suspended", "RayJob/paused is suspended");

    let held = plane.create(&suspended("held").label("kueue.x-k8s.io/queue-name", "team"));
    let workload = object("kueue.x-k8s.io/v1beta2", "Workload", "rayjob-held-1a2b3");
    let workload = plane.create(&workload.label("kueue.x-k8s.io/job-uid", held["metadata"]["uid"].as_str().unwrap()));
    let message =
        "couldn't assign flavors to pod set head: insufficient unused quota for cpu in flavor default, 1 more needed";
    plane.set_status(
        &workload,
        json!({"conditions": [{"type": "QuotaReserved", "status": "False", "reason": "Pending", "message": message}]}),
    );
    scene.assert_waits("rayjob/held", "kueue", &format!("Workload rayjob-held-1a2b3: {message}"));

    let child = plane.create(&cluster("limited-x").owned_by(&plane.create(&ray_job("limited"))));
    scene.event(
        &child,
        "Warning",
        "FailedToCreateHeadPod",
        "pods \"limited-x-head\" is forbidden: exceeded quota: compute",
    );
    scene.assert_waits("rayjob/limited", "members_missing", "exceeded quota: compute");
    plane.create(&placed(head(&child)));
    assert_eq!(scene.pending("rayjob/limited"), Value::Null);
    plane.create(&worker(&child).spec(json!({"schedulerName": "misspelt"})));
    scene.assert_waits("rayjob/limited", "unknown", "its scheduler has not scheduled it");
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn each_cause_in_volcano_is_named() {
    let scene = Scene(Plane::start());
    let plane = &scene.0;
    let _server = plane.webhook(&[]);
    let add_node = |name: &str, cpu: &str| {
        let node = plane.create(&object("v1", "Node", name));
        plane.patch(&node, json!({"spec": {"taints": null}})).ok();
        plane.set_status(&node, json!({"allocatable": {"cpu": cpu, "memory": "64Gi"}}));
    };
    add_node("tiny", "500m");
    let (group, pods) = scene.gang("small", json!({}));
    scene.event(&group, "Normal", "Unschedulable", OVERUSED);
    scene.assert_waits("raycluster/small", "cluster_full", "needs cpu 3, and the nodes have 500m in all");
    scene.complain(&group, &pods[1], "0/1 nodes are unavailable: 1 Insufficient cpu.");
    scene.assert_waits(
        "raycluster/small",
        "no_node_fits",
        "it asks for cpu 1, and the largest node that is open to it has 500m",
    );
    add_node("large", "8");
    scene.assert_waits(pods[0].name(), "cluster_full", "asks for cpu 1, which no node has free");
    scene.complain(&group, &pods[1], "0/2 nodes are unavailable: 2 node(s) didn't match Pod's node affinity/selector.");
    scene.assert_waits("raycluster/small", "no_node_fits", "affinity/selector");

    scene.complain(&group, &pods[1], "0/2 nodes are unavailable: 2 pod has unbound immediate PersistentVolumeClaims.");
    scene.assert_waits("raycluster/small", "unknown", "not scheduled");

    let (group, _) = scene.gang("busy", json!({}));
    // As in a group that Volcano makes.
    plane.patch(&group, json!({"metadata": {"labels": {"app.kubernetes.io/managed-by": "another"}}, "spec": {"minResources": {"count/pods": "3"}}})).ok();
    scene.assert_waits("raycluster/busy", "unknown", "has not let the group into its queue");
    // A queue with no capability is as large as the nodes.
    for said in [OVERUSED, OVER_QUOTA] {
        scene.event(&group, "Normal", "Unschedulable", said);
        scene.assert_waits("raycluster/busy", "cluster_full", "needs cpu 3, and the nodes have 8500m in all");
    }

    let (group, pods) = scene.gang("capped", json!({"capability": {"cpu": "4"}}));
    plane.set_status(&queue("capped"), json!({"state": "Open", "allocated": {"cpu": "2"}}));
    scene.event(&group, "Normal", "Unschedulable", OVER_QUOTA);
    scene.assert_waits(
        "raycluster/capped",
        "queue_quota",
        "short of cpu: the gang needs 3, and 2 of the queue's 4 is in use",
    );
    let printed = plane.raystamp(&["explain", "raycluster/capped"]).ok();
    let lines: Vec<_> = printed.lines().collect();
    assert!(
        lines[0].starts_with("Pending: ") && lines[1].starts_with("Fix: ") && printed.contains("2 pods ("),
        "{printed}"
    );
    let resources = ["pods", "events", "rayclusters", "podgroups"];
    let tenant = plane.tenant(&json!([{"apiGroups": ["", "ray.io", "scheduling.volcano.sh"], "resources": resources, "verbs": ["list", "get"]}]));
    let as_tenant = || raystamp(&["explain", "raycluster/capped", "--kubeconfig", &tenant]).ok();
    scene.event(&group, "Normal", "Unschedulable", OVER_QUOTA);
    assert!(as_tenant().starts_with("Pending: either its queue's capability or the nodes have too little room"));
    plane.delete(&pods[2]);
    scene.assert_waits("raycluster/capped", "members_missing", "2 of the 3 pods");
    plane.set_status(&queue("capped"), json!({"state": "Closed"}));
    let (other, _) = scene.gang("other", json!({}));
    scene.event(&other, "Normal", "Unschedulable", OVERUSED);
    plane.set_status(&queue("other"), json!({"state": "Closed"}));
    until("a tenant to hear of it", || {
        let printed = raystamp(&["explain", "raycluster/other", "--kubeconfig", &tenant]).ok();
        printed.lines().next().unwrap().ends_with("other is Closed\" [unknown]")
    });
    scene.assert_waits("raycluster/capped", "queue_closed", "capped is Closed");

    let (group, pods) = scene.gang("grown", json!({}));
    plane.patch(&group, json!({"status": {"phase": "Running"}})).ok();
    plane.set_status(&queue("grown"), json!({"state": "Open", "allocated": {"cpu": "8"}}));
    plane.bind(&pods[0]);
    scene.assert_waits("raycluster/grown", "cluster_full", "its queue uses 8 of the nodes' 8500m");

    plane.create(&queue("child").spec(json!({"parent": "busy"})));
    for (name, reason) in [("busy", "queue_not_leaf"), ("typo", "queue_missing")] {
        let cluster = plane.create(&gang(&format!("in-{name}")).label("volcano.sh/queue-name", name));
        scene.assert_waits(&format!("raycluster/in-{name}"), reason, name);
        scene.assert_waits(plane.create(&head(&cluster)).name(), reason, name);
    }
    let plain = plane.create(&cluster("plain"));
    scene.assert_waits(
        plane.create(&head(&plain).on_volcano().annotation(GROUP_NAME, "mine")).name(),
        "group_missing",
        "mine",
    );
    let gated = plane.create(&head(&plain).spec(json!({"schedulingGates": [{"name": "example.com/wait"}]})));
    scene.assert_waits(gated.name(), "gated", "example.com/wait");
}
