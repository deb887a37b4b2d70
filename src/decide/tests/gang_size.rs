use std::sync::Arc;

use super::*;
use crate::decide::gang::{GangRequest, GroupFormat, Peer, Stage, backend, choice};
use crate::model::requests::{PodSpec, effective_request};
use crate::model::{GangSize, GroupFields, Scheduler, StartRecord, names::RAY_REPLICA, requests::spelled};

pub fn workers(name: &str, cpu: Value, counts: Value) -> Value {
    json!({"groupName": name, "template": template(cpu)}).merged(counts)
}

pub fn member(pod: Value) -> Value {
    let task = pod["metadata"]["labels"]["ray.io/group"].clone();
    pod.merged(json!({"metadata": {"annotations": {GROUP_NAME: "podgroup-uid-c", TASK_SPEC: task}}}))
}

pub fn scheduled(pod: Value) -> Value {
    member(pod).merged(json!({"spec": {"nodeName": "n"}}))
}

/// As the controller sees it, with these pods alive.
pub fn size_with(objects: &[Value], pods: &[Value], floor: Option<&GangSize>) -> Result<GangSize, String> {
    planned(objects, pods, |_| floor.map_or(Stage::NEW, Stage::Started)).map(|fields| fields.size)
}

fn planned<'a>(objects: &[Value], pods: &[Value], stage: impl Fn(&[Peer]) -> Stage<'a>) -> Result<GroupFields, String> {
    let admitter = admitter(objects, settings());
    let head = head();
    let head = view(&head);
    let (context, policies) = finish(admitter.inventory.context(&head, None, search())).unwrap();
    let with_requests = |pod: &Value| {
        let spec: PodSpec = serde_json::from_value(pod["spec"].clone()).unwrap();
        Pod { requests: effective_request(&spec, &[]).ok().filter(|requests| !requests.is_empty()), ..view(pod) }
    };
    let pods: Vec<_> = pods.iter().map(with_requests).collect();
    let asked = choice::asked_for(&context.chain, context.settings).map(|(scheduler, _)| scheduler);
    let format = &backend(asked.unwrap_or(Scheduler::Volcano)).groups;
    let peer = |pod| {
        let pod: &Pod = pod;
        let is_member = format.group_of(pod) == Some("podgroup-uid-c");
        Peer { pod, role: pod.role(pod.link(&settings()).unwrap()), is_member, task: format.task_of(pod) }
    };
    let peers: Vec<_> = pods.iter().map(peer).collect();
    let spec = Arc::clone(context.chain[0].spec.as_ref().unwrap());
    let request = GangRequest {
        format,
        chain: &context.chain,
        spec: &spec,
        policies: &policies.all,
        peers: &peers,
        stage: stage(&peers),
        may_evict: false,
        restored_name: None,
    };
    finish(admitter.plan_group(request, search())).map(|group| group.fields).map_err(|error| error.to_string())
}

fn members_and_cpu(cluster: Value, pods: &[Value]) -> Result<(u32, String), String> {
    let size = size_with(&[cluster], pods, None)?;
    Ok((size.members, spelled(&size.resources).remove("cpu").unwrap_or_default()))
}

fn autoscaled(cluster: Value) -> Value {
    cluster.merged(json!({"spec": {"enableInTreeAutoscaling": true, "autoscalerOptions": {"resources": {}}}}))
}

fn with_group(counts: Value, scales: bool) -> Result<(u32, String), String> {
    let cluster = gang(json!([workers("g", json!("100m"), counts)]));
    members_and_cpu(if scales { autoscaled(cluster) } else { cluster }, &[])
}

#[test]
fn replicas_are_clamped_then_multiplied_by_hosts() {
    for (group, scales, members, cpu) in [
        (json!({"replicas": 2, "numOfHosts": 4}), false, 9, "1800m"),
        (json!({"replicas": 9, "maxReplicas": 3}), false, 4, "1300m"),
        (json!({"minReplicas": 2}), false, 3, "1200m"),
        (json!({"replicas": -5}), false, 1, "1"),
        (json!({}), false, 1, "1"),
        (json!({"replicas": 9, "minReplicas": 2, "numOfHosts": 2}), true, 5, "1400m"),
        (json!({"replicas": 9, "minReplicas": 2, "suspend": true}), true, 1, "1"),
        (json!({"minReplicas": 5, "maxReplicas": 2}), false, 3, "1200m"),
        (json!({"minReplicas": 5, "maxReplicas": 2}), true, 3, "1200m"),
    ] {
        assert_eq!(with_group(group.clone(), scales), Ok((members, cpu.into())), "{group}");
    }
}

