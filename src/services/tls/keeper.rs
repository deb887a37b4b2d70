//! Keeps the CA Secret, the published bundle and this replica's certificate in step, and holds
//! readiness until the API server can trust the replica. Every replica runs it; none leads.

use std::{collections::HashMap, sync::Arc, time::Duration};

use k8s_openapi::{ByteString, api::core::v1::Secret, jiff::Timestamp};
use kube::api::Patch;
use rustls::pki_types::CertificateDer;
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};
use tracing::{info, warn};

use super::serving::Serving;
use crate::decide::FailedRead;
use crate::decide::certs::pki::{self, PemPair};
use crate::decide::certs::rotation::{self, Authority, Circumstances, SecretData};
use crate::model::{Hook, MUTATING_WEBHOOKS, Registration, Resource, SECRETS, VALIDATING_WEBHOOKS, names};
use crate::sources::kube::api_server::{in_time, patch_params};
use crate::sources::watch;
use crate::sources::{ApiError, ApiServer, Backoff, FIELD_MANAGER, Gate, METRICS, Query};

/// An API server sees a change to a webhook configuration a moment after we do.
const FIRST_TRUST_DELAY: Duration = Duration::from_secs(1);
const BUSY_PAUSE: Duration = Duration::from_secs(1);
const IDLE_PAUSE: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
enum KeeperError {
    #[error("cannot {action} {resource}/{name}: {source}")]
    Api { action: &'static str, resource: &'static str, name: String, source: ApiError },
    #[error("{0}/{1} does not exist; reinstall the chart")]
    Missing(&'static str, String),
    #[error("cannot make a certificate: {0}")]
    Issue(#[from] rcgen::Error),
    #[error("cannot load the new certificate: {0}")]
    Load(#[from] pki::PairError),
}

fn failed(action: &'static str, resource: &Resource, name: &str) -> impl FnOnce(ApiError) -> KeeperError {
    move |source| KeeperError::Api { action, resource: resource.name, name: name.to_owned(), source }
}

pub struct CertificateKeeper {
    pub api: ApiServer,
    pub serving: Arc<Serving>,
    pub trusted: Gate,
    /// The name of the mutating webhook configuration, and of the validating one if there is one.
    pub configuration: String,
    /// `None` when the certificate comes from files, and someone else publishes the bundle.
    pub ca: Option<CaSecret>,
}

pub struct CaSecret {
    pub namespace: String,
    pub name: String,
    /// How long a CA is published before anything is signed with it.
    pub settle: Duration,
}

#[derive(Default)]
struct TrustHistory {
    /// Since when each CA has been in every bundle. Measured here, so clocks needn't agree.
    published_since: HashMap<CertificateDer<'static>, Instant>,
    trusted_since: Option<Instant>,
    issued: Option<Issued>,
}

struct Issued {
    leaf: PemPair,
    signer: PemPair,
    hosts: Vec<String>,
}

type Registrations = Vec<(&'static Resource, Registration)>;

fn hooks(registrations: &Registrations) -> impl Iterator<Item = &Hook> {
    registrations.iter().flat_map(|(_, registration)| &registration.webhooks)
}

impl CertificateKeeper {
    pub async fn run(self) {
        let changed = Notify::new();
        let mut watched = vec![
            Query::one(&MUTATING_WEBHOOKS, "", &self.configuration),
            Query::one(&VALIDATING_WEBHOOKS, "", &self.configuration),
        ];
        watched.extend(self.ca.as_ref().map(|ca| Query::one(&SECRETS, &ca.namespace, &ca.name)));
        let watches = watched.iter().map(|query| watch::signal_changes(&self.api, query, &changed));
        tokio::join!(futures::future::join_all(watches), self.keep(&changed));
    }

    async fn keep(&self, changed: &Notify) {
        let mut history = TrustHistory::default();
        let mut backoff = Backoff::default();
        loop {
            match self.round(&mut history).await {
                Ok(pause) => {
                    backoff = Backoff::default();
                    let _ = timeout(pause, changed.notified()).await;
                }
                // Another replica got there first.
                Err(KeeperError::Api { source, .. }) if source.has_code(409) => {}
                Err(error) => {
                    METRICS.certificate_errors.inc();
                    warn!(%error, "cannot keep the certificate");
                    let is_forbidden = matches!(&error, KeeperError::Api { source, .. } if source.has_code(403));
                    self.trusted.explain(FailedRead { cause: error.to_string(), is_forbidden, is_over_share: false });
                    backoff.pause().await;
                }
            }
            sleep(Duration::from_millis(20)).await;
        }
    }

    /// Returns how long the next round can wait if nothing changes.
    async fn round(&self, history: &mut TrustHistory) -> Result<Duration, KeeperError> {
        // Read before the Secret, and patched only at the version read: so a slow replica can't
        // take away a CA that it hasn't heard of.
        let mut registrations = self.registrations().await?;
        let kept = match &self.ca {
            Some(ca) => self.keep_ca(ca, &mut registrations, history).await,
            None => Ok(false),
        };
        let lost_race = matches!(&kept, Err(KeeperError::Api { source, .. }) if source.has_code(409));
        let ready = !lost_race && self.judge_trust(&registrations, history);
        Ok(if kept? || !ready { BUSY_PAUSE } else { IDLE_PAUSE })
    }

    async fn registrations(&self) -> Result<Registrations, KeeperError> {
        let mut found = Vec::new();
        for resource in [&MUTATING_WEBHOOKS, &VALIDATING_WEBHOOKS] {
            let read = self.api.read(resource, "", &self.configuration).await;
            match read.map_err(failed("read", resource, &self.configuration))? {
                Some(registration) => found.push((resource, registration)),
                None if found.is_empty() => {
                    return Err(KeeperError::Missing(resource.name, self.configuration.clone()));
                }
                None => {}
            }
        }
        Ok(found)
    }

    /// Returns whether a rotation is under way.
    async fn keep_ca(
        &self,
        ca: &CaSecret,
        registrations: &mut Registrations,
        history: &mut TrustHistory,
    ) -> Result<bool, KeeperError> {
        history.observe(registrations);
        let authority = self.advance_secret(ca, registrations, history).await?;
        let bundle = ByteString(authority.bundle().into_bytes());
        for (resource, registration) in registrations.iter_mut() {
            if registration.webhooks.iter().all(|hook| hook.bundle() == bundle.0) {
                continue;
            }
            let entry = |hook: &Hook| json!({"name": hook.name, "clientConfig": {"caBundle": bundle}});
            let patch = json!({
                "metadata": {"resourceVersion": registration.metadata.resource_version},
                "webhooks": registration.webhooks.iter().map(entry).collect::<Value>(),
            });
            let patched = self.api.patch(resource, "", &self.configuration, Patch::Strategic(patch)).await;
            *registration = patched.map_err(failed("publish the CA in", resource, &self.configuration))?;
            info!(resource = resource.name, "published the CA bundle");
        }
        for (resource, registration) in registrations.iter_mut() {
            if let Some(patch) = registration.disowning(FIELD_MANAGER) {
                let patched = self.api.patch(resource, "", &self.configuration, Patch::Merge(patch)).await;
                *registration = patched.map_err(failed("give up its claim on", resource, &self.configuration))?;
            }
        }
        history.observe(registrations);
        self.renew_leaf(ca, &authority.signer, registrations, history, Timestamp::now().as_second())?;
        Ok(authority.is_rotating())
    }

    async fn advance_secret(
        &self,
        ca: &CaSecret,
        registrations: &Registrations,
        history: &TrustHistory,
    ) -> Result<Authority, KeeperError> {
        let secrets = self.api.typed::<Secret>(&ca.namespace);
        let secret = in_time(secrets.get_opt(&ca.name)).await.map_err(failed("read", &SECRETS, &ca.name))?;
        let secret = secret.ok_or_else(|| KeeperError::Missing(SECRETS.name, ca.name.clone()))?;
        let stored: SecretData = secret.data.into_iter().flatten().map(|(key, value)| (key, value.0)).collect();
        let forced = secret.metadata.annotations.is_some_and(|annotations| annotations.contains_key(names::ROTATE));
        let circumstances = Circumstances {
            now: Timestamp::now().as_second(),
            published: &hooks(registrations).map(Hook::bundle).collect::<Vec<_>>().join(&b'\n'),
            has_settled: &|next| history.has_settled(next, ca.settle),
            // A replica that starts just before the handover waits one settle time to follow it.
            retirement_seconds: (ca.settle * 3).as_secs().cast_signed(),
            forced,
        };
        let authority = rotation::step(&stored, &circumstances)?;
        let data = authority.written_over(&stored);
        if data != stored || forced {
            let values = stored
                .keys()
                .chain(data.keys())
                .map(|key| (key.clone(), json!(data.get(key).cloned().map(ByteString))));
            let patch = json!({
                "metadata": {"resourceVersion": secret.metadata.resource_version, "annotations": {names::ROTATE: null}},
                "data": values.collect::<Value>(),
            });
            let patched = in_time(secrets.patch(&ca.name, &patch_params(), &Patch::Merge(patch))).await;
            patched.map_err(failed("update", &SECRETS, &ca.name))?;
            info!(rotating = authority.is_rotating(), "updated the CA Secret");
        }
        Ok(authority)
    }

    fn renew_leaf(
        &self,
        ca: &CaSecret,
        signer: &PemPair,
        registrations: &Registrations,
        history: &mut TrustHistory,
        now: i64,
    ) -> Result<(), KeeperError> {
        let mut hosts: Vec<String> = hooks(registrations).filter_map(Hook::host).collect();
        hosts.dedup();
        let keep = history.issued.as_ref().is_some_and(|issued| {
            let may_wait = || !history.has_settled(signer, ca.settle) && self.distrust(registrations).is_none();
            if issued.signer == *signer { issued.hosts == hosts && !issued.leaf.is_due(now) } else { may_wait() }
        });
        if !keep {
            let leaf = pki::new_leaf(signer, &hosts, now)?;
            self.serving.replace(leaf.load()?);
            info!(hosts = hosts.join(","), "serving a new certificate");
            history.issued = Some(Issued { leaf, signer: signer.clone(), hosts });
        }
        Ok(())
    }

    /// Sets readiness, and returns it.
    fn judge_trust(&self, registrations: &Registrations, history: &mut TrustHistory) -> bool {
        if let Some(cause) = self.distrust(registrations) {
            if history.trusted_since.take().is_some() {
                warn!(cause, "the API server can no longer trust this replica");
            }
            self.trusted.close(cause);
            return false;
        }
        let ready = history.trusted_since.get_or_insert_with(Instant::now).elapsed() >= FIRST_TRUST_DELAY;
        if ready {
            self.trusted.open();
        }
        ready
    }

    fn distrust(&self, registrations: &Registrations) -> Option<String> {
        let Some(serving) = self.serving.current() else { return Some("there is no certificate yet".to_owned()) };
        hooks(registrations).find_map(|hook| {
            let error = pki::verify(&serving.cert, &hook.host()?, hook.bundle(), Timestamp::now().as_second()).err()?;
            Some(format!("the caBundle of {} does not trust this replica's certificate: {error}", hook.name))
        })
    }
}

impl TrustHistory {
    fn observe(&mut self, registrations: &Registrations) {
        let bundles: Vec<_> = hooks(registrations).map(|hook| pki::certificates(hook.bundle())).collect();
        let everywhere = |ca: &CertificateDer<'_>| bundles.iter().all(|bundle| bundle.contains(ca));
        self.published_since.retain(|ca, _| everywhere(ca));
        for ca in bundles.iter().flatten().filter(|ca| everywhere(ca)) {
            self.published_since.entry(ca.clone()).or_insert_with(Instant::now);
        }
    }

    fn has_settled(&self, ca: &PemPair, settle: Duration) -> bool {
        let since = pki::certificates(ca.certificate.as_bytes()).first().and_then(|ca| self.published_since.get(ca));
        since.is_some_and(|since| since.elapsed() >= settle)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::MUTATING_WEBHOOKS;
    use crate::sources::kube::fake::{self, Answer};

    #[tokio::test]
    async fn the_serving_certificate_is_renewed_at_two_thirds_of_its_life_and_no_sooner() {
        let day = |count: i64| 1_800_000_000 + count * 86_400;
        let signer = pki::new_ca(day(0)).unwrap();
        let hook = json!({"name": "h", "clientConfig": {"service": {"name": "s", "namespace": "n"}}});
        let registration = serde_json::from_value(json!({"metadata": {}, "webhooks": [hook]})).unwrap();
        let registrations = vec![(&MUTATING_WEBHOOKS, registration)];
        let ca = CaSecret { namespace: "n".into(), name: "ca".into(), settle: Duration::ZERO };
        let keeper = CertificateKeeper {
            api: fake::api(|_, _| Answer::status(500)),
            serving: Arc::default(),
            trusted: Gate::default(),
            configuration: String::new(),
            ca: None,
        };
        let mut history = TrustHistory::default();
        let [first, kept, renewed] = [0, 240, 245].map(|count| {
            keeper.renew_leaf(&ca, &signer, &registrations, &mut history, day(count)).unwrap();
            keeper.serving.current().unwrap().cert.clone()
        });
        assert!(first == kept);
        let holds_next_year = |chain| pki::verify(chain, "s.n.svc", signer.certificate.as_bytes(), day(400)).is_ok();
        assert_eq!([holds_next_year(&first), holds_next_year(&renewed)], [false, true]);
    }
}
