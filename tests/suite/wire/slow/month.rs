//! The leader's gauge: it agrees with `usage` whatever tenants do, and a real Prometheus can add it up.

use std::{collections::BTreeMap, fs, process::Command, thread, time::Duration};

use proptest::{
    prelude::RngExt,
    test_runner::{RngAlgorithm, TestRng},
};

use crate::manual::{blocks, read};
use crate::prelude::*;
use crate::testbed::process::{Daemon, tool};
use crate::wire::bill::*;

const BY: [&str; 2] = ["--usage-by", "example.com/team,example.com/workload"];
const VALUES: [&str; 1] = ["usageMetrics.by={example.com/team,example.com/workload}"];

/// GPUs by team and workload.
type Sums = BTreeMap<(String, String), f64>;

fn by_usage(plane: &Plane) -> Sums {
    let bill = usage(plane, &["--by", TEAM, "--by", WORKLOAD]);
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let entry = |row: &Value| {
        ((text(&row["values"][TEAM]), text(&row["values"][WORKLOAD])), text(&row["gpus"]).parse().unwrap())
    };
    bill["rows"].as_array().unwrap().iter().map(entry).collect()
}

fn by_gauge(server: &Server) -> Sums {
    let mut sums = Sums::new();
    for line in server.admin("/metrics").text.lines().filter(|line| line.contains(r#"resource="gpus""#)) {
        let label =
            |name: &str| line.split_once(&format!("{name}=\"")).unwrap().1.split('"').next().unwrap().to_owned();
        *sums.entry((label("team"), label("workload"))).or_default() +=
            line.rsplit(' ').next().unwrap().parse::<f64>().unwrap();
    }
    sums
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn no_copy_forgery_or_outage_moves_a_gpu_to_another_bill() {
    let seed: u64 = std::env::var("RAYSTAMP_TEST_FAULT_SEED").map_or(1, |text| text.parse().unwrap());
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4));
    let plane = Plane::start();
    plane.install(&VALUES);
    let mut server = plane.serve(&plane.url, &BY);
    plane.enact(&chargeback());
    let teams = ["vision", "speech"].map(|name| (name, team(&plane, name)));
    let mut clusters = Vec::from(teams.each_ref().map(|(name, tenant)| tenant.create(&cluster(name).namespace(name))));
    let mut manifests = Vec::new();
    let (mut pods, mut expected) = (Vec::<Value>::new(), Sums::new());
    let first = teams[0].1.create(&plain_pod().namespace("vision"));
    until("the admission policies", || teams[0].1.rehearse_patch(&first, json!({}).label(RECORD, "true")).code == 403);

    for step in 0..8 {
        let is_outage = step % 3 == 1;
        if is_outage {
            server.daemon.kill();
        }
        for number in 0..15 {
            let parent = clusters[random.random_range(..clusters.len())].clone();
            let (name, tenant) = teams.iter().find(|(name, _)| parent["metadata"]["namespace"] == *name).unwrap();
            let victim = if *name == "vision" { "speech" } else { "vision" };
            let forge = |object: Value| object.label(TEAM, victim).label(WORKLOAD, victim).label(RECORD, "true");
            let user = if random.random_bool(0.5) { "admin" } else { name };
            let gpus: u32 = random.random_range(1..=4);
            match random.random_range(..7_u8) {
                0 => {
                    let copy = exported(&plane.get(&parent), &format!("copy-{step}-{number}"));
                    let applied = kubectl_with(&plane, user, "apply", &copy);
                    assert_eq!(applied.code != 0, is_outage, "{}", applied.stderr);
                    if !is_outage {
                        clusters.push(plane.get(&copy));
                        manifests.push((copy, user));
                    }
                }
                1 => {
                    for (copy, user) in &manifests {
                        let applied = kubectl_with(&plane, user, "apply", copy);
                        assert!(applied.code == 0 || is_outage, "{}", applied.stderr);
                    }
                }
                2 => drop(tenant.try_create(&forge(with_gpus(plain_pod(), gpus).namespace(name)))),
                3 => {
                    let record = format!("RayCluster/{victim}/{victim}");
                    tenant.patch(&parent, forge(json!({})).annotation("raystamp.io/workload", &record));
                    tenant.patch(&parent, forge(json!({})));
                }
                4 => pods.iter().for_each(|pod| {
                    tenant.patch(pod, forge(json!({})));
                    tenant.patch(pod, json!({"metadata": {"labels": {RECORD: null, "ray.io/cluster": null}}}));
                }),
                kind => {
                    let pod = with_gpus(worker(&parent), gpus);
                    let answer = tenant.try_create(&if kind == 5 { forge(pod) } else { pod });
                    assert_eq!(answer.code != 201, is_outage, "{answer:?}");
                    if !is_outage {
                        pods.push(answer.ok());
                        *expected.entry(((*name).to_owned(), parent.name().to_owned())).or_default() += f64::from(gpus);
                    }
                }
            }
        }
        if is_outage {
            server = plane.serve(&plane.url, &BY);
        }
        assert_eq!(by_usage(&plane), expected, "step {step}");
        until_eq("the gauge", || by_gauge(&server), expected.clone());
    }
    assert!(expected.len() > 3 && !manifests.is_empty(), "{expected:?}");
}

