//! A seeded mix of faults, leader kills and a restore of etcd, with gangs and `sync` on, beside a noisy namespace.

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use proptest::{
    prelude::RngExt,
    test_runner::{RngAlgorithm, TestRng},
};

use super::status_events::kill;
use crate::states::pod_status;
use crate::testbed::{api::Api, balancer::Balancer, take_turn_at_load};
use crate::{prelude::*, wire::gangs::await_event};

const FAULTS: [Fault; 7] = [
    Fault::PlainNotFound,
    Fault::Status(403),
    Fault::Status(429),
    Fault::Status(500),
    Fault::Status(502),
    Fault::Truncated,
    Fault::Silence,
];
const TARGETS: [fn(&str) -> bool; 6] = [
    |_| true,
    |request| request.contains("ray.io"),
    |request| request.contains("/rayjobs"),
    |request| request.contains("/podgroups") || request.contains("/queues"),
    |request| request.contains("/raypodpolicies"),
    |request| request.contains("/pods") || request.contains("/namespaces?"),
];

fn setting(name: &str, default: u8) -> u64 {
    std::env::var(name).map_or(default.into(), |text| text.parse().unwrap())
}

/// Makes large clusters, warnings and pods of missing groups, for as long as the caller holds `life`.
fn start_noise(api: Api, life: &Arc<()>) -> JoinHandle<()> {
    let life = Arc::downgrade(life);
    let own = |cluster: Value| cluster.namespace("noisy").annotation("owner", "noise");
    let parent = api.create(&own(gang("c")));
    let make = move |number: usize| {
        if life.strong_count() == 0 {
            return;
        }
        let name = format!("c{number}");
        match number % 4 {
            0 if number < 800 => api.try_create(&own(bulky(cluster(&name)))),
            1 if number < 4800 => api.try_create(&own(gang(&name).label("volcano.sh/queue-name", "typo"))),
            _ => api.dry_run(&worker(&parent).annotation(GROUP_NAME, &name)),
        };
        thread::sleep(Duration::from_millis(300));
    };
    thread::spawn(move || drop(in_parallel(100_000, 16, make)))
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn no_mix_of_faults_loses_a_group_a_key_a_rule_or_an_event() {
    let _turn = take_turn_at_load();
    let seconds = setting("RAYSTAMP_TEST_FAULT_SECONDS", 25);
    let mut random =
        TestRng::from_seed(RngAlgorithm::ChaCha, &setting("RAYSTAMP_TEST_FAULT_SEED", 1).to_le_bytes().repeat(4));
    let mut plane = Plane::unshared(Schemas::Small, &[]);
    plane.create(&namespace("noisy"));
    plane.install(&["sync.enabled=true", "webhook.timeoutSeconds=3"]);
    let proxy = plane.proxy();
    let addresses = [20001, 20002].map(|port| format!("{}:{port}", plane.service_ip()));
    let start_replica = |plane: &Plane, index: usize| plane.replica(&proxy.url, &["--listen", &addresses[index]]);
    let mut replicas = [0, 1].map(|index| start_replica(&plane, index));
    replicas.iter().for_each(Server::await_ready);
    let _balancer = Balancer::start(plane.service_address(), addresses.to_vec());
    plane.await_calls();
    plane.enact(&policy("p", json!({"sync": true, "annotations": {"require": ["owner"], "exclude": ["secret"]}})));

    let is_whole = |pod: &Value| {
        (pod.annotation_at("owner"), pod.annotation_at("secret")) == (Some("ml"), None)
            && pod.annotation_at(GROUP_NAME).is_some()
    };
    let api = Api::clone(&plane);
    let new_gang = |name: &str| {
        let stored =
            |object: Value| Some(api.try_create(&object)).filter(|answer| answer.code == 201).map(|answer| answer.ok());
        let parent = stored(ray_job(name).annotation("owner", "ml").annotation("secret", "1"))?;
        stored(gang(name).owned_by(&parent))
    };
    let mut clusters: Vec<Value> = (0..5).map(|n| new_gang(&format!("first-{n}")).unwrap()).collect();
    clusters.iter().for_each(|cluster| drop(plane.create(&head(cluster))));
    clusters.iter().for_each(|cluster| drop(plane.await_stored(&group_of(cluster))));
    let restored = new_gang("restored").unwrap();
    let mut running = Vec::new();
    // One of each meets its fate in each round, when no pod may be admitted.
    let doomed = |name: String| {
        let parent = plane.create(&cluster(&name).annotation("owner", "ml"));
        (plane.create(&placed(head(&parent))), parent)
    };
    let mut victims: Vec<_> = (0..12).map(|n| ["dead", "stuck"].map(|fate| doomed(format!("{fate}-{n}")))).collect();
    let mut owed_events = Vec::new();
    let noise_life = Arc::new(());
    let noise = start_noise(api.clone(), &noise_life);

    let [mut refused, mut counted_by_the_dead, mut kills, mut rounds] = [0.0; 4];
    let restore_round = f64::from(random.random_range(2..=4_u8));
    let start = Instant::now();
    while start.elapsed() < Duration::from_secs(seconds) || rounds <= restore_round {
        rounds += 1.0;
        if rounds == restore_round {
            plane.processes().save_snapshot();
            until("an edit that the restore loses", || {
                plane.patch(&restored, json!({}).annotation("lost", "1")).code == 200
            });
            plane.processes().restore_snapshot();
            // An API server that has just started may not know all its kinds yet.
            plane.await_kind("ray.io/v1", "RayJob");
            plane.await_kind("scheduling.volcano.sh/v1beta1", "PodGroup");
        }
        let fault = FAULTS[random.random_range(..FAULTS.len())];
        let round_end = Instant::now() + Duration::from_secs(random.random_range(1..=4));
        if rounds > 1.0 {
            proxy.inject(TARGETS[random.random_range(..TARGETS.len())], fault);
        }
        let kills_leader = rounds == 3.0 || random.random_ratio(1, 8);
        if let Some(leader) =
            replicas.iter().position(|replica| replica.metric("leader", "") == 1.0).filter(|_| kills_leader)
        {
            counted_by_the_dead += replicas[leader].metric("missed_pods_total", "");
            replicas[leader].daemon.kill();
            replicas[leader] = start_replica(&plane, leader);
            kills += 1.0;
        }
        if let Some([dead, stuck]) = victims.pop().filter(|_| rounds >= restore_round) {
            kill(&plane, &dead.0);
            let no_image = json!({"state": {"waiting": {"reason": "ErrImagePull", "message": "not found"}}});
            plane.set_status(&stuck.0, pod_status("Pending", no_image));
            owed_events.extend([(dead.1, "PodDied", "[out_of_memory]"), (stuck.1, "NotStarting", "[image]")]);
        }
        clusters.extend(new_gang(&format!("round-{rounds}")));
        let mut unlucky = clusters.iter().cycle().skip(random.random_range(..clusters.len()));
        // The first round has no fault, and goes on until there are pods to check at the end.
        while Instant::now() < round_end || running.len() < 5 {
            assert_ne!(plane.try_create(&ray_job("unowned")).code, 201, "a violating object got in under {fault:?}");
            let cluster = unlucky.next().unwrap();
            let answer = plane.try_create(&placed(worker(cluster)));
            if answer.code == 201 {
                assert!(is_whole(&answer.ok()), "an unstamped pod got in under {fault:?}");
                running.push((answer.ok(), group_of(cluster), plane.get(&group_of(cluster))));
            }
            assert!(answer.code == 201 || rounds > 1.0, "the noise alone cost a pod: {answer:?}");
            assert!(!answer.text.contains("over its share"), "{answer:?}");
            refused += f64::from(answer.text.contains("denied the request"));
            thread::sleep(Duration::from_millis(200));
        }
        if random.random_bool(0.5) {
            proxy.lift();
            thread::sleep(Duration::from_secs(1));
        }
    }
    proxy.lift();
    until("every cache of both replicas", || {
        replicas.iter().all(|replica| {
            !replica
                .admin("/metrics")
                .text
                .lines()
                .any(|line| line.starts_with("raystamp_cache_trusted") && line.ends_with(" 0"))
        })
    });
    plane.await_calls();
    assert_eq!(plane.dry_run(&worker(&restored)).ok().annotation_at("lost"), None);
    let mistyped = plane.create(&gang("mistyped").annotation("owner", "ml").label("volcano.sh/queue-name", "typo"));
    clusters.iter().chain([&mistyped]).for_each(|cluster| drop(plane.create(&head(cluster))));
    await_event(&plane, &mistyped, "PodGroupFailed", "the queue typo does not exist");
    clusters.iter().for_each(|cluster| drop(plane.await_stored(&group_of(cluster))));
    owed_events.iter().for_each(|(cluster, reason, words)| await_event(&plane, cluster, reason, words));
    drop(noise_life);
    noise.join().unwrap();
    for (pod, group, as_it_was) in &running {
        // Any write, even one that was undone later, would have changed its version.
        assert_eq!(plane.get(pod), *pod);
        // A fault may have put off the making of a group, but none may have replaced it.
        let uid = plane.await_stored(group)["metadata"]["uid"].take();
        assert!(as_it_was.is_null() || as_it_was["metadata"]["uid"] == uid, "{as_it_was}");
    }
    let counted =
        counted_by_the_dead + replicas.iter().map(|replica| replica.metric("missed_pods_total", "")).sum::<f64>();
    println!("{rounds} rounds, {kills} kills, {} pods admitted, {refused} refused, {counted} counted", running.len());
    assert!(!running.is_empty());
    assert!(counted >= refused, "{refused} were refused, and {counted} counted");
}
