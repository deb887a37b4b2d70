//! Runs each `sh` block of the task pages. The lines of a `text` block that follows one must appear in its output.

use std::{
    path::Path,
    process::Command,
    thread,
    time::{Duration, Instant},
};

use super::{Node, stand_ins};
use crate::{
    prelude::*,
    testbed::process::{Finished, RAYSTAMP},
};

/// An event comes only after 30 seconds.
const PATIENCE: Duration = Duration::from_secs(120);
/// Each has its own namespace, and changes nothing that the others depend on.
const SIDE_BY_SIDE: [&str; 5] = ["cost-labels", "stuck-jobs", "volcano", "kai", "kueue"];

/// Installs the chart first. The last page uninstalls it.
pub fn can_be_followed(node: &Node) {
    let plugins = tempfile::TempDir::new().unwrap();
    std::os::unix::fs::symlink(RAYSTAMP, plugins.path().join("kubectl-raystamp")).unwrap();
    stand_ins::install(&node.api);
    in_a_pilot(node, plugins.path());

    let follow = |page| follow(node, plugins.path(), page, |_| true);
    node.deploy("install", root(), &[]);
    // Its policy is for every namespace, and its checks look at them all.
    follow("from-batch-scheduler");
    stand_ins::run_during(&node.api, || {
        in_parallel(SIDE_BY_SIDE.len(), SIDE_BY_SIDE.len(), |index| follow(SIDE_BY_SIDE[index]));
        follow("from-kyverno");
        follow("other-operators");
    });
    until("the pages' namespaces to go", || !node.kubectl("get namespaces").contains("Terminating"));
    follow("production");
    until_eq("the replicas to end", || node.replicas().len(), 0);
}

fn in_a_pilot(node: &Node, plugins: &Path) {
    let pages = [("cost-labels", "vision"), ("stuck-jobs", "stuck"), ("volcano", "volcano-demo")];
    pages.iter().for_each(|(_, name)| drop(node.api.create(&namespace(name))));
    node.deploy("install", root(), &["--set=watchNamespaces={missing,vision,stuck,volcano-demo}"]);
    // A pilot's namespaces are there before it. Each page ends by deleting its own, while the others go on.
    let is_needed = |line: &str| !line.starts_with("kubectl create namespace");
    stand_ins::run_during(&node.api, || {
        in_parallel(pages.len(), pages.len(), |index| follow(node, plugins, pages[index].0, is_needed));
    });
    node.deploy("upgrade", root(), &["--reuse-values", "--set-json=watchNamespaces=[]"]);
    node.helm(&["test", "raystamp"]).ok();
    node.helm(&["uninstall", "raystamp", "--wait"]).ok();
    until("the pages' namespaces to go", || !node.kubectl("get namespaces").contains("Terminating"));
    until_eq("the replicas to end", || node.replicas().len(), 0);
}

/// The width of a table's columns depends on its other rows.
fn unpadded(text: &str) -> String {
    text.split(' ').filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

fn follow(node: &Node, plugins: &Path, page: &str, is_needed: fn(&str) -> bool) {
    let run = |commands: &str| {
        let commands = commands.lines().filter(|line| is_needed(line)).collect::<Vec<_>>().join("\n");
        let mut shell = Command::new("bash");
        shell.current_dir(root()).args(["-ec", &format!("exec 2>&1\n{commands}")]);
        shell.env("KUBECONFIG", &node.api.kubeconfig).env("KUBECACHEDIR", plugins.join("cache"));
        finish(shell.env("PATH", format!("{}:{}", plugins.display(), std::env::var("PATH").unwrap())))
    };
    let text = std::fs::read_to_string(root().join(format!("docs/{page}.md"))).unwrap();
    let blocks: Vec<_> = text.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap()).collect();
    assert!(blocks.iter().any(|(language, _)| *language == "text"), "{page}.md shows no result");
    for (index, (_, commands)) in blocks.iter().enumerate().filter(|(_, (language, _))| *language == "sh") {
        let promised = blocks.get(index + 1).filter(|(language, _)| *language == "text").map_or("", |(_, text)| text);
        let start = Instant::now();
        loop {
            let Finished { code, stdout, .. } = run(commands);
            if code == 0 && promised.lines().all(|line| unpadded(&stdout).contains(&unpadded(line))) {
                break;
            }
            // Only a command that shows a result is safe to repeat.
            let may_settle = !promised.is_empty() && start.elapsed() < PATIENCE;
            assert!(
                may_settle,
                "{page}.md:\n{commands}exited {code}, and printed:\n{stdout}\nThe page shows:\n{promised}"
            );
            thread::sleep(Duration::from_secs(2));
        }
    }
    println!("followed {page}.md");
}
