//! Ten minutes of clusters coming and going.

use std::{
    collections::VecDeque,
    thread,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use crate::{
    Report,
    testbed::{
        api::Schemas,
        objects::{GROUP_NAME, Object, gang, group_of, head, policy, worker},
        plane::Plane,
    },
};

const MINUTES: u64 = 10;
const ALIVE: usize = 100;

pub fn run(report: &mut Report) {
    let plane = Plane::unshared(Schemas::Real, &[]);
    plane.install(&["sync.enabled=true"]);
    let server = plane.serve(&plane.url, &[]);
    plane.enact(&policy("synced", json!({"sync": true, "labels": {"set": {"team": "ml"}}})));
    let start = Instant::now();
    let mut alive = VecDeque::<Vec<Value>>::new();
    let mut memory = Vec::new();
    let mut clusters = 0;
    let mut missed = 0;
    for minute in 1..=MINUTES {
        while start.elapsed() < Duration::from_secs(60 * minute) {
            clusters += 1;
            let name = format!("c{clusters}");
            let cluster = plane.create(&gang(&name).annotation("name", &name));
            let pods = [head(&cluster), worker(&cluster), worker(&cluster)].map(|pod| plane.create(&pod));
            let group = group_of(&cluster);
            let is_stamped = |pod: &&Value| {
                (pod.annotation_at("name"), pod.annotation_at(GROUP_NAME), pod.label_at("team"))
                    == (Some(&name), Some(group.name()), Some("ml"))
            };
            missed += pods.len() - pods.iter().filter(is_stamped).count();
            plane.patch(&cluster, json!({}).annotation("later", "1")).ok();
            alive.push_back([&pods[..], &[cluster]].concat());
            if alive.len() > ALIVE {
                alive.pop_front().unwrap().iter().for_each(|object| plane.delete(object));
            }
            thread::sleep(Duration::from_millis(50));
        }
        memory.push(server.daemon.memory_mib("VmRSS"));
        report.figure(
            &format!("Memory after minute {minute}, {clusters} clusters made"),
            memory[memory.len() - 1],
            "MiB",
        );
    }
    report.target(&format!("Pods missed, of {}", clusters * 3), missed as f64, "", 0.0);
    report.target("Memory at the end, against minute 2", memory[memory.len() - 1] / memory[1], "x", 1.1);
}
