use proptest::{collection::vec, option, prelude::*, sample::select};

use super::{gang_size::*, *};
use crate::model::names::RAY_REPLICA;

prop_compose! {
    fn template_part()(
        scheduler in select(&["", "", "volcano", "other", "kai-scheduler"][..]),
        group in option::weighted(0.1, Just("own")),
        task in option::weighted(0.2, select(&["shared", "g0"][..])),
    ) -> Value {
        json!({}).merged(json!({"metadata": {"annotations": {GROUP_NAME: group, TASK_SPEC: task}}, "spec": {"schedulerName": scheduler}}))
    }
}

prop_compose! {
    fn worker_group()(replicas in 0..4u32, min in 0..4u32, max in 0..5u32, hosts in 1..3u32, suspend in option::weighted(0.1, Just(true)), template in template_part()) -> Value {
        json!({"replicas": replicas, "minReplicas": min, "maxReplicas": max, "numOfHosts": hosts, "suspend": suspend, "template": template})
    }
}

/// What KubeRay makes of the spec, by a reading of its own.
fn pods_of(cluster: &Value, labels_replicas: bool) -> Vec<Value> {
    let mut pods = vec![head().merged(cluster["spec"]["headGroupSpec"]["template"].clone())];
    for group in cluster["spec"]["workerGroupSpecs"].as_array().unwrap().iter().filter(|group| group["suspend"] != true)
    {
        let count = |field: &str| group[field].as_u64().unwrap();
        for replica in 0..count("replicas").max(count("minReplicas")).min(count("maxReplicas")) {
            let label = json!({"metadata": {"labels": {RAY_REPLICA: labels_replicas.then(|| format!("r{replica}"))}}});
            let pod =
                pod("worker", group["groupName"].as_str().unwrap()).merged(group["template"].clone()).merged(label);
            pods.extend(vec![pod; count("numOfHosts") as usize]);
        }
    }
    pods
}

proptest! {
    #![proptest_config(seeded(192))]

    #[test]
    fn no_group_asks_for_more_pods_than_will_join_it(
        head_part in template_part(),
        mut groups in vec(worker_group(), 0..4),
        (asks, scales, labels_replicas, has_started) in any::<(bool, bool, bool, bool)>(),
        min_member in option::weighted(0.3, 0..8u32),
        rule in option::of((select(&["Always", "Never"][..]), select(&["g0", "g1", "*"][..]))),
        missed in vec(prop::bool::weighted(0.1), 32),
    ) {
        groups.iter_mut().enumerate().for_each(|(index, group)| group["groupName"] = format!("g{index}").into());
        let cluster = gang(json!(groups)).merged(json!({
            "metadata": {
                "labels": {"ray.io/scheduler-name": asks.then_some("volcano")},
                "annotations": {"scheduling.volcano.sh/group-min-member": min_member.map(|count| count.to_string())},
            },
            "spec": {"enableInTreeAutoscaling": scales, "headGroupSpec": {"template": head_part}},
        }));
        let mut objects = vec![cluster.clone()];
        objects.extend(rule.map(|(schedule, group)| policy("p", json!({"groups": [group], "volcano": {"schedule": schedule}}))));
        let admitter = admitter(&objects, settings());
        // Volcano's controller puts a pod of its own that missed the webhook in the same group, with no task.
        let adopted = |pod: &Value| {
            let joins = pod["spec"]["schedulerName"] == "volcano" && pod["metadata"]["annotations"][GROUP_NAME].is_null();
            if joins { pod.clone().merged(json!({"metadata": {"annotations": {GROUP_NAME: "podgroup-uid-c"}}})) } else { pod.clone() }
        };
        let made = pods_of(&cluster, labels_replicas);
        let pods: Vec<_> = made.iter().zip(&missed).map(|(pod, missed)| if *missed { adopted(pod) } else { stamp_from(&admitter, pod).pod }).collect();
        let members: Vec<_> = pods.iter().filter(|pod| pod["metadata"]["annotations"][GROUP_NAME] == "podgroup-uid-c").collect();
        if members.is_empty() {
            return Ok(());
        }

        // With no pod missed, the group must be right from its first pod on, before the others exist.
        let first_alone = (labels_replicas && !missed[..made.len()].contains(&true)).then(|| vec![members[0].clone()]);
        for seen in first_alone.into_iter().chain([pods.clone()]) {
            let size = if has_started { size_after_start(&objects, &seen) } else { size_with(&objects, &seen, None).unwrap() };
            prop_assert!(size.members as usize <= members.len(), "{size:?}");
            prop_assert!(size.tasks.values().sum::<u32>() <= size.members, "Volcano would ignore the tasks: {size:?}");
            for (task, minimum) in &size.tasks {
                let present = members.iter().filter(|pod| pod["metadata"]["annotations"][TASK_SPEC] == *task).count();
                prop_assert!(*minimum as usize <= present, "{task}: {size:?}");
            }
            for group in &size.sub_groups {
                let has = |pod: &&&Value| {
                    let labels = &pod["metadata"]["labels"];
                    group.labels.iter().all(|(key, value)| labels[key] == *value) && labels[&group.split_by[0]].is_string()
                };
                prop_assert!((group.required * group.size) as usize <= members.iter().filter(has).count(), "{size:?}");
            }
        }
    }
}