#[test]
fn impossible_counts_and_amounts_are_reported() {
    for (counts, cause) in [
        (json!({"numOfHosts": -1}), "the worker group g has a negative"),
        (json!({"replicas": i32::MAX}), "more than 2147483647 pods"),
        (json!({"replicas": i64::MAX, "numOfHosts": i64::MAX}), "more than 2147483647 pods"),
        (json!({"replicas": 10, "template": template(json!("1E"))}), "its cpu is too large"),
    ] {
        assert!(with_group(counts, false).unwrap_err().contains(cause), "{cause}");
    }
}

#[test]
fn a_pod_asks_for_its_effective_request() {
    let container = |field: &str, cpu: u32| json!({"resources": {field: {"cpu": cpu}}});
    let sidecar = json!({"restartPolicy": "Always", "resources": {"requests": {"cpu": 1}, "limits": {"cpu": 50}}});
    for (more, cpu) in [
        (json!({}), "5"),
        (json!({"initContainers": [container("requests", 4)]}), "5"),
        (json!({"initContainers": [sidecar]}), "6"),
        (json!({"initContainers": [container("limits", 8), sidecar]}), "8"),
        (json!({"initContainers": [sidecar, container("limits", 8)]}), "9"),
        (json!({"resources": {"limits": {"cpu": 20}}}), "5"),
        (json!({"resources": {"requests": {"cpu": 7}}, "overhead": {"cpu": "250m"}}), "7250m"),
    ] {
        let spec = json!({"containers": [container("requests", 2), container("limits", 3)]}).merged(more.clone());
        let cluster = gang(json!([])).merged(json!({"spec": {"headGroupSpec": {"template": {"spec": spec}}}}));
        assert_eq!(members_and_cpu(cluster, &[]), Ok((1, cpu.into())), "{more}");
    }
}

#[test]
fn amounts_are_taken_as_the_api_server_stores_them() {
    let pages = |amount| json!({"limits": {"hugepages-2Mi": amount}});
    let resources = json!({"requests": {"cpu": "100u", "nvidia.com/gpu": null}, "limits": pages("10Mi")["limits"]});
    let pod = json!({"resources": pages("100Mi"), "containers": [{"resources": resources}]});
    let size = size_with(&[gang(json!([{"replicas": 10, "template": {"spec": pod}}]))], &[], None).unwrap();
    assert_eq!(json!(spelled(&size.resources)), json!({"cpu": "1010m", "hugepages-2Mi": "1000Mi"}));
}

#[test]
fn what_kuberay_and_a_runtime_class_add_is_counted() {
    let class =
        object("node.k8s.io/v1", "RuntimeClass", "vm").merged(json!({"overhead": {"podFixed": {"cpu": "250m"}}}));
    let in_vm =
        |more: Value| json!({"headGroupSpec": {"template": {"spec": json!({"runtimeClassName": "vm"}).merged(more)}}});
    let own = json!({"resources": {"limits": {"cpu": 2}}});
    for (spec, resources) in [
        (json!({"enableInTreeAutoscaling": true}), json!({"cpu": "1500m", "memory": "512Mi"})),
        (json!({"enableInTreeAutoscaling": true, "autoscalerOptions": own}), json!({"cpu": "3"})),
        (json!({"autoscalerOptions": own}), json!({"cpu": "1"})),
        (in_vm(json!({})), json!({"cpu": "1250m"})),
        (in_vm(json!({"overhead": {"cpu": "250m"}})), json!({"cpu": "1250m"})),
    ] {
        let (group, _) = group_for(&[gang(json!([])).merged(json!({"spec": spec})), class.clone()], &head());
        assert_eq!(group["spec"]["minResources"], resources, "{spec}");
    }
}

#[test]
fn an_outsider_is_taken_off_its_own_group_down_to_one() {
    let two = json!({"replicas": 2});
    let cluster = gang(json!([workers("a", json!(10), two.clone()), workers("b", json!(100), two)]));
    let size = |pods: &[Value]| members_and_cpu(cluster.clone(), pods);
    assert_eq!(size(&[head(), pod("worker", "b")]), Ok((3, "120".into())));
    assert_eq!(size(&vec![pod("worker", "a"); 5]), Ok((3, "201".into())));
    assert_eq!(size(&[vec![head()], vec![pod("worker", ""); 9]].concat()), Ok((1, "".into())));
    assert_eq!(size(&[pod("worker", "removed")]), Ok((5, "221".into())));
}

