//! A forced key stays forced on a stored pod, by the chart's ValidatingAdmissionPolicy.

use proptest::{
    collection::vec,
    option,
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed, TestRunner},
};

use crate::{
    prelude::*,
    testbed::api::{Api, path},
};

const WHO_CAN: &str = "Only someone who may update RayPodPolicies";
const RECORD_LABEL: &str = "raystamp.io/protected";
/// Of `stamped_pod`. Those that it lacks must stay absent.
const PROTECTED: [(&str, &str); 14] = [
    ("labels", "example.com/team"),
    ("labels", "example.com/workload"),
    ("labels", "example.com/project"),
    ("labels", "billing.example.com/account"),
    ("labels", "billing.example.com/discount"),
    ("labels", RECORD_LABEL),
    ("labels", "raystamp.io/stamped-as"),
    ("annotations", "example.com/tier"),
    ("annotations", "example.com/owner"),
    ("annotations", GROUP_NAME),
    ("annotations", TASK_SPEC),
    ("annotations", "raystamp.io/protected-labels"),
    ("annotations", "raystamp.io/protected-annotations"),
    ("annotations", "raystamp.io/sources"),
];
/// KubeRay edits `ray.io/serve`, and the rest were copied or defaulted, or are the pod's own.
const FREE: [(&str, &str); 7] = [
    ("labels", "ray.io/serve"),
    ("labels", "example.com/size"),
    ("labels", "example.com/tier"),
    ("labels", "billing-example.com/account"),
    ("annotations", "copied"),
    ("annotations", "example.com/team"),
    ("annotations", "raystamp.io/annotations"),
];

fn forcing() -> Value {
    let labels = json!({
        "set": {"example.com/team": "vision"},
        "derive": [{"key": "example.com/workload", "fact": "WorkloadName"}],
        "copy": [{"keys": ["example.com/project", "billing.example.com/*"], "from": "Namespace", "exclusive": true}],
        "default": {"example.com/size": "small"},
    });
    let annotations =
        json!({"set": {"example.com/tier": "gold"}, "copy": [{"keys": ["example.com/owner"], "overwrite": true}]});
    policy("forcing", json!({"labels": labels, "annotations": annotations}))
}

/// A worker of a gang, with a key of each strength.
fn stamped_pod(plane: &Plane) -> Value {
    plane.enact(&forcing());
    plane.create(&namespace("lab").label("billing.example.com/account", "a1"));
    let cluster = gang("c").namespace("lab").annotation("example.com/owner", "ann").annotation("copied", "1");
    let pod = plane.create(&worker(&plane.create(&cluster)));
    assert_eq!(pod.label_at("billing.example.com/account"), Some("a1"));
    pod
}

fn edit(map: &str, key: &str, value: Option<&str>) -> Value {
    json!({"metadata": {map: {key: value}}})
}

