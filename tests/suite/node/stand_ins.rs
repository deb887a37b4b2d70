//! What KubeRay, Volcano, KAI, Kueue and LeaderWorkerSet do to the objects of the task pages. Queues count only CPU.
//! A write that fails is tried again on the next pass.

use std::{sync::mpsc, thread, time::Duration};

use crate::{
    prelude::*,
    states::condition,
    testbed::{
        api::{Api, path},
        schedulers::Scheduler,
    },
};

const PAUSE: Duration = Duration::from_secs(1);
const KUEUE: &str = "kueue.x-k8s.io/v1beta2";
const LWS: &str = "leaderworkerset.x-k8s.io/v1";

/// The kinds that the pages use, two GPUs, and the rule that from-kyverno.md replaces.
pub fn install(api: &Api) {
    api.install_crds(&[
        ("scheduling.run.ai/v2", "Queue"),
        ("scheduling.run.ai/v2alpha2", "PodGroup"),
        (KUEUE, "ResourceFlavor"),
        (KUEUE, "ClusterQueue"),
        (KUEUE, "LocalQueue"),
        (KUEUE, "Workload"),
        (LWS, "LeaderWorkerSet"),
        ("monitoring.coreos.com/v1", "PrometheusRule"),
        ("monitoring.coreos.com/v1", "ServiceMonitor"),
        ("kyverno.io/v1", "ClusterPolicy"),
    ]);
    api.set_status(&object("v1", "Node", "node"), json!({"capacity": {"nvidia.com/gpu": "2"}}));
    api.create(&object("kyverno.io/v1", "ClusterPolicy", "ray-team-label"));
}

pub fn run_during(api: &Api, action: impl FnOnce()) {
    thread::scope(|scope| {
        // Dropping the sender ends the loop, also when `action` panics.
        let (_running, ended) = mpsc::channel::<()>();
        scope.spawn(move || {
            while ended.recv_timeout(PAUSE) == Err(mpsc::RecvTimeoutError::Timeout) {
                reconcile(api);
            }
        });
        action();
    });
}

