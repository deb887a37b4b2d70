//! Causes that only a log has. The lines are in the form that Ray 2.53 and 2.61 write.

use super::*;

const JOB_LOG: &str = "j-1.ray.log";
const TRACEBACK: &str = "Traceback (most recent call last):\n  File \"/app/work.py\", line 17, in <module>\n    ray.get(train.remote({}))\n    ^^^^^^^\nray.exceptions.RayTaskError(KeyError): \u{1b}[36mray::train()\u{1b}[39m (pid=4, ip=10.0.0.4)\n  File \"/app/work.py\", line 16, in train\n    return config[\"rate\"]\n           ~~~~~~^^^^^^^^\nKeyError: 'rate'\n";
const KILLED: &str = "ray.exceptions.OutOfMemoryError: Task was killed due to the node running low on memory.\nMemory on the node (IP: 10.0.0.4, ID: 1) where the lease (lease ID: 2, name=load, pid=4, memory used=2.65GB) was running was 3.9GB / 4.0GB\n";
const BAD_FLAG: &str =
    "Usage: ray start [OPTIONS]\nTry 'ray start --help' for help.\n\nError: No such option '--num-gpu'.\n";

/// The autoscaler says it every 5 s, from `first` until `last` seconds ago.
fn unplaced(demand: &str, first: i64, last: i64) -> String {
    let line = |age| {
        format!(
            "{} \u{1b}[36m(autoscaler +9s)\u{1b}[0m No available node types can fulfill {demand}. Add suitable node types to this cluster to resolve this issue.\n",
            ago(age)
        )
    };
    (last..=first).rev().step_by(5).map(line).collect()
}

fn waiting_for(demand: &str) -> State {
    State::job().log(JOB_LOG, &unplaced(demand, 100, 0))
}

fn failed(reason: &str, message: &str) -> State {
    State::job().status(
        JOB,
        json!({"jobDeploymentStatus": "Failed", "jobStatus": "FAILED", "reason": reason, "message": message}),
    )
}

fn crashing(pod: &str, log: &str) -> State {
    let file = format!("{}.ray.log", pod.trim_start_matches("Pod/"));
    State::cluster().status(pod, containers::looping("Error", 2)).log(&file, log)
}

fn deleted_as_dead() -> State {
    let message = "Deleted worker Pod default/c-a-worker-0; Pod status: Failed; Pod restart policy: Never; Ray container terminated status: &ContainerStateTerminated{ExitCode:2,Signal:0,Reason:Error,Message:,StartedAt:2026,}";
    let starting = pod_status("Pending", json!({"state": {"waiting": {"reason": "PodInitializing"}}}));
    let state = State::cluster().event(CLUSTER, "Normal", "DeletedWorkerPod", message);
    let name = title(state.objects.last().unwrap());
    state
        .edit(&name, json!({"count": 4}))
        .without(&[OTHER_WORKER])
        .just_made(WORKER)
        .status(WORKER, starting)
        .unprovisioned()
}

fn head_replaced() -> State {
    let exit = json!({"terminated": {"exitCode": 1, "startedAt": ago(3000), "finishedAt": ago(5)}});
    State::job()
        .just_made(HEAD)
        .just_made(SUBMITTER)
        .status(CLUSTER, json!({"conditions": [{"type": "RayClusterProvisioned", "status": "True", "lastTransitionTime": ago(3000)}]}))
        .status(WORKER, pod_status("Running", json!({"ready": true, "restartCount": 1, "state": {"running": {}}, "lastState": exit})))
}

/// Once for each of these ages.
fn said_at(ages: &[i64], line: &str) -> String {
    ages.iter().map(|age| format!("{} {line}\n", ago(*age))).collect()
}

fn dying_at(ages: &[i64]) -> State {
    State::job().log(
        JOB_LOG,
        &said_at(ages, "(raylet) A worker died or was killed while executing a task by an unexpected system error."),
    )
}

fn calling_its_head_at(ages: &[i64]) -> State {
    let unready = pod_status("Running", json!({"state": {"running": {"startedAt": ago(100)}}}));
    let log = said_at(ages, "rpc_client.h:153: Failed to connect to GCS at address 10.0.0.9:6379 within 5 seconds.");
    State::cluster().unprovisioned().just_made(WORKER).status(WORKER, unready).log("c-a-worker-1.ray.log", &log)
}

fn raised(exception: &str) -> String {
    format!("Traceback (most recent call last):\n  File \"w.py\", line 4, in f\n{exception}\n")
}

