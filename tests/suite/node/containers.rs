//! `explain` and the events, on container states that a real kubelet writes.

use super::Node;
use crate::{prelude::*, states::verdict_in};

pub fn are_explained(node: &Node) {
    let api = &node.api;
    api.create(&namespace("states"));
    let run = |script: &str| json!({"command": ["/busybox", "sh", "-c", script]});
    let secret = json!({"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "absent", "key": "token"}}});
    let probe = json!({"exec": {"command": ["wget", "localhost"]}, "periodSeconds": 1});
    let fills_its_disk = run("/busybox head -c 3000000 /dev/zero > /scratch/file; exec /busybox sleep 600")
        .merged(json!({"volumeMounts": [{"name": "scratch", "mountPath": "/scratch"}]}));
    let cases = [
        ("image", json!({"image": "localhost/absent:test"}), "localhost/absent:test"),
        ("crash", run("echo Error: from the log; exit 3"), "Error: from the log; the container ray"),
        ("not_ready", json!({"readinessProbe": probe}), "wget localhost"),
        ("config", json!({"env": [secret]}), "secret \"absent\" not found"),
        ("evicted", fills_its_disk, "exceeds the limit"),
    ];
    let name_of = |reason: &str| reason.replace('_', "-");
    for (reason, container, _) in &cases {
        let parent = cluster(&name_of(reason)).namespace("states").spec(json!({"workerGroupSpecs": null}));
        let container = json!({"name": "ray", "image": "localhost/pause:test"}).merged(container.clone());
        let volumes = json!([{"name": "scratch", "emptyDir": {"sizeLimit": "1Mi"}}]);
        let spec = json!({"containers": [container], "volumes": volumes, "terminationGracePeriodSeconds": 0});
        let pod = head(&api.create(&parent)).spec(spec);
        until("the namespace's service account", || api.try_create(&pod).code == 201);
    }
    // The kubelet measures a volume once a minute or so.
    node.kubectl("wait -n states pod -l ray.io/cluster=evicted --for=jsonpath={.status.phase}=Failed --timeout=200s");

    for (reason, _, words) in cases {
        let target = format!("raycluster/{}", name_of(reason));
        let explain =
            ["explain", &target, "-n", "states", "-o", "json", "--kubeconfig", api.kubeconfig.to_str().unwrap()];
        let wrong = || {
            Some(verdict_in(&raystamp(&explain).ok()))
                .filter(|(verdict, said)| !verdict.ends_with(reason) || !said.contains(words))
        };
        until_eq(reason, wrong, None);
        until("its event", || node.kubectl(&format!("describe -n states {target}")).contains(&format!("[{reason}]")));
    }
    api.delete(&namespace("states"));
}
