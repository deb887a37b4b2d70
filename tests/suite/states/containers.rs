//! Pods that have a node.

use super::*;

fn waiting(reason: &str, message: &str) -> Value {
    pod_status("Pending", json!({"state": {"waiting": {"reason": reason, "message": message}}}))
}

pub fn looping(reason: &str, code: i32) -> Value {
    let last = json!({"terminated": {"reason": reason, "exitCode": code}});
    pod_status(
        "Running",
        json!({"state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": last, "restartCount": 3}),
    )
}

fn disrupted(reason: &str, message: &str) -> Value {
    json!({"conditions": [condition("DisruptionTarget", "True", reason, message)]})
}

/// With both workers in the init container that waits for the head.
pub fn starting(head: Value) -> State {
    let init = json!({"name": "wait-gcs-ready", "image": "ray", "ready": false, "state": {"running": {}}});
    let status = waiting("PodInitializing", "").merged(json!({"initContainerStatuses": [init]}));
    let worker = json!({"spec": {"initContainers": [{"name": "wait-gcs-ready", "image": "ray"}]}, "status": status});
    State::cluster().unprovisioned().status(HEAD, head).edit(WORKER, worker.clone()).edit(OTHER_WORKER, worker)
}

pub fn all() -> Vec<State> {
    let container =
        |fields: Value| json!({"spec": {"containers": [json!({"name": "ray", "image": "ray"}).merged(fields)]}});
    let no_image = || waiting("ErrImagePull", "failed to resolve reference \"ray\": not found");
    let creating = || waiting("ContainerCreating", "");
    let unready = || pod_status("Running", json!({"state": {"running": {}}}));
    let init = looping("Error", 2)["containerStatuses"][0].clone().merged(json!({"name": "fetch"}));
    let low_on_memory = "The node was low on resource: memory.";
    vec![
        State::cluster().is("running", &[]),
        starting(creating()).just_made(HEAD).is("starting", &["c-head-1", "have not started"]),
        starting(no_image()).is("starting image", &["ray of Pod/c-head-1", "correct the image's name or tag"]),
        starting(ready_pod().merged(
            json!({"conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": "2026-01-01T00:00:00Z"}]}),
        ))
        .is("starting unknown", &["although the head is ready", "NetworkPolicies"]),
        starting(no_image()).asked_as(WORKER).is("starting image", &["Pod/c-head-1"]),
        State::cluster().unprovisioned().status(WORKER, no_image()).is("starting image", &["Pod/c-a-worker-1"]),
        starting(waiting("CreateContainerConfigError", "secret \"token\" not found"))
            .is("starting config", &["secret \"token\"", "create what is missing"]),
        starting(creating())
            .warning(HEAD, "FailedMount", "MountVolume.SetUp failed for volume \"code\" : configmap \"code\" not found")
            .is("starting config", &["configmap \"code\""]),
        starting(creating())
            .warning(HEAD, "FailedAttachVolume", "Multi-Attach error for volume \"pvc-1\"")
            .is("starting volume", &["ReadWriteMany"]),
        starting(creating())
            .warning(HEAD, "FailedCreatePodSandBox", "failed to assign an IP address")
            .is("starting unknown", &["the likely cause: failed to assign an IP address"]),
        starting(looping("OOMKilled", 137))
            .edit(HEAD, container(json!({"resources": {"limits": {"memory": "256Mi"}}})))
            .is("failing out_of_memory", &["Pod/c-head-1", "256Mi"]),
        starting(looping("Error", 127)).is("failing crash", &["127", "kubectl logs", "-c ray."]),
        starting(waiting("PodInitializing", "").merged(json!({"initContainerStatuses": [init]})))
            .edit(HEAD, json!({"spec": {"initContainers": [{"name": "fetch", "image": "ray"}]}}))
            .is("failing crash", &["the container fetch", "code 2"]),
        starting(unready())
            .edit(HEAD, container(json!({"readinessProbe": {"exec": {"command": ["wget", "localhost"]}}})))
            .warning(HEAD, "Unhealthy", "Readiness probe failed: wget: command not found")
            .is("starting not_ready", &["wget localhost", "an image that has the probe's command"]),
        State::cluster()
            .status(HEAD, looping("Error", 137))
            .warning(HEAD, "Unhealthy", "Liveness probe failed: timed out")
            .is("failing not_ready", &["killed again and again by its probe"])
            .or_less(&["crash"]),
        State::cluster()
            .status(HEAD, json!({"phase": "Failed", "reason": "Evicted", "message": low_on_memory}))
            .is("failing evicted", &["low on resource: memory"]),
        State::cluster()
            .status(WORKER, disrupted("PreemptionByScheduler", "default-scheduler: preempting"))
            .is("failing evicted", &["preempted"]),
        State::cluster()
            .status(HEAD, disrupted("DeletionByTaintManager", "Taint manager: deleting due to NoExecute taint"))
            .is("failing evicted", &["lost its node"]),
        State::job()
            .status(JOB, json!({"jobStatus": null}))
            .status(SUBMITTER, no_image())
            .is("starting image", &["Pod/j-1"]),
        State::job()
            .status(JOB, json!({"jobDeploymentStatus": "Failed", "jobStatus": "FAILED", "reason": "AppFailed"}))
            .status(HEAD, looping("OOMKilled", 137))
            .is("failed out_of_memory", &["RayJob/j has failed", "Before that"])
            .or_less(&["job_failed"]),
    ]
}
