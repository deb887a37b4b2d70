//! `derive`, `exclusive` and `allow`, and policies with faults.

use proptest::{collection::btree_map, prelude::*, sample::select};

use super::*;
use crate::decide::keys::{Edit, creator, label_value::legalised};
use crate::decide::policy::Policy;
use crate::model::{Metadata, Parent, ParentKind, Settings, syntax};

const FORGEABLE: &[&str] = &[
    "example.com/team",
    "example.com/workload",
    "example.com/creator",
    "raystamp.io/exclude",
    "raystamp.io/copy-labels",
    "raystamp.io/labels",
    "raystamp.io/creator",
    "raystamp.io/workload",
    "ray.io/cluster",
    "ray.io/node-type",
];

fn namespace(labels: Value) -> Value {
    object("v1", "Namespace", "ns").with("labels", labels)
}

/// Labels and annotations that a tenant might try, the latter sometimes filled to within `room` bytes of the limit.
fn forgeries(room: usize) -> impl Strategy<Value = Value> {
    let map = |values: &'static [&str]| btree_map(select(FORGEABLE), select(values).prop_map(String::from), 0..6);
    (
        map(&["forged", "", "other", "head"]),
        map(&["forged", "*", "RayJob/forged/bob", "RayJob//bob", "example.com/team,example.com/creator"]),
        any::<bool>(),
    )
        .prop_map(move |(labels, mut annotations, is_full)| {
            let used: usize = annotations.iter().map(|(key, value)| key.len() + value.len()).sum();
            annotations.extend(is_full.then(|| ("z", "x".repeat(syntax::ANNOTATIONS_LIMIT - used - room))));
            json!({"metadata": {"labels": labels, "annotations": annotations}})
        })
}

/// Owner references that a tenant might try: none, another's workload, and one that doesn't exist.
fn owners(kind: &'static str) -> impl Strategy<Value = Value> {
    let owned_by = |name| json!({"metadata": {}}).owned_by(&object("ray.io/v1", kind, name));
    let bobs = if kind == "RayJob" { "bobs-job" } else { "bobs-cron" };
    select(vec![json!({}), json!({"metadata": {"ownerReferences": []}}), owned_by(bobs), owned_by("nobodys")])
}

fn metadata(object: &Value) -> Metadata {
    Metadata::deserialize(&object["metadata"]).unwrap()
}

fn kind(object: &Value) -> ParentKind {
    ParentKind::of("ray.io", object["kind"].as_str().unwrap()).unwrap()
}

