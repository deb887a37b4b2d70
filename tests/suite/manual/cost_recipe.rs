//! The Prometheus rule and the query that count each team's GPUs.

use super::{blocks, read};
use crate::{
    prelude::*,
    testbed::{process::tool, read_yaml},
};

const RECORD: &str = "team:ray_gpus:sum";
const RECIPE: &str = "examples/monitoring/gpus-by-team.yaml";

/// A pod as kube-state-metrics reports it, once a minute.
#[derive(Clone, Copy)]
struct Pod {
    name: &'static str,
    namespace: &'static str,
    team: &'static str,
    protected: &'static str,
    node: &'static str,
    phase: &'static str,
    /// For each container.
    gpus: &'static [u32],
    /// The replica of kube-state-metrics that reports it.
    instance: &'static str,
    /// It is deleted after this many minutes.
    minutes: u32,
}

const WORKER: Pod = Pod {
    name: "worker",
    namespace: "a",
    team: "vision",
    protected: "true",
    node: "n",
    phase: "Running",
    gpus: &[2],
    instance: "first",
    minutes: 5,
};

impl Pod {
    fn series(&self) -> Vec<Value> {
        let series = |metric: &str, labels: &[(&str, &str)], value: u32| {
            let own = [("namespace", self.namespace), ("pod", self.name), ("instance", self.instance)];
            let present = own.iter().chain(labels).filter(|(_, value)| !value.is_empty());
            let labels: Vec<String> = present.map(|(key, value)| format!("{key}={value:?}")).collect();
            let values = format!("{value}+0x{} stale", self.minutes - 1);
            json!({"series": format!("{metric}{{{}}}", labels.join(",")), "values": values})
        };
        let labels = [("label_example_com_team", self.team), ("label_raystamp_io_protected", self.protected)];
        let mut all = vec![series("kube_pod_labels", &labels, 1)];
        for phase in ["Pending", "Running", "Succeeded", "Failed", "Unknown"] {
            all.push(series("kube_pod_status_phase", &[("phase", phase)], (phase == self.phase).into()));
        }
        for (index, gpus) in self.gpus.iter().enumerate() {
            for (resource, amount) in [("nvidia_com_gpu", *gpus), ("cpu", 100)] {
                let labels = [("container", &*format!("c{index}")), ("node", self.node), ("resource", resource)];
                all.push(series("kube_pod_container_resource_requests", &labels, amount));
            }
        }
        all
    }
}

fn case(name: &str, pods: &[Pod], query: &str, time: &str, by_team: &[(&str, f64)]) -> Value {
    let metric = if query == RECORD { RECORD } else { "" };
    let sample = |(team, value): &(&str, f64)| {
        let label = if team.is_empty() { String::new() } else { format!("label_example_com_team={team:?}") };
        json!({"labels": format!("{metric}{{{label}}}"), "value": value})
    };
    json!({
        "name": name, "interval": "1m", "input_series": pods.iter().flat_map(Pod::series).collect::<Value>(),
        "promql_expr_test": [{"expr": query, "eval_time": time, "exp_samples": by_team.iter().map(sample).collect::<Value>()}],
    })
}

#[track_caller]
fn assert_passes(cases: &[Value]) {
    let folder = tempfile::tempdir().unwrap();
    let rules = &read_yaml(&root().join(RECIPE))[0]["spec"];
    let test = json!({"rule_files": ["rules.yaml"], "evaluation_interval": "1m", "tests": cases});
    std::fs::write(folder.path().join("rules.yaml"), rules.to_string()).unwrap();
    std::fs::write(folder.path().join("test.yaml"), test.to_string()).unwrap();
    finish(tool("promtool").current_dir(&folder).args(["test", "rules", "test.yaml"])).ok();
}

#[test]
#[ignore = "needs promtool: run scripts/test"]
fn the_rule_counts_each_gpu_that_a_ray_pod_holds_once() {
    let other = Pod { name: "other", gpus: &[1], ..WORKER };
    let beside_worker = |name, pod, by_team: &[(&str, f64)]| case(name, &[WORKER, pod], RECORD, "2m", by_team);
    assert_passes(&[
        beside_worker("running", other, &[("vision", 3.0)]),
        beside_worker("pulling its image", Pod { phase: "Pending", ..other }, &[("vision", 3.0)]),
        beside_worker("waiting for a node", Pod { phase: "Pending", node: "", ..other }, &[("vision", 2.0)]),
        beside_worker("succeeded", Pod { phase: "Succeeded", ..other }, &[("vision", 2.0)]),
        beside_worker("failed", Pod { phase: "Failed", ..other }, &[("vision", 2.0)]),
        beside_worker("several containers", Pod { gpus: &[1, 1, 4], ..other }, &[("vision", 8.0)]),
        beside_worker("no team", Pod { team: "", ..other }, &[("vision", 2.0), ("", 1.0)]),
        beside_worker("not stamped", Pod { protected: "", ..other }, &[("vision", 2.0)]),
        beside_worker("every key protected", Pod { protected: "all", ..other }, &[("vision", 3.0)]),
        beside_worker("namesake", Pod { namespace: "b", team: "nlp", ..WORKER }, &[("vision", 2.0), ("nlp", 2.0)]),
        beside_worker("reported twice", Pod { instance: "second", ..WORKER }, &[("vision", 2.0)]),
        case(
            "one replica still reports the old team",
            &[WORKER, Pod { instance: "second", team: "old", ..WORKER }],
            &format!("sum({RECORD})"),
            "2m",
            &[("", 2.0)],
        ),
    ]);
}

#[test]
#[ignore = "needs promtool: run scripts/test"]
fn the_query_of_the_manual_gives_gpu_hours() {
    let page = read("docs/cost-labels.md");
    let pods = [
        Pod { minutes: 90, ..WORKER },
        Pod { minutes: 90, instance: "second", ..WORKER },
        Pod { name: "short", team: "nlp", gpus: &[1], minutes: 30, ..WORKER },
    ];
    assert_passes(&[case("hours", &pods, blocks(&page, "promql")[0], "3h", &[("vision", 3.0), ("nlp", 0.5)])]);
}
