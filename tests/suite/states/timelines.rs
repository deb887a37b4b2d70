//! Healthy starts, in which each step takes a random time. An event is written only for what `explain` calls pending or
//! failed, so none of these may show either.

use proptest::{
    prelude::RngExt,
    test_runner::{RngAlgorithm, TestRng},
};

use super::*;

const PODS: [&str; 3] = [HEAD, WORKER, OTHER_WORKER];
const NO_NODE: &str = "0/1 nodes are available: 1 Insufficient cpu.";
/// The longest time of each step, in seconds: being made, an answer from a scheduler or an autoscaler, a new node, the
/// image, an init container, and the probes.
const STEPS: [i64; 6] = [8, 12, 590, 590, 590, 590];

/// The pod at `now`. Each of `ends` is the second at which one of its steps ends.
fn with_pod_at(state: State, pod: &str, ends: [i64; 6], now: i64) -> State {
    let [made, answered, bound, pulled, initialized, ready] = ends;
    if now < made {
        return state.without(&[pod]);
    }
    let at = |second: i64| ago(now - second);
    let since = |kind: &str, status: &str, second: i64| json!({"type": kind, "status": status, "lastTransitionTime": at(second)});
    let happened = |state: State, severity: &str, reason: &str, message: &str, second: i64| {
        let event = event(state.object(pod), severity, reason, message).merged(json!({"lastTimestamp": at(second)}));
        state.with(event)
    };
    let mut state = state.edit(pod, json!({"metadata": {"creationTimestamp": at(made)}}));
    if bound > answered {
        state = happened(state, "Warning", "FailedScheduling", NO_NODE, made);
        if now >= answered {
            state =
                happened(state, "Normal", "TriggeredScaleUp", "pod triggered scale-up: [{a 1->2 (max: 4)}]", answered);
        }
    }
    if now < bound {
        return state.unscheduled(pod, if bound > answered { NO_NODE } else { "" });
    }
    state = happened(state, "Normal", "Pulling", "Pulling image \"ray\"", bound);
    let running = |second: i64| json!({"running": {"startedAt": at(second)}});
    let waiting = json!({"waiting": {"reason": "PodInitializing"}});
    let (phase, init, main) = if now < pulled {
        ("Pending", waiting.clone(), waiting)
    } else if now < initialized {
        ("Pending", running(pulled), waiting)
    } else {
        state = happened(
            state,
            "Warning",
            "Unhealthy",
            "Readiness probe failed: refused",
            now.min(ready - 1).max(initialized),
        );
        ("Running", json!({"terminated": {"exitCode": 0, "finishedAt": at(initialized)}}), running(initialized))
    };
    let readiness = |kind| if now < ready { since(kind, "False", bound) } else { since(kind, "True", ready) };
    let status = pod_status(phase, json!({"ready": now >= ready, "state": main})).merged(json!({
        "conditions": [since("PodScheduled", "True", bound), readiness("Ready"), readiness("ContainersReady")],
        "initContainerStatuses": [{"name": "prepare", "image": "ray", "ready": now >= initialized, "state": init}],
    }));
    state.status(pod, status)
}

#[test]
fn no_healthy_start_has_a_complaint_at_any_moment() {
    let complaints = in_parallel(60, 2, |seed| {
        let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed as u8; 32]);
        let ends = PODS.map(|_| {
            let mut end = 0;
            STEPS.map(|longest| {
                end += if random.random_bool(0.3) { 0 } else { random.random_range(0..=longest) };
                end
            })
        });
        let all_ready = ends.iter().map(|ends| ends[5]).max().unwrap();
        let complaint_at = |now: i64| {
            let mut state = match seed % 3 {
                0 => State::cluster(),
                1 => State::job().without(&[SUBMITTER, "Job/j"]),
                _ => State::service().status(SERVICE, json!({"conditions": null})),
            };
            if seed % 3 == 1 {
                state = state.status(JOB, json!({"jobDeploymentStatus": "Initializing", "jobStatus": null}));
            }
            let made = json!({"metadata": {"creationTimestamp": ago(now)}});
            state.objects.iter_mut().for_each(|object| json_patch::merge(object, &made));
            state = state.unprovisioned().with_node("n", "8", json!({}));
            let state = PODS.iter().zip(ends).fold(state, |state, (pod, ends)| with_pod_at(state, pod, ends, now));
            let (verdict, words) = verdict_in(&state.explain(&["-o", "json"]).ok());
            let is_calm = ["starting", "starting scaling_up", "running"].contains(&&*verdict);
            (!is_calm).then(|| format!("seed {seed}, second {now} of {ends:?}: {verdict}: {words}"))
        };
        // A step's last second is its most doubtful.
        let moments = ends.concat().into_iter().map(|end| end - 1).chain([all_ready]);
        let moments: std::collections::BTreeSet<i64> = moments.filter(|now| (0..600).contains(now)).collect();
        moments.into_iter().chain([all_ready.min(590)]).find_map(complaint_at)
    });
    let complaints: Vec<String> = complaints.into_iter().flatten().collect();
    assert!(complaints.is_empty(), "{complaints:#?}");
}
