//! A real etcd and kube-apiserver on loopback addresses of their own.
//!
//! Services get loopback addresses too, so the API server dials a process here exactly as it dials
//! pods: by the Service's name, over HTTP/1.1.

use std::{
    fs,
    ops::Deref,
    path::Path,
    process::Command,
    sync::atomic::{AtomicU8, Ordering},
};

use serde_json::Value;
use tempfile::TempDir;

use super::{
    api::{ADMIN_TOKEN, Api},
    objects::object,
    process::{Daemon, make_certs, tool},
    until, until_eq,
};

pub struct Plane {
    api: Api,
    /// The first three bytes of this plane's addresses.
    net: String,
    apiserver: Daemon,
    _etcd: Daemon,
    folder: TempDir,
}

impl Deref for Plane {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

fn etcd(folder: &Path, host: &str) -> Command {
    let client = format!("http://{host}:23790");
    let peer = format!("http://{host}:23800");
    let mut command = tool("etcd");
    command.arg("--unsafe-no-fsync").arg("--data-dir").arg(folder.join("etcd"));
    command.args(["--listen-client-urls", &client, "--advertise-client-urls", &client, "--listen-peer-urls", &peer]);
    command
}

/// Uses the certificates in `folder`.
fn apiserver(folder: &Path, host: &str) -> Command {
    fs::write(folder.join("tokens.csv"), format!("{ADMIN_TOKEN},admin,admin,system:masters\n")).unwrap();
    let mut command = tool("kube-apiserver");
    command.current_dir(folder).args([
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

impl Plane {
    /// With the Ray, Volcano and AppWrapper CRDs.
    pub fn start() -> Self {
        let plane = Self::bare();
        plane.install_all_crds();
        plane
    }

    pub fn bare() -> Self {
        Self::with_flags(&[])
    }

    /// With no CRDs, and these further flags for the API server.
    pub fn with_flags(flags: &[&str]) -> Self {
        static NEXT: AtomicU8 = AtomicU8::new(0);
        let net = format!("127.{}.{}", 1 + std::process::id() % 250, NEXT.fetch_add(1, Ordering::Relaxed));
        let host = format!("{net}.1");
        let folder = TempDir::new().unwrap();
        make_certs(folder.path(), &[&host, &format!("{net}.10"), "127.0.0.1", "raystamp.raystamp.svc"]);
        let plane = Self {
            _etcd: Daemon::start(&mut etcd(folder.path(), &host)),
            apiserver: Self::start_apiserver(folder.path(), &net, flags),
            api: Api::new(format!("https://{host}:16443"), folder.path()),
            net,
            folder,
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
        self.apiserver = Self::start_apiserver(self.folder(), &self.net, &[]);
        self.await_ready();
    }

    fn await_ready(&self) {
        until_eq("the API server", || self.call("GET", "/readyz", &Value::Null).text, "ok");
        until("the default namespace", || !self.get(&object("v1", "Namespace", "default")).is_null());
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Where the API server looks for the webhook.
    pub fn service_ip(&self) -> String {
        format!("{}.10", self.net)
    }
}
