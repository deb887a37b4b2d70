//! The chart's values, and the names and selectors that an upgrade depends on.

use std::{fs, path::Path, process::Command};

use tempfile::TempDir;

use super::{Arrays, RELEASES, assert_kept, fixture, fixture_path};
use crate::{prelude::*, testbed::process::tool};

/// The objects by `Kind/name`.
fn render(chart: &Path, value_files: &[&Path]) -> Value {
    let mut helm = tool("helm");
    helm.args(["template", "raystamp", "--namespace", "raystamp"]).arg(chart);
    for file in value_files {
        helm.arg("-f").arg(file);
    }
    let objects: Vec<Value> = serde_saphyr::from_str_multiple(&finish(&mut helm).ok()).unwrap();
    objects
        .into_iter()
        .map(|object| (format!("{}/{}", object["kind"].as_str().unwrap(), object.name()), object))
        .collect()
}

/// Renders each case of a release's chart.yaml on top of `base`.
fn assert_cases(release: &str, chart: &Path, base: &[&Path]) {
    let folder = TempDir::new().unwrap();
    let values = folder.path().join("values.json");
    for (name, case) in fixture(&format!("{release}/chart.yaml"))["cases"].as_object().unwrap() {
        fs::write(&values, case["values"].to_string()).unwrap();
        let objects = render(chart, &[base, &[&values]].concat());
        // The upgrade steps name these: only Helm itself gets the test's pod, and a policy goes with its values.
        let gone = json!({"Pod/raystamp-doctor": null, "RayPodPolicy/team": {"metadata": null}});
        let mut released = case["objects"].clone().merged(gone);
        released.as_object_mut().unwrap().retain(|key, _| case["objects"].get(key).is_some());
        assert_kept(name, &released, &objects, Arrays::AsSets);
        for absent in case["absent"].as_array().unwrap() {
            assert!(objects.get(absent.as_str().unwrap()).is_none(), "{name}: {absent} is rendered");
        }
        // These can't even grow: a Deployment's is immutable, and the Service must still find the old pods.
        for (key, released) in case["objects"].as_object().unwrap() {
            if let Some(selector) = released.pointer("/spec/selector") {
                assert_eq!(&objects[key]["spec"]["selector"], selector, "{name}: {key}");
            }
        }
    }
}

#[test]
#[ignore = "needs helm: run scripts/test"]
fn each_value_keeps_its_default_and_reaches_its_object() {
    for release in RELEASES {
        assert_cases(release, &root().join("charts/raystamp"), &[]);
    }
}

#[test]
#[ignore = "needs helm: run scripts/test"]
fn the_released_values_file_is_accepted_whole() {
    for release in RELEASES {
        assert_cases(release, &root().join("charts/raystamp"), &[&fixture_path(&format!("{release}/values.yaml"))]);
    }
}

/// `helm upgrade --reuse-values` takes no defaults from the new chart, so a value added since is nil.
#[test]
#[ignore = "needs helm: run scripts/test"]
fn the_released_values_are_enough_with_none_of_todays_defaults() {
    let folder = TempDir::new().unwrap();
    let chart = folder.path().join("raystamp");
    finish(Command::new("cp").arg("-RL").arg(root().join("charts/raystamp")).arg(&chart)).ok();
    for release in RELEASES {
        fs::copy(fixture_path(&format!("{release}/values.yaml")), chart.join("values.yaml")).unwrap();
        assert_cases(release, &chart, &[]);
    }
}
