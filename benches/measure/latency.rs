//! Time added to a pod create by a real API server's call to raystamp, against its own CEL policies.

use std::time::Instant;

use serde_json::{Value, json};

use crate::{
    Report, floor, median,
    testbed::{
        api::{Schemas, collection},
        install::mutating_configuration,
        objects::{Object, namespace, object},
        plane::Plane,
        presets,
        process::Daemon,
        proxy::is_read,
        server::{Server, review_of},
        until,
    },
    workload::{self, KEYS, VARIABLES},
};

const ROUNDS: usize = 600;
const MARKER: &str = "raystamp.io/annotations";

/// Adds `keys` to Ray pods in the namespace `name`.
fn install_policy(plane: &Plane, name: &str, mutation: Value) {
    let resource = |kind| object("admissionregistration.k8s.io/v1beta1", kind, name);
    let constraints = json!({
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}},
        "objectSelector": {"matchExpressions": [{"key": "ray.io/cluster", "operator": "Exists"}]},
        "resourceRules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}],
    });
    plane.create(
        &resource("MutatingAdmissionPolicy")
            .spec(json!({"matchConstraints": constraints, "reinvocationPolicy": "IfNeeded", "mutations": [mutation]})),
    );
    plane.create(&resource("MutatingAdmissionPolicyBinding").spec(json!({"policyName": name})));
}

/// A copy of raystamp's registration for the namespace `constant`, whose webhook sends what `server` does for `pod`.
fn install_constant(plane: &Plane, server: &Server, pod: &Value) -> Daemon {
    let review = review_of(pod).merged(json!({"request": {"uid": floor::UID}}));
    let reply = server.post("/mutate", "application/json", review.to_string().as_bytes());
    std::fs::write(plane.folder().join("reply.json"), reply.text).unwrap();
    let (daemon, address) = floor::start(plane.folder());
    let mut hooks = plane.get(&mutating_configuration())["webhooks"].take();
    hooks.as_array_mut().unwrap().retain(|hook| hook["rules"][0]["resources"][0] == "pods");
    for hook in hooks.as_array_mut().unwrap() {
        hook["namespaceSelector"] = json!({"matchLabels": {"kubernetes.io/metadata.name": "constant"}});
        json_patch::merge(
            &mut hook["clientConfig"],
            &json!({"service": null, "url": format!("https://{address}/mutate")}),
        );
    }
    plane.create(&mutating_configuration().merged(json!({"metadata": {"name": "constant"}, "webhooks": hooks})));
    daemon
}

/// Of each pod's dry runs, in milliseconds.
fn median_times<const N: usize>(plane: &Plane, pods: [Value; N]) -> [f64; N] {
    let requests = pods.map(|pod| (format!("{}?dryRun=All", collection(&pod)), pod));
    let mut times = [const { Vec::new() }; N];
    for round in 0..ROUNDS {
        // The order turns, so that no one always follows the API server's garbage collector.
        for index in (0..N).map(|step| (round + step) % N) {
            let start = Instant::now();
            assert_eq!(plane.call("POST", &requests[index].0, &requests[index].1).code, 201);
            times[index].push(start.elapsed().as_secs_f64() * 1e3);
        }
    }
    times.map(median)
}

/// A JobSet's pod, whose direct owner is a Job that raystamp doesn't watch.
pub fn declared_kind(report: &mut Report) {
    let plane = Plane::unshared(Schemas::Small, &[]);
    let preset = presets::all().into_iter().find(|preset| preset.name == "jobset").unwrap();
    plane.install_crds(&[("jobset.x-k8s.io/v1alpha2", "JobSet")]);
    plane.install(&["webhook.excludeNamespaces={plain,constant}", "parentKinds.jobset.enabled=true"]);
    let proxy = plane.proxy();
    let watched_with_none = {
        let _server = plane.serve(&proxy.url, &[]);
        proxy.take(|request| request.contains("jobset")).len()
    };
    report.target("Requests about a kind that is turned off", watched_with_none as f64, "", 0.0);
    let server = plane.serve(&proxy.url, &["--parent-kind=jobset"]);
    let keys = json!({"metadata": {"annotations": workload::annotations(KEYS)}});
    let pods = ["plain", "stamped", "constant"].map(|name| {
        plane.create(&namespace(name));
        let parent = plane.create(&preset.object.clone().merged(keys.clone()).namespace(name));
        let of_kuberay = json!({"metadata": {"labels": null}});
        let own = json!({"metadata": preset.pods[1].0["metadata"]});
        workload::pod(&parent, VARIABLES).merged(of_kuberay).merged(own).namespace(name)
    });
    let _floor = install_constant(&plane, &server, &pods[1]);
    let keys_of = |pod: &Value| plane.dry_run(pod).ok().annotation_at(MARKER).map(|list| list.split(',').count());
    until("both webhooks", || pods[1..].iter().all(|pod| keys_of(pod) == Some(KEYS)));
    proxy.take(is_read);
    let [plain, stamped, by_constant] = median_times(&plane, pods);
    report.target(
        "Time added to a declared kind's pod, against a constant webhook",
        (stamped - plain) / (by_constant - plain),
        "x",
        1.15,
    );
    report.target("  API reads for each such pod", proxy.take(is_read).len() as f64 / ROUNDS as f64, "", 0.0);
}