fn reconcile(api: &Api) {
    let all = |path: &str| items(&api.call("GET", path, &Value::Null).ok()["items"]).to_vec();
    // The cluster in `default` belongs to the other tests.
    for cluster in all("/apis/ray.io/v1/rayclusters?fieldSelector=metadata.namespace!%3Ddefault") {
        if cluster["spec"]["suspend"] == true {
            kueue(api, &cluster);
            continue;
        }
        let mut pods = api.list(&head(&cluster));
        pods.retain(|pod| pod.label_at("ray.io/cluster") == Some(cluster.name()));
        kuberay(api, &cluster, &pods);
        Scheduler::BOTH.into_iter().for_each(|scheduler| schedule(api, scheduler, &cluster, &pods));
    }
    all(&format!("/apis/{LWS}/leaderworkersets")).iter().for_each(|set| leader_worker_set(api, set));
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn millicores(quantity: &Value) -> u64 {
    let text = quantity.as_str().unwrap();
    text.strip_suffix('m').map_or_else(|| text.parse::<u64>().unwrap() * 1000, |millis| millis.parse().unwrap())
}

fn cpu_of(pod: &Value) -> u64 {
    let containers = ["containers", "initContainers"].map(|list| &pod["spec"][list][0]["resources"]["requests"]["cpu"]);
    containers.into_iter().filter(|cpu| !cpu.is_null()).map(millicores).max().unwrap()
}

fn try_set_status(api: &Api, object: &Value, status: Value) {
    api.call("PATCH", &format!("{}/status", path(object)), &json!({"status": status}));
}

/// The node's stand-in for the Ray image ignores SIGTERM.
fn quick_to_delete(template: &Value) -> Value {
    template.clone().spec(json!({"terminationGracePeriodSeconds": 0}))
}

/// The head, and then the workers.
fn pods_of(cluster: &Value) -> Vec<Value> {
    let pod = |pod: Value, group: &Value, infix: &str| {
        let name = json!({"metadata": {"generateName": format!("{}-{infix}-", cluster.name())}});
        pod.merged(quick_to_delete(&group["template"])).merged(name)
    };
    let workers = items(&cluster["spec"]["workerGroupSpecs"]).iter().flat_map(|group| {
        let name = group["groupName"].as_str().unwrap();
        let worker = pod(node(cluster, "worker", name), group, &format!("{name}-worker"));
        let image = &worker["spec"]["containers"][0]["image"];
        let requests = json!({"requests": {"cpu": "200m"}});
        let waits =
            json!({"name": "wait-gcs-ready", "image": image, "command": ["/busybox", "true"], "resources": requests});
        // Only the schedulers' pages depend on it.
        let is_gang = cluster.label_at("ray.io/scheduler-name").is_some();
        let worker = if is_gang { worker.spec(json!({"initContainers": [waits]})) } else { worker };
        std::iter::repeat_n(worker, group["replicas"].as_u64().unwrap() as usize)
    });
    [pod(head(cluster), &cluster["spec"]["headGroupSpec"], "head")].into_iter().chain(workers).collect()
}

fn kuberay(api: &Api, cluster: &Value, pods: &[Value]) {
    let wanted = pods_of(cluster);
    // Stopping at the first refusal keeps the existing pods a prefix of the wanted ones.
    wanted.iter().skip(pods.len()).all(|pod| api.try_create(pod).code == 201);
    if pods.iter().filter(|pod| pod["status"]["phase"] == "Running").count() == wanted.len() {
        let conditions = [
            condition("HeadPodReady", "True", "HeadPodRunningAndReady", ""),
            condition("RayClusterProvisioned", "True", "AllPodRunningAndReadyFirstTime", ""),
        ];
        try_set_status(api, cluster, json!({"state": "ready", "conditions": conditions}));
    }
}

/// Binds all pods of a PodGroup if its queue has room for them, and otherwise none.
fn schedule(api: &Api, scheduler: Scheduler, cluster: &Value, pods: &[Value]) {
    let group = api.get(&scheduler.group_of(cluster));
    let is_member = |pod: &&Value| {
        pod["spec"]["schedulerName"] == scheduler.name()
            && pod.annotation_at(scheduler.group_key()) == group["metadata"]["name"].as_str()
    };
    let members: Vec<_> = pods.iter().filter(is_member).collect();
    let Some(queue) = group["spec"]["queue"].as_str() else { return };
    let sub_groups = items(&group["spec"]["subGroups"]).iter().filter_map(|part| part["minMember"].as_u64());
    let minimum = group["spec"]["minMember"].as_u64().unwrap_or(0).max(sub_groups.sum());
    let queue = api.get(&scheduler.queue(queue));
    if queue.is_null() || (members.len() as u64) < minimum {
        return;
    }
    let needs: u64 = members.iter().map(|pod| cpu_of(pod)).sum();
    let (limit, status) = match scheduler {
        Scheduler::Volcano => {
            try_set_status(api, &queue, json!({"state": "Open"}));
            let limit = millicores(&queue["spec"]["capability"]["cpu"]);
            (limit, json!({"phase": if needs > limit { "Pending" } else { "Running" }}))
        }
        Scheduler::Kai => {
            let limit = queue["spec"]["resources"]["cpu"]["limit"].as_u64().unwrap();
            (
                limit,
                json!({"schedulingConditions": (needs > limit).then(|| [over_kai_limit(queue.name(), needs, limit)])}),
            )
        }
    };
    api.patch(&group, json!({"status": status}));
    for pod in members.iter().filter(|pod| needs <= limit && pod["spec"]["nodeName"].is_null()) {
        let binding = object("v1", "Binding", pod.name()).merged(json!({"target": {"name": "node"}}));
        api.try_create(&binding.namespace(cluster["metadata"]["namespace"].as_str().unwrap()));
    }
}

/// As KAI 0.17 writes it.
fn over_kai_limit(queue: &str, needs: u64, limit: u64) -> Value {
    let message = format!(
        "{queue} quota has reached the allowable limit of CPU cores. Limit is {} cores, \
         currently 0 cores allocated and workload requested {} cores",
        limit as f64 / 1000.0,
        needs as f64 / 1000.0
    );
    let cpu = |amount: u64| json!({"cpu": format!("{amount}m")});
    let details = json!({
        "name": queue, "podGroupRequestedResources": cpu(needs),
        "queueAllocatedResources": cpu(0), "queueResourceLimits": cpu(limit),
    });
    let reason = json!({"reason": "OverLimit", "message": message, "details": {"queueDetails": details}});
    condition("UnschedulableOnNodePool", "True", "Unschedulable", &format!("OverLimit: {message}."))
        .merged(json!({"reasons": [reason]}))
}

/// Makes a Workload for a suspended cluster, and resumes the cluster once its queue has the quota.
fn kueue(api: &Api, cluster: &Value) {
    let queue_name = cluster.label_at("kueue.x-k8s.io/queue-name").unwrap();
    let workload = object(KUEUE, "Workload", &format!("raycluster-{}", cluster.name()))
        .label("kueue.x-k8s.io/job-uid", cluster["metadata"]["uid"].as_str().unwrap())
        .spec(json!({"queueName": queue_name, "active": true}))
        .owned_by(cluster);
    api.try_create(&workload);
    let local = api.get(&object(KUEUE, "LocalQueue", queue_name).owned_by(cluster));
    let queue = api.get(&object(KUEUE, "ClusterQueue", local["spec"]["clusterQueue"].as_str().unwrap()));
    let flavor = &queue["spec"]["resourceGroups"][0]["flavors"][0];
    if pods_of(cluster).iter().map(cpu_of).sum::<u64>() > millicores(&flavor["resources"][0]["nominalQuota"]) {
        let message = format!(
            "couldn't assign flavors to pod set workers: insufficient quota for cpu in flavor {}",
            flavor["name"].as_str().unwrap()
        );
        try_set_status(
            api,
            &workload,
            json!({"conditions": [condition("QuotaReserved", "False", "Pending", &message)]}),
        );
    } else {
        let conditions = ["QuotaReserved", "Admitted"].map(|kind| condition(kind, "True", kind, ""));
        try_set_status(api, &workload, json!({"conditions": conditions}));
        api.patch(cluster, json!({"spec": {"suspend": false}}));
    }
}

/// A StatefulSet for the leader, and one under the leader's pod for its workers. Kubernetes makes their pods.
fn leader_worker_set(api: &Api, set: &Value) {
    let group = &set["spec"]["leaderWorkerTemplate"];
    let create = |owner: &Value, index: &str, start: u64, replicas: u64| {
        let key = |name| format!("leaderworkerset.sigs.k8s.io/{name}");
        let template =
            quick_to_delete(&group["workerTemplate"]).label(&key("name"), set.name()).label(&key(index), "0");
        api.try_create(&object("apps/v1", "StatefulSet", owner.name()).owned_by(owner).spec(json!({
            "replicas": replicas, "ordinals": {"start": start},
            "selector": {"matchLabels": template["metadata"]["labels"]}, "template": template,
        })));
    };
    create(set, "worker-index", 0, 1);
    let leader = api.get(&object("v1", "Pod", &format!("{}-0", set.name())).owned_by(set));
    if !leader.is_null() {
        create(&leader, "group-index", 1, group["size"].as_u64().unwrap() - 1);
    }
}
