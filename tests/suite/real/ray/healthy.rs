//! Healthy lives get no Warning, and `explain` never complains of one.

use std::process::Command;

use super::*;
use crate::testbed::process::Daemon;

/// Of lives that run side by side.
const AT_ONCE: usize = 2;

impl Team {
    /// Asks `explain` about each of these until `is_done`.
    #[track_caller]
    fn live(&self, objects: &[&Value], is_done: impl Fn() -> bool) {
        self.wait(|| {
            let was_done = is_done();
            for object in objects {
                let answer: Value = serde_json::from_str(&self.explain(object, &[])).unwrap();
                let is_well = answer["failure"].is_null()
                    && (answer["pending"].is_null() || answer["pending"]["reason"] == "suspended");
                assert!(
                    is_well && answer["state"] != "failing",
                    "{} {} {}",
                    answer["state"],
                    answer["pending"],
                    answer["failure"]
                );
            }
            (!was_done).then(|| json!(objects.iter().map(|object| self.status(object)).collect::<Value>()).to_string())
        });
    }

    fn run_to_its_end(&self, job: &Value) {
        self.live(&[job], || self.status(job)["jobDeploymentStatus"] == "Complete");
    }

    fn await_serving(&self, service: &Value, is_wanted: impl Fn(&Value) -> bool) {
        self.live(&[service], || {
            let active = &self.status(service)["activeServiceStatus"];
            active["applicationStatuses"]["hello"]["status"] == "RUNNING" && is_wanted(&active["rayClusterName"])
        });
    }
}

fn job_in_a_gang(team: &Team) {
    let job = job_of("j", "naps 1 1", Some(spec(&[workers(1, 1)]))).label("ray.io/scheduler-name", "volcano");
    team.run_to_its_end(&team.create(job.spec(json!({"shutdownAfterJobFinishes": true}))));
}

fn job_with_a_backlog(team: &Team) {
    team.run_to_its_end(&team.create(job_of("j", "naps 8 2", Some(spec(&[])))));
}

fn sidecar_job_that_is_resumed(team: &Team) {
    let mode = json!({"submissionMode": "SidecarMode", "submitterPodTemplate": null, "suspend": true, "shutdownAfterJobFinishes": true});
    let job = team.create(job_of("j", "naps 1 1", Some(spec(&[]))).spec(mode));
    team.live(&[&job], || team.status(&job)["jobDeploymentStatus"] == "Suspended");
    team.api.patch(&job, json!({"spec": {"suspend": false}})).ok();
    team.run_to_its_end(&job);
}

fn head_after_a_long_init_container(team: &Team) {
    let init = json!([{"name": "fetch", "image": "localhost/ray:new", "command": ["sleep", "60"]}]);
    let cluster = team.create(ray_cluster(
        spec(&[]).merged(json!({"headGroupSpec": {"template": {"spec": {"initContainers": init}}}})),
    ));
    team.live(&[&cluster], || team.status(&cluster)["state"] == "ready");
}

fn cluster_that_scales_up_and_down(team: &Team) {
    let cluster = team.create(ray_cluster(autoscaled(&[workers(0, 1)])));
    let job = team.create(job_of("j", "naps 1 1", None));
    team.live(&[&cluster, &job], || {
        team.status(&job)["jobDeploymentStatus"] == "Complete" && team.pods("worker").is_empty()
    });
}

fn service_that_is_upgraded(team: &Team) {
    let service = team.create(service_of(spec(&[]), "work:app", 1));
    team.await_serving(&service, |_| true);
    let old = team.status(&service)["activeServiceStatus"]["rayClusterName"].take();
    let edit = json!({"headGroupSpec": {"template": {"metadata": {"labels": {"edition": "2"}}}}});
    team.api.patch(&service, json!({"spec": {"rayClusterConfig": edit}})).ok();
    team.await_serving(&service, |active| *active != old);
}

fn service_with_a_spare_worker(team: &Team) {
    let service = team.create(service_of(spec(&[workers(2, 2)]), "work:app", 1));
    team.await_serving(&service, |_| true);
    // The leader looks at a workload 30 s after its last sign.
    let start = Instant::now();
    team.live(&[&service], || start.elapsed().as_secs() > 35);
}

fn service_that_needs_a_new_worker(team: &Team) {
    team.await_serving(&team.create(service_of(autoscaled(&[workers(0, 2)]), "work:app", 1)), |_| true);
}

fn twenty_lives() {
    let rare: [fn(&Team); 5] = [
        service_that_is_upgraded,
        service_with_a_spare_worker,
        service_that_needs_a_new_worker,
        cluster_that_scales_up_and_down,
        head_after_a_long_init_container,
    ];
    let common: [fn(&Team); 3] = [job_in_a_gang, job_with_a_backlog, sidecar_job_that_is_resumed];
    let lives: Vec<_> = rare.into_iter().chain(common.into_iter().cycle()).take(20).collect();
    let passed = in_parallel(lives.len(), AT_ONCE, |number| {
        let live = || {
            let team = Team::new();
            lives[number](&team);
            assert_eq!(team.warnings(), [""; 0], "life {number}");
        };
        std::panic::catch_unwind(live).is_ok()
    });
    assert_eq!(passed.into_iter().filter(|has_passed| *has_passed).count(), 20);
}

#[test]
#[ignore = "needs the real programs: run scripts/test --real"]
fn twenty_lives_on_a_quiet_machine() {
    twenty_lives();
}

#[test]
#[ignore = "needs the real programs: run scripts/test --real"]
fn twenty_lives_beside_a_busy_loop_on_each_core() {
    let busy_loop =
        |_| Daemon::start(Command::new("timeout").args(["--foreground", "3600", "sh", "-c", "while :; do :; done"]));
    let loops: Vec<Daemon> = (0..thread::available_parallelism().unwrap().get()).map(busy_loop).collect();
    let outcome = std::panic::catch_unwind(twenty_lives);
    loops.iter().for_each(|daemon| daemon.signal("TERM"));
    thread::sleep(Duration::from_secs(1));
    outcome.unwrap();
}
