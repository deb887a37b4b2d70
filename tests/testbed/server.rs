//! A running `raystamp serve`.

use std::{fs, path::Path, process::Command};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{
    http::{Answer, Client},
    process::{Daemon, RAYSTAMP, make_certs},
    until, until_eq,
};

pub struct Server {
    pub daemon: Daemon,
    pub address: String,
    pub admin: String,
    client: Client,
}

impl Server {
    /// Serves the pair in `certs`, on free loopback ports unless `flags` name others. It may not be ready yet.
    pub fn launch(certs: &Path, flags: &[&str]) -> Self {
        Self::launch_binary(Path::new(RAYSTAMP), certs, flags)
    }

    pub fn launch_binary(binary: &Path, certs: &Path, flags: &[&str]) -> Self {
        let mut command = Command::new(binary);
        command
            .arg("serve")
            .args(flags)
            .env("RAYSTAMP_LISTEN", "127.0.0.1:0")
            .env("RAYSTAMP_ADMIN_LISTEN", "127.0.0.1:0");
        if !flags.contains(&"--ca-secret") {
            command.env("RAYSTAMP_TLS_CERT", certs.join("tls.crt")).env("RAYSTAMP_TLS_KEY", certs.join("tls.key"));
        }
        let mut daemon = Daemon::start(&mut command);
        until("raystamp to listen", || {
            assert!(daemon.exit_status().is_none(), "raystamp stopped");
            daemon.log().contains('\n')
        });
        // The same in text and in JSON.
        let log = daemon.log().replace("\":\"", "=").replace('"', " ");
        let field = |name| log.split_whitespace().find_map(|word| word.strip_prefix(name)).unwrap().to_owned();
        Self {
            address: field("webhook="),
            admin: field("admin="),
            client: Client::new(&certs.join("ca.crt"), None),
            daemon,
        }
    }

    pub fn start(certs: &Path, flags: &[&str]) -> Self {
        let server = Self::launch(certs, flags);
        server.await_ready();
        server
    }

    pub fn await_ready(&self) {
        until_eq("raystamp to be ready", || self.admin("/readyz").text, "ok\n");
    }

    /// With no cluster. The folder holds its certificates.
    pub fn with_objects(objects: &[Value], flags: &[&str]) -> (Self, TempDir) {
        let folder = TempDir::new().unwrap();
        make_certs(folder.path(), &[]);
        let file = folder.path().join("objects.json");
        fs::write(&file, json!(objects).to_string()).unwrap();
        (Self::start(folder.path(), &[&["--objects", file.to_str().unwrap()], flags].concat()), folder)
    }

    pub fn admin(&self, path: &str) -> Answer {
        self.client.send("GET", &format!("http://{}{path}", self.admin), &[], b"")
    }

    /// The sum of the series of `raystamp_<name>` whose labels contain `labels`.
    pub fn metric(&self, name: &str, labels: &str) -> f64 {
        let text = self.admin("/metrics").text;
        let series = text.lines().filter_map(|line| line.strip_prefix("raystamp_")?.strip_prefix(name));
        let matching = series.filter(|rest| rest.starts_with(['{', ' ']) && rest.contains(labels));
        matching.map(|rest| rest.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    }

    pub fn post(&self, path: &str, content_type: &str, body: &[u8]) -> Answer {
        self.client.send("POST", &format!("https://{}{path}", self.address), &[("content-type", content_type)], body)
    }

    /// The `response` to a review.
    #[track_caller]
    pub fn review(&self, path: &str, review: &Value) -> Value {
        let answer = self.post(path, "application/json", review.to_string().as_bytes()).ok();
        assert_eq!((&answer["apiVersion"], &answer["kind"]), (&review["apiVersion"], &review["kind"]));
        assert_eq!(answer["response"]["uid"], review["request"]["uid"]);
        answer["response"].clone()
    }

    /// The object as the webhook would have it created.
    #[track_caller]
    pub fn mutate(&self, object: &Value) -> Value {
        patched(object, &self.review("/mutate", &review_of(object)))
    }
}

pub fn review_of(object: &Value) -> Value {
    let (group, version) = object["apiVersion"].as_str().unwrap().split_once('/').unwrap_or(("", "v1"));
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
        "uid": "705ab4f5-6393-41e8-b7cc-42010a800002",
        "kind": {"group": group, "version": version, "kind": object["kind"]},
        "namespace": object["metadata"]["namespace"].as_str().unwrap_or("default"),
        "operation": "CREATE",
        "object": object,
    }})
}

#[track_caller]
pub fn patched(object: &Value, response: &Value) -> Value {
    assert_eq!(response["allowed"], true, "{response}");
    let mut object = object.clone();
    if let Some(encoded) = response.get("patch") {
        assert_eq!(response["patchType"], "JSONPatch");
        let patch: json_patch::Patch =
            serde_json::from_slice(&BASE64_STANDARD.decode(encoded.as_str().unwrap()).unwrap()).unwrap();
        json_patch::patch(&mut object, &patch).unwrap();
    }
    object
}
