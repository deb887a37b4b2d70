//! The Helm chart.

use std::{collections::BTreeMap, process::Command};

use parking_lot::Mutex;
use serde_json::Value;

use super::{
    process::{Finished, finish, tool},
    root,
};

pub const WEBHOOK_NAME: &str = "00-raystamp";

/// `helm VERB raystamp CHART` in the namespace `raystamp`, with each of `values` set.
pub fn with_chart(mut helm: Command, verb: &str, values: &[&str]) -> Command {
    helm.args([verb, "raystamp"]).arg(root().join("charts/raystamp")).args(["--namespace", "raystamp"]);
    helm.args(values.iter().flat_map(|value| ["--set", value]));
    helm
}

pub fn template(values: &[&str]) -> Finished {
    finish(with_chart(tool("helm"), "template", values).arg("--no-hooks"))
}

pub fn render(values: &[&str]) -> Vec<Value> {
    static RENDERED: Mutex<BTreeMap<String, Vec<Value>>> = Mutex::new(BTreeMap::new());
    let parse = || serde_saphyr::from_str_multiple(&template(values).ok()).unwrap();
    RENDERED.lock().entry(values.join(" ")).or_insert_with(parse).clone()
}

pub fn is_crd(object: &Value) -> bool {
    object["kind"] == "CustomResourceDefinition"
}

/// The `--parent-kind` flags of the server.
pub fn kind_flags(values: &[&str]) -> Vec<String> {
    let deployment = render(values).into_iter().find(|object| object["kind"] == "Deployment").unwrap();
    let args = deployment["spec"]["template"]["spec"]["containers"][0]["args"].as_array().unwrap();
    args.iter().filter_map(Value::as_str).filter(|arg| arg.starts_with("--parent-kind=")).map(String::from).collect()
}