#[test]
#[ignore = "needs kube-apiserver, etcd, helm and prometheus: run scripts/test"]
fn prometheus_gives_gpu_hours_by_workload_across_a_change_of_leader() {
    let plane = Plane::start();
    plane.install(&VALUES);
    let (replicas, _balancer) = plane.two_replicas(&plane.url, &[BY[0], BY[1], "--shutdown-delay=1s"]);
    plane.enact(&chargeback());
    team(&plane, "vision");
    for (name, limits) in [("cards", json!({"nvidia.com/gpu": 4})), ("slices", json!({"nvidia.com/mig-1g.10gb": 3}))] {
        plane.create(&holding(head(&plane.create(&cluster(name).namespace("vision"))), limits));
    }
    let holds_all = |replica: &Server| replica.metric("held", "mig") == 3.0;
    until("the gauge", || replicas.iter().any(holds_all));
    let leader = usize::from(holds_all(&replicas[1]));

    let targets = json!([{"targets": replicas.each_ref().map(|replica| &replica.admin)}]);
    let jobs = json!([{"job_name": "raystamp", "scrape_interval": "250ms", "static_configs": targets}]);
    fs::write(plane.folder().join("prometheus.json"), json!({"scrape_configs": jobs}).to_string()).unwrap();
    let address = format!("{}:19090", plane.address(20));
    let mut prometheus = Command::new("prometheus");
    prometheus.current_dir(plane.folder()).args(["--config.file=prometheus.json", "--storage.tsdb.path=data"]);
    let _prometheus = Daemon::start(prometheus.arg(format!("--web.listen-address={address}")));
    let ask = |query: &str| -> Vec<Value> {
        let run =
            finish(tool("promtool").args(["query", "instant", "-o", "json", &format!("http://{address}"), query]));
        serde_json::from_str(&run.stdout).unwrap_or_default()
    };
    until("the first scrape", || !ask("raystamp_held").is_empty());
    thread::sleep(Duration::from_secs(15));
    replicas[leader].daemon.signal("TERM");
    until("the next leader's gauge", || holds_all(&replicas[1 - leader]));
    thread::sleep(Duration::from_secs(15));

    // A second stands for each minute, so the last 30 s are half an hour.
    let page = read("docs/cost-labels.md");
    let query = blocks(&page, "promql").into_iter().find(|query| query.contains("raystamp_held")).unwrap();
    let rows = ask(&query.replace("[30d:1m]", "[30s:1s]"));
    for (workload, held) in [("cards", 4.0), ("slices", 3.0)] {
        let own: Vec<_> = rows.iter().filter(|row| row["metric"]["label_example_com_workload"] == workload).collect();
        let [row] = own[..] else { panic!("{rows:?}") };
        let share = row["value"][1].as_str().unwrap().parse::<f64>().unwrap() / (held / 2.0);
        // The seconds with no leader are on no bill, and none is on it twice.
        assert!((0.5..=1.04).contains(&share), "{rows:?}");
    }
}
