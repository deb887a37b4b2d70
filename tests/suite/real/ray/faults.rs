//! Each fault is brought about, explained to a tenant with `view`, and then ended by the fix that was printed.

use super::*;

fn with_group(mut cluster: Value, change: Value) -> Value {
    json_patch::merge(&mut cluster["workerGroupSpecs"][0], &change);
    cluster
}

/// This Ray has to be told to run with no token.
fn without_token(mut cluster: Value) -> Value {
    let env = cluster["headGroupSpec"]["template"]["spec"]["containers"][0]["env"].as_array_mut().unwrap();
    env.push(json!({"name": "RAY_AUTH_MODE", "value": "disabled"}));
    cluster.merged(json!({"authOptions": null}))
}

impl Team {
    fn respecify(&self, cluster: &Value, spec: Value) {
        self.api.patch(cluster, json!({"spec": spec})).ok();
    }

    fn delete_pods(&self, role: &str) {
        self.pods(role).iter().for_each(|pod| self.api.delete_now(pod));
    }

    fn await_warning(&self, start: &str) {
        self.wait(|| {
            Some(self.warnings())
                .filter(|all| !all.iter().any(|said| said.starts_with(start)))
                .map(|all| format!("{all:?}"))
        });
    }
}

#[test]
#[ignore = "needs the real programs: run scripts/test --real"]
fn a_task_an_actor_and_a_placement_group_that_fit_no_worker() {
    let team = Team::new();
    let cluster = team.create(ray_cluster(spec(&[])));
    let mut jobs = Vec::new();
    for (name, work, words) in [
        ("group", "bundles 2", "a placement group's 2 bundle(s) (CPU 1): only the head would suit it"),
        ("task", "custom", "no worker group has TPU_v9"),
    ] {
        jobs.push(team.create(job_of(name, work, None)));
        team.await_answer(jobs.last().unwrap(), "running ray_resources", &[words]);
    }
    let resources = json!({"num-cpus": "3", "num-gpus": "1", "resources": r#"'{"TPU_v9": 1}'"#});
    let actor = team.create(job_of("actor", "gpu_actor", None));
    team.await_answer(&actor, "running ray_resources", &["no worker group has"]);
    team.respecify(&cluster, with_group(spec(&[workers(1, 1)]), json!({"rayStartParams": resources})));
    jobs.iter().chain([&actor]).for_each(|job| team.await_answer(job, "succeeded", &[]));
}

#[test]
#[ignore = "needs the real programs: run scripts/test --real"]
fn max_replicas_is_reached() {
    let team = Team::new();
    let cluster = team.create(ray_cluster(autoscaled(&[workers(0, 1)])));
    let job = team.create(job_of("j", "naps 2 3000", None));
    team.await_answer(&job, "running ray_resources", &["raise maxReplicas of the worker group w"]);
    let mut groups = team.api.get(&cluster)["spec"]["workerGroupSpecs"].take();
    groups[0]["maxReplicas"] = 2.into();
    team.respecify(&cluster, json!({"workerGroupSpecs": groups}));
    team.wait(|| (team.status(&cluster)["readyWorkerReplicas"] != 2).then(|| "no second worker".into()));
    team.await_answer(&job, "running", &[]);
}

#[test]
#[ignore = "needs the real programs: run scripts/test --real"]
fn the_memory_monitor_kills_a_task() {
    let team = Team::new();
    // The node enforces no limit, so Ray measures the whole machine. The last test's pods must have freed their share.
    team.wait(|| {
        let left = team.api.kubectl(&["get", "pods", "-A", "-l", "ray.io/node-type", "-o", "name"]).ok();
        (!left.is_empty()).then_some(left)
    });
    let info = std::fs::read_to_string("/proc/meminfo").unwrap();
    let kib = |name: &str| info.split_once(name).unwrap().1.split_whitespace().next().unwrap().parse::<f64>().unwrap();
    let threshold = 1.0 - (kib("MemAvailable:") - 1_900_000.0) / kib("MemTotal:");
    let mut tight = spec(&[]);
    let env = tight["headGroupSpec"]["template"]["spec"]["containers"][0]["env"].as_array_mut().unwrap();
    env.push(json!({"name": "RAY_memory_usage_threshold", "value": threshold.to_string()}));
    let cluster = team.create(ray_cluster(tight));
    let once = team.create(job_of("once", "hungry 0", None));
    team.await_answer(&once, "failed out_of_memory", &["memory monitor killed"]);
    team.await_warning("WorkloadFailed [out_of_memory]");
    team.await_answer(
        &team.create(job_of("again", "hungry -1", None)),
        "running out_of_memory",
        &["memory monitor killed"],
    );
    team.respecify(&cluster, spec(&[]));
    team.delete_pods("head");
    team.await_answer(&team.apply_again(job_of("once", "hungry 0", None)), "succeeded", &[]);
}

#[test]
#[ignore = "needs the real programs: run scripts/test --real"]
fn an_exception_and_a_bad_runtime_env_with_no_token() {
    let team = Team::new();
    team.create(ray_cluster(without_token(spec(&[]))));
    let job_of = |name: &str, work: &str, cluster| {
        let mut job = job_of(name, work, cluster);
        job["spec"]["submitterPodTemplate"]["spec"]["containers"][0]["env"] =
            json!([{"name": "RAY_AUTH_MODE", "value": "disabled"}]);
        job
    };
    let with_env = |name, env: &str| {
        job_of(name, "naps 1 1", None).spec(json!({"runtimeEnvYAML": env, "submitterConfig": {"backoffLimit": 0}}))
    };
    for (job, words) in [
        (job_of("raises", "raises", None), "KeyError: 'learning_rate'; RayJob/raises has failed"),
        (with_env("folder", "working_dir: /no/such/dir"), "ValueError: directory /no/such/dir must be"),
        (with_env("variables", "env_vars: {WORKERS: 4}"), "TypeError: runtime_env['env_vars'] must be"),
    ] {
        team.await_answer(&team.create(job), "failed job_failed", &[words]);
    }
    team.await_answer(&team.apply_again(with_env("variables", "env_vars: {WORKERS: '4'}")), "succeeded", &[]);
}

#[test]
#[ignore = "needs the real programs: run scripts/test --real"]
fn a_missing_token_a_wrong_flag_and_another_version_of_ray() {
    let team = Team::new();
    let job = team.create(job_of("j", "naps 1 1", Some(spec(&[]).merged(json!({"authOptions": null})))));
    team.await_answer(&job, "failing crash", &["no authentication token", "authOptions"]);
    team.await_answer(&team.apply_again(job_of("j", "naps 1 1", Some(spec(&[])))), "succeeded", &[]);
    team.api.delete(&job);

    let sound = || spec(&[workers(1, 1)]);
    let cluster = team.create(ray_cluster(with_group(sound(), json!({"rayStartParams": {"num-gpu": "1"}}))));
    team.await_answer(&cluster, "failing crash", &["--num-gpu", "rayStartParams"]);
    for (spec, verdict, words) in [
        (
            with_group(sound(), json!({"template": template(json!({"image": "localhost/ray:old"}))})),
            "version_mismatch",
            &["2.61", "2.53"][..],
        ),
        (sound(), "", &[]),
    ] {
        team.respecify(&cluster, spec);
        team.delete_pods("worker");
        team.wait(|| {
            let answer: Value = serde_json::from_str(&team.explain_and_save(&cluster)).unwrap();
            let cause = answer["pending"]["cause"].as_str().unwrap_or_default();
            let is_right = answer["pending"]["reason"].as_str().unwrap_or_default() == verdict
                && words.iter().all(|word| cause.contains(word));
            (!is_right || (verdict.is_empty() && answer["state"] != "running")).then(|| answer["pending"].to_string())
        });
    }
}

#[test]
#[ignore = "needs the real programs: run scripts/test --real"]
fn workers_keep_dying_under_the_autoscaler() {
    let team = Team::new();
    let with_typo = |container: Value| {
        with_group(
            autoscaled(&[workers(1, 1)]),
            json!({"rayStartParams": {"num-gpu": "1"}, "template": template(container)}),
        )
    };
    let cluster = team.create(ray_cluster(with_typo(json!({}))));
    team.await_answer(&cluster, "failing crash", &["keep dying", "FallbackToLogsOnError"]);
    for _ in 0..10 {
        assert_eq!(verdict_in(&team.explain(&cluster, &[])).0, "failing crash");
        thread::sleep(Duration::from_secs(1));
    }
    team.respecify(&cluster, with_typo(json!({"terminationMessagePolicy": "FallbackToLogsOnError"})));
    team.await_warning("PodDied [crash] Error: No such option");
    team.await_answer(&cluster, "failing crash", &["--num-gpu", "rayStartParams"]);
    team.respecify(&cluster, autoscaled(&[workers(1, 1)]));
    team.wait(|| Some(team.explain(&cluster, &[])).filter(|answer| !verdict_in(answer).0.starts_with("running")));
}

#[test]
#[ignore = "needs the real programs: run scripts/test --real"]
fn the_head_is_deleted_under_a_job() {
    let team = Team::new();
    let job = team.create(job_of("j", "naps 1 3000", Some(spec(&[workers(1, 1)]))));
    team.wait(|| (team.status(&job)["jobStatus"] != "RUNNING").then(|| "it doesn't run".into()));
    team.api.delete(&team.pods("head")[0]);
    team.await_answer(&job, "running evicted", &["its head was lost", "began again"]);
    team.await_warning("PodDied [evicted] its head was lost");
    assert!(team.warnings().iter().all(|said| !said.contains("-worker-")), "{:?}", team.warnings());
}

#[test]
#[ignore = "needs the real programs: run scripts/test --real"]
fn an_upgrade_whose_application_cannot_be_imported() {
    let team = Team::new();
    let service = team.create(service_of(spec(&[]), "work:app", 1));
    team.wait(|| (team.status(&service)["serviceStatus"] != "Running").then(|| "it doesn't serve".into()));
    let edited = spec(&[]).merged(json!({"headGroupSpec": {"template": {"metadata": {"labels": {"edition": "2"}}}}}));
    team.respecify(&service, service_of(edited.clone(), "wrok:app", 1)["spec"].take());
    team.await_answer(&service, "running serve_failed", &["No module named 'wrok'", "still the active one"]);
    team.await_warning("WorkloadFailed [serve_failed] ModuleNotFoundError");
    team.respecify(&service, service_of(edited, "work:app", 1)["spec"].take());
    team.await_answer(&service, "running", &[]);
}

#[test]
#[ignore = "needs the real programs: run scripts/test --real"]
fn a_finished_job_holds_its_gpus() {
    let team = Team::new();
    let head = template(json!({"resources": {"limits": {"nvidia.com/gpu": "4"}}}));
    let job =
        team.create(job_of("j", "naps 1 1", Some(spec(&[]).merged(json!({"headGroupSpec": {"template": head}})))));
    team.await_answer(&job, "succeeded", &["still holds 4 nvidia.com/gpu"]);
}
