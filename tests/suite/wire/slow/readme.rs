//! The output that the README shows.

use crate::{
    manual::{blocks, read},
    prelude::*,
    testbed::read_yaml,
};

const TEAM: &str = "example.com/team";

fn example(file: &str) -> Value {
    read_yaml(&root().join("examples").join(file)).remove(0)
}

fn squeezed(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The arguments of the command that starts like this, and the output below it.
fn shown(start: &str) -> (String, String) {
    let page = read("README.md");
    let (_, rest) = blocks(&page, "console")[0].split_once(&format!("$ {start} ")).unwrap();
    let (arguments, output) = rest.split("\n$ ").next().unwrap().split_once('\n').unwrap();
    (arguments.to_owned(), squeezed(output))
}

fn charge_to_vision(plane: &Plane) {
    plane.patch(&namespace("default"), json!({}).label(TEAM, "vision")).ok();
    plane.enact(&example("policies/chargeback.yaml"));
}

/// The pods that KubeRay makes for a cluster with one group of two workers.
fn pods_of(cluster: &Value) -> [Value; 3] {
    let group = &cluster["spec"]["workerGroupSpecs"][0];
    let worker = node(cluster, "worker", group["groupName"].as_str().unwrap()).spec(group["template"]["spec"].clone());
    [head(cluster).spec(cluster["spec"]["headGroupSpec"]["template"]["spec"].clone()), worker.clone(), worker]
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn the_worker_is_stamped_and_counted_as_shown() {
    // Not shared, because it labels the Namespace `default`.
    let plane = Plane::unshared(Schemas::Small, &[]);
    let _server = plane.webhook(&[]);
    charge_to_vision(&plane);

    let page = read("README.md");
    let block = blocks(&page, "yaml")[0];
    let middle = block.lines().next().unwrap().rfind('#').unwrap();
    let (left, right): (Vec<_>, Vec<_>) = block.lines().map(|line| line.split_at(middle)).unzip();
    let job = ray_job("train").annotation("prometheus.io/scrape", "true").label("ray.io/scheduler-name", "volcano");
    let parent = plane.create(&gang("train-x").owned_by(&plane.create(&job)));
    let parse = |lines: Vec<&str>| -> Value {
        let text = lines.join("\n").replace("<uid>", parent["metadata"]["uid"].as_str().unwrap());
        serde_saphyr::from_str(&text).unwrap()
    };
    let stamped = plane.create(&worker(&parent).merged(parse(left)));
    assert_eq!(stamped.clone().merged(parse(right)), stamped);

    for pod in pods_of(&plane.create(&example("tasks/gpu-cluster.yaml"))) {
        plane.create(&placed(pod));
    }
    let (arguments, output) = shown("kubectl raystamp");
    let printed = plane.raystamp(&arguments.split(' ').collect::<Vec<_>>()).ok();
    assert_eq!(squeezed(&printed), output);
}

#[test]
#[ignore = "needs kube-apiserver, etcd, helm and kubectl: run scripts/test"]
fn the_stuck_cluster_gets_the_event_that_is_shown() {
    let plane = Plane::start();
    let _server = plane.webhook(&[]);
    plane.set_status(&plane.create(&object("v1", "Node", "n")), json!({"allocatable": {"cpu": "8", "memory": "8Gi"}}));
    let queue = plane.create(&queue("demo").spec(json!({"capability": {"cpu": "200m"}})));
    plane.set_status(&queue, json!({"state": "Open"}));
    let cluster = plane.create(&example("tasks/volcano-gang.yaml"));
    let waits = json!([{"name": "wait-gcs-ready", "image": "ray", "resources": {"requests": {"cpu": "200m"}}}]);
    for pod in pods_of(&cluster) {
        // As KubeRay adds it to each worker.
        let is_worker = pod.label_at("ray.io/node-type") == Some("worker");
        plane.create(&if is_worker { pod.spec(json!({"initContainers": waits})) } else { pod });
    }

    let (arguments, output) = shown("kubectl describe");
    let described = || {
        let text = plane.kubectl(&[vec!["describe"], arguments.split(' ').collect()].concat()).ok();
        // The README leaves out the event's age and source.
        let cells: Vec<&str> = text.lines().find(|line| line.contains(" [queue_"))?.split_whitespace().collect();
        let message = cells.iter().position(|cell| cell.starts_with('['))?;
        Some([&cells[..2], &cells[message..]].concat().join(" "))
    };
    until("the event", || {
        std::thread::sleep(std::time::Duration::from_secs(1));
        described().is_some()
    });
    assert_eq!(described(), Some(output));
}
