//! Keys that would harm a pod stay on its parent.

use crate::prelude::*;

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn shares_of_a_gpu_and_times_to_live_reach_no_pod_and_injectors_no_pod_that_must_end() {
    let plane = Plane::start();
    let _server = plane.webhook(&[]);
    let sharing = ["gpu-fraction", "gpu-fraction-num-devices", "gpu-fraction-container-name", "gpu-memory", "mps"];
    let lifetimes = ["janitor/ttl", "janitor/expires", "k8s-ttl-controller.twin.sh/ttl", "example.com/expires-at"];
    let injectors = ["sidecar.opentelemetry.io/inject", "sidecar.jaegertracing.io/inject", "example.com/inject-proxy"];
    let all = [&sharing[..], &lifetimes, &injectors, &["example.com/team"]].concat();
    let parent = plane.create(&all.iter().fold(ray_job("j"), |parent, key| parent.annotation(key, "true")));
    let cluster = plane.create(&cluster("c").owned_by(&parent));
    let copied = |pod: Value| {
        let pod = plane.create(&pod);
        all.iter().copied().filter(|key| pod.annotation_at(key).is_some()).collect::<Vec<_>>()
    };
    for pod in [head(&cluster), worker(&cluster)] {
        assert_eq!(copied(pod), [&injectors[..], &["example.com/team"]].concat());
    }
    for pod in [pod_of(&plane.create(&job("j").owned_by(&parent))), node(&cluster, "redis-cleanup", "headgroup")] {
        assert_eq!(copied(pod), ["example.com/team"]);
    }
}