#[test]
fn only_templates_whose_pods_will_join_are_counted() {
    let with = |template: Value| {
        json!([
            workers("a", json!(1), json!({"replicas": 2})),
            workers("b", json!(1), json!({"replicas": 4, "template": template}))
        ])
    };
    let tasks = |objects: &[Value], pod: Value| group_for(objects, &pod).0["spec"]["minTaskMember"].clone();
    let without_b = json!({"headgroup": 1, "a": 2});
    assert_eq!(tasks(&[gang(with(json!({"spec": {"schedulerName": "other"}})))], head()), without_b);
    assert_eq!(tasks(&[gang(with(json!({}).with("annotations", json!({GROUP_NAME: "own"}))))], head()), without_b);
    let never = policy("p", json!({"groups": ["b"], "volcano": {"schedule": "Never"}}));
    assert_eq!(tasks(&[gang(with(json!({}))), never], head()), without_b);

    let unlabelled = gang(with(json!({"spec": {"schedulerName": "volcano"}}))).with("labels", json!({}));
    assert_eq!(tasks(std::slice::from_ref(&unlabelled), pod("worker", "b").scheduled_by("volcano")), json!({"b": 4}));
    // Something else has moved the head, and so will move the others.
    assert_eq!(tasks(&[unlabelled], head().scheduled_by("volcano")), without_b.merged(json!({"b": 4})));
}

#[test]
fn spare_workers_stand_in_for_no_other_task_and_take_no_ones_room() {
    let cpu = workers("cpu", json!(1), json!({"replicas": 6, "minReplicas": 1}));
    let objects = [autoscaled(gang(json!([cpu, workers("gpu", json!(1), json!({"minReplicas": 2}))])))];
    let size = size_with(&objects, &[], None).unwrap();
    assert_eq!((size.members, json!(size.tasks)), (4, json!({"headgroup": 1, "cpu": 1, "gpu": 2})));
    let required: Vec<_> = size.sub_groups.iter().map(|group| (&*group.name, group.size * group.required)).collect();
    assert_eq!(required, [("headgroup", 1), ("cpu", 1), ("gpu", 2)]);
    let running = [head(), pod("worker", "cpu"), pod("worker", "gpu"), pod("worker", "gpu")].map(scheduled);
    assert_eq!(size_with(&objects, &running, None).unwrap().sub_groups, []);
    assert_eq!(size_with(&objects, &running[..3], None).unwrap().sub_groups[0].name, "gpu");
}

#[test]
fn a_multi_host_replica_is_a_sub_group_where_its_pods_have_the_label() {
    let objects =
        [autoscaled(gang(json!([workers("g", json!(1), json!({"replicas": 3, "minReplicas": 2, "numOfHosts": 4}))])))];
    let expected = json!([{
        "name": "g", "subGroupSize": 4, "minSubGroups": 2, "matchLabelKeys": [RAY_REPLICA],
        "labelSelector": {"matchLabels": {"ray.io/group": "g", "ray.io/node-type": "worker"}},
    }]);
    let sub_groups = |pod: Value| {
        let fields = GroupFields {
            size: size_with(&objects, &[member(pod)], None).unwrap(),
            settings: json!({}),
            ..GroupFields::default()
        };
        (volcano_format().write_fields)(&fields)["spec"]["subGroupPolicy"].take()
    };
    assert_eq!(sub_groups(worker().merged(json!({"metadata": {"labels": {RAY_REPLICA: "g-1"}}}))), expected);
    assert_eq!(sub_groups(worker()), Value::Null);
}

#[test]
fn a_member_that_lacks_its_task_is_not_waited_for_as_one() {
    let objects = [gang(json!([workers("g", json!(1), json!({"replicas": 3}))]))];
    let missed = member(worker()).merged(json!({"metadata": {"annotations": {TASK_SPEC: null}}}));
    for stray in [missed, member(pod("worker", ""))] {
        let size = size_with(&objects, &[member(head()), member(worker()), stray], None).unwrap();
        assert_eq!((size.members, json!(size.tasks)), (4, json!({"headgroup": 1, "g": 2})));
    }
}

#[test]
fn a_smaller_minimum_always_has_the_head_in_it() {
    let groups = json!([
        workers("g", json!(10), json!({"replicas": 6, "minReplicas": 2})),
        workers("h", json!(100), json!({"replicas": 1}))
    ]);
    for (asked, members, tasks, cpu) in [
        ("4", 4, json!({"headgroup": 1, "g": 2, "h": 0}), "31"),
        ("2", 2, json!({"headgroup": 1, "g": 0, "h": 0}), "11"),
        ("1", 1, json!({"headgroup": 1, "g": 0, "h": 0}), "1"),
        ("9", 8, json!({"headgroup": 1, "g": 6, "h": 1}), "161"),
        ("half", 8, json!({"headgroup": 1, "g": 6, "h": 1}), "161"),
    ] {
        let cluster =
            gang(groups.clone()).with("annotations", json!({"scheduling.volcano.sh/group-min-member": asked}));
        let (group, warnings) = group_for(&[cluster], &head());
        let spec = &group["spec"];
        assert_eq!(
            json!([spec["minMember"], spec["minTaskMember"], spec["minResources"]["cpu"]]),
            json!([members, tasks, cpu])
        );
        assert_eq!(
            warnings.concat().contains("group-min-member of RayCluster/c must be a number from 1 to 8"),
            members == 8
        );
    }
}

