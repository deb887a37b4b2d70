//! Installs the chart on a control plane, with processes in place of its pods. They run with the
//! chart's own registration and service account, so every test also tests those.

use std::{fs, path::PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{
    api::{ADMIN_TOKEN, path, write_kubeconfig},
    balancer::Balancer,
    chart,
    objects::{Object, object},
    plane::Plane,
    process::{Finished, raystamp},
    proxy::Proxy,
    server::Server,
    until, until_eq,
};

/// A process can't count on being allowed port 443.
const SERVICE_PORT: u16 = 19443;

impl Plane {
    /// One replica of the default chart, being called.
    pub fn webhook(&self, flags: &[&str]) -> Server {
        self.install(&[]);
        self.serve(&self.url, flags)
    }

    /// The same with other values, of which the replica follows `parentKinds`.
    pub fn webhook_with(&self, values: &[&str]) -> Server {
        self.install(values);
        self.serve(&self.url, &chart::kind_flags(values).iter().map(String::as_str).collect::<Vec<_>>())
    }

    /// The default chart, with a proxy between it and the API server.
    pub fn proxied_webhook(&self, flags: &[&str]) -> (Server, Proxy) {
        self.install(&[]);
        let proxy = self.proxy();
        (self.serve(&proxy.url, flags), proxy)
    }

    pub fn proxy(&self) -> Proxy {
        Proxy::start(self.url.trim_start_matches("https://"), &self.folder().join("ca.crt"))
    }

    /// The kubeconfig of an administrator whose requests go through `proxy`.
    pub fn admin_through(&self, proxy: &Proxy) -> String {
        let file = self.folder().join("proxied.kubeconfig");
        write_kubeconfig(&file, &proxy.url, &self.folder().join("ca.crt"), ADMIN_TOKEN);
        file.display().to_string()
    }

    /// The only replica, which reaches the API server at `url`.
    pub fn serve(&self, url: &str, flags: &[&str]) -> Server {
        let server = self.replica(url, &[&["--listen", &self.service_address()], flags].concat());
        server.await_ready();
        self.await_calls();
        server
    }

    /// The same with the binary of the last release, which `scripts/test` builds.
    pub fn serve_last_release(&self) -> Server {
        let binary = PathBuf::from(std::env::var_os("RAYSTAMP_TEST_LAST_RELEASE").unwrap()).join("raystamp");
        let own = format!("--kubeconfig={}", self.account_kubeconfig(&self.url).display());
        let flags = [&own, "--namespace=raystamp", "--listen", &self.service_address()];
        let server = Server::launch_binary(&binary, self.folder(), &flags);
        server.await_ready();
        self.await_calls();
        server
    }

    pub fn two_replicas(&self, url: &str, flags: &[&str]) -> ([Server; 2], Balancer) {
        let servers = [(); 2].map(|()| self.replica(url, flags));
        servers.iter().for_each(Server::await_ready);
        let balancer =
            Balancer::start(self.service_address(), servers.iter().map(|server| server.address.clone()).collect());
        self.await_calls();
        (servers, balancer)
    }

    /// It may not be ready yet.
    pub fn replica(&self, url: &str, flags: &[&str]) -> Server {
        let own = format!("--kubeconfig={}", self.account_kubeconfig(url).display());
        Server::launch(self.folder(), &[&[&own, "--namespace=raystamp"], flags].concat())
    }

    fn account_kubeconfig(&self, url: &str) -> PathBuf {
        let file = self.folder().join("raystamp.kubeconfig");
        write_kubeconfig(&file, url, &self.folder().join("ca.crt"), &self.token_of("raystamp"));
        file
    }

    /// Of a service account in our namespace, which is made if need be.
    pub fn token_of(&self, name: &str) -> String {
        let account = object("v1", "ServiceAccount", name).namespace("raystamp");
        self.try_create(&account);
        let granted = self.call("POST", &format!("{}/token", path(&account)), &json!({"spec": {}})).ok();
        granted["status"]["token"].as_str().unwrap().to_owned()
    }

    /// The kubeconfig of an account with only these rules. The first rule is waited for.
    pub fn tenant(&self, rules: &Value) -> String {
        let file = self.folder().join("tenant");
        let rbac = |kind| object("rbac.authorization.k8s.io/v1", kind, "tenant");
        write_kubeconfig(&file, &self.url, &self.folder().join("ca.crt"), &self.token_of("tenant"));
        self.create(&rbac("ClusterRole").merged(json!({"rules": rules})));
        self.create(&rbac("ClusterRoleBinding").merged(json!({
            "roleRef": {"kind": "ClusterRole", "name": "tenant"},
            "subjects": [{"kind": "ServiceAccount", "name": "tenant", "namespace": "raystamp"}],
        })));
        let verb = rules[0]["verbs"][0].as_str().unwrap();
        let resource = rules[0]["resources"][0].as_str().unwrap();
        let question = ["auth", "can-i", verb, resource, "--as=system:serviceaccount:raystamp:tenant"];
        until("the tenant's rights", || self.kubectl(&question).code == 0);
        file.display().to_string()
    }

    /// A command of the binary, run as an administrator.
    pub fn raystamp(&self, args: &[&str]) -> Finished {
        raystamp(&[args, &["--kubeconfig", self.kubeconfig.to_str().unwrap()]].concat())
    }

    pub fn await_calls(&self) {
        let problems =
            || Some(self.raystamp(&["doctor"])).filter(|run| run.code != 0).map(|run| run.stdout + &run.stderr);
        until_eq("the webhook to be called", problems, None);
    }

    pub fn service_address(&self) -> String {
        format!("{}:{SERVICE_PORT}", self.service_ip())
    }

    /// Creates the chart's objects, with the plane's CA as the bundle.
    pub fn install(&self, values: &[&str]) {
        self.create(&object("v1", "Namespace", "raystamp"));
        let bundle = BASE64_STANDARD.encode(fs::read(self.folder().join("ca.crt")).unwrap());
        for mut rendered in chart::render(values) {
            for hook in rendered.get_mut("webhooks").and_then(Value::as_array_mut).into_iter().flatten() {
                json_patch::merge(
                    &mut hook["clientConfig"],
                    &json!({"caBundle": bundle, "service": {"port": SERVICE_PORT}}),
                );
            }
            if rendered["kind"] == "Service" {
                rendered["spec"] = json!({"clusterIP": self.service_ip(), "ports": [{"port": SERVICE_PORT}]});
            }
            if !chart::is_crd(&rendered) || self.get(&rendered).is_null() {
                self.create(&rendered);
            }
        }
        self.await_kind("raystamp.io/v1alpha1", "RayPodPolicy");
    }

    /// Returns the policy's Ready condition, once the leader has judged this generation.
    #[track_caller]
    pub fn await_policy(&self, policy: &Value) -> Value {
        let condition = || {
            let stored = self.get(policy);
            Some(stored["status"]["conditions"][0].clone())
                .filter(|ready| ready["observedGeneration"] == stored["metadata"]["generation"])
        };
        until("the policy's status", || condition().is_some());
        condition().unwrap()
    }

    #[track_caller]
    pub fn enact(&self, policy: &Value) {
        assert_eq!(self.await_policy(&self.create(policy))["status"], "True");
    }
}

pub fn mutating_configuration() -> Value {
    object("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", chart::WEBHOOK_NAME)
}

pub fn ca_secret() -> Value {
    object("v1", "Secret", "raystamp-ca").namespace("raystamp")
}

/// How many CAs a webhook configuration's first entry trusts.
pub fn trusted_cas(configuration: &Value) -> usize {
    let bundle = configuration["webhooks"][0]["clientConfig"]["caBundle"].as_str().unwrap_or_default();
    String::from_utf8(BASE64_STANDARD.decode(bundle).unwrap()).unwrap().matches("BEGIN").count()
}
