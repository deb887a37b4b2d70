//! `explain` gives the same answers from an API server as from a file.

use crate::{
    prelude::*,
    states::{self, verdict_in},
    testbed::{
        api::{collection, path},
        files_in, read_yaml,
    },
};

fn plane() -> Plane {
    let plane = Plane::unshared(Schemas::Small, &[]);
    let others = [
        ("scheduling.run.ai/v2alpha2", "PodGroup"),
        ("scheduling.run.ai/v2", "Queue"),
        ("kueue.x-k8s.io/v1beta2", "Workload"),
        ("kueue.x-k8s.io/v1beta2", "ClusterQueue"),
        ("kueue.x-k8s.io/v1beta2", "LocalQueue"),
    ];
    plane.install_crds(&others);
    plane
}

/// Stores saved objects with their own uids and times, and returns what `explain` says of them.
fn explain_stored(plane: &mut Plane, name: &str, target: &str, objects: &[Value]) -> String {
    plane.create(&namespace(name));
    let (own, shared): (Vec<_>, Vec<_>) =
        objects.iter().cloned().partition(|object| collection(object).contains("/namespaces/"));
    let own = own.into_iter().map(|object| object.namespace(name));
    plane.processes().store_unchecked(own.chain(shared.clone()));
    let explained = plane.raystamp(&["explain", &target.to_lowercase(), "-n", name, "-o", "json"]).ok();
    shared.iter().for_each(|object| drop(plane.call("DELETE", &path(object), &Value::Null).ok()));
    explained
}

#[test]
#[ignore = "needs kube-apiserver and etcd: run scripts/test"]
fn each_state_has_its_answer() {
    let mut plane = plane();
    // Some states are only seconds old, so each is made anew. With no kubelet, there are no logs.
    let fault = |number: usize| {
        let state = Some(states::all().swap_remove(number)).filter(|state| state.logs.is_empty())?;
        state.fault_in(&explain_stored(&mut plane, &format!("n{number}"), &state.target, &state.objects))
    };
    let faults: Vec<String> = (0..states::all().len()).filter_map(fault).collect();
    assert!(faults.is_empty(), "{faults:#?}");

    // Further states, if a folder of them was given. The second line of each is its command.
    for (number, file) in
        std::env::var_os("RAYSTAMP_TEST_STATES").iter().flat_map(|folder| files_in(folder.as_ref())).enumerate()
    {
        let text = std::fs::read_to_string(&file).unwrap();
        let target = text.lines().nth(1).unwrap().split(' ').nth(3).unwrap();
        let items = |document: Value| document["items"].as_array().cloned().unwrap_or(vec![document]);
        let objects: Vec<Value> = read_yaml(&file).into_iter().flat_map(items).collect();
        let saved = raystamp(&["explain", target, "-o", "json", "-f", file.to_str().unwrap()]).ok();
        let stored = explain_stored(&mut plane, &format!("further{number}"), target, &objects);
        assert_eq!(verdict_in(&stored).0, verdict_in(&saved).0, "{file:?}: {stored}");
    }
}
