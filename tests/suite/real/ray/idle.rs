//! `usage --idle` on real heads, each behind a token.

use super::*;

#[test]
#[ignore = "needs the real programs: run scripts/test --real"]
fn a_cluster_is_idle_only_with_no_job_actor_or_application() {
    let team = Team::new();
    let head = template(json!({"resources": {"limits": {"nvidia.com/gpu": "2"}}}));
    let with_gpus = spec(&[]).merged(json!({"headGroupSpec": {"template": head}}));
    let cluster = team.create(ray_cluster(with_gpus.clone()));
    let await_idle = |flags: &[&str], expected: Value| {
        team.wait(|| {
            let found: Value = serde_json::from_str(&team.raystamp(&[&["usage", "--idle"], flags].concat())).unwrap();
            let targets = |list: &str| {
                found[list].as_array().unwrap().iter().map(|it| json!([it["target"], it["gpus"]])).collect::<Value>()
            };
            (json!([targets("idle"), targets("unknown")]) != expected).then(|| found.to_string())
        })
    };
    let in_head = |command: &str| {
        team.api.kubectl(&["exec", "-n", &team.name, team.pods("head")[0].name(), "--", "sh", "-c", command]).ok()
    };
    let (idle, busy) = (json!([[["RayCluster/c", "2"]], []]), json!([[], []]));
    await_idle(&[], idle.clone());
    await_idle(&["--as=tenant"], json!([[], [["RayCluster/c", "2"]]]));

    in_head("ray job submit --no-wait --submission-id nap -- sleep 3000");
    await_idle(&[], busy);
    in_head("ray job stop nap");
    await_idle(&[], idle);
    in_head("python work.py detach");
    thread::sleep(Duration::from_secs(3));
    assert_eq!(
        serde_json::from_str::<Value>(&team.raystamp(&["usage", "--idle"])).unwrap(),
        json!({"idle": [], "unknown": []})
    );

    team.api.delete(&cluster);
    let service = team.create(service_of(with_gpus, "work:app", 1));
    team.wait(|| (team.status(&service)["serviceStatus"] != "Running").then(|| "it doesn't serve".into()));
    assert_eq!(
        serde_json::from_str::<Value>(&team.raystamp(&["usage", "--idle"])).unwrap(),
        json!({"idle": [], "unknown": []})
    );
}
