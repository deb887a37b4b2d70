//! A real etcd and kube-apiserver on loopback addresses of their own.
//!
//! Services get loopback addresses too, so the API server dials a process here exactly as it dials
//! pods: by the Service's name, over HTTP/1.1.

use std::{
    fs,
    path::Path,
    process::Command,
    sync::atomic::{AtomicU8, Ordering},
};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{
    api::{ADMIN_TOKEN, Api, collection, path},
    http::Client,
    objects::{Object, object, plain_pod},
    process::{Daemon, ExitGuard, finish, make_certs, tool},
    until, until_eq,
};

/// So many objects of real size fit in one request to etcd.
const TRANSACTION_STEPS: usize = 64;

pub struct ControlPlane {
    pub api: Api,
    /// The first three bytes of its addresses.
    pub net: String,
    exit_guard: Option<ExitGuard>,
    pub apiserver: Daemon,
    etcd: Daemon,
    pub certs: TempDir,
    /// The revision of etcd that `wipe` goes back to.
    clean_revision: u64,
}

fn etcd(folder: &Path, host: &str) -> Command {
    let client = format!("http://{host}:23790");
    let peer = format!("http://{host}:23800");
    let mut command = tool("etcd");
    command.args(["--unsafe-no-fsync", "--quota-backend-bytes=6000000000", "--data-dir"]).arg(folder.join("etcd"));
    command.args(["--listen-client-urls", &client, "--advertise-client-urls", &client, "--listen-peer-urls", &peer]);
    command
}

/// Uses the certificates in `folder`.
fn apiserver(folder: &Path, host: &str) -> Command {
    fs::write(folder.join("tokens.csv"), format!("{ADMIN_TOKEN},admin,admin,system:masters\n")).unwrap();
    let mut command = tool("kube-apiserver");
    // Collecting garbage less often saves it a third of its CPU time.
    command.env("GOGC", "400").env("GOMEMLIMIT", "12GiB").current_dir(folder).args([
        &format!("--etcd-servers=http://{host}:23790"),
        &format!("--bind-address={host}"),
        &format!("--advertise-address={host}"),
        "--endpoint-reconciler-type=none",
        "--tls-cert-file=tls.crt",
        "--tls-private-key-file=tls.key",
        "--token-auth-file=tokens.csv",
        "--authorization-mode=RBAC",
        "--service-account-issuer=https://kubernetes.default.svc",
        "--service-account-key-file=ca.crt",
        "--service-account-signing-key-file=ca.key",
        "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
    ]);
    command
}

impl ControlPlane {
    /// With no CRDs, and these further flags for the API server.
    pub fn start(flags: &[&str]) -> Self {
        static NEXT: AtomicU8 = AtomicU8::new(0);
        let net = format!("127.{}.{}", 1 + std::process::id() % 250, NEXT.fetch_add(1, Ordering::Relaxed));
        let host = format!("{net}.1");
        let certs = TempDir::new().unwrap();
        make_certs(certs.path(), &[&host, &format!("{net}.10"), "127.0.0.1", "raystamp.raystamp.svc"]);
        let plane = Self {
            etcd: Daemon::start(&mut etcd(certs.path(), &host)),
            apiserver: Self::start_apiserver(certs.path(), &net, flags),
            api: Api::new(format!("https://{host}:16443"), certs.path()),
            exit_guard: None,
            clean_revision: 0,
            net,
            certs,
        };
        plane.await_ready();
        plane
    }

    fn start_apiserver(folder: &Path, net: &str, flags: &[&str]) -> Daemon {
        Daemon::start(apiserver(folder, &format!("{net}.1")).args(flags).args([
            "--secure-port=16443",
            &format!("--service-cluster-ip-range={net}.0/24"),
            // These two wait for a controller manager.
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
        ]))
    }

    pub fn stop_apiserver(&mut self) {
        self.apiserver.kill();
    }

    pub fn resume_apiserver(&mut self) {
        self.apiserver = Self::start_apiserver(self.certs.path(), &self.net, &[]);
        self.await_ready();
    }

