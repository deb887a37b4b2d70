//! The chart and the image on a real node, which `scripts/node` starts.

use std::{
    path::Path,
    process::Command,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use crate::{
    prelude::*,
    testbed::{
        api::Api,
        chart::with_chart,
        install::{ca_secret, mutating_configuration, trusted_cas},
        process::{Finished, tool},
    },
};

const VALUES: &[&str] = &[
    "image.repository=localhost/raystamp",
    "image.tag=test",
    "image.pullPolicy=Never",
    "failurePolicy=Fail",
    "tls.caSettleSeconds=5",
];
const PORT: u64 = 10250;
const CREATES: usize = 1000;
const LOAD_LIMIT: Duration = Duration::from_secs(240);

struct Node {
    api: Api,
    pod: Value,
}

impl Node {
    fn helm_command(&self) -> Command {
        let mut helm = tool("helm");
        helm.env("KUBECONFIG", &self.api.kubeconfig).env("HELM_NAMESPACE", "raystamp");
        helm
    }

    fn helm(&self, args: &[&str]) -> Finished {
        finish(self.helm_command().args(args).args(["--timeout", "120s"]))
    }

    fn deploy(&self, verb: &str, values: &[&str]) {
        finish(with_chart(self.helm_command(), verb, &[VALUES, values].concat()).args(["--wait", "--timeout", "120s"]))
            .ok();
    }

    #[track_caller]
    fn kubectl(&self, args: &str) -> String {
        self.api.kubectl(&[&["--namespace=raystamp"], &args.split(' ').collect::<Vec<_>>()[..]].concat()).ok()
    }

    fn replicas(&self) -> Vec<String> {
        self.kubectl("get pods -l app.kubernetes.io/component=webhook -o name").lines().map(String::from).collect()
    }

    /// Runs `change`, which must replace both pods, and waits for the old ones to end.
    fn replacing_pods(&self, change: impl FnOnce()) {
        let old = self.replicas();
        change();
        self.kubectl("rollout status deployment/raystamp --timeout=120s");
        until("the old pods to end", || self.replicas().iter().all(|pod| !old.contains(pod)));
    }

    /// The webhook port of each ready endpoint.
    fn endpoints(&self) -> Vec<u64> {
        let slices = self.api.list(&object("discovery.k8s.io/v1", "EndpointSlice", "").namespace("raystamp"));
        let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
        let ports = |slice: &Value| {
            let port = items(&slice["ports"]).into_iter().find(|port| port["name"] == "webhook");
            let ready = items(&slice["endpoints"]).into_iter().filter(|pod| pod["conditions"]["ready"] == true);
            ready.filter_map(move |_| port.as_ref()?["port"].as_u64())
        };
        slices.iter().flat_map(ports).collect()
    }

    /// Waits on the endpoints, not on a create: that gets through on a pooled connection even while there are none.
    fn change_service(&self, spec: &Value, endpoints: &[u64]) {
        let patch = json!({"spec": spec});
        self.kubectl(&format!("patch service raystamp --field-manager=helm --type=merge -p {patch}"));
        until_eq("the endpoints to follow the Service", || self.endpoints(), endpoints);
    }

    fn fault(&self) -> Option<String> {
        let mut answer = self.api.try_create(&self.pod);
        // Before 1.31 the API server gives up on a generated name that is taken.
        if answer.code == 409 {
            answer = self.api.try_create(&self.pod);
        }
        (answer.code != 201 || answer.ok().annotation_at("a") != Some("1")).then_some(answer.text)
    }

    /// Creates Ray pods from before `action` until after it, and asserts that each was stamped.
    fn under_load(&self, name: &str, action: impl FnOnce()) {
        let done = AtomicBool::new(false);
        let created = AtomicUsize::new(0);
        let start = Instant::now();
        let load = |_| {
            let mut faults = Vec::new();
            while (!done.load(Relaxed) || created.load(Relaxed) < CREATES) && start.elapsed() < LOAD_LIMIT {
                faults.extend(self.fault());
                created.fetch_add(1, Relaxed);
                thread::sleep(Duration::from_millis(50));
            }
            faults
        };
        let faults = thread::scope(|scope| {
            let load = scope.spawn(|| in_parallel(4, 4, load).concat());
            until("the load to start", || created.load(Relaxed) >= 20);
            let acted = std::panic::catch_unwind(std::panic::AssertUnwindSafe(action));
            done.store(true, Relaxed);
            acted.map(|()| load.join().unwrap()).unwrap()
        });
        println!("{name}: {} failed or unstamped of {} creates", faults.len(), created.load(Relaxed));
        assert!(faults.is_empty(), "{name}: {:?}", faults.first());
        assert!(created.load(Relaxed) >= CREATES);
    }
}

#[test]
#[ignore = "needs root, for a real node: run scripts/test"]
fn the_chart_misses_no_pod_from_install_to_uninstall() {
    let variable = |name| std::env::var(name).expect("use scripts/test, as root");
    let api = Api::new(variable("RAYSTAMP_TEST_NODE_URL"), Path::new(&variable("RAYSTAMP_TEST_NODE_FOLDER")));
    api.install_all_crds(Schemas::Small);
    api.create(&object("v1", "Namespace", "raystamp").label("pod-security.kubernetes.io/enforce", "restricted"));
    // No scheduler has this name, so the node is spared the pods.
    let pod = worker(&api.create(&cluster("c").annotation("a", "1"))).spec(json!({"schedulerName": "none"}));
    let node = Node { api, pod };

    node.deploy("install", &[]);
    assert_eq!(node.fault(), None);
    node.helm(&["test", "raystamp"]).ok();
    assert!(node.kubectl("logs raystamp-doctor").starts_with("ok:"));

    let service = object("v1", "Service", "raystamp").namespace("raystamp");
    let sound = node.api.get(&service)["spec"].clone();
    for (damage, endpoints, area) in [
        (json!({"ports": [{"name": "webhook", "port": 443, "targetPort": 9}]}), &[9, 9][..], "port"),
        (json!({"selector": {"app.kubernetes.io/name": "typo"}}), &[], "selector"),
    ] {
        node.change_service(&damage, endpoints);
        assert_ne!(node.helm(&["test", "raystamp"]).code, 0);
        let log = node.kubectl("logs raystamp-doctor");
        assert!(log.contains(&format!("problem ({area})")), "{log}");
        node.change_service(&sound, &[PORT, PORT]);
    }
    node.helm(&["test", "raystamp"]).ok();
    assert!(!node.kubectl("get serviceaccounts,roles,clusterroles -A -o name").contains("doctor"));

    node.under_load("rolling restart", || {
        node.replacing_pods(|| drop(node.kubectl("rollout restart deployment/raystamp")))
    });
    node.under_load("upgrade", || node.replacing_pods(|| node.deploy("upgrade", &["log.format=json"])));
    node.under_load("rollback", || node.replacing_pods(|| drop(node.helm(&["rollback", "raystamp", "--wait"]).ok())));
    node.under_load("CA rotation", || {
        let signer = || node.api.get(&ca_secret())["data"]["ca.crt"].clone();
        let before = signer();
        node.kubectl("annotate secret raystamp-ca raystamp.io/rotate=now");
        until("a new signer", || signer() != before);
        until_eq("the old CA to go", || trusted_cas(&node.api.get(&mutating_configuration())), 1);
    });

    let pods: Value =
        serde_json::from_str(&node.kubectl("get pods -l app.kubernetes.io/component=webhook -o json")).unwrap();
    for pod in pods["items"].as_array().unwrap() {
        assert_eq!(pod["spec"]["serviceAccountName"], "raystamp");
        assert_eq!(
            (pod["spec"]["volumes"].as_array().unwrap().len(), &pod["status"]["containerStatuses"][0]["restartCount"]),
            (1, &json!(0))
        );
        let log = node.kubectl(&format!("logs {}", pod.name()));
        assert!(!log.contains("answered 403"), "{log}");
    }
    for right in ["create pods", "get secrets", "list secrets"] {
        let ask = format!("auth can-i {right} -n raystamp --as=system:serviceaccount:raystamp:raystamp");
        assert_eq!(node.api.kubectl(&ask.split(' ').collect::<Vec<_>>()).stdout, "no\n");
    }

    node.replacing_pods(|| drop(node.kubectl("scale deployment/raystamp --replicas=0")));
    assert!(node.fault().unwrap().contains("failed calling webhook"));
    node.api.dry_run(&plain_pod()).ok();
    node.replacing_pods(|| drop(node.kubectl("scale deployment/raystamp --replicas=2")));
    until_eq("raystamp to come back", || node.fault(), None);

    let kept = node.api.create(&policy("kept", json!({})));
    until("the policy's status", || node.api.get(&kept)["status"]["conditions"][0]["status"] == "True");
    node.helm(&["uninstall", "raystamp", "--wait"]).ok();
    assert_eq!(node.api.get(&kept)["metadata"]["uid"], kept["metadata"]["uid"]);
    assert_eq!(node.kubectl("get mutatingwebhookconfigurations,validatingwebhookconfigurations -o name"), "");
    until_eq("the API server to forget the webhook", || node.api.dry_run(&node.pod).code, 201);
    assert_eq!(node.api.create(&node.pod).annotation_at("a"), None);

    node.api.delete(&kept);
    crate::tutorial::follow(&node.api);
}