fn await_protection(tenant: &Api, pod: &Value) {
    let relabel = || tenant.rehearse_patch(pod, edit("labels", "example.com/team", Some("other"))).text;
    until("the admission policy", || relabel().contains("raystamp protects"));
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_tenant_cannot_change_a_forced_key_and_is_told_which() {
    let plane = Plane::start();
    let mut server = plane.webhook(&[]);
    let pod = stamped_pod(&plane);
    let tenant = plane.editor("tenant", "lab");
    await_protection(&tenant, &pod);
    server.daemon.kill();

    for change in ["example.com/team=speech", "example.com/team-"] {
        let run = tenant.kubectl(&["label", "pod", pod.name(), "-n", "lab", "--overwrite", change]);
        assert!(run.code == 1 && run.stderr.contains("the label example.com/team of this pod"), "{}", run.stderr);
    }
    for (map, key) in PROTECTED {
        let words = format!("the {} {key} of this pod", map.trim_end_matches('s'));
        tenant.patch(&pod, edit(map, key, Some("other"))).assert_refused(&[&words, WHO_CAN]);
        if !pod["metadata"][map][key].is_null() {
            tenant.patch(&pod, edit(map, key, None)).assert_refused(&[&words, WHO_CAN]);
        }
    }
    for (map, key) in FREE {
        tenant.patch(&pod, edit(map, key, Some("other"))).ok();
        tenant.patch(&pod, edit(map, key, None)).ok();
    }

    // A scheduler may write a pod's status, which can change its labels too.
    let status = |patch: Value| {
        plane.acting_as("system:kube-scheduler").call("PATCH", &format!("{}/status", path(&pod)), &patch)
    };
    status(json!({"status": {"message": "waits"}})).ok();
    status(edit("labels", "example.com/team", None)).assert_refused(&["example.com/team"]);

    plane.tenant(&json!([
        {"apiGroups": ["raystamp.io"], "resources": ["raypodpolicies"], "verbs": ["update"]},
        {"apiGroups": [""], "resources": ["pods"], "verbs": ["patch"]},
    ]));
    let platform = plane.acting_as("system:serviceaccount:raystamp:tenant");
    platform.patch(&pod, edit("labels", "example.com/team", Some("speech"))).ok();
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn filling_a_pod_so_that_its_record_has_no_room_frees_no_key() {
    let plane = Plane::start();
    let _server = plane.webhook(&[]);
    plane.enact(&policy("p", json!({"labels": {"set": {"example.com/team": "vision"}}})));
    let full = worker(&plane.create(&cluster("c"))).annotation("z", &"x".repeat(256 * 1024 - 1));
    let pod = plane.create(&full);
    let tenant = plane.editor("tenant", "default");
    await_protection(&tenant, &pod);
    assert_eq!([pod.label_at("example.com/team"), pod.label_at(RECORD_LABEL)], [Some("vision"), Some("all")]);
    tenant.patch(&pod, edit("labels", RECORD_LABEL, Some("true"))).assert_refused(&[RECORD_LABEL, "has no room"]);
    tenant.patch(&pod, edit("labels", "ray.io/serve", Some("true"))).ok();
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn an_older_pod_is_not_judged_until_audit_gives_it_the_record() {
    let plane = Plane::start();
    let marked = worker(&plane.create(&cluster("c"))).label("example.com/team", "vision");
    let older = plane.create(&marked.annotation("raystamp.io/labels", "example.com/team"));
    let _server = plane.webhook(&[]);
    plane.enact(&policy("p", json!({"labels": {"set": {"example.com/team": "vision"}}})));
    let tenant = plane.editor("tenant", "default");
    await_protection(&tenant, &plane.create(&worker(&plane.get(&cluster("c")))));

    tenant.rehearse_patch(&older, edit("labels", "example.com/team", None)).ok();
    assert!(plane.raystamp(&["audit"]).ok().contains(&format!("which --fix writes: default/{}", older.name())));
    plane.raystamp(&["audit", "--fix"]).ok();
    tenant.patch(&older, edit("labels", "example.com/team", None)).assert_refused(&["example.com/team"]);

    plane.delete(&policy("p", json!({})));
    plane.raystamp(&["audit", "--fix"]).ok();
    tenant.patch(&older, edit("labels", "example.com/team", Some("mine"))).ok();
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_tenant_cannot_have_raystamp_change_a_key_by_passing_the_pod_off_as_another() {
    let plane = Plane::start();
    let _server = plane.webhook(&[]);
    let labels = json!({"derive": [{"key": "workload", "fact": "WorkloadName"}]});
    plane.enact(&policy("p", json!({"roles": ["worker"], "groups": ["a"], "labels": labels})));
    let tenant = plane.editor("tenant", "default");
    let [own, others] = ["own", "others"].map(|name| plane.create(&cluster(name)));
    let disguises = [
        json!({}).label("ray.io/cluster", "others").merged(json!({"metadata": {"ownerReferences": null}})),
        json!({}).owned_by(&others),
        json!({}).label("ray.io/node-type", "head"),
        json!({}).label("ray.io/group", "b"),
    ];
    let pods = disguises.map(|disguise| tenant.patch(&plane.create(&worker(&own)), disguise).ok());
    let fix = plane.raystamp(&["audit", "--fix"]);
    assert!(fix.code == 1 && fix.stdout.matches("it was stamped as worker_a_own").count() == 3, "{}", fix.stdout);
    assert_eq!(pods.each_ref().map(|pod| plane.get(pod)), pods);
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn audit_mode_warns_of_an_edit_and_refuses_none() {
    let plane = Plane::start();
    plane.install(&["mode=audit"]);
    let tenant = plane.editor("tenant", "default");
    let pod = plane.create(&plain_pod().label(RECORD_LABEL, "true").annotation("raystamp.io/protected-labels", "team"));
    until("a warning, and no refusal", || {
        let answer = tenant.rehearse_patch(&pod, edit("labels", "team", Some("other")));
        answer.code == 200 && answer.warns("raystamp protects the label team")
    });
}

mod slow {
    use super::*;

    #[test]
    #[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
    fn no_number_of_keys_frees_one() {
        let plane = Plane::start();
        let _server = plane.webhook(&[]);
        let pod = stamped_pod(&plane);
        let tenant = plane.editor("tenant", "lab");
        await_protection(&tenant, &pod);
        let many = |count: usize| (0..count).map(|n| (format!("k{n}"), json!("1"))).collect::<Value>();
        let hidden =
            |count: usize| json!({"metadata": {"labels": many(count)}}).label("billing.example.com/discount", "all");
        tenant.patch(&pod, hidden(900)).assert_refused(&["the label billing.example.com/discount"]);
        tenant.patch(&pod, hidden(50_000)).assert_refused(&["among more than 1000", WHO_CAN]);
        tenant.patch(&pod, json!({"metadata": {"labels": many(900), "annotations": many(5000)}})).ok();

        plane.enact(&policy("wide", json!({"annotations": {"copy": [{"keys": ["k*"], "overwrite": true}]}})));
        for (count, label) in [(500, "true"), (600, "all")] {
            let cluster = cluster(label).namespace("lab").merged(json!({"metadata": {"annotations": many(count)}}));
            let pod = plane.create(&worker(&plane.create(&cluster)));
            assert_eq!(pod.label_at(RECORD_LABEL), Some(label));
            tenant.patch(&pod, edit("annotations", "k99", None)).assert_refused(&["the annotation k99"]);
        }
    }

    #[test]
    #[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
    fn a_damaged_or_oversized_record_keeps_no_pod_from_going() {
        let plane = Plane::start();
        plane.install(&[]);
        // No such record gets past the webhook.
        plane.delete(&crate::testbed::install::mutating_configuration());
        until("the webhook to go", || plane.dry_run(&plain_pod().label(RECORD_LABEL, "true")).code == 201);
        let tenant = plane.editor("tenant", "default");
        let with_record = |label: &str, list: &str| {
            let pod =
                plain_pod().label(RECORD_LABEL, label).merged(json!({"metadata": {"finalizers": ["example.com/a"]}}));
            plane.create(
                &pod.annotation("raystamp.io/protected-labels", list)
                    .annotation("raystamp.io/protected-annotations", list),
            )
        };
        await_protection(&tenant, &with_record("true", "example.com/team"));

        let numbered = |count: usize, end: &str| (0..count).map(|n| format!("k{n}{end},")).collect::<String>();
        let lists = [
            String::new(),
            ",,,".into(),
            "(*,[*,\\*".into(),
            "{\"a\":\n\u{0}視".into(),
            ",".repeat(32_000),
            "*".repeat(32_000),
            numbered(4000, "*"),
            numbered(18_000, ""),
        ];
        for (list, label) in lists.iter().flat_map(|list| ["true", "", "all"].map(|label| (list, label))) {
            let pod = with_record(label, list);
            tenant.delete(&pod);
            tenant.patch(&pod, json!({"metadata": {"finalizers": null}})).ok();
            assert_eq!(plane.get(&pod), Value::Null);
            // Some controllers drop a label of their own along with their finalizer.
            let pod = with_record(label, list);
            tenant.delete(&pod);
            tenant.patch(&pod, json!({"metadata": {"finalizers": null, "labels": {"ray.io/done": "true"}}})).ok();
            assert_eq!(plane.get(&pod), Value::Null);
        }
    }

    #[test]
    #[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
    fn no_edits_by_a_tenant_ever_change_a_protected_key() {
        let plane = Plane::start();
        let _server = plane.webhook(&[]);
        let pod = stamped_pod(&plane);
        let tenant = plane.editor("tenant", "lab");
        await_protection(&tenant, &pod);
        let protected = |pod: &Value| PROTECTED.map(|(map, key)| pod["metadata"][map][key].clone());

        let ties =
            [("labels", "ray.io/cluster"), ("labels", "ray.io/node-type"), ("annotations", "raystamp.io/labels")];
        let key = prop_oneof![1 => select(PROTECTED.to_vec()), 3 => select([&FREE[..], &ties].concat())];
        let value = option::of(select(vec!["", "other", "all", "false", "vision"]));
        let wiped = option::weighted(0.15, select(vec!["labels", "annotations", "ownerReferences"]));
        let steps = (vec((key, value), 1..4), wiped, any::<bool>());
        let config =
            Config { cases: 200, rng_seed: RngSeed::Fixed(19), failure_persistence: None, ..Config::default() };
        let codes = std::cell::RefCell::new(Vec::new());
        // Each case goes on from the pod as the cases before it have left it.
        let outcome = TestRunner::new(config).run(&steps, |(edits, wiped, replaces)| {
            let mut patch = edits.iter().fold(json!({}), |mut patch, ((map, key), value)| {
                patch["metadata"][map][key] = json!(value);
                patch
            });
            if let Some(field) = wiped {
                patch["metadata"][field] = Value::Null;
            }
            let wanted = plane.get(&pod).merged(patch.clone());
            let answer = if replaces { tenant.call("PUT", &path(&pod), &wanted) } else { tenant.patch(&pod, patch) };
            codes.borrow_mut().push(answer.code);
            prop_assert_eq!(protected(&plane.get(&pod)), protected(&pod));
            prop_assert_eq!(answer.code == 200, protected(&wanted) == protected(&pod), "{}", answer.text);
            Ok(())
        });
        outcome.unwrap();
        let count = |code| codes.borrow().iter().filter(|seen| **seen == code).count();
        assert!(count(200) > 40 && count(403) > 40, "{} accepted and {} refused", count(200), count(403));
    }
}
