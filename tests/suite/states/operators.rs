//! What KubeRay, Kueue and the AppWrapper controller hold back, refuse or give up.

use super::*;

const NO_QUOTA: &str =
    "couldn't assign flavors to pod set head: insufficient unused quota for cpu in flavor a, 1 more needed";

pub fn held(held: Value, conditions: &[Value]) -> State {
    let state = State::only(held.spec(json!({"suspend": true})).label("kueue.x-k8s.io/queue-name", "team"));
    let uid = state.objects[0]["metadata"]["uid"].as_str().unwrap();
    let workload = object("kueue.x-k8s.io/v1beta2", "Workload", "w").label("kueue.x-k8s.io/job-uid", uid);
    state.with(workload.merged(json!({"status": {"conditions": conditions}})))
}

fn cannot_make_pods(message: &str) -> State {
    State::new_job().warning(CLUSTER, "FailedToCreateHeadPod", message)
}

fn upgrading_service() -> State {
    let state = State::service().status(SERVICE, json!({"pendingServiceStatus": {"rayClusterName": "a"}}));
    let newer = cluster("a").owned_by(state.object(SERVICE));
    state.with(newer).warning("RayCluster/a", "FailedToCreateHeadPod", "forbidden: exceeded quota: gpus")
}

pub fn all() -> Vec<State> {
    let ended = |status: &str, job: &str| json!({"jobDeploymentStatus": status, "jobStatus": job});
    let no_submitter = || State::job().status(JOB, json!({"jobStatus": null})).without(&[SUBMITTER]);
    let selecting = || {
        let spec = json!({"rayClusterSpec": null, "clusterSelector": {"ray.io/cluster": "pool"}});
        State::only(ray_job("j").spec(spec)).with(cluster("other"))
    };
    let deleting =
        |finalizer: &str| json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z", "finalizers": [finalizer]}});
    let wrapper = || {
        let components = json!({"components": [{"template": cluster("c")}]});
        object("workload.codeflare.dev/v1beta2", "AppWrapper", "aw").spec(components)
    };
    let timed_out = || [condition("Evicted", "True", "PodsReadyTimeout", "Exceeded the PodsReady timeout")];
    let admitted = condition("Admitted", "True", "Admitted", "");
    let message =
        r#"Resources required for each replica: {"CPU": 1.0, "GPU": 1.0}, total resources available: {"CPU": 2.0}."#;
    let unscheduled = json!({"app": {"status": "DEPLOYING", "message": message}});
    let application = json!({"app": {"status": "DEPLOY_FAILED", "message": "ModuleNotFoundError: torch"}});
    vec![
        State::job().is("running", &[]),
        State::service().is("running", &[]),
        State::job().status(JOB, ended("Complete", "SUCCEEDED")).is("succeeded", &[]),
        State::job().status(JOB, ended("Failed", "FAILED")).is("failed job_failed", &["kubectl logs", "j-1"]),
        State::only(ray_job("j"))
            .status(JOB, json!({"jobDeploymentStatus": "ValidationFailed", "message": "the name is too long"}))
            .is("failed invalid", &["the name is too long", "delete the object"]),
        State::cluster()
            .with_no_pods()
            .warning(CLUSTER, "InvalidRayClusterSpec", "minReplicas is above maxReplicas")
            .is("waiting invalid", &["minReplicas is above"]),
        State::new_job().is("waiting unknown", &["check that KubeRay runs"]),
        State::new_job().warning(JOB, "Unheard", "no rule knows this").is("waiting unknown", &["no rule knows this"]),
        selecting().is("waiting cluster_missing", &["RayCluster pool"]),
        selecting().with(cluster("pool").spec(json!({"suspend": true}))).is("waiting suspended", &["RayCluster/pool"]),
        cannot_make_pods("forbidden: exceeded quota: compute")
            .is("waiting members_missing", &["raise that ResourceQuota"]),
        cannot_make_pods("Internal error occurred: failed calling webhook \"pods.raystamp.io\": no endpoints")
            .is("waiting webhook_down", &["pods.raystamp.io", "raystamp doctor"]),
        cannot_make_pods("error looking up service account default/ray: serviceaccount \"ray\" not found")
            .is("waiting config", &["serviceaccount \"ray\""]),
        no_submitter()
            .warning("Job/j", "FailedCreate", "Error creating: pods \"j-1\" is forbidden: violates PodSecurity")
            .is("waiting submitter_refused", &["securityContext", "submitterPodTemplate"]),
        no_submitter()
            .without(&["Job/j"])
            .warning(JOB, "FailedToCreateRayJobSubmitter", "restartPolicy: Required value")
            .is("waiting submitter_refused", &["restartPolicy"]),
        State::service()
            .status(SERVICE, json!({"activeServiceStatus": {"applicationStatuses": application}}))
            .is("failing serve_failed", &["ModuleNotFoundError"]),
        State::service()
            .status(SERVICE, json!({"conditions": null, "activeServiceStatus": {"applicationStatuses": unscheduled}}))
            .is("waiting cluster_full", &["too little GPU", "add Ray workers"]),
        upgrading_service()
            .with(worker(&with_uid(cluster("a"))).merged(json!({"metadata": {"name": "a-worker"}})))
            .without(&["Event/a.failedtocreateheadpod.31"])
            .with_node("n", "8", json!({}))
            .unscheduled("Pod/a-worker", "0/1 nodes are available: 1 Insufficient cpu.")
            .is("running cluster_full", &["its upgrade waits", "delete RayCluster/c"]),
        held(ray_job("j"), &[condition("QuotaReserved", "False", "Inadmissible", "ClusterQueue all is inactive")])
            .with(object("kueue.x-k8s.io/v1beta2", "ClusterQueue", "all"))
            .status(
                "ClusterQueue/all",
                json!({"conditions": [condition("Active", "False", "", "references missing ResourceFlavor(s): spot")]}),
            )
            .is("waiting kueue", &["spot", "create what the ClusterQueue lacks"]),
        held(ray_job("j"), &[])
            .edit("Workload/w", json!({"spec": {"active": false}}))
            .status(
                "Workload/w",
                json!({"schedulingStats": {"evictions": [{"reason": "PodsReadyTimeout", "count": 3}]}}),
            )
            .is("waiting kueue", &["deactivated", "evictions was PodsReadyTimeout"]),
        upgrading_service().is("running members_missing", &["exceeded quota: gpus"]),
        State::cluster()
            .with_no_pods()
            .edit(CLUSTER, deleting("ray.io/gcs-ft-redis-cleanup-finalizer"))
            .warning(CLUSTER, "FailedToCreateRedisCleanupJob", "exceeded quota: jobs")
            .is("deleting deleting", &["Redis cleanup Job", "exceeded quota: jobs"]),
        State::job().edit(JOB, deleting("example.com/hold")).is("deleting deleting", &["example.com/hold"]),
        State::only(ray_job("j").spec(json!({"suspend": true}))).is("waiting suspended", &["set suspend to false"]),
        State::only(ray_job("j").spec(json!({"managedBy": "kueue.x-k8s.io/multikueue"})))
            .is("elsewhere", &["multikueue"]),
        held(ray_job("j"), &[condition("QuotaReserved", "False", "Pending", NO_QUOTA)])
            .is("waiting kueue", &["insufficient unused quota", "wait for other work"]),
        held(
            ray_job("j"),
            &[admitted.clone(), condition("Finished", "True", "FailedToStart", "conflict in nodeSelector")],
        )
        .is("waiting kueue", &["conflict in nodeSelector"]),
        held(ray_job("j"), &[admitted, condition("Evicted", "True", "Preempted", "Preempted for another workload")])
            .is("waiting kueue", &["evicted for Preempted"]),
        held(wrapper(), &timed_out()).is("waiting kueue", &["AppWrapper/aw", "PodsReadyTimeout"]),
        held(wrapper(), &timed_out()).asked_as(CLUSTER).is("waiting kueue", &["AppWrapper/aw", "PodsReadyTimeout"]),
    ]
}
