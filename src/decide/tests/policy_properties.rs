use proptest::collection::{btree_map, vec};
use proptest::sample::{select, subsequence};
use proptest::{option, prelude::*};

use super::{properties::*, *};
use crate::sources::ObjectSource;

const PATTERNS: &[&str] = &["*", "a", "b", "example.com/*", "*.io/*", "k8s.v1.cni.cncf.io/networks"];

prop_compose! {
    fn rules(long: usize)(
        copy in vec((subsequence(PATTERNS, 1..3), select(&["Parent", "Namespace"][..]), any::<bool>()), 0..3),
        exclude in subsequence(PATTERNS, 0..2),
        set in btree_map(select(&KEYS[..5]), select(vec![String::new(), "s".into(), "t".into(), "x".repeat(long)]), 0..3),
        default in btree_map(select(&KEYS[..5]), "[de]", 0..3),
    ) -> Value {
        let copy: Vec<_> = copy.into_iter().map(|(keys, from, overwrite)| json!({"keys": keys, "from": from, "overwrite": overwrite})).collect();
        json!({"copy": copy, "exclude": exclude, "set": set, "default": default})
    }
}

prop_compose! {
    fn spec()(
        priority in 0..2,
        roles in option::weighted(0.2, subsequence(&["head", "worker", "cleanup"][..], 1..3)),
        inherit in option::of(any::<bool>()),
        schedule in option::of(select(&["Auto", "Always", "Never"][..])),
        annotations in rules(100_000),
        labels in rules(63),
    ) -> Value {
        json!({"priority": priority, "roles": roles, "inherit": inherit, "volcano": {"schedule": schedule}, "annotations": annotations, "labels": labels})
    }
}

prop_compose! {
    /// Objects, and policies apart.
    pub fn governed_world()(mut objects in world(), entries in labels(), specs in vec(spec(), 1..4)) -> (Vec<Value>, Vec<Value>) {
        objects.push(object("v1", "Namespace", "ns").with("labels", entries.clone()).with("annotations", entries));
        (objects, specs.into_iter().enumerate().map(|(n, spec)| policy(&format!("p{n}"), spec)).collect())
    }
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn policies_in_any_order_give_the_same_valid_pod((objects, policies) in governed_world(), pod in any_pod(), turn in 0..3usize) {
        let stamped = assert_sound(&admitter(&[&objects[..], &policies].concat(), settings()), &pod);
        let mut shuffled: Vec<_> = policies.iter().rev().cloned().collect();
        shuffled.rotate_left(turn % policies.len());
        prop_assert!(stamp(&[shuffled, objects].concat(), &pod).patch == stamped.patch);
    }

    #[test]
    fn a_policy_in_audit_is_as_good_as_absent((objects, mut policies) in governed_world(), pod in any_pod()) {
        let without = stamp(&[&objects[..], &policies[1..]].concat(), &pod);
        policies[0]["spec"]["mode"] = "Audit".into();
        prop_assert!(stamp(&[objects, policies].concat(), &pod).patch == without.patch);
    }

    #[test]
    fn a_policy_that_names_a_never_key_or_an_illegal_value_does_not_load(
        key in select(&KEYS[5..]),
        field in select(&["annotations", "labels"][..]),
        verb in select(&["set", "default"][..]),
        illegal in "[a-z]{0,3}[ /:é][a-z]{0,3}|[a-z]{64}",
    ) {
        for spec in [json!({field: {verb: {key: "v"}}}), json!({field: {"copy": [{"keys": [key]}]}}), json!({"labels": {verb: {"k": illegal}}})] {
            let manifests = manifests::parse("test", policy("p", spec).to_string().as_bytes(), "ns").unwrap();
            prop_assert!(finish(Inventory::load(ObjectSource::Files(&manifests), settings())).is_err());
        }
    }
}