/// For a gang that has started with all that its spec asks for.
pub fn size_after_start(objects: &[Value], pods: &[Value]) -> GangSize {
    size_with(objects, pods, Some(&size_with(objects, pods, None).unwrap())).unwrap()
}

fn of_replicas(replicas: u32) -> [Value; 1] {
    [gang(json!([workers("g", json!(1), json!({"replicas": replicas, "minReplicas": 1}))]))]
}

/// A head and that many workers that have nodes, and others that wait.
fn running(workers: usize, waiting: usize) -> Vec<Value> {
    [vec![scheduled(head())], vec![scheduled(worker()); workers], vec![member(worker()); waiting]].concat()
}

#[test]
fn the_floor_is_the_size_at_which_the_gang_last_ran_whole_or_its_replicas_if_fewer() {
    let floor = &size_with(&of_replicas(4), &[], None).unwrap();
    for (replicas, pods, expected) in [
        (4, running(0, 4), 4),
        (2, running(0, 2), 2),
        (6, running(5, 1), 4),
        (6, running(6, 0), 6),
        (6, vec![member(head())], 4),
    ] {
        assert_eq!(size_with(&of_replicas(replicas), &pods, Some(floor)).unwrap().tasks["g"], expected, "{replicas}");
    }
}

#[test]
fn a_services_gang_starts_whole_and_then_asks_only_for_its_min_replicas() {
    let service = object("ray.io/v1", "RayService", "s");
    let objects = [of_replicas(4)[0].clone().owned_by(&service), service];
    assert_eq!(size_with(&objects, &[], None).unwrap().tasks["g"], 4);
    assert_eq!(size_after_start(&objects, &running(4, 0)).tasks["g"], 1);
}

#[test]
fn a_gang_that_starts_just_as_it_grows_or_whose_group_was_deleted_asks_for_what_runs() {
    let next = |replicas: u32, stored: Option<&GroupFields>, pods: &[Value]| {
        planned(&of_replicas(replicas), pods, |peers| Stage::of(stored, peers)).unwrap()
    };
    let first = next(2, None, &[]);
    let grown = next(6, Some(&first), &[]);
    assert_eq!((grown.size.members, grown.start), (7, Some(StartRecord::Pending(3))));
    assert_eq!(next(6, Some(&grown), &running(1, 5)), grown, "its pods are still being bound");
    for stored in [Some(&grown), None] {
        let started = next(6, stored, &running(2, 4));
        assert_eq!((started.size.members, started.start), (3, Some(StartRecord::Done)));
    }
}

#[test]
fn a_waiting_group_of_an_earlier_release_counts_as_started_if_it_asks_for_less_than_the_whole() {
    let stored = &GroupFields { size: size_with(&of_replicas(2), &[], None).unwrap(), ..GroupFields::default() };
    for (replicas, record) in [(2, StartRecord::Pending(3)), (6, StartRecord::Done)] {
        let next = planned(&of_replicas(replicas), &[], |peers| Stage::of(Some(stored), peers)).unwrap();
        assert_eq!((next.size.members, next.start), (3, Some(record)));
    }
}

#[test]
fn a_gang_of_the_size_that_its_user_asked_for_keeps_that_as_its_floor() {
    let cluster = gang(json!([workers("g", json!(1), json!({"replicas": 9, "minReplicas": 9}))]));
    let objects = [cluster.with("annotations", json!({"scheduling.volcano.sh/group-min-member": "4"}))];
    assert_eq!([running(0, 9), running(9, 0)].map(|pods| size_after_start(&objects, &pods).members), [4, 4]);
}

#[test]
fn a_stored_pod_shows_what_its_worker_group_asks_for() {
    let objects = [gang(json!([workers("g", json!("100m"), json!({"replicas": 2}))]))];
    let waits_for_the_head = json!({"spec": {"initContainers": template(json!("200m"))["spec"]["containers"]}});
    let stored = member(worker()).merged(template(json!("100m"))).merged(waits_for_the_head);
    assert_eq!(spelled(&size_with(&objects, &[stored], None).unwrap().resources)["cpu"], "1400m");
}

#[test]
fn a_lost_head_goes_before_the_workers_that_have_waited_longer() {
    let objects = [gang(json!([workers("g", json!(1), json!({"replicas": 3}))]))];
    let sub_groups = |head: Value| {
        let size = size_after_start(&objects, &[head, scheduled(worker()), member(worker())]);
        size.sub_groups.into_iter().map(|group| group.name).collect::<Vec<_>>()
    };
    assert_eq!([sub_groups(member(head())), sub_groups(scheduled(head()))], [vec!["headgroup"], vec![]]);
}

fn volcano_format() -> &'static GroupFormat {
    &backend(Scheduler::Volcano).groups
}