fn marked(object: &Value, edits: &[Edit<'_>]) -> Value {
    let mut marked = object.clone();
    json_patch::patch(&mut marked, &patch::for_metadata(&["metadata"], Some(&metadata(object)), edits)).unwrap();
    marked
}

/// As `/mutate` leaves it. `operated` is the owner that `user` is the operator of.
fn created(object: Value, user: &str, operated: Option<&Value>) -> Value {
    let owners = Vec::from_iter(operated.map(|owner| Parent::new(kind(owner), metadata(owner), &[]).into()));
    marked(&object, &creator::for_new(kind(&object), &metadata(&object), user, Some(&owners)))
}

/// The same, after an update that replaces its labels and annotations.
fn updated(stored: &Value, keys: Value, owners: Value) -> Value {
    let object =
        stored.clone().with("labels", Value::Null).with("annotations", Value::Null).merged(keys).merged(owners);
    let restored =
        marked(&object, &creator::for_update(ParentKind::CLUSTER, &metadata(&object), &metadata(stored), None));
    // The chart's admission policy refuses any other change of a record, so the tenant has to leave them as they are.
    let records = ["raystamp.io/creator", "raystamp.io/workload"]
        .map(|key| (key, stored["metadata"]["annotations"][key].clone()));
    restored.merged(json!({"metadata": {"annotations": Value::from_iter(records)}}))
}

proptest! {
    #![proptest_config(seeded(96))]

    #[test]
    fn nothing_that_a_tenant_writes_changes_the_chargeback_labels(
        [on_new_job, on_job, on_cluster, on_pod] in [256, 256, 256, 64].map(forgeries),
        [of_new_job, of_job, of_cluster] in ["RayCronJob", "RayCronJob", "RayJob"].map(owners),
        has_team: bool, is_submitter: bool,
    ) {
        let recipe: Value = serde_saphyr::from_str(include_str!("../../../examples/policies/chargeback.yaml")).unwrap();
        let ray_job = object("ray.io/v1", "RayJob", "nightly").merged(on_new_job.clone()).merged(of_new_job);
        let ray_job = created(ray_job, "alice@example.com", None);
        let child = created(cluster(json!({})).merged(on_new_job).owned_by(&ray_job), "kuberay", Some(&ray_job));
        let ray_job = updated(&ray_job, on_job, of_job);
        let job = object("batch/v1", "Job", "submit").owned_by(&ray_job);
        let pod = if is_submitter {
            json!({"metadata": {"labels": {"raystamp.io/submitter": "true"}}, "spec": {}}).owned_by(&job)
        } else {
            worker()
        };
        let team = has_team.then_some("vision");
        let objects = [
            recipe,
            namespace(json!({}).merged(json!({"example.com/team": team}))),
            updated(&child, on_cluster, of_cluster),
            created(object("ray.io/v1", "RayCluster", "other"), "bob", None),
            created(object("ray.io/v1", "RayJob", "bobs-job"), "bob", None),
            created(object("ray.io/v1", "RayCronJob", "bobs-cron"), "bob", None),
            ray_job,
            job,
        ];
        let admitter = admitter(&objects, settings());
        let stamped = stamp_from(&admitter, &pod.merged(on_pod));
        let labels = ["team", "workload", "creator"].map(|key| stamped.label(&format!("example.com/{key}")));
        prop_assert_eq!(labels, [team, Some("nightly"), Some("alice_example.com")]);
        prop_assert!(stamp_from(&admitter, &stamped.pod).patch.is_empty());
    }

    #[test]
    fn any_text_gives_a_legal_label_that_is_not_empty(text in ".{1,200}|[-_.a]{1,70}") {
        let value = legalised(&text);
        prop_assert!(syntax::is_label_value(&value) && !value.is_empty());
    }
}

#[test]
fn long_values_that_differ_at_the_end_stay_apart() {
    assert_eq!(legalised("system:serviceaccount:a:b "), "system_serviceaccount_a_b");
    assert_ne!(legalised(&("x".repeat(70) + "1")), legalised(&("x".repeat(70) + "2")));
    assert_ne!(legalised("視覚"), legalised("音声"));
}

#[test]
fn facts_are_of_the_top_of_the_chain_and_an_unknown_one_leaves_no_key() {
    let cron = object("ray.io/v1", "RayCronJob", "nightly");
    let job = object("ray.io/v1", "RayJob", "nightly-1").owned_by(&cron);
    let facts = ["WorkloadName", "WorkloadKind", "ClusterName", "Creator"];
    let rules =
        json!({"derive": facts.map(|fact| json!({"key": fact, "fact": fact})), "default": {"Creator": "nobody"}});
    let objects = [cluster(json!({})).owned_by(&job), job, cron, policy("p", json!({"labels": rules}))];
    let stamped = stamp(&objects, &worker().merged(json!({"metadata": {"labels": {"Creator": "me"}}})));
    assert_eq!(facts.map(|key| stamped.label(key)), [Some("nightly"), Some("RayCronJob"), Some("c"), None]);
}

#[test]
fn a_record_counts_only_where_the_webhook_guards_it() {
    let rules = json!({"derive": [{"key": "workload", "fact": "WorkloadName"}]});
    let workload = |api_version: &str, record_creator: bool| {
        let cluster =
            object(api_version, "RayCluster", "c").with("annotations", json!({"raystamp.io/workload": "RayJob/j/bob"}));
        let pod = worker().owned_by(&cluster);
        let admitter =
            admitter(&[cluster, policy("p", json!({"labels": rules}))], Settings { record_creator, ..settings() });
        stamp_from(&admitter, &pod).label("workload").unwrap().to_owned()
    };
    assert_eq!(
        [workload("ray.io/v1", true), workload("ray.io/v1", false), workload("cluster.ray.io/v1", true)],
        ["j", "c", "c"]
    );
}

#[test]
fn a_derived_copy_is_as_strong_as_a_copy() {
    let label = |extra: Value, own: Option<&str>| {
        let rule = json!({"key": "team", "annotation": "example.com/team"}).merged(extra);
        let objects = [
            cluster(json!({"example.com/team": "Vision & Speech"})),
            policy("p", json!({"labels": {"derive": [rule]}})),
        ];
        stamp(&objects, &worker().merged(json!({"metadata": {"labels": {"team": own}}})))
            .label("team")
            .map(String::from)
    };
    assert_eq!(label(json!({}), None).unwrap(), "Vision___Speech");
    assert_eq!(label(json!({}), Some("own")).unwrap(), "own");
    assert_eq!(label(json!({"overwrite": true}), Some("own")).unwrap(), "Vision___Speech");
    assert_eq!(label(json!({"from": "Namespace", "exclusive": true}), Some("own")), None);
}

#[test]
fn an_exclusive_source_with_no_value_lets_in_only_a_default_and_removes_no_held_back_key() {
    let rules = json!({"copy": [{"keys": ["*", "helm.sh/hook"], "from": "Namespace", "exclusive": true}], "default": {"b": "none"}});
    let objects = [cluster(json!({"a": "parent", "c": "parent"})), policy("p", json!({"annotations": rules}))];
    let own = json!({"a": "own", "b": "own", "helm.sh/hook": "own", "ray.io/ft-enabled": "true"});
    assert_eq!(
        stamp(&objects, &worker().with("annotations", own)).annotations(),
        json!({"b": "none", "helm.sh/hook": "own", "ray.io/ft-enabled": "true", "raystamp.io/annotations": "b"})
    );
}

#[test]
fn allow_names_the_values_and_the_place_and_never_quotes_the_wrong_one() {
    let warnings = |annotations: Value| {
        group_for(
            &[cluster(annotations), policy("p", json!({"annotations": {"allow": {"tier": ["gold", "trial-*"]}}}))],
            &worker(),
        )
        .1
    };
    assert_eq!([json!({}), json!({"tier": "gold"}), json!({"tier": "trial-1"})].map(warnings).concat(), [""; 0]);
    assert_eq!(
        warnings(json!({"tier": "s3cret"})),
        [
            "RayPodPolicy p allows only gold, trial-* for the annotation tier (another value on worker g): change it at its source, RayCluster/c"
        ]
    );
}

#[test]
fn an_entry_that_cannot_be_read_costs_only_itself_unless_it_selects() {
    let labels =
        json!({"copy": [{"keys": ["a"], "later": true}, {"keys": ["b"]}], "set": {"n": 1, "s": "1"}, "require": ["r"]});
    let policy = Policy::stored("p", json!({"later": {}, "labels": labels}));
    let rules = policy.rules(crate::model::Field::Label);
    assert_eq!((policy.faults.0.len(), rules.copy.len(), rules.set.len(), rules.require.len()), (3, 1, 1, 1));
    assert!(policy.complaint().unwrap().contains("the rest applies"));
    let unsure = Policy::stored("p", json!({"namespaceSelector": {"matchLabels": {"a": 1}}}));
    assert!(unsure.complaint().unwrap().starts_with("it selects no pod until its namespaceSelector is fixed"));
}

#[test]
fn an_exclusive_source_holds_for_kais_queue_too() {
    let key = "kai.scheduler/queue";
    let spec = json!({"kai": {"schedule": "Always"}, "labels": {"copy": [{"keys": [key], "from": "Namespace", "exclusive": true}]}});
    assert_eq!(
        stamp(&[cluster(json!({})).with("labels", json!({key: "vip"})), policy("p", spec)], &worker()).label(key),
        None
    );
}
