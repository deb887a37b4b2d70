//! Starts the real programs, with their CRDs and their own webhooks, from the folder `RAYSTAMP_TEST_PROGRAMS`.

use std::{fs, path::PathBuf, process::Command};

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::prelude::*;
use crate::testbed::process::{Daemon, make_certs};
use crate::testbed::{api::Api, files_in, read_yaml, schedulers::Scheduler};

/// KAI's queue controller and its PodGroup controller both insist on port 9443, so `scripts/real` gives one a network.
const QUEUE_CONTROLLER_NETWORK: &str = "second";
const QUEUE_CONTROLLER_HOST: &str = "192.0.2.2";
const NO_PORTS: [&str; 2] = ["--metrics-bind-address=0", "--health-probe-bind-address=0"];

fn file(name: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("RAYSTAMP_TEST_PROGRAMS").expect("use scripts/test --real")).join(name)
}

fn start(plane: &Api, mut command: Command, flags: &[&str]) -> Daemon {
    // controller-runtime looks for its certificates under TMPDIR.
    Daemon::start(command.args(flags).env("KUBECONFIG", &plane.kubeconfig).env("TMPDIR", plane.folder()))
}

fn program(plane: &Api, name: &str, flags: &[&str]) -> Daemon {
    start(plane, Command::new(file(name)), flags)
}

fn create_crds(plane: &Api, crds: impl Iterator<Item = Value>) {
    for crd in crds.map(|crd| plane.create(&crd)).collect::<Vec<_>>() {
        let is_established = |condition: &Value| condition["type"] == "Established" && condition["status"] == "True";
        let conditions = || plane.get(&crd)["status"]["conditions"].as_array().cloned().unwrap_or_default();
        until(crd.name(), || conditions().iter().any(is_established));
    }
}

fn crds_in(folder: &str) -> impl Iterator<Item = Value> {
    files_in(&file(folder)).into_iter().flat_map(|file| read_yaml(&file))
}

pub fn install_kuberay(plane: &Api) {
    // The operator leaves RayCronJobs alone by default, and their schema costs the API server seconds.
    create_crds(plane, crds_in("kuberay/crds").filter(|crd| crd["spec"]["names"]["kind"] != "RayCronJob"));
}

/// With none of its webhooks, so a job has to be made suspended.
pub fn kueue(plane: &Api) -> Daemon {
    create_crds(plane, crds_in("kueue/crds"));
    plane.create(&namespace("kueue-system"));
    let settings = json!({
        "apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration", "namespace": "kueue-system",
        "health": {"healthProbeBindAddress": "127.0.0.1:18081"}, "metrics": {"bindAddress": "0"},
        "webhook": {"host": "127.0.0.1", "port": 19444, "certDir": plane.folder()},
        "leaderElection": {"leaderElect": false}, "internalCertManagement": {"enable": false},
        "integrations": {"frameworks": ["ray.io/rayjob"]}, "featureGates": {"VisibilityOnDemand": false},
    });
    let configuration = plane.folder().join("kueue.json");
    fs::write(&configuration, settings.to_string()).unwrap();
    // It reads the certificate for its metrics from here, even if they are off.
    make_certs("/etc/kueue/metrics/certs".as_ref(), &["127.0.0.1"]);
    program(plane, "kueue/manager", &["--config", configuration.to_str().unwrap()])
}

/// An operator for these namespaces alone, or for all if there are none.
pub fn kuberay(plane: &Api, namespaces: &[String], batch_scheduler: Option<Scheduler>) -> Daemon {
    let watched = format!("--watch-namespace={}", namespaces.join(","));
    let batch = format!("--batch-scheduler={}", batch_scheduler.map_or("", Scheduler::name));
    let flags = ["--enable-leader-election=false", "--metrics-addr=0", NO_PORTS[1], &watched, &batch];
    program(plane, "kuberay/operator", &flags)
}

pub fn scheduler(plane: &Api, scheduler: Scheduler) -> Vec<Daemon> {
    let certs = plane.folder().join("k8s-webhook-server/serving-certs");
    make_certs(&certs, &["127.0.0.1", QUEUE_CONTROLLER_HOST]);
    match scheduler {
        Scheduler::Volcano => volcano(plane, &certs.display().to_string()),
        Scheduler::Kai => kai(plane, &BASE64_STANDARD.encode(fs::read(certs.join("ca.crt")).unwrap())),
    }
}

