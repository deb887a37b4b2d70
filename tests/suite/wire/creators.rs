//! The record of who made a Ray object.

use crate::{
    prelude::*,
    testbed::{api::path, http::Answer},
};

const CREATOR: &str = "raystamp.io/creator";

fn by_creator() -> Value {
    policy("p", json!({"sync": true, "labels": {"derive": [{"key": "user", "fact": "Creator"}]}}))
}

fn set_creator(name: Option<&str>) -> Value {
    json!({"metadata": {"annotations": {CREATOR: name}}})
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn by_default_the_creator_is_the_requesting_user() {
    let plane = Plane::start();
    let older = plane.create(&cluster("older"));
    let _server = plane.webhook(&[]);
    plane.enact(&by_creator());
    let made = plane.editor("alice@example.com", "default").try_create(&cluster("c").annotation(CREATOR, "bob"));
    assert!(made.warns("the given raystamp.io/creator is replaced"), "{made:?}");
    assert_eq!(plane.create(&head(&made.ok())).label_at("user"), Some("alice_example.com"));
    assert_eq!(plane.create(&head(&older).label("user", "bob")).label_at("user"), None);
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn an_administrator_corrects_a_creator_and_a_tenant_is_told_why_not() {
    let plane = Plane::start();
    let older = plane.create(&cluster("older"));
    plane.install(&["recordCreator=true"]);
    let _server = plane.serve(&plane.url, &["--record-creator"]);
    plane.enact(&by_creator());
    let tenant = plane.editor("alice", "default");
    let job = tenant.create(&ray_job("j").annotation("own", "1"));
    let child = plane.create(&cluster("c").owned_by(&job));
    let user_of = |cluster: &Value| plane.dry_run(&head(cluster)).ok()["metadata"]["labels"]["user"].take();

    until("the admission policy", || tenant.rehearse_patch(&job, set_creator(Some("bob"))).code == 403);
    for (object, name) in [(&job, Some("bob")), (&job, None), (&child, Some("bob")), (&older, Some("bob"))] {
        tenant
            .patch(object, set_creator(name))
            .assert_refused(&[CREATOR, "only someone who may update RayPodPolicies"]);
    }
    // A manifest from a file has no records, and means nothing by that.
    let from_file = plane.get(&job).merged(json!({"metadata": {"annotations": null}}));
    let replaced = tenant.call("PUT", &path(&job), &from_file);
    assert!(replaced.warns("raystamp.io/creator is kept as it was"), "{replaced:?}");
    assert_eq!((replaced.ok().annotation_at(CREATOR), user_of(&child)), (Some("alice"), json!("alice")));

    for (object, cluster) in [(&job, &child), (&older, &older)] {
        assert_eq!(plane.patch(object, set_creator(Some("carol"))).ok().annotation_at(CREATOR), Some("carol"));
        until_eq("the correction to reach pods", || user_of(cluster), "carol");
    }

    plane.create(&head(&child));
    plane.raystamp(&["audit", "rayjob/j", "--fix"]).ok();
    tenant.patch(&child, json!({"metadata": {"ownerReferences": null, "annotations": {"cut": "off"}}})).ok();
    until("the edit to be seen", || plane.dry_run(&head(&child)).ok().annotation_at("cut").is_some());
    assert_eq!(user_of(&child), "carol");
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_restored_object_keeps_its_records_and_a_clone_or_a_tenants_does_not() {
    let plane = Plane::start();
    let _server = plane.webhook(&[]);
    let tenant = plane.editor("tenant", "default");
    let saved =
        |object: Value| object.annotation(CREATOR, "alice").annotation("raystamp.io/workload", "RayJob/j/alice");
    let record = |answer: Answer| answer.ok()["metadata"]["annotations"]["raystamp.io/workload"].take();
    for restored in [ray_job("j"), cluster("j-x7k2p")] {
        assert_eq!(record(plane.dry_run(&saved(restored))), "RayJob/j/alice");
    }
    assert_eq!(record(plane.dry_run(&saved(ray_job("clone")))), "RayJob/clone/admin");
    assert_eq!(record(tenant.dry_run(&saved(ray_job("j")))), "RayJob/j/tenant");
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_running_pod_keeps_its_label_while_the_creator_is_unknown() {
    let plane = Plane::start();
    let older = plane.create(&cluster("older"));
    let pod = plane.create(&head(&older).label("user", "from-another-tool"));
    plane.install(&["recordCreator=true", "sync.enabled=true"]);
    let _server = plane.serve(&plane.url, &["--record-creator"]);
    plane.enact(&by_creator());

    plane.patch(&older, json!({}).annotation("late", "1")).ok();
    until("sync to reach the pod", || plane.get(&pod).annotation_at("late").is_some());
    assert_eq!(plane.get(&pod).label_at("user"), Some("from-another-tool"));
    let fix = plane.raystamp(&["audit", "--fix"]);
    let is_listed = fix.stdout.contains(pod.name()) && fix.stdout.contains("the label user: no creator was recorded");
    assert!(fix.code == 1 && is_listed, "{}", fix.stdout);
    assert_eq!(plane.get(&pod).label_at("user"), Some("from-another-tool"));

    plane.patch(&older, set_creator(Some("carol"))).ok();
    until("the creator to reach the pod", || plane.get(&pod).label_at("user") == Some("carol"));
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_policy_that_needs_the_creator_says_when_recording_is_off() {
    let plane = Plane::start();
    plane.install(&["recordCreator=false"]);
    let _server = plane.serve(&plane.url, &["--record-creator=false"]);
    plane.enact(&by_creator());
    let conditions = plane.get(&by_creator())["status"]["conditions"].take();
    let found = conditions.as_array().unwrap().iter().find(|condition| condition["type"] == "CreatorRecorded");
    assert_eq!(found.map(|condition| &condition["status"]), Some(&json!("False")));
    let doctor = plane.raystamp(&["doctor"]).stdout;
    assert!(doctor.contains("recordCreator"), "{doctor}");
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_job_that_multikueue_copies_keeps_the_creator_that_it_has_on_the_manager() {
    let plane = Plane::start();
    let _server = plane.webhook(&[]);
    let [tenant, multikueue] = ["tenant", "multikueue"].map(|user| plane.editor(user, "default"));
    let rules = json!([{"apiGroups": ["kueue.x-k8s.io"], "resources": ["workloads/status"], "verbs": ["update"]}]);
    plane.create(&object("rbac.authorization.k8s.io/v1", "Role", "remote").merged(json!({"rules": rules})));
    plane.kubectl(&["create", "rolebinding", "remote", "--role=remote", "--user=multikueue"]).ok();
    let copy = ray_job("j").annotation(CREATOR, "alice").annotation("raystamp.io/workload", "RayJob/j/alice");
    let copy = copy.label("kueue.x-k8s.io/multikueue-origin", "multikueue");
    until("the right", || multikueue.dry_run(&copy).ok().annotation_at(CREATOR) == Some("alice"));
    assert_eq!(tenant.dry_run(&copy).ok().annotation_at(CREATOR), Some("tenant"));
}
