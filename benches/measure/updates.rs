//! Time that the chart's ValidatingAdmissionPolicies add to an update of a pod that isn't Ray's.

use std::{
    thread,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use crate::{
    Report, median,
    testbed::{
        api::Schemas,
        chart,
        objects::{Object, cluster},
        plane::Plane,
    },
    workload::{self, VARIABLES},
};

const ROUNDS: usize = 21;
const UPDATES: usize = 100;
/// The API server loads changed policies once a second.
const LOADING_TIME: Duration = Duration::from_millis(1500);

fn policies(values: &[&str]) -> Vec<Value> {
    let is_policy = |object: &Value| object["kind"].as_str().unwrap().starts_with("ValidatingAdmissionPolicy");
    chart::render(values).into_iter().filter(is_policy).collect()
}

pub fn measure(report: &mut Report) {
    let plane = Plane::unshared(Schemas::Small, &[]);
    let unrelated = json!({"metadata": {"ownerReferences": null, "labels": {"ray.io/cluster": null}}});
    let pod = plane.create(&workload::pod(&cluster("none"), VARIABLES).merged(unrelated));
    let update = |count: usize| {
        let start = Instant::now();
        plane.patch(&pod, json!({}).label("count", &count.to_string())).ok();
        start.elapsed().as_secs_f64() * 1e3
    };
    // A policy sees every namespace, so the arms have to take turns.
    let arms = [Vec::new(), policies(&[]), policies(&["sync.enabled=true"])];
    let mut times = [const { Vec::new() }; 3];
    for round in 0..ROUNDS {
        for index in (0..arms.len()).map(|step| (round + step) % arms.len()) {
            arms[index].iter().for_each(|object| drop(plane.create(object)));
            thread::sleep(LOADING_TIME);
            times[index].extend((0..UPDATES).map(update));
            arms[index].iter().for_each(|object| plane.delete(object));
        }
    }
    let [none, by_default, with_sync] = times.map(median);
    report.figure("Update of a pod that isn't Ray's, with no admission policy, median", none, "ms");
    report.target("  with the chart's policies, against none", by_default / none, "x", 1.1);
    report.target("  with those for sync.enabled too, against none", with_sync / none, "x", 1.1);
}