    pub fn save_snapshot(&self) {
        let endpoint = format!("--endpoints=http://{}.1:23790", self.net);
        finish(tool("etcdctl").current_dir(self.certs.path()).args([&endpoint, "snapshot", "save", "snapshot"])).ok();
    }

    /// As an administrator would, with the API server down meanwhile.
    pub fn restore_snapshot(&mut self) {
        self.stop_apiserver();
        self.etcd.kill();
        let folder = self.certs.path();
        fs::remove_dir_all(folder.join("etcd")).unwrap();
        finish(tool("etcdctl").current_dir(folder).args(["snapshot", "restore", "snapshot", "--data-dir=etcd"])).ok();
        self.etcd = Daemon::start(&mut etcd(folder, &format!("{}.1", self.net)));
        self.resume_apiserver();
    }

    fn await_ready(&self) {
        until_eq("the API server", || self.api.call("GET", "/readyz", &Value::Null).text, "ok");
        for name in ["default", "kube-system", "kube-public", "kube-node-lease"] {
            until(name, || !self.api.get(&object("v1", "Namespace", name)).is_null());
        }
    }

    /// Takes what is stored now as the clean state, so that one test after another can use this control plane.
    pub fn keep_for_reuse(&mut self) {
        let answer = self.call_etcd("range", json!({"key": BASE64_STANDARD.encode("/")}));
        self.clean_revision = answer["header"]["revision"].as_str().unwrap().parse().unwrap();
        self.exit_guard = Some(ExitGuard::new(&[&self.apiserver, &self.etcd], self.certs.path()));
    }

    /// Deletes every object that was made since. It goes to etcd, where no finalizer or webhook can get in the way.
    pub fn wipe(&self) {
        // The API server has to free the Service's address itself.
        self.api.call("DELETE", &path(&object("v1", "Service", "raystamp").namespace("raystamp")), &Value::Null);
        let [first, end] = ["/registry/", "/registry0"].map(|key| BASE64_STANDARD.encode(key));
        let newer =
            json!({"key": first, "range_end": end, "keys_only": true, "min_create_revision": self.clean_revision + 1});
        let found = self.call_etcd("range", newer);
        for entries in found["kvs"].as_array().map_or(&[][..], Vec::as_slice).chunks(TRANSACTION_STEPS) {
            let deletions = entries.iter().map(|entry| json!({"request_delete_range": {"key": entry["key"]}}));
            self.call_etcd("txn", json!({"success": deletions.collect::<Value>()}));
        }
        until("the API server to forget the webhook", || {
            let answer = self.api.dry_run(&plain_pod().label("ray.io/cluster", "none"));
            answer.code == 201 && answer.warnings.is_empty()
        });
    }

    /// Puts objects straight into etcd, which takes them far faster than the API server does.
    pub fn store_unchecked(&self, objects: impl Iterator<Item = Value>) {
        let put = |(number, object): (usize, Value)| {
            let object = json!({"metadata": {"uid": format!("{number:036}"), "generation": 1}}).merged(object);
            let place = match object["kind"].as_str().unwrap() {
                "Node" => "minions".to_owned(),
                _ => {
                    let group = object["apiVersion"].as_str().unwrap().split('/').find(|group| group.contains('.'));
                    let plural = collection(&object).rsplit('/').next().map(str::to_owned);
                    let parts = [group, plural.as_deref(), object["metadata"]["namespace"].as_str()];
                    Vec::from_iter(parts.into_iter().flatten()).join("/")
                }
            };
            let key = format!("/registry/{place}/{}", object.name());
            json!({"request_put": {"key": BASE64_STANDARD.encode(key), "value": BASE64_STANDARD.encode(object.to_string())}})
        };
        let mut puts = objects.enumerate().map(put).peekable();
        while puts.peek().is_some() {
            self.call_etcd("txn", json!({"success": puts.by_ref().take(TRANSACTION_STEPS).collect::<Value>()}));
        }
    }

    fn call_etcd(&self, method: &str, request: Value) -> Value {
        let url = format!("http://{}.1:23790/v3/kv/{method}", self.net);
        Client::new(&self.certs.path().join("ca.crt"), None)
            .send("POST", &url, &[], request.to_string().as_bytes())
            .ok()
    }
}