/// Ten minutes lie between the notice and the exception.
fn actor_died_after(notice: &str, cause: &str) -> State {
    let exception = raised(&format!("ray.exceptions.ActorDiedError: The actor died\n{cause}"));
    let stamped: String = exception.lines().map(|line| format!("{} {line}\n", ago(10))).collect();
    failed("AppFailed", "").log(JOB_LOG, &format!("{} {notice}\n{stamped}", ago(610)))
}

fn pip_failed(tries: &str) -> State {
    let said = format!(
        "SubprocessCalledProcessError: Run cmd[18] failed.\nLast 50 lines of stdout:\n{tries}    ERROR: No matching distribution found for emoji"
    );
    failed("AppFailed", "").log(JOB_LOG, &raised(&said))
}

fn without_dashboard(state: State) -> State {
    state.edit(CLUSTER, json!({"spec": {"headGroupSpec": {"rayStartParams": {"include-dashboard": "false"}}}}))
}

fn failed_in_http_mode(id: &str) -> State {
    let edit = json!({"spec": {"submissionMode": "HTTPMode"}, "status": {"jobId": id}});
    failed("AppFailed", "").edit(JOB, edit).without(&[SUBMITTER, "Job/j"])
}

named_states! {
    an_actor_keeps_dying: dying_at(&[50, 35, 20, 5]).is("running crash", &["keep dying, 4 times", "max_restarts"]),
    processes_that_died_together_are_no_complaint: dying_at(&[6, 6, 5, 5]).is("running", &[]),
    processes_that_died_long_ago_are_no_complaint: dying_at(&[900, 800, 700]).is("running", &[]),
    a_worker_calls_another_address: calling_its_head_at(&[60, 30, 2]).is("starting not_ready", &["a head at 10.0.0.9:6379", "rayStartParams"]),
    a_head_that_missed_two_calls_is_no_complaint: calling_its_head_at(&[8, 2]).is("starting", &[]),
    an_actor_is_lost_with_its_pod: failed("AppFailed", "")
        .log(JOB_LOG, &("(raylet) Raylet is terminated.\n".to_owned() + &raised("ray.exceptions.ActorDiedError: The actor died")))
        .is("failed job_failed", &["Ray lost one of its pods", "max_restarts"]),
    a_pod_that_the_job_outlived_is_not_blamed: actor_died_after("(raylet) Raylet is terminated.", "")
        .is("failed job_failed", &["ActorDiedError", "correct that error"]),
    a_crash_that_the_job_outlived_is_not_blamed: actor_died_after("(f pid=6) Fatal Python error: Aborted", "")
        .is("failed job_failed", &["ActorDiedError", "correct that error"]),
    an_actor_that_names_its_node_needs_no_notice: actor_died_after("", "The actor died because its node has died. Node Id: 44f1")
        .is("failed job_failed", &["Ray lost one of its pods"]),
    pip_finds_no_package: pip_failed("").is("failed job_failed", &["No matching distribution found for emoji", "runtimeEnvYAML"]),
    pip_cannot_reach_its_index: pip_failed("    WARNING: Retrying (Retry(total=0, connect=None)) after connection broken by 'Connection refused': /simple/emoji/\n")
        .is("failed job_failed", &["pip cannot reach its index: 'Connection refused'", "proxy"]),
    a_job_waits_for_a_dashboard_that_is_off: without_dashboard(State::job()).status(JOB, json!({"jobStatus": null}))
        .is("waiting config", &["remove include-dashboard"]),
    a_job_has_failed_for_a_dashboard_that_is_off: without_dashboard(failed("JobStatusCheckTimeoutExceeded", "")).status(JOB, json!({"jobStatus": null}))
        .is("failed config", &["remove include-dashboard"]).or_less(&["job_failed"]),
    a_service_waits_for_a_dashboard_that_is_off: without_dashboard(State::service())
        .status(SERVICE, json!({"conditions": [condition("Ready", "False", "Initializing", "")]}))
        .is("waiting config", &["remove include-dashboard"]),
    a_cluster_needs_no_dashboard: without_dashboard(State::cluster()).is("running", &[]),
    a_failed_check_is_not_called_a_bug_in_ray: crashing(HEAD, "You have likely discovered a bug in Ray. Check failed: no connection to Redis\n")
        .is("failing crash", &["Check failed: no connection to Redis; the container"]),
    a_task_fits_no_worker: waiting_for("resource requests {'TPU_v9': 1.0, 'CPU': 1.0}*1").is("running ray_resources", &["no worker group has TPU_v9"]),
    an_actor_is_larger_than_every_worker: waiting_for("resource request {'CPU': 4.0}").is("running ray_resources", &["more CPU than 1"]),
    a_placement_group_fits_no_worker: waiting_for("placement group requests (detail=ab:STRICT_PACK|PENDING): {'CPU': 1.0}*2")
        .is("running ray_resources", &["must be in one pod (CPU 2)"]),
    max_replicas_is_reached: waiting_for("resource requests {'CPU': 1.0}*6")
        .edit(CLUSTER, json!({"spec": {"enableInTreeAutoscaling": true}}))
        .is("running ray_resources", &["6 tasks or actors", "raise maxReplicas of the worker group a"]),
    autoscaling_is_off: waiting_for("resource requests {'CPU': 1.0}*6").is("running ray_resources", &["autoscaling is off"]),
    a_line_of_tasks_that_gets_shorter_is_no_complaint: State::job()
        .log(JOB_LOG, &(unplaced("resource requests {'CPU': 1.0}*6", 100, 20) + &unplaced("resource requests {'CPU': 1.0}*5", 15, 0)))
        .is("running", &["no room yet for 5 tasks"]),
    a_wait_that_has_ended_is_no_complaint: State::job()
        .log(JOB_LOG, &(unplaced("resource requests {'GPU': 1.0}*1", 300, 100) + &format!("{} epoch 2\n", ago(0))))
        .is("running", &[]),
    a_job_that_only_prints_errors_is_no_complaint: State::job().log(JOB_LOG, &format!("Error: x\n{TRACEBACK}")).is("running", &[]),
    a_job_whose_log_is_missing_was_not_checked: State::job().is("running", &["Ray itself was not checked"]),
    the_entrypoint_fits_no_worker: State::job()
        .edit(JOB, json!({"spec": {"entrypointNumGpus": 1}, "status": {"jobStatus": "PENDING"}}))
        .is("running ray_resources", &["its entrypoint (GPU 1): no worker group has GPU"]),
    the_memory_monitor_ends_a_job: failed("AppFailed", "")
        .log(JOB_LOG, &format!("Traceback (most recent call last):\n  File \"w.py\", line 1, in f\n{KILLED}"))
        .is("failed out_of_memory", &["killed the task or actor load, which used 2.65GB"]).or_less(&["job_failed"]),
    the_memory_monitor_kills_a_task_that_is_tried_again: State::job()
        .log(JOB_LOG, &format!("{} (raylet) 1 Workers (tasks / actors) killed due to memory pressure (OOM), 0 Workers crashed\n", ago(20)))
        .is("running out_of_memory", &["memory monitor"]),
    an_exception_that_was_only_logged_is_not_blamed: failed("AppFailed", "")
        .log(JOB_LOG, "ERROR:root:using the default\nTraceback (most recent call last):\n  File \"w.py\", line 4, in f\nImportError: fast\nepoch 1\naccuracy is too low\n")
        .is("failed job_failed", &["its last line is \"accuracy is too low\". Before that it logged ImportError"]),
    a_task_dies_in_native_code: failed("AppFailed", "")
        .log(JOB_LOG, "Traceback (most recent call last):\n  File \"w.py\", line 4, in f\nray.exceptions.WorkerCrashedError: died\n(decode pid=6) Fatal Python error: Segmentation fault\n")
        .is("failed job_failed", &["(decode pid=6) Fatal Python error: Segmentation fault"]),
    a_task_cannot_be_pickled: failed("AppFailed", "")
        .log(JOB_LOG, "Traceback (most recent call last):\n  File \"w.py\", line 4, in f\nTypeError: Could not serialize f:\n=====\nChecking f\n=====\n!!! FAIL serialization: cannot pickle a lock\n")
        .is("failed job_failed", &["Could not serialize f: cannot pickle a lock"]),
    worker_processes_die_as_they_start: State::job()
        .log(JOB_LOG, &format!("{0} (raylet) bash: /opt/python: No such file\n{0} (raylet) worker_pool.cc:660: Some workers of the worker process(14) have not registered within the timeout. The process is dead\n", ago(20)))
        .is("running crash", &["die as they start: (raylet) bash: /opt/python", "runtime_env"]),
    a_start_parameter_lacks_its_quotes: crashing(WORKER, "Usage: ray start [OPTIONS]\n\nError: Got unexpected extra argument (1})\n")
        .is("failing crash", &["so quote it"]),
    an_exception_comes_first: failed("AppFailed", &format!("Job entrypoint command failed with exit code 1, last available logs:\n{TRACEBACK}"))
        .is("failed job_failed", &["KeyError: 'rate'; RayJob/j has failed with AppFailed correct that error"]),
    an_exception_is_found_before_the_output_that_followed_it: failed("AppFailed", "flushing\nflushing\n")
        .log(JOB_LOG, &format!("{TRACEBACK}{}Exception ignored in: <f>\nTraceback (most recent call last):\n  File \"a\", line 1, in b\nOSError: closed\n", "flushing\n".repeat(500)))
        .is("failed job_failed", &["KeyError: 'rate'; RayJob/j"]),
    a_traceback_does_not_explain_a_signal: failed("AppFailed", "Job entrypoint command failed with exit code 137, last available logs:\n")
        .log(JOB_LOG, TRACEBACK)
        .is("failed job_failed", &["RayJob/j has failed with AppFailed: its entrypoint was killed, with the code 137"]),
    a_job_with_no_submitter_has_its_log_in_the_head: failed_in_http_mode("j-x7k2p")
        .is("failed job_failed", &["kubectl exec -n", "c-head-1 -c ray -- ray job logs j-x7k2p"]),
    a_job_id_that_a_shell_would_split_is_in_no_command: failed_in_http_mode("j; date").is("failed job_failed", &["if it was kept"]),
    a_log_in_a_head_that_is_gone_gets_no_command: failed_in_http_mode("j-x7k2p").without(&[HEAD]).is("failed job_failed", &["if it was kept"]),
    a_bad_working_dir_is_named: failed("SubmissionFailed", "Job submission has failed. Reason: BackoffLimitExceeded.")
        .log(JOB_LOG, "Traceback (most recent call last):\n  File \"a\", line 1, in b\nValueError: directory /no must be an existing directory\n")
        .is("failed job_failed", &["ValueError: directory /no must be"]),
    a_wrong_flag_names_ray_start_params: crashing(WORKER, BAD_FLAG).is("failing crash", &["Error: No such option '--num-gpu'; the container ray", "rayStartParams"]),
    a_missing_token_names_auth_options: crashing(HEAD, "Error: Token authentication is enabled but no authentication token was found.\nINFO done\n")
        .is("failing crash", &["authOptions"]),
    workers_keep_dying_under_the_autoscaler: deleted_as_dead().is("failing crash", &["keep dying", "FallbackToLogsOnError"]),
    a_worker_waits_with_another_version_of_ray: containers::starting(ready_pod())
        .log("c-a-worker-1.wait-gcs-ready.log", "Traceback (most recent call last):\n  File \"a\", line 1, in b\nRuntimeError: Ray version mismatch: cluster has Ray version 2.61.0 but local Ray version is 2.60.1\n140 seconds elapsed: Still waiting\n")
        .is("starting version_mismatch", &["2.61.0", "2.60.1"]),
    a_worker_exits_with_another_version_of_python: crashing(WORKER, "Traceback (most recent call last):\n  File \"a\", line 1, in b\nRuntimeError: Version mismatch: The cluster was started with:\n    Ray: 2.53.0\n    Python: 3.11.7\nThis process on node 10.0.0.4 was started with:\n    Ray: 2.53.0\n    Python: 3.12.1\n")
        .is("failing version_mismatch", &["3.11.7", "3.12.1"]),
    a_lost_head_is_the_cause_and_not_its_workers: head_replaced().is("running evicted", &["its head was lost", "began again"]).or_less(&["crash"]),
    a_finished_job_still_holds_its_gpus: State::job()
        .status(JOB, json!({"jobDeploymentStatus": "Complete", "jobStatus": "SUCCEEDED"}))
        .edit(WORKER, scheduling::asking_for("nvidia.com/gpu", "4"))
        .is("succeeded", &["still holds 4 nvidia.com/gpu"]),
    an_upgrade_fails_beside_the_cluster_that_serves: State::service()
        .status(SERVICE, json!({"pendingServiceStatus": {"rayClusterName": "new", "applicationStatuses": {"app": {"status": "DEPLOY_FAILED", "message": TRACEBACK}}}}))
        .is("running serve_failed", &["KeyError: 'rate'; the Serve application", "RayCluster/c is still the active one"]),
}
