use super::gang_life::{await_minimums, remove, with_both_schedulers};
use crate::prelude::*;
use crate::testbed::{api::crd, schedulers::Scheduler::Kai};
use crate::wire::gangs::await_event;

const SKIP: &str = "kai.scheduler/skip-podgrouper";

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn kai_gets_pods_only_where_it_is_installed_and_doctor_says_what_is_missing() {
    let plane = Plane::start();
    let _server = plane.webhook(&["--on-error=deny"]);
    plane.enact(&policy("kai", json!({"kai": {"schedule": "Always", "queue": "team"}})));
    let applied = plane.try_create(&cluster("c"));
    assert!(applied.warns("KAI is not installed"), "{applied:?}");
    let cluster = applied.ok();
    let early = plane.try_create(&head(&cluster));
    assert!(early.warns("KAI is not installed") && early.ok()["spec"]["schedulerName"] == "default-scheduler");
    assert!(
        plane.raystamp(&["doctor"]).ok().contains("warning: RayPodPolicy kai asks for KAI, but it is not installed")
    );

    plane.install_crds(&[("scheduling.run.ai/v2", "Queue"), ("scheduling.run.ai/v2alpha2", "PodGroup")]);
    let answer = plane.try_create(&worker(&cluster));
    await_event(&plane, &cluster, "PodGroupFailed", "the queue team does not exist");
    let pod = answer.ok();
    assert_eq!(
        (&pod["spec"]["schedulerName"], pod.label_at("kai.scheduler/queue")),
        (&json!("kai-scheduler"), Some("team"))
    );
    plane.create(&object("scheduling.run.ai/v2", "Queue", "team"));
    until("the queue to be seen", || !plane.raystamp(&["doctor"]).ok().contains("does not exist"));
    assert!(plane.raystamp(&["explain", pod.name()]).ok().contains("queue team"));
    assert!(plane.raystamp(&["audit"]).stdout.contains("the scheduler: it should be KAI"));
    assert_eq!(plane.list(&pod_group("")).len(), 0);
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn no_pod_is_moved_to_a_scheduler_that_is_not_known_to_be_there() {
    let plane = Plane::bare();
    plane.install_crds(&[("ray.io/v1", "RayCluster")]);
    let clusters =
        ["kai-scheduler", "volcano"].map(|name| plane.create(&cluster(name).label("ray.io/scheduler-name", name)));
    plane.install(&[]);
    let proxy = plane.proxy();
    let asks_for_a_scheduler = |request: &str| request.contains("/apis/scheduling.");
    proxy.inject(asks_for_a_scheduler, Fault::Status(429));
    let [denying, allowing] = ["--on-error=deny", "--on-error=allow"].map(|flag| plane.replica(&proxy.url, &[flag]));
    for cluster in &clusters {
        let ask = |server: &Server| server.review("/mutate?timeout=2s", &review_of(&head(cluster)));
        assert_eq!(ask(&denying)["allowed"], false);
        let answer = ask(&allowing);
        assert_eq!(patched(&head(cluster), &answer)["spec"].get("schedulerName"), None);
        assert!(answer["warnings"].to_string().contains("could not read whether"), "{answer}");
    }

    // The last definite answer stands.
    proxy.lift();
    let is_absent = |cluster: &Value| {
        denying.review("/mutate", &review_of(&head(cluster))).to_string().contains("is not installed")
    };
    clusters.iter().for_each(|cluster| until("the answer", || is_absent(cluster)));
    proxy.inject(asks_for_a_scheduler, Fault::Status(429));
    assert!(is_absent(&clusters[0]));
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn each_cluster_gets_a_whole_group_whatever_is_above_it() {
    let plane = with_both_schedulers();
    let _server = plane.webhook(&[]);
    let asking = |kind: &str, spec: Value| {
        plane.create(
            &object("ray.io/v1", kind, "top")
                .spec(spec)
                .merged(json!({"metadata": {"labels": Kai.gang("")["metadata"]["labels"]}})),
        )
    };
    let cron = asking("RayCronJob", json!({"schedule": "* * * * *", "jobTemplate": ray_job("")["spec"]}));
    let job = plane.create(&ray_job("run").owned_by(&cron));
    let service = asking("RayService", json!({"rayClusterConfig": cluster_spec(&[("a", 2)])}));
    let wrapper = object("workload.codeflare.dev/v1beta2", "AppWrapper", "w").merged(json!({"metadata": {"uid": "u"}}));
    for cluster in [
        cluster("nightly").owned_by(&job),
        cluster("active").owned_by(&service),
        cluster("pending").owned_by(&service),
        Kai.gang("wrapped").owned_by(&wrapper),
    ] {
        let cluster = plane.create(&cluster);
        let pod = plane.create(&worker(&cluster));
        assert_eq!(
            [Kai.group_key(), SKIP].map(|key| pod.annotation_at(key)),
            [Some(group_of(&cluster).name()), Some("true")]
        );
        assert_eq!(
            ["subgroup-name", "queue"].map(|key| pod.label_at(&format!("kai.scheduler/{key}"))),
            [Some("a"), Some("q")]
        );
        await_minimums(&plane, Kai, &cluster, json!({"headgroup": 1, "a": 2}));
    }
    assert_eq!(plane.list(&pod_group("")).len(), 0);
    assert!(plane.raystamp(&["audit"]).ok().contains("0 of 4"));
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_waiting_gang_follows_a_corrected_queue_and_a_policys_queue_beats_the_label() {
    let plane = with_both_schedulers();
    let _server = plane.webhook(&[]);
    let applied = plane.try_create(&Kai.gang("c").label(Kai.queue_label(), "typo"));
    assert!(applied.warns("the queue typo does not exist"), "{applied:?}");
    let cluster = applied.ok();
    let pod = plane.create(&head(&cluster));
    await_event(&plane, &cluster, "PodGroupFailed", "the queue typo does not exist");
    assert!(plane.raystamp(&["explain", pod.name()]).stdout.contains("[queue_missing]"));

    plane.create(&Kai.queue("lost").spec(json!({"parentQueue": "gone"})));
    plane.patch(&cluster, json!({}).label(Kai.queue_label(), "lost")).ok();
    await_event(&plane, &cluster, "PodGroupFailed", "the queue lost is below the queue gone");

    let await_queue =
        |queue: &str| until_eq("the queue", || plane.get(&Kai.group_of(&cluster))["spec"]["queue"].take(), queue);
    plane.patch(&cluster, json!({}).label(Kai.queue_label(), "q")).ok();
    await_queue("q");
    plane.create(&Kai.queue("team"));
    plane.enact(&policy("p", json!({"kai": {"queue": "team"}})));
    await_queue("team");

    plane.patch(&cluster, json!({"spec": {"suspend": true}})).ok();
    await_minimums(&plane, Kai, &cluster, Value::Null);
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_cluster_that_runs_in_a_group_of_kais_stays_there_until_its_pods_have_gone() {
    let plane = with_both_schedulers();
    let cluster = plane.create(&Kai.gang("c"));
    let name = format!("pg-c-{}", cluster["metadata"]["uid"].as_str().unwrap());
    let as_kai_has_it =
        |pod: Value| placed(pod).spec(json!({"schedulerName": Kai.name()})).annotation(Kai.group_key(), &name);
    let running = plane.create(&as_kai_has_it(head(&cluster)));
    let kais = plane.create(&Kai.group_of(&cluster).merged(json!({"metadata": {"name": name}})).owned_by(&cluster));
    let _server = plane.webhook(&[]);
    // By then the leader has looked at the first.
    let later = plane.create(&Kai.gang("later"));
    plane.create(&head(&later));
    await_minimums(&plane, Kai, &later, json!({"headgroup": 1, "a": 2}));

    let replacement = plane.create(&worker(&cluster));
    assert_eq!((&replacement["spec"]["schedulerName"], replacement.annotation_at(SKIP)), (&json!(Kai.name()), None));
    let grouper = plane.editor("grouper", "default");
    grouper
        .patch(&replacement, json!({}).annotation(Kai.group_key(), &name).label("kai.scheduler/subgroup-name", "a"))
        .ok();
    assert_eq!([plane.get(&Kai.group_of(&cluster)), plane.get(&kais)], [Value::Null, kais]);
    assert!(plane.raystamp(&["audit"]).ok().contains("0 of 3"));

    [running, replacement].iter().for_each(|pod| remove(&plane, pod));
    assert_eq!(plane.create(&head(&cluster)).annotation_at(SKIP), Some("true"));
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn doctor_names_the_version_that_is_needed_of_each_program_that_is_too_old() {
    let plane = Plane::bare();
    for (version, kind, field) in [
        ("scheduling.run.ai/v2alpha2", "PodGroup", "minSubGroup"),
        ("scheduling.volcano.sh/v1beta1", "PodGroup", "minTaskMember"),
        ("ray.io/v1", "RayCluster", "suspend"),
    ] {
        let mut old = crd(version, kind, Schemas::Small);
        let spec = json!({"type": "object", "properties": {field: {"type": "integer"}}});
        old["spec"]["versions"][0]["schema"]["openAPIV3Schema"] =
            json!({"type": "object", "properties": {"spec": spec}});
        plane.create(&old);
    }
    let _server = plane.webhook(&[]);
    for warning in ["KAI is older than 0.17", "Volcano is older than 1.12", "KubeRay is older than 1.3"] {
        until(warning, || plane.raystamp(&["doctor"]).ok().contains(&format!("warning: {warning}")));
    }
}
