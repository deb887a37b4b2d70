//! An object of each preset that has pods, with a head and a worker as its operator makes them.

use serde_json::{Value, json};

use super::objects::{Object, object, plain_pod, template};

pub struct Preset {
    pub name: &'static str,
    /// It is called `x`.
    pub object: Value,
    /// Each with its role, and its worker group if it has one.
    pub pods: [(Value, &'static str); 2],
    /// Whether the object's spec has pod templates.
    pub has_templates: bool,
}

/// Its labels are those that it has when it is created, before the operator's own webhook adds any.
fn pod(owner: &Value, prefix: &str, labels: &[(&str, &str)]) -> Value {
    let with_label = |pod: Value, (key, value): &(&str, &str)| pod.label(&format!("{prefix}/{key}"), value);
    labels.iter().fold(plain_pod().owned_by(owner), with_label)
}

pub fn all() -> Vec<Preset> {
    let stateful_set = object("apps/v1", "StatefulSet", "x");
    let of_lws = |index| pod(&stateful_set, "leaderworkerset.sigs.k8s.io", &[("name", "x"), (index, "0")]);
    let of_jobset = |name| {
        let job = object("batch/v1", "Job", &format!("x-{name}-0"));
        pod(&job, "jobset.sigs.k8s.io", &[("jobset-name", "x"), ("replicatedjob-name", name), ("job-index", "0")])
    };
    let replicated = |name| json!({"name": name, "template": {"spec": {"template": template()}}});
    let tasks = ["head", "gpu"].map(|name| json!({"name": name, "replicas": 1, "template": template()}));
    let volcano_job = object("batch.volcano.sh/v1alpha1", "Job", "x").spec(json!({"tasks": tasks}));
    let of_volcano = |task| {
        let pod = pod(&volcano_job, "volcano.sh", &[("job-name", "x"), ("task-spec", task), ("task-index", "0")]);
        pod.on_volcano().annotation("scheduling.k8s.io/group-name", "x-own").annotation("volcano.sh/task-spec", task)
    };
    let replicas = json!({"Master": {"template": template()}, "Worker": {"template": template()}});
    let pytorch_job = object("kubeflow.org/v1", "PyTorchJob", "x").spec(json!({"pytorchReplicaSpecs": replicas}));
    let of_pytorch = |kind| {
        let labels = [("job-name", "x"), ("operator-name", "pytorchjob-controller"), ("replica-type", kind)];
        pod(&pytorch_job, "training.kubeflow.org", &labels)
    };
    let of_kserve = |app: &str| {
        pod(&object("apps/v1", "ReplicaSet", "x-predictor-1"), "serving.kserve.io", &[("inferenceservice", "x")])
            .label("app", app)
    };
    let of_kaito =
        |index| pod(&stateful_set, "kaito.sh", &[("workspace", "x")]).label("apps.kubernetes.io/pod-index", index);
    vec![
        Preset {
            name: "leaderworkerset",
            object: object("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "x")
                .spec(json!({"leaderWorkerTemplate": {"size": 2, "workerTemplate": template()}})),
            pods: [(of_lws("worker-index"), "head headgroup"), (of_lws("group-index"), "worker")],
            has_templates: true,
        },
        Preset {
            name: "jobset",
            object: object("jobset.x-k8s.io/v1alpha2", "JobSet", "x")
                .spec(json!({"replicatedJobs": [replicated("head"), replicated("gpu")]})),
            pods: [(of_jobset("head"), "worker head"), (of_jobset("gpu"), "worker gpu")],
            has_templates: true,
        },
        Preset {
            name: "volcanojob",
            pods: [(of_volcano("head"), "head head"), (of_volcano("gpu"), "worker gpu")],
            object: volcano_job,
            has_templates: true,
        },
        Preset {
            name: "pytorchjob",
            pods: [
                (of_pytorch("master").label("training.kubeflow.org/job-role", "master"), "head master"),
                (of_pytorch("worker"), "worker worker"),
            ],
            object: pytorch_job,
            has_templates: true,
        },
        Preset {
            name: "inferenceservice",
            object: object("serving.kserve.io/v1beta1", "InferenceService", "x").spec(
                json!({"predictor": {"model": {"runtime": "multi-node"}, "workerSpec": {"pipelineParallelSize": 2}}}),
            ),
            pods: [(of_kserve("isvc.x-predictor"), "worker"), (of_kserve("isvc.x-predictor-worker"), "worker")],
            has_templates: false,
        },
        Preset {
            name: "workspace",
            object: object("kaito.sh/v1beta1", "Workspace", "x")
                .merged(json!({"inference": {"preset": {"name": "a"}}})),
            pods: [(of_kaito("0"), "head headgroup"), (of_kaito("1"), "worker")],
            has_templates: false,
        },
    ]
}

/// The role and the worker group in a report of `preview` or `explain`.
pub fn place_in(report: &Value) -> String {
    [&report["role"], &report["group"]].iter().filter_map(|part| part.as_str()).collect::<Vec<_>>().join(" ")
}
