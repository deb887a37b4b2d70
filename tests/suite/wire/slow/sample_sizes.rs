//! Our groups' sizes against a second, floating-point reading of KubeRay's rule.

use std::collections::BTreeMap;

use crate::{
    prelude::*,
    testbed::{read_yaml, sample_files, storable},
};

type Amounts = BTreeMap<String, f64>;

fn amounts(map: &Value) -> Amounts {
    let number = |value: &Value| {
        let text = value.as_str().map_or(value.to_string(), String::from);
        let units = [
            ("Ki", 1024.0),
            ("Mi", 1024f64.powi(2)),
            ("Gi", 1024f64.powi(3)),
            ("Ti", 1024f64.powi(4)),
            ("m", 1e-3),
            ("M", 1e6),
            ("G", 1e9),
            ("", 1.0),
        ];
        units.iter().find_map(|(suffix, unit)| Some(text.strip_suffix(suffix)?.parse::<f64>().ok()? * unit)).unwrap()
    };
    map.as_object().into_iter().flatten().map(|(name, value)| (name.clone(), number(value))).collect()
}

/// Takes a stored spec, which may lack the CRD's defaults if the CRD is not the real one.
fn kuberays_size(spec: &Value) -> (i64, Amounts) {
    let mut members = 0;
    let mut total = Amounts::new();
    let mut add = |group: &Value, counted: i64, charged: i64| {
        members += counted;
        for container in group["template"]["spec"]["containers"].as_array().unwrap() {
            let mut each = amounts(&container["resources"]["limits"]);
            each.extend(amounts(&container["resources"]["requests"]));
            each.into_iter().for_each(|(name, amount)| *total.entry(name).or_default() += amount * charged as f64);
        }
    };
    add(&spec["headGroupSpec"], 1, 1);
    // Unlike KubeRay, raystamp leaves a pod on the scheduler that it names.
    let joins = |group: &&Value| group["suspend"] != true && group["template"]["spec"]["schedulerName"].is_null();
    for group in spec["workerGroupSpecs"].as_array().into_iter().flatten().filter(joins) {
        let count = |field: &str, default| group[field].as_i64().unwrap_or(default);
        let min = count("minReplicas", 0);
        let hosts = count("numOfHosts", 1);
        let replicas = if spec["enableInTreeAutoscaling"] == true { min } else { count("replicas", 0) };
        add(group, replicas.clamp(min, count("maxReplicas", i64::MAX)) * hosts, replicas * hosts);
    }
    // KubeRay adds this container to the head, and leaves it out of its own groups.
    if spec["enableInTreeAutoscaling"] == true {
        let usual = json!({"requests": {"cpu": "500m", "memory": "512Mi"}});
        let resources = spec["autoscalerOptions"].get("resources").unwrap_or(&usual);
        add(&json!({"template": {"spec": {"containers": [{"resources": resources}]}}}), 0, 1);
    }
    (members, total)
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn every_samples_group_has_the_size_that_kuberay_would_give_it() {
    let plane = Plane::with_real_schemas();
    let _server = plane.webhook(&[]);
    let mut checked = 0;
    for file in sample_files() {
        for document in read_yaml(&file) {
            let places =
                ["/spec", "/spec/rayClusterSpec", "/spec/rayClusterConfig", "/spec/components/0/template/spec"];
            let Some(spec) = places
                .iter()
                .filter_map(|place| document.pointer(place))
                .find(|spec| spec.get("headGroupSpec").is_some())
            else {
                continue;
            };
            checked += 1;
            let cluster = plane.create(&object("ray.io/v1", "RayCluster", &format!("c{checked}")).spec(storable(spec)));
            // A pod of a real worker group would stand in for that group's template.
            plane.create(&node(&cluster, "worker", "none").on_volcano());
            let ours = &plane.await_stored(&group_of(&cluster))["spec"];
            let (members, resources) = kuberays_size(&cluster["spec"]);
            assert_eq!(ours["minMember"], members, "{file:?}");
            let our_resources = amounts(&ours["minResources"]);
            for name in resources.keys().chain(our_resources.keys()) {
                let [ours, theirs] =
                    [&our_resources, &resources].map(|amounts| amounts.get(name).copied().unwrap_or(0.0));
                assert!((ours - theirs).abs() < 1e-6, "{file:?} {name}: {ours} against {theirs}");
            }
        }
    }
    println!("{checked} cluster specs checked");
    assert!(checked >= 3);
}
