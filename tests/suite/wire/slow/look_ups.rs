use crate::prelude::*;

const CLUSTERS: &str = "rayclusters.ray.io";

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn it_starts_without_crds_and_picks_up_an_old_kuberay_later() {
    let plane = Plane::bare();
    let server = plane.webhook(&["--on-error=deny"]);
    assert!(plane.try_create(&plain_pod().label("ray.io/cluster", "c").on_volcano()).warns("RayCluster/c not found"));

    plane.install_crds(&[("ray.io/v1alpha1", "RayCluster"), ("scheduling.volcano.sh/v1beta1", "PodGroup")]);
    let cluster = plane.create(&cluster("c").annotation("a", "1").merged(json!({"apiVersion": "ray.io/v1alpha1"})));
    plane.create(&pod_group("ray-c-pg"));
    let pod = plane.create(&worker(&cluster).on_volcano());
    assert_eq!((pod.annotation_at("a"), pod.annotation_at(GROUP_NAME)), (Some("1"), Some("ray-c-pg")));
    until_eq("the watch", || server.metric("cache_objects", CLUSTERS), 1.0);
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_burst_for_a_cluster_that_the_watch_lags_behind_costs_one_read() {
    let plane = Plane::unshared(Schemas::Small, &[]);
    let (server, proxy) = plane.proxied_webhook(&[]);
    proxy.inject(is_watch, Fault::Silence);
    let cluster = plane.create(&cluster("c").annotation("a", "1"));
    proxy.take(is_read);
    let pods = in_parallel(500, 50, |_| server.mutate(&worker(&cluster)));
    assert!(pods.iter().all(|pod| pod.annotation_at("a") == Some("1")));
    let reads = proxy.take(is_read);
    assert_eq!(reads.len(), 1, "{reads:#?}");

    // A cached cluster with the right name and the wrong uid is not taken on trust.
    plane.delete(&cluster);
    let second = plane.create(&crate::prelude::cluster("c").annotation("a", "2"));
    assert_eq!(plane.create(&worker(&second)).annotation_at("a"), Some("2"));
    let orphan = plane.try_create(&worker(&cluster));
    assert!(orphan.warns("not found") && orphan.ok().annotation_at("a").is_none());
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_silent_watch_is_noticed_and_its_cache_is_not_trusted() {
    let plane = Plane::start();
    let cluster = plane.create(&cluster("c").annotation("a", "old"));
    let (server, proxy) = plane.proxied_webhook(&[]);
    proxy.inject(is_watch, Fault::Silence);
    plane.patch(&cluster, json!({}).annotation("a", "new")).ok();
    until_eq("the silence to be noticed", || server.metric("cache_trusted", CLUSTERS), 0.0);
    assert!(server.metric("cache_age_seconds", CLUSTERS) >= 10.0);
    for value in ["newer", "newest"] {
        plane.patch(&cluster, json!({}).annotation("a", value)).ok();
        assert_eq!(plane.create(&worker(&cluster)).annotation_at("a"), Some(value));
    }
    proxy.lift();
    until_eq("recovery", || server.metric("cache_trusted", CLUSTERS), 1.0);
    until_eq("the right value", || plane.create(&worker(&cluster))["metadata"]["annotations"]["a"].clone(), "newest");
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_read_that_hangs_or_fails_follows_on_error() {
    for on_error in ["allow", "deny"] {
        let plane = Plane::start();
        let (server, proxy) = plane.proxied_webhook(&["--on-error", on_error]);
        let unknown = cluster("unknown");
        for (fault, cause) in [(Fault::Silence, "did not answer in time"), (Fault::Status(429), "answered 429")] {
            proxy.inject(is_read, fault);
            // The cause reaches the caller only if the reply beat the API server's timeout.
            let answer = plane.try_create(&worker(&unknown).on_volcano().annotation(GROUP_NAME, "own"));
            if on_error == "deny" {
                answer.assert_refused(&["RayCluster/unknown", cause]);
            } else {
                assert!(answer.warns(cause) && answer.ok().annotation_at(TASK_SPEC) == Some("a"), "{answer:?}");
            }
            plane.create(&node(&unknown, "redis-cleanup", "headgroup"));
        }
        assert_eq!(server.metric("missed_pods_total", "read_failed"), 4.0);
        assert_eq!(server.mutate(&pod_of(&job("unrelated"))), pod_of(&job("unrelated")));
    }
}
