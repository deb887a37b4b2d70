//! The one-node cluster that `scripts/node` starts, and load on it.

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
        process::{Finished, tool},
    },
};

const CREATES: usize = 1000;
const LOAD_LIMIT: Duration = Duration::from_secs(240);

pub struct Node {
    pub api: Api,
    /// A worker of a cluster that has the annotation `a`.
    pub pod: Value,
}

impl Node {
    pub fn connect() -> Self {
        let variable = |name| std::env::var(name).expect("use scripts/test, as root");
        let api = Api::new(variable("RAYSTAMP_TEST_NODE_URL"), Path::new(&variable("RAYSTAMP_TEST_NODE_FOLDER")));
        api.install_all_crds(Schemas::Small);
        api.create(&namespace("raystamp").label("pod-security.kubernetes.io/enforce", "restricted"));
        // No scheduler has this name, so the node is spared the pods.
        let pod = worker(&api.create(&cluster("c").annotation("a", "1"))).spec(json!({"schedulerName": "none"}));
        Self { api, pod }
    }

    fn helm_command(&self) -> Command {
        let mut helm = tool("helm");
        helm.env("KUBECONFIG", &self.api.kubeconfig).env("HELM_NAMESPACE", "raystamp");
        helm
    }

    pub fn helm(&self, args: &[&str]) -> Finished {
        finish(self.helm_command().args(args).args(["--timeout", "120s"]))
    }

    /// With the chart of the checkout in `folder`.
    pub fn deploy(&self, verb: &str, folder: &Path, flags: &[&str]) {
        let chart = folder.join("charts/raystamp");
        self.helm(&[&[verb, "raystamp", chart.to_str().unwrap(), "--wait"], flags].concat()).ok();
    }

    #[track_caller]
    pub fn kubectl(&self, args: &str) -> String {
        self.api.kubectl(&[&["--namespace=raystamp"], &args.split(' ').collect::<Vec<_>>()[..]].concat()).ok()
    }

    pub fn replicas(&self) -> Vec<String> {
        self.kubectl("get pods -l app.kubernetes.io/component=webhook -o name").lines().map(String::from).collect()
    }

    /// Runs `change`, which must replace both pods, and waits for the old ones to end.
    pub fn replacing_pods(&self, change: impl FnOnce()) {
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
    pub fn change_service(&self, spec: &Value, endpoints: &[u64]) {
        let patch = json!({"spec": spec});
        self.kubectl(&format!("patch service raystamp --field-manager=helm --type=merge -p {patch}"));
        until_eq("the endpoints to follow the Service", || self.endpoints(), endpoints);
    }

    pub fn fault(&self) -> Option<String> {
        let mut answer = self.api.try_create(&self.pod);
        // Before 1.31 the API server gives up on a generated name that is taken.
        if answer.code == 409 {
            answer = self.api.try_create(&self.pod);
        }
        (answer.code != 201 || answer.ok().annotation_at("a") != Some("1")).then_some(answer.text)
    }

    /// Creates Ray pods from before `action` until after it, and asserts that each was stamped.
    pub fn under_load(&self, name: &str, action: impl FnOnce()) {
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