pub fn measure(report: &mut Report) {
    let plane = Plane::unshared(
        Schemas::Real,
        &["--feature-gates=MutatingAdmissionPolicy=true", "--runtime-config=admissionregistration.k8s.io/v1beta1=true"],
    );
    plane.install(&["webhook.excludeNamespaces={plain,apply,patch,constant}"]);
    let server = plane.serve(&plane.url, &[]);
    let pod_in = |name: &str| {
        plane.create(&namespace(name));
        workload::pod(&plane.create(&workload::parent(0, KEYS).namespace(name)), VARIABLES)
    };
    let [plain, stamped, by_apply, by_patch, by_constant] =
        ["plain", "stamped", "apply", "patch", "constant"].map(pod_in);
    let _floor = install_constant(&plane, &server, &stamped);

    let expected = plane.dry_run(&stamped).ok()["metadata"]["annotations"].take();
    let keys = workload::annotations(KEYS).merged(json!({MARKER: expected[MARKER]}));
    let operation = |(key, value): (&String, &Value)| {
        format!("JSONPatch{{op: 'add', path: '/metadata/annotations/{}', value: {value}}}", key.replace('/', "~1"))
    };
    let operations = keys.as_object().unwrap().iter().map(operation).collect::<Vec<_>>().join(", ");
    install_policy(
        &plane,
        "patch",
        json!({"patchType": "JSONPatch", "jsonPatch": {"expression": format!("[{operations}]")}}),
    );
    let configuration = format!("Object{{metadata: Object.metadata{{annotations: {keys}}}}}");
    install_policy(
        &plane,
        "apply",
        json!({"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": configuration}}),
    );
    for pod in [&by_apply, &by_patch, &by_constant] {
        until("the policy to work", || {
            serde_json::from_str::<Value>(&plane.dry_run(pod).text).unwrap()["metadata"]["annotations"] == expected
        });
    }

    let unrelated = |pod: &Value| {
        pod.clone().merged(json!({"metadata": {"ownerReferences": null, "labels": {"ray.io/cluster": null}}}))
    };
    let pods = [unrelated(&plain), unrelated(&stamped), plain, stamped, by_apply, by_patch, by_constant];
    let [other_plain, other_seen, plain, stamped, by_apply, by_patch, by_constant] = median_times(&plane, pods);
    report.figure("Pod create with no admission, median", plain, "ms");
    report.figure("  added by raystamp", stamped - plain, "ms");
    report.figure("  added by a MutatingAdmissionPolicy with ApplyConfiguration", by_apply - plain, "ms");
    report.figure("  added by a MutatingAdmissionPolicy with JSONPatch", by_patch - plain, "ms");
    report.target(
        "Time added by raystamp, against the ApplyConfiguration policy",
        (stamped - plain) / (by_apply - plain),
        "x",
        1.0,
    );
    report.target(
        "Time added by raystamp, against the JSONPatch policy",
        (stamped - plain) / (by_patch - plain),
        "x",
        1.0,
    );
    report.figure("  added by a webhook that sends the same patch as a constant", by_constant - plain, "ms");
    report.target("Time added by raystamp, against that webhook", (stamped - plain) / (by_constant - plain), "x", 1.15);
    report.figure("Time added to a pod that isn't Ray's by the registration", other_seen - other_plain, "ms");
}
