//! While raystamp is down, nothing starts unchecked, and everything can still be stopped.

use super::gangs::await_members;
use crate::prelude::*;

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn only_ray_pods_and_their_jobs_wait() {
    let plane = Plane::start();
    plane.install(&[
        "parentLabels={example.com/ray}",
        "networkPolicy.enabled=true",
        "networkPolicy.apiServerFrom[0].ipBlock.cidr=192.0.2.0/24",
    ]);
    let cluster = cluster("c");
    until("the registration", || plane.dry_run(&worker(&cluster)).code == 500);

    let in_job = || plain_pod().owned_by(&job("j"));
    for ours in [
        plain_pod().owned_by(&cluster),
        plain_pod().owned_by(&object("cluster.ray.io/v1", "RayCluster", "c")),
        plain_pod().label("ray.io/cluster", "c"),
        plain_pod().label("ray-cluster-name", "c"),
        plain_pod().label("example.com/ray", "c"),
        in_job().label("raystamp.io/submitter", "true"),
        in_job().label("ray.io/originated-from-crd", "RayJob"),
        job("j").owned_by(&ray_job("j")),
    ] {
        plane.dry_run(&ours).assert_refused(&["failed calling webhook"]);
    }
    for other in [
        plain_pod(),
        node(&cluster, "redis-cleanup", "headgroup"),
        plain_pod().label("app", "web"),
        in_job(),
        in_job().label("app", "batch"),
        plain_pod().owned_by(&object("notray.io/v1", "RayCluster", "c")),
        worker(&cluster).namespace("kube-system"),
        worker(&cluster).namespace("raystamp"),
        job("j"),
        job("j").owned_by(&object("batch/v1", "CronJob", "j")),
    ] {
        plane.dry_run(&other).ok();
    }
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn what_exists_can_be_suspended_scaled_and_finalized_and_keeps_its_creator() {
    let plane = Plane::start();
    plane.install(&["failurePolicy=Fail", "recordCreator=true"]);
    let mut server = plane.serve(&plane.url, &["--record-creator"]);
    let tenant = plane.editor("tenant", "default");
    let job = tenant.create(&ray_job("j"));
    let cluster = plane.create(&cluster("c").owned_by(&job));
    server.daemon.kill();

    // As Kueue starts a workload.
    let admitted = template().annotation("kueue.x-k8s.io/workload", "w").spec(json!({"nodeSelector": {"flavor": "a"}}));
    let shape = cluster_spec(&[("a", 9)]).merged(json!({"headGroupSpec": {"template": admitted}}));
    for (object, spec) in [(&cluster, shape.clone()), (&job, json!({"rayClusterSpec": shape}))] {
        for update in [
            json!({"spec": {"suspend": true}}),
            json!({"spec": spec}).spec(json!({"suspend": false})),
            json!({}).label("kueue.x-k8s.io/queue-name", "q").annotation("note", "1"),
            json!({"metadata": {"finalizers": ["example.com/hold"]}}),
        ] {
            tenant.patch(object, update).ok();
        }
        let forgery = json!({}).annotation("raystamp.io/creator", "bob");
        until("the admission policy", || tenant.rehearse_patch(object, forgery.clone()).code == 403);
        plane.patch(object, json!({"metadata": {"annotations": null}})).assert_refused(&["this update would drop"]);
        tenant.delete(object);
        tenant.patch(object, json!({"metadata": {"finalizers": null}})).ok();
        assert_eq!(plane.get(object), Value::Null);
    }
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn kuberay_can_scale_a_rayservices_cluster_though_it_replaces_the_annotations() {
    let plane = Plane::start();
    let mut server = plane.webhook(&[]);
    let tenant = plane.editor("tenant", "default");
    let service = object("ray.io/v1", "RayService", "s").spec(json!({"rayClusterConfig": cluster_spec(&[("a", 1)])}));
    // With a generated name, its record differs from its cluster's in more than the creator.
    let service = tenant.create(&service.merged(json!({"metadata": {"name": null, "generateName": "s-"}})));
    plane.tenant(&json!([{"apiGroups": ["ray.io"], "resources": ["rayclusters", "rayservices/status", "rayservices/finalizers"], "verbs": ["create", "update", "patch", "delete"]}]));
    let kuberay = plane.acting_as("system:serviceaccount:raystamp:tenant");
    let cluster = kuberay.create(&cluster("s-1").owned_by(&service));
    server.daemon.kill();

    let scaled =
        json!({"metadata": {"annotations": service["metadata"]["annotations"]}}).spec(cluster_spec(&[("a", 5)]));
    until("the admission policy", || tenant.rehearse_patch(&cluster, scaled.clone()).code == 403);
    kuberay.patch(&cluster, scaled).ok();
}

mod slow {
    use super::*;

    #[test]
    #[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
    fn a_job_from_an_outage_waits_and_then_starts_in_its_queue() {
        let plane = Plane::start();
        let mut server = plane.webhook(&[]);
        plane.create(&queue("small"));
        plane.enact(&policy("p", json!({"volcano": {"schedule": "Always", "queue": "small"}})));
        let earlier = plane.create(&cluster("earlier"));
        server.daemon.signal("TERM");
        until("a clean exit", || server.daemon.exit_status().is_some());
        for new in [ray_job("j"), cluster("c"), head(&earlier)] {
            plane.try_create(&new).assert_refused(&["failed calling webhook", "raystamp.io"]);
        }
        plane.create(&policy("made-meanwhile", json!({})));

        let _server = plane.serve(&plane.url, &[]);
        let later = plane.create(&cluster("c").owned_by(&plane.create(&ray_job("j"))));
        for cluster in [earlier, later] {
            let pod = plane.create(&head(&cluster));
            assert_eq!(
                (&pod["spec"]["schedulerName"], pod.annotation_at(GROUP_NAME)),
                (&json!("volcano"), Some(group_of(&cluster).name()))
            );
            await_members(&plane, &cluster, Some(3));
            assert_eq!(plane.get(&group_of(&cluster))["spec"]["queue"], "small");
        }
    }
}
