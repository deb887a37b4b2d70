//! A gang goes to the queue that was asked for, or waits.

use crate::prelude::*;
use crate::wire::gangs::{await_event, await_members, await_queue};

const QUEUE: &str = "volcano.sh/queue-name";
const QUEUE_ANNOTATION: &str = "scheduling.volcano.sh/queue-name";

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_pod_whose_group_cannot_be_made_waits_for_it_and_gets_it_once_that_is_fixed() {
    let plane = Plane::bare();
    plane.install_crds(&[("ray.io/v1", "RayCluster"), ("ray.io/v1", "RayJob")]);
    let (server, proxy) = plane.proxied_webhook(&[]);
    let early = plane.create(&gang("early").label(QUEUE, "any"));
    let answer = plane.try_create(&head(&early));
    assert!(answer.warns("Volcano is not installed"), "{answer:?}");
    assert_eq!(
        (answer.ok().annotation_at(GROUP_NAME), &answer.ok()["spec"]["schedulerName"]),
        (None, &json!("default-scheduler"))
    );
    let named = plane.create(&head(&early).on_volcano());
    assert_eq!([TASK_SPEC, GROUP_NAME].map(|key| named.annotation_at(key)), [Some("headgroup"), None]);
    await_event(&plane, &early, "PodGroupFailed", "Volcano is not installed");

    plane.install_crds(&["PodGroup", "Queue"].map(|kind| ("scheduling.volcano.sh/v1beta1", kind)));
    let waits = |cluster: &Value, cause: &str| {
        let pod = plane.create(&head(cluster));
        assert_eq!(
            (pod.annotation_at(GROUP_NAME), &pod["spec"]["schedulerName"]),
            (Some(group_of(cluster).name()), &json!("volcano"))
        );
        await_event(&plane, cluster, "PodGroupFailed", cause);
        assert_eq!(plane.get(&group_of(cluster)), Value::Null);
    };
    let closed = plane.create(&queue("closed"));
    plane.set_status(&closed, json!({"state": "Closed"}));
    plane.create(&queue("parent"));
    let child = plane.create(&queue("child").spec(json!({"parent": "parent"})));
    let faults = [
        ("typo", "the queue typo does not exist"),
        ("closed", "the queue closed is Closed"),
        ("parent", "the queue parent is not a leaf"),
    ];
    let clusters = faults.map(|(name, cause)| {
        let applied = plane.try_create(&ray_job(name).label("ray.io/scheduler-name", "volcano").label(QUEUE, name));
        assert!(applied.warns("its pods will wait") && applied.warns(cause), "{applied:?}");
        let cluster = plane.create(&cluster(name).owned_by(&applied.ok()));
        waits(&cluster, cause);
        await_event(&plane, &applied.ok(), "PodGroupFailed", cause);
        cluster
    });
    assert!(server.metric("pod_group_failures_total", "queue") >= 3.0);
    plane.create(&queue("typo"));
    plane.set_status(&closed, json!({"state": "Open"}));
    plane.delete(&child);
    clusters.iter().for_each(|cluster| await_queue(&plane, cluster, Some(cluster.name())));

    // A group that waits in a queue which gets a child would stop Volcano.
    plane.create(&queue("child").spec(json!({"parent": "parent"})));
    await_queue(&plane, &clusters[2], None);

    let mut huge = gang("huge");
    huge["spec"]["workerGroupSpecs"][0]["numOfHosts"] = i32::MAX.into();
    waits(&plane.create(&huge), "more than 2147483647 pods");
    for code in [429, 403] {
        proxy.inject(|request| request.starts_with("POST") && request.contains("/podgroups"), Fault::Status(code));
        let cluster = plane.create(&gang(&format!("c{code}")));
        waits(&cluster, &code.to_string());
        proxy.lift();
        await_members(&plane, &cluster, Some(3));
    }
    let unreadable =
        plane.create(&gang("topology").label("volcano.sh/network-topology-mode", "firm").label(QUEUE, "typo"));
    plane.create(&head(&unreadable));
    await_event(
        &plane,
        &unreadable,
        "GangSettingIgnored",
        "network-topology-mode of RayCluster/topology must be hard or soft",
    );
    await_queue(&plane, &unreadable, Some("typo"));
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_waiting_gang_follows_its_queue_and_a_started_one_stays() {
    let plane = Plane::start();
    let server = plane.webhook(&[]);
    for name in ["namespace", "template", "cron", "edited", "policy"] {
        plane.create(&queue(name));
    }
    plane.create(&namespace("lab").annotation(QUEUE_ANNOTATION, "namespace"));
    let cron =
        object("ray.io/v1", "RayCronJob", "n").spec(json!({"schedule": "@daily", "jobTemplate": ray_job("j")["spec"]}));
    let cron = plane.create(&cron.namespace("lab").label("ray.io/scheduler-name", "volcano"));
    let cluster = plane.create(&cluster("c").owned_by(&plane.create(&ray_job("j").owned_by(&cron))));
    let pod = plane.create(&head(&cluster));
    await_queue(&plane, &cluster, Some("namespace"));

    let template = json!({"spec": {"priorityClassName": "high"}}).annotation(QUEUE_ANNOTATION, "template");
    plane.patch(&group_of(&cluster), json!({"status": {"phase": "Inqueue"}})).ok();
    plane.patch(&cluster, json!({"spec": {"headGroupSpec": {"template": template}}})).ok();
    await_queue(&plane, &cluster, Some("template"));
    let group = plane.get(&group_of(&cluster));
    assert_eq!((&group["status"]["phase"], &group["spec"]["priorityClassName"]), (&json!("Pending"), &json!("high")));
    for name in ["cron", "typo", "edited"] {
        plane.patch(&cron, json!({}).label(QUEUE, name)).ok();
        await_queue(&plane, &cluster, Some(name).filter(|name| *name != "typo"));
    }
    plane.patch(&cron, json!({}).label("ray.io/priority-class-name", "low")).ok();
    until_eq("the priority", || plane.get(&group_of(&cluster))["spec"]["priorityClassName"].take(), "low");
    let forcing = policy("forcing", json!({"volcano": {"queue": "policy"}}));
    plane.enact(&forcing);
    await_queue(&plane, &cluster, Some("policy"));

    plane.bind(&pod);
    until("its start", || plane.get(&group_of(&cluster)).annotation_at("raystamp.io/start") == Some("done"));
    let started = plane.patch(&group_of(&cluster), json!({"status": {"phase": "Running"}})).ok();
    plane.patch(&forcing, json!({"spec": {"volcano": {"queue": "edited"}}})).ok();
    plane.await_policy(&forcing);
    assert!(plane.try_create(&worker(&cluster)).warns("the gang has started in the queue policy"));
    await_event(&plane, &cron, "PolicyNotApplied", "RayPodPolicy forcing is not applied");
    assert_eq!(server.metric("policy_findings_total", "not_applied"), 1.0);
    let audit = plane.raystamp(&["audit", "-n", "lab"]);
    assert!(audit.code == 1 && audit.stdout.contains("it says the queue edited"), "{}", audit.stdout);
    plane.delete(&forcing);
    let audit = plane.raystamp(&["audit", "-n", "lab"]).stdout;
    assert!(audit.contains("its gang is in the queue policy, and a new one would go to edited"), "{audit}");
    assert!(
        plane.raystamp(&["explain", pod.name(), "-n", "lab"]).ok().contains("volcano.sh/queue-name of RayCronJob/n")
    );
    let identity = |group: &Value| json!([group["metadata"]["uid"], group["spec"]["queue"]]);
    assert_eq!(identity(&plane.get(&started)), identity(&started));
}
