//! `preview` of other operators' objects.

use crate::{
    prelude::*,
    testbed::presets::{self, place_in},
};

/// The first object's preview, and what went to standard error.
fn preview(objects: &[Value], flags: &[&str]) -> (Value, String) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, json!(objects).to_string()).unwrap();
    let run = raystamp(&[&["preview", "-o", "json", "-f", file.path().to_str().unwrap()], flags].concat());
    (serde_json::from_str::<Value>(&run.stdout).expect(&run.stderr)["objects"][0].clone(), run.stderr)
}

fn value_of<'a>(pod: &'a Value, key: &str) -> &'a Value {
    pod["keys"].as_array().unwrap().iter().find(|row| row["key"] == key).map_or(&Value::Null, |row| &row["value"])
}

#[test]
fn each_preset_shows_its_pods_or_says_why_not() {
    for preset in presets::all() {
        let objects = [preset.object.annotation("a", "1")];
        let flag = format!("--parent-kind={}", preset.name);
        assert!(preview(&objects, &[]).1.contains(&format!("turned off, so no pod gets its keys; add {flag}")));
        let (shown, _) = preview(&objects, &[&flag]);
        let pods = shown["pods"].as_array().unwrap();
        if preset.has_templates {
            assert_eq!(pods.iter().map(place_in).collect::<Vec<_>>(), preset.pods.map(|(_, place)| place));
            assert!(pods.iter().all(|pod| value_of(pod, "a") == "1"), "{shown}");
        } else {
            assert!(
                pods.is_empty() && shown["warnings"].to_string().contains("its spec has no pod template"),
                "{shown}"
            );
        }
    }
}

#[test]
fn a_fleet_gives_its_annotations_once_it_is_turned_on() {
    let fleet = object("orchestration.aibrix.ai/v1alpha1", "RayClusterFleet", "f").annotation("a", "1");
    let fleet = [fleet.spec(json!({"template": {"spec": cluster_spec(&[("a", 1)])}}))];
    let values = [&[][..], &["--parent-kind=rayclusterfleet"]]
        .map(|flags| value_of(&preview(&fleet, flags).0["pods"][0], "a").clone());
    assert_eq!(values, [Value::Null, json!("1")]);
}

#[test]
fn a_faulty_declaration_stops_the_server_and_names_the_field() {
    let declaration = r#"{"apiVersion": "example.com/v1", "kind": "Training", "resource": "Trainings"}"#;
    raystamp(&["serve", "--parent-kind", declaration]).assert_error(&["--parent-kind", "resource: write the plural"]);
    raystamp(&["serve", "--parent-kind", "lws"]).assert_error(&["leaderworkerset"]);
}

#[test]
fn another_kinds_label_in_a_template_neither_hides_the_head_nor_moves_the_bill() {
    let [lws, jobset] = [0, 1].map(|n| presets::all().remove(n).object);
    let posing = template().label("jobset.sigs.k8s.io/jobset-name", "x");
    let lws = lws.spec(json!({"leaderWorkerTemplate": {"workerTemplate": posing}}));
    let of_heads = policy("heads", json!({"roles": ["head"], "annotations": {"require": ["a"]}}));
    let flags = ["--parent-kind=jobset", "--parent-kind=leaderworkerset"];
    let (shown, _) = preview(&[lws.clone(), of_heads], &flags);
    assert!(shown["refusals"].to_string().contains("requires the annotation a"), "{shown}");
    assert_eq!(shown["pods"][0]["role"], "head");
    let (shown, _) = preview(&[lws, jobset], &flags);
    assert!(shown["refusals"].to_string().contains("could count as those of JobSet/x"), "{shown}");
}

#[test]
fn a_workspace_has_its_template_outside_a_spec() {
    let workspace = object("kaito.sh/v1beta1", "Workspace", "w").merged(json!({"inference": {"template": template()}}));
    let (shown, _) = preview(&[workspace], &["--parent-kind=workspace"]);
    assert_eq!(
        shown["pods"].as_array().unwrap().iter().map(place_in).collect::<Vec<_>>(),
        ["head headgroup", "worker"]
    );
}
