//! Runs the commands of docs/tutorial.md on the real node, and looks for the output that it promises.

use std::{collections::HashSet, process::Command};

use crate::{
    prelude::*,
    testbed::{api::Api, process::RAYSTAMP},
};

/// Makes the pods of each new cluster, as KubeRay would.
fn play_kuberay(api: &Api, seen: &mut HashSet<String>) {
    for cluster in
        api.list(&cluster("").namespace("tutorial")).iter().filter(|cluster| seen.insert(cluster.name().to_owned()))
    {
        let workers = &cluster["spec"]["workerGroupSpecs"][0];
        let worker = node(cluster, "worker", workers["groupName"].as_str().unwrap());
        for pod in std::iter::repeat_n(worker, workers["replicas"].as_u64().unwrap() as usize).chain([head(cluster)]) {
            // No node has this label, so none tries to pull Ray's image.
            let pod = pod.spec(json!({"nodeSelector": {"example.com/pool": "none"}}));
            until("the namespace's service account", || api.try_create(&pod).code == 201);
        }
    }
}

pub fn follow(api: &Api) {
    let plugins = tempfile::TempDir::new().unwrap();
    std::os::unix::fs::symlink(RAYSTAMP, plugins.path().join("kubectl-raystamp")).unwrap();
    let run = |commands: &str| {
        let mut shell = Command::new("bash");
        shell.current_dir(root()).args(["-ec", commands]).env("KUBECONFIG", &api.kubeconfig);
        shell.env("PATH", format!("{}:{}", plugins.path().display(), std::env::var("PATH").unwrap()));
        finish(shell.envs([("IMAGE", "raystamp"), ("TAG", env!("CARGO_PKG_VERSION"))])).ok()
    };
    let page = std::fs::read_to_string(root().join("docs/tutorial.md")).unwrap();
    let blocks: Vec<_> = page.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap()).collect();
    assert!(blocks.len() >= 20);
    let mut seen = HashSet::new();
    for (index, (_, commands)) in blocks.iter().enumerate().filter(|(_, (language, _))| *language == "sh") {
        match blocks.get(index + 1) {
            Some(("text", promised)) => {
                let surprise =
                    || Some(run(commands)).filter(|output| promised.lines().any(|line| !output.contains(line)));
                until_eq(commands, surprise, None);
            }
            _ => drop(run(commands)),
        }
        play_kuberay(api, &mut seen);
    }
}
