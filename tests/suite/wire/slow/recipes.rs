//! Each policy in examples/policies, by itself.

use crate::wire::gangs::await_queue;
use crate::{prelude::*, testbed::read_yaml};

type Recipe = (&'static str, fn(&Plane));

const RECIPES: [Recipe; 9] = [
    ("allow-list", allow_list),
    ("chargeback", chargeback),
    ("cost-labels", cost_labels),
    ("mesh-for-submitters", mesh_for_submitters),
    ("multus-network", multus_network),
    ("no-mesh-for-submitters", no_mesh_for_submitters),
    ("protect-heads", protect_heads),
    ("required-owner", required_owner),
    ("volcano-for-research", volcano_for_research),
];

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn each_recipe_does_what_it_says() {
    let folder = root().join("examples/policies");
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), RECIPES.len(), "a recipe has no test");
    let plane = Plane::start();
    plane.install(&["recordCreator=true"]);
    let _server = plane.serve(&plane.url, &["--on-error=deny", "--record-creator"]);
    for (name, check) in RECIPES {
        let policy = read_yaml(&folder.join(format!("{name}.yaml"))).remove(0);
        plane.enact(&policy);
        check(&plane);
        plane.delete(&policy);
    }
}

/// Stores the cluster in a namespace that is made this instant.
fn create_in(plane: &Plane, namespace: Value, cluster: Value) -> Value {
    plane.create(&cluster.namespace(plane.create(&namespace).name()))
}

fn allow_list(plane: &Plane) {
    let annotated = cluster("allow")
        .annotation("example.com/a", "1")
        .annotation("example.com/secret-key", "1")
        .annotation("other.org/a", "1");
    let copied =
        |cluster: Value| plane.create(&head(&cluster))["metadata"]["annotations"]["raystamp.io/annotations"].clone();
    assert_eq!(
        copied(create_in(plane, namespace("locked").label("example.com/tier", "locked"), annotated.clone())),
        "example.com/a"
    );
    assert_eq!(copied(plane.create(&annotated)), "example.com/a,example.com/secret-key,other.org/a");
}

fn chargeback(plane: &Plane) {
    let keys = ["example.com/team", "example.com/workload", "example.com/creator"];
    let forge = |object: Value| {
        keys.iter().fold(object, |object, key| object.label(key, "forged")).annotation("raystamp.io/creator", "forged")
    };
    let parent = create_in(plane, namespace("charged").label(keys[0], "vision"), forge(ray_job("nightly")));
    let child = plane.create(&forge(cluster("nightly-x").owned_by(&parent)));
    let submitter = pod_of(&plane.create(&job("nightly").owned_by(&parent))).label("ray.io/cluster", "another");
    let user = parent.annotation_at("raystamp.io/creator");
    assert_eq!(user, Some("admin"));
    for pod in [head(&child), worker(&child), submitter] {
        let pod = plane.create(&forge(pod));
        assert_eq!(keys.map(|key| pod.label_at(key)), [Some("vision"), Some("nightly"), user]);
    }
    plane
        .try_create(&forge(cluster("no-team")))
        .assert_refused(&["example.com/team", "add it to the Namespace's labels"]);
}

fn mesh_for_submitters(plane: &Plane) {
    let parent = plane
        .create(&ray_job("strict").annotation("linkerd.io/inject", "enabled").annotation("dapr.io/enabled", "true"));
    let submitter = plane.create(&pod_of(&plane.create(&job("strict").owned_by(&parent))));
    assert_eq!(submitter.annotation_at("raystamp.io/annotations"), Some("linkerd.io/inject"));
}

fn cost_labels(plane: &Plane) {
    let key = "example.com/cost-center";
    let cluster = create_in(plane, namespace("billed").label(key, "7"), cluster("cost").label(key, "forged"));
    assert_eq!(plane.create(&worker(&cluster).label(key, "forged")).label_at(key), Some("7"));
}

fn multus_network(plane: &Plane) {
    let key = "k8s.v1.cni.cncf.io/networks";
    let wanting = cluster("net").annotation(key, "rdma");
    let allowed = create_in(plane, namespace("fast").label("example.com/rdma", "true"), wanting.clone());
    let other = plane.create(&wanting);
    let pods = [node(&allowed, "worker", "gpu-a"), head(&allowed), node(&other, "worker", "gpu-a")];
    assert_eq!(
        pods.map(|pod| plane.create(&pod)["metadata"]["annotations"][key].clone()),
        [json!("rdma"), Value::Null, Value::Null]
    );
}

fn no_mesh_for_submitters(plane: &Plane) {
    let key = "sidecar.istio.io/inject";
    let parent = plane.create(&ray_job("mesh").annotation(key, "true"));
    let submitter = plane.create(&pod_of(&plane.create(&job("mesh").owned_by(&parent))));
    assert_eq!((submitter.annotation_at(key), submitter.label_at(key)), (Some("false"), Some("false")));
    let head = plane.create(&head(&plane.create(&cluster("mesh").owned_by(&parent))));
    assert_eq!((head.annotation_at(key), head.label_at(key)), (Some("true"), None));
}

fn protect_heads(plane: &Plane) {
    let key = "karpenter.sh/do-not-disrupt";
    let cluster = plane.create(&cluster("heads"));
    assert_eq!(plane.create(&head(&cluster).annotation(key, "false")).annotation_at(key), Some("true"));
    assert_eq!(plane.create(&worker(&cluster)).annotation_at(key), None);
}

fn required_owner(plane: &Plane) {
    let key = "example.com/owner";
    let owned = create_in(
        plane,
        namespace("live").label("example.com/tier", "production"),
        cluster("owned").annotation(key, "ml"),
    );
    assert_eq!(plane.create(&worker(&owned)).annotation_at(key), Some("ml"));
    plane.try_create(&cluster("unowned").namespace("live")).assert_refused(&[
        "required-owner",
        key,
        "add it to the Ray object's metadata.annotations",
    ]);
    plane.create(&cluster("unowned"));
}

fn volcano_for_research(plane: &Plane) {
    plane.create(&queue("research"));
    let chosen =
        create_in(plane, namespace("research"), cluster("gang").label("volcano.sh/queue-name", "tenants-choice"));
    let pod = plane.create(&head(&chosen));
    assert_eq!(
        (&pod["spec"]["schedulerName"], pod.annotation_at(GROUP_NAME)),
        (&json!("volcano"), Some(group_of(&chosen).name()))
    );
    await_queue(plane, &chosen, Some("research"));
    plane.delete(&group_of(&chosen));
    await_queue(plane, &chosen, Some("research"));
    assert_eq!(plane.create(&head(&plane.create(&cluster("gang"))))["spec"]["schedulerName"], "default-scheduler");
}