fn volcano(plane: &Api, certs: &str) -> Vec<Daemon> {
    let chart = read_yaml(&file("volcano/chart.yaml"));
    let of_kind = |suffix: &'static str| {
        chart.iter().filter(move |object| object["kind"].as_str().is_some_and(|kind| kind.ends_with(suffix))).cloned()
    };
    create_crds(plane, of_kind("CustomResourceDefinition"));
    plane.create(&namespace("volcano-system"));
    let configuration = plane.folder().join("volcano-scheduler.conf");
    for map in of_kind("ConfigMap").map(|map| plane.create(&map)) {
        map["data"]["volcano-scheduler.conf"].as_str().inspect(|text| fs::write(&configuration, text).unwrap());
    }
    let mut paths = Vec::new();
    for mut registration in of_kind("WebhookConfiguration") {
        let client = &mut registration["webhooks"][0]["clientConfig"];
        let path = client["service"]["path"].as_str().unwrap().to_owned();
        *client = json!({"url": format!("https://127.0.0.1:8443{path}")});
        plane.create(&registration);
        paths.push(path);
    }
    let access = format!("--kubeconfig={}", plane.kubeconfig.display());
    let webhooks = program(
        plane,
        "volcano/webhook-manager",
        &[
            &access,
            "--listen-address=127.0.0.1",
            "--webhook-url=https://127.0.0.1:8443",
            &format!("--enabled-admission={}", paths.join(",")),
            &format!("--ca-cert-file={certs}/ca.crt"),
            &format!("--tls-cert-file={certs}/tls.crt"),
            &format!("--tls-private-key-file={certs}/tls.key"),
        ],
    );
    // The scheduler gives up if it can't make its own queues.
    let lost = pod_group("lost").spec(json!({"queue": "none"}));
    until("Volcano's webhooks", || plane.dry_run(&lost).text.contains("unable to find queue"));
    let settings = format!("--scheduler-conf={}", configuration.display());
    let scheduler = program(plane, "volcano/scheduler", &[&access, "--leader-elect=false", &settings]);
    plane.await_stored(&queue("default"));
    vec![webhooks, scheduler, program(plane, "volcano/controller-manager", &[&access, "--leader-elect=false"])]
}

fn kai(plane: &Api, bundle: &str) -> Vec<Daemon> {
    create_crds(plane, crds_in("kai/crds"));
    plane.create(&namespace("kai-resource-reservation"));
    plane.create(&priority_class("train", 50));
    plane.create(&object("node.k8s.io/v1", "RuntimeClass", "nvidia").merged(json!({"handler": "nvidia"})));
    let mut in_second_network = Command::new("ip");
    in_second_network.args(["netns", "exec", QUEUE_CONTROLLER_NETWORK]).arg(file("kai/queuecontroller"));
    let daemons = vec![
        program(plane, "kai/scheduler", &["--listen-address=127.0.0.1:0"]),
        program(plane, "kai/binder", &NO_PORTS),
        program(plane, "kai/podgrouper", &NO_PORTS),
        program(plane, "kai/podgroupcontroller", &NO_PORTS),
        program(plane, "kai/admission", &[NO_PORTS[0], NO_PORTS[1], "--webhook-addr=9444", "--gpu-sharing-enabled"]),
        start(plane, in_second_network, &["--metrics-listen-address=0"]),
    ];

    let hook = |url: &str, group: &str, resource: &str, operations: &[&str]| {
        json!({
            "name": format!("{resource}.kai.scheduler"), "admissionReviewVersions": ["v1"], "sideEffects": "None",
            "clientConfig": {"url": format!("https://{url}"), "caBundle": bundle},
            "rules": [{"apiGroups": [group], "apiVersions": ["*"], "resources": [resource], "operations": operations}],
        })
    };
    let on_kai =
        json!({"matchConditions": [{"name": "on-kai", "expression": "object.spec.schedulerName == 'kai-scheduler'"}]});
    let (group, writes) = ("scheduling.run.ai", &["CREATE", "UPDATE"]);
    let mutating = [hook("127.0.0.1:9444/mutate--v1-pod", "", "pods", &["CREATE"]).merged(on_kai.clone())];
    let validating = [
        hook("127.0.0.1:9444/validate--v1-pod", "", "pods", writes).merged(on_kai),
        hook("127.0.0.1:9443/validate-scheduling-run-ai-v2alpha2-podgroup", group, "podgroups", writes),
        hook(&format!("{QUEUE_CONTROLLER_HOST}:9443/validate-scheduling-run-ai-v2-queue"), group, "queues", writes),
    ];
    for (kind, hooks) in [("Mutating", &mutating[..]), ("Validating", &validating)] {
        let registration = object("admissionregistration.k8s.io/v1", &format!("{kind}WebhookConfiguration"), "kai");
        plane.create(&registration.merged(json!({"webhooks": hooks})));
    }
    let contradictory = object("scheduling.run.ai/v2alpha2", "PodGroup", "g")
        .spec(json!({"subGroups": [{"name": "a", "minMember": 1, "parent": "none"}]}));
    until("KAI's PodGroup webhook", || plane.dry_run(&contradictory).text.contains("was not found"));
    for object in [
        Scheduler::Kai.queue("q").spec(json!({"resources": {}})),
        plain_pod().spec(json!({"schedulerName": "kai-scheduler"})),
    ] {
        until_eq("KAI's other webhooks", || plane.dry_run(&object).code, 201);
    }
    daemons
}

pub fn priority_class(name: &str, value: u32) -> Value {
    object("scheduling.k8s.io/v1", "PriorityClass", name).merged(json!({"value": value}))
}
