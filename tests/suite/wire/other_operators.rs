//! Ray pods under kinds that are turned on in `parentKinds`.

use crate::{
    prelude::*,
    states::{event, pod_status, ready_pod, verdict_in},
    testbed::presets::{self, place_in},
};

const TRAINING: [&str; 6] = [
    "parentKinds.training.enabled=true",
    "parentKinds.training.apiVersion=example.com/v1",
    "parentKinds.training.kind=Training",
    "parentKinds.training.resource=trainings",
    "parentKinds.training.podLabel=training",
    "parentKinds.training.podSelector.matchLabels.runs=ray",
];

fn facts(more: Value) -> Value {
    let derive = ["WorkloadKind", "WorkloadName", "Creator"].map(|fact| json!({"key": fact, "fact": fact}));
    policy("facts", json!({"labels": {"derive": derive}}).merged(more))
}

fn facts_of(pod: &Value) -> [Option<&str>; 3] {
    ["WorkloadKind", "WorkloadName", "Creator"].map(|fact| pod.label_at(fact))
}

fn training_pod(name: &str) -> Value {
    plain_pod().label("training", name).label("runs", "ray")
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn each_presets_pods_get_all_but_a_gang() {
    let plane = Plane::start();
    let all = presets::all();
    let kinds: Vec<_> = all
        .iter()
        .map(|preset| (preset.object["apiVersion"].as_str().unwrap(), preset.object["kind"].as_str().unwrap()))
        .collect();
    plane.install_crds(&kinds);
    let values: Vec<String> = all.iter().map(|preset| format!("parentKinds.{}.enabled=true", preset.name)).collect();
    let _server = plane.webhook_with(&values.iter().map(String::as_str).collect::<Vec<_>>());
    plane.create(&queue("q"));
    plane.enact(&facts(json!({"volcano": {"schedule": "Always", "queue": "q"}})));
    let tenant = plane.editor("tenant", "default");

    let with_keys = |object: &Value| {
        let object = object.clone().annotation("a", "1").annotation("leaderworkerset.sigs.k8s.io/leader-name", "x");
        plane.create(&object.label("ray.io/scheduler-name", "volcano"))
    };
    let stored = in_parallel(all.len(), all.len(), |n| (&all[n], with_keys(&all[n].object)));
    for (preset, object) in stored {
        for (pod, _) in &preset.pods {
            // Nothing here has made the pod's direct owner.
            let stamped = plane.create(pod);
            assert_eq!(facts_of(&stamped), [object["kind"].as_str(), Some("x"), Some("admin")], "{stamped}");
            assert_eq!(
                ["a", "leaderworkerset.sigs.k8s.io/leader-name"].map(|key| stamped.annotation_at(key)),
                [Some("1"), None]
            );
            assert_eq!(stamped.annotation_at(GROUP_NAME), pod.annotation_at(GROUP_NAME));
            assert_eq!(stamped["spec"]["schedulerName"] == "volcano", preset.name == "volcanojob");
            let relabel = json!({}).label("WorkloadName", "other");
            until("the protection", || {
                tenant.rehearse_patch(&stamped, relabel.clone()).text.contains("raystamp protects")
            });
        }
        let explained = plane.raystamp(&["explain", &format!("{}/x", preset.name), "-o", "json"]).ok();
        let explained: Value = serde_json::from_str(&explained).unwrap();
        let places: std::collections::BTreeSet<_> =
            explained["explanations"].as_array().unwrap().iter().map(place_in).collect();
        assert_eq!(places, preset.pods.iter().map(|(_, place)| place.to_string()).collect());
    }
    assert!(plane.raystamp(&["audit"]).ok().contains("0 of 12 Ray pods differ"));

    // Neither a second kind's label nor a cluster's hides the real parent.
    let masked =
        all[2].pods[0].0.clone().label("jobset.sigs.k8s.io/jobset-name", "none").label("ray.io/cluster", "none");
    assert_eq!(plane.dry_run(&masked).ok().label_at("WorkloadKind"), Some("Job"));
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_fleet_is_the_workload_of_its_clusters() {
    let plane = Plane::start();
    let aibrix = "orchestration.aibrix.ai/v1alpha1";
    plane.install_crds(&[(aibrix, "RayClusterFleet"), (aibrix, "RayClusterReplicaSet")]);
    let _server = plane.webhook_with(&["parentKinds.rayclusterfleet.enabled=true"]);
    plane.enact(&facts(json!({"annotations": {"require": ["a"]}})));
    let fleet = plane
        .create(&object(aibrix, "RayClusterFleet", "f").annotation("a", "1").label("ray.io/scheduler-name", "volcano"));
    // AIBrix copies the fleet's annotations down, and leaves one that the fleet has lost.
    let replicas =
        plane.create(&object(aibrix, "RayClusterReplicaSet", "f-1").annotation("a", "stale").owned_by(&fleet));
    for name in ["f-1-a", "f-1-b"] {
        let parent = plane.create(&cluster(name).owned_by(&replicas));
        let pod = plane.create(&head(&parent));
        assert_eq!(facts_of(&pod), [Some("RayClusterFleet"), Some("f"), Some("admin")]);
        assert_eq!(
            [pod.annotation_at("a"), pod.annotation_at(GROUP_NAME)],
            [Some("1"), Some(group_of(&parent).name())]
        );
    }
    let explained = plane.raystamp(&["explain", "rayclusterfleet/f", "--keys"]).ok();
    assert!(
        explained.starts_with("RayClusterFleet/f is starting") && explained.contains("RayCluster/f-1-b"),
        "{explained}"
    );

    // It copies the records down too, which differ for a fleet with a generated name.
    let unnamed = json!({"metadata": {"name": null, "generateName": "g-"}});
    let generated = plane.create(&object(aibrix, "RayClusterFleet", "").merged(unnamed));
    let below = plane.create(&object(aibrix, "RayClusterReplicaSet", "g-1").owned_by(&generated));
    let records = &generated["metadata"]["annotations"];
    assert_eq!(
        &plane.patch(&below, json!({"metadata": {"annotations": records}})).ok()["metadata"]["annotations"],
        records
    );

    // The fleet itself is not checked, so its operator is not spared. Owners that form a circle end the chain.
    plane.patch(&fleet, json!({"metadata": {"annotations": {"a": null}}}).owned_by(&replicas)).ok();
    until("the refusal", || {
        plane.dry_run(&cluster("f-1-c").owned_by(&replicas)).text.contains("requires the annotation a")
    });
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_declared_kind_works_once_its_crd_arrives_and_an_outage_spares_its_other_pods() {
    let plane = Plane::start();
    let mut server = plane
        .webhook_with(&[&TRAINING[..], &["sync.enabled=true", "parentKinds.inferenceservice.enabled=true"]].concat());
    assert!(
        plane
            .raystamp(&["doctor"])
            .ok()
            .contains("training is turned on, but the cluster has no trainings.example.com")
    );
    assert_eq!(plane.create(&head(&plane.create(&cluster("c").annotation("a", "1")))).annotation_at("a"), Some("1"));

    plane.install_crds(&[("example.com/v1", "Training"), ("serving.kserve.io/v1beta1", "InferenceService")]);
    plane.enact(&facts(json!({"sync": true, "annotations": {"require": ["a"]}})));
    let training =
        |name: &str, pod: Value| object("example.com/v1", "Training", name).spec(json!({"worker": {"template": pod}}));
    let stored = plane.create(
        &training("t", template().label("runs", "ray"))
            .annotation("a", "1")
            .annotation("raystamp.io/creator", "forged"),
    );
    until_eq(
        "the kind",
        || plane.dry_run(&training_pod("t")).ok().annotation_at("a").map(String::from),
        Some("1".to_owned()),
    );
    let pod = plane.create(&training_pod("t"));
    assert_eq!(facts_of(&pod), [Some("Training"), Some("t"), Some("admin")]);
    plane.patch(&stored, json!({}).annotation("a", "2")).ok();
    until("sync", || plane.get(&pod).annotation_at("a") == Some("2"));
    plane.dry_run(&training("lacking", template().label("runs", "ray"))).assert_refused(&["requires the annotation a"]);
    plane.dry_run(&training("not-ray", template())).ok();
    let no_template = plane.dry_run(&object("serving.kserve.io/v1beta1", "InferenceService", "x"));
    assert!(no_template.warns("requires the annotation a") && no_template.ok().name() == "x");

    plane.create(&namespace("other"));
    let posing = plane.dry_run(&training_pod("t").owned_by(&stored).namespace("other").label("WorkloadName", "t"));
    assert!(posing.warns("parent Training/t not found"));
    assert_eq!((posing.ok().annotation_at("a"), facts_of(&posing.ok())), (None, [None; 3]));

    server.daemon.kill();
    plane.dry_run(&training_pod("t")).assert_refused(&["failed calling webhook"]);
    plane
        .dry_run(&training("forged", template()).annotation("raystamp.io/creator", "ann"))
        .assert_refused(&["failed calling webhook"]);
    plane.create(&training("not-ray", template()));
    for spared in [training_pod("t").label("runs", "other"), presets::all()[0].pods[0].0.clone()] {
        assert!(plane.dry_run(&spared).ok()["metadata"]["annotations"].is_null());
    }
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_tenant_with_view_can_explain_and_count_a_declared_kinds_pods() {
    let plane = Plane::start();
    plane.install_crds(&[("example.com/v1", "Training")]);
    let _server = plane.webhook_with(&TRAINING);
    for role in ["system:aggregate-to-view", "raystamp-view"] {
        plane.kubectl(&["create", "rolebinding", role, "--clusterrole", role, "--user=tenant"]).ok();
    }
    plane.create(&object("example.com/v1", "Training", "t"));
    let verdict = || verdict_in(&plane.raystamp(&["explain", "training/t", "--as=tenant", "-o", "json"]).ok()).0;
    assert_eq!(verdict(), "starting");
    let pods = [(); 2].map(|()| plane.create(&placed(training_pod("t"))));
    plane.set_status(&pods[0], ready_pod());
    plane.set_status(&pods[1], pod_status("Pending", json!({"state": {"waiting": {"reason": "ErrImagePull"}}})));
    assert_eq!(verdict(), "starting image");
    plane.set_status(&pods[1], ready_pod());
    assert_eq!(verdict(), "running");
    let usage = plane.raystamp(&["usage", "--by", "training", "--as=tenant", "-o", "csv"]).ok();
    assert_eq!(usage, "\"training\",\"pods\",\"cpu\",\"memory\",\"gpus\"\n\"t\",2,2,2147483648,0\n");

    let refusal =
        plane.create(&event(&object("apps/v1", "StatefulSet", "t-0"), "Warning", "FailedCreate", "exceeded quota: q"));
    assert_eq!(verdict(), "waiting members_missing");
    plane.delete(&refusal);
    let ended = json!({"state": {"terminated": {"exitCode": 0}}});
    pods.iter().for_each(|pod| plane.set_status(pod, pod_status("Succeeded", ended.clone())));
    assert_eq!(verdict(), "succeeded");
}
