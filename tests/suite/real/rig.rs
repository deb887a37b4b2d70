//! A control plane with a real scheduler, real KubeRay, the default chart, and a stand-in for the kubelets.

use std::fmt::Debug;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::{thread, time::Duration};

use super::{programs, side::Side};
use crate::prelude::*;
use crate::testbed::api::{Api, path};
use crate::testbed::{chart, process::Daemon, schedulers::Scheduler};

/// A pod with this label gets a node and stays in its init container.
pub const NEVER_STARTS: &str = "example.com/never-starts";
/// raystamp is not called in the namespaces of KubeRay's side.
const VALUES: &[&str] = &["webhook.excludeNamespaces={kube-system,theirs,theirs-restored}"];

pub struct Rig {
    pub server: Option<Server>,
    /// raystamp makes the gangs here.
    pub ours: Side,
    /// KubeRay's batch scheduler makes them here.
    pub theirs: Side,
    our_operator: Daemon,
    _daemons: Vec<Daemon>,
    _kubelets: Sender<()>,
    pub plane: Plane,
}

impl Rig {
    /// Each side has one node with that many GPUs, and one queue with no limit.
    pub fn start(scheduler: Scheduler, gpus: u32) -> Self {
        let mut rig = Self::without_server(scheduler, gpus);
        rig.start_raystamp();
        rig
    }

    pub fn without_server(scheduler: Scheduler, gpus: u32) -> Self {
        let plane = Plane::bare();
        programs::install_kuberay(&plane);
        let mut daemons = programs::scheduler(&plane, scheduler);
        let [ours, theirs] = ["ours", "theirs"].map(|name| Side::create(&plane, scheduler, name, gpus));
        daemons.push(programs::kuberay(&plane, &theirs.namespaces(), Some(scheduler)));
        let our_operator = programs::kuberay(&plane, &ours.namespaces(), None);
        plane.install(VALUES);
        let kubelets = run_kubelets(Api::clone(&plane));
        Self { server: None, ours, theirs, our_operator, _daemons: daemons, _kubelets: kubelets, plane }
    }

    pub fn start_raystamp(&mut self) {
        let server = self.plane.serve(&self.plane.url, &[]);
        until_eq("a leader", || server.metric("leader", ""), 1.0);
        self.server = Some(server);
    }

    /// It gives up its Lease, so the next one leads at once.
    pub fn stop_raystamp(&mut self) {
        let mut server = self.server.take().unwrap();
        server.daemon.signal("TERM");
        until("raystamp to stop", || server.daemon.exit_status().is_some());
    }

    pub fn uninstall_raystamp(&mut self) {
        let mut objects = chart::render(VALUES);
        objects.retain(|object| !chart::is_crd(object));
        objects.iter().rev().for_each(|object| self.plane.delete(object));
        self.server = None;
    }

    /// Restarts the operator of our side.
    pub fn set_batch_scheduler(&mut self, is_on: bool) {
        self.our_operator.kill();
        let batch_scheduler = is_on.then_some(self.ours.scheduler);
        self.our_operator = programs::kuberay(&self.plane, &self.ours.namespaces(), batch_scheduler);
    }

    /// Runs the steps on both sides at once.
    pub fn on_both<T: Send>(&self, steps: impl Fn(&Side) -> T + Sync) -> [T; 2] {
        thread::scope(|scope| {
            [&self.ours, &self.theirs].map(|side| scope.spawn(|| steps(side))).map(|side| side.join().unwrap())
        })
    }

    /// Prints both outcomes, and asserts ours.
    #[track_caller]
    pub fn compare<T: Debug + PartialEq>(&self, what: &str, [ours, theirs]: [T; 2], expected: T) {
        println!("{:?}, {what}: raystamp {ours:?}; --batch-scheduler {theirs:?}", self.ours.scheduler);
        assert_eq!(ours, expected, "{what}");
    }
}

/// Starts each pod that has a node, until the sender is dropped.
fn run_kubelets(api: Api) -> Sender<()> {
    let (running, ended) = mpsc::channel();
    thread::spawn(move || {
        while ended.recv_timeout(Duration::from_millis(300)) == Err(RecvTimeoutError::Timeout) {
            let list =
                api.call("GET", "/api/v1/pods?fieldSelector=spec.nodeName!%3D,status.phase%3DPending", &Value::Null);
            let list: Value = serde_json::from_str(&list.text).unwrap_or_default();
            for pod in list["items"].as_array().into_iter().flatten().filter(|pod| pod.label_at(NEVER_STARTS).is_none())
            {
                let pod = pod.clone().merged(json!({"apiVersion": "v1", "kind": "Pod"}));
                let status =
                    json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
                api.call("PATCH", &format!("{}/status", path(&pod)), &status);
            }
        }
    });
    running
}
