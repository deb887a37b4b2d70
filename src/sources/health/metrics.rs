//! Prometheus metrics. Label values are fixed words or policies' names, never tenants' text.

use parking_lot::Mutex;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::metrics::histogram::exponential_buckets;
use prometheus_client::registry::Metric;
use prometheus_client::registry::Registry;
use std::collections::HashMap;
use std::sync::LazyLock;
use std::time::Duration;
use tokio::time::Instant;

type Labels<const N: usize> = [(&'static str, &'static str); N];
type CacheLabels = [(&'static str, String); 2];

pub static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

pub struct Metrics {
    registry: Registry,
    reviews: Family<Labels<2>, Counter>,
    review_seconds: Histogram,
    missed_pods: Family<Labels<1>, Counter>,
    skipped_keys: Family<Labels<1>, Counter>,
    rejected_requests: Family<Labels<1>, Counter>,
    live_reads: Family<Labels<2>, Counter>,
    cache_age: Family<CacheLabels, Gauge>,
    cache_trusted: Family<CacheLabels, Gauge>,
    cache_objects: Family<CacheLabels, Gauge>,
    caches_heard: Mutex<HashMap<CacheLabels, Instant>>,
    pod_group_writes: Family<Labels<1>, Counter>,
    pod_group_failures: Family<Labels<1>, Counter>,
    policy_findings: Family<[(&'static str, String); 2], Counter>,
    synced_pods: Family<Labels<1>, Counter>,
    pub invalid_policies: Gauge,
    pub unconfirmed_owners: Counter,
    pub dropped_log_lines: Counter,
    pub leader: Gauge,
    pub certificate_expiry: Gauge,
    pub certificate_errors: Counter,
}

fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

impl Metrics {
    fn new() -> Self {
        let mut registry = Registry::with_prefix("raystamp");
        let r = &mut registry;
        let review_seconds = Histogram::new(exponential_buckets(0.0001, 4.0, 10));
        r.register("review_duration_seconds", "Time from a whole request to its reply", review_seconds.clone());
        let metrics = Self {
            review_seconds,
            reviews: add(r, "reviews", "Admission reviews answered"),
            missed_pods: add(r, "missed_pods", "Ray pods that got less than they should, or were refused for it"),
            skipped_keys: add(r, "skipped_keys", "Keys that were on offer to a pod and not written"),
            rejected_requests: add(r, "rejected_requests", "Requests and connections that never became a review"),
            live_reads: add(r, "live_reads", "Reads from the API server for what a cache could not answer"),
            cache_age: add(r, "cache_age_seconds", "Time since a watch was last known to be alive"),
            cache_trusted: add(r, "cache_trusted", "1 while a cache answers look-ups"),
            cache_objects: add(r, "cache_objects", "Objects in a cache"),
            caches_heard: Mutex::default(),
            pod_group_writes: add(r, "pod_group_writes", "PodGroups created, adopted, resized or released"),
            pod_group_failures: add(r, "pod_group_failures", "Failures to make or update a PodGroup"),
            policy_findings: add(r, "policy_findings", "What a policy refused, found unmet, or would have done"),
            synced_pods: add(r, "synced_pods", "Attempts to bring a running pod up to date"),
            invalid_policies: add(r, "invalid_policies", "RayPodPolicies that have a faulty entry"),
            unconfirmed_owners: add(
                r,
                "unconfirmed_owners",
                "Reviews of new Ray objects whose owner could not be checked",
            ),
            dropped_log_lines: add(
                r,
                "dropped_log_lines",
                "Warnings that were not logged, since there were too many of their kind",
            ),
            leader: add(r, "leader", "1 on the replica that runs the controllers"),
            certificate_expiry: add(r, "certificate_expiry_timestamp_seconds", "When the serving certificate expires"),
            certificate_errors: add(r, "certificate_errors", "Failures to load or renew a certificate"),
            registry,
        };
        // A series that starts at 1 hides its first miss from increase().
        for reason in ["parent_not_found", "read_failed", "no_group", "unreadable"] {
            metrics.missed_pods.get_or_create_owned(&[("reason", reason)]);
        }
        for reason in ["no_volcano", "queue", "cluster", "forbidden", "api"] {
            metrics.pod_group_failures.get_or_create_owned(&[("reason", reason)]);
        }
        metrics
    }

    pub fn review(&self, hook: &'static str, outcome: &'static str, took: Duration) {
        self.reviews.get_or_create(&[("hook", hook), ("outcome", outcome)]).inc();
        self.review_seconds.observe(took.as_secs_f64());
    }

    pub fn missed_pod(&self, reason: &'static str) {
        self.missed_pods.get_or_create(&[("reason", reason)]).inc();
    }

    pub fn skipped_key(&self, reason: &'static str) {
        self.skipped_keys.get_or_create(&[("reason", reason)]).inc();
    }

    pub fn rejected_request(&self, reason: &'static str) {
        self.rejected_requests.get_or_create(&[("reason", reason)]).inc();
    }

    pub fn live_read(&self, resource: &'static str, result: &'static str) {
        self.live_reads.get_or_create(&[("resource", resource), ("result", result)]).inc();
    }

    pub fn pod_group_write(&self, action: &'static str) {
        self.pod_group_writes.get_or_create(&[("action", action)]).inc();
    }

    pub fn pod_group_failure(&self, reason: &'static str) {
        self.pod_group_failures.get_or_create(&[("reason", reason)]).inc();
    }

    pub fn policy_finding(&self, policy: &str, finding: &'static str) {
        self.policy_findings.get_or_create(&[("policy", policy.to_owned()), ("finding", finding.to_owned())]).inc();
    }

    pub fn synced_pod(&self, result: &'static str) {
        self.synced_pods.get_or_create(&[("result", result)]).inc();
    }

    pub fn cache(&self, resource: &str, selector: Option<&str>) -> CacheStatus {
        let labels = [("resource", resource.to_owned()), ("selector", selector.unwrap_or_default().to_owned())];
        self.caches_heard.lock().insert(labels.clone(), Instant::now());
        let status = CacheStatus(labels);
        status.report(false, 0);
        status
    }

    pub fn render(&self) -> Result<String, std::fmt::Error> {
        for (labels, heard) in self.caches_heard.lock().iter() {
            self.cache_age.get_or_create(labels).set(heard.elapsed().as_secs().cast_signed());
        }
        let mut text = String::new();
        encode(&mut text, &self.registry).map(|()| text)
    }
}

/// One cache's series, which go when it does.
pub struct CacheStatus(CacheLabels);

impl CacheStatus {
    pub fn report(&self, trusted: bool, objects: usize) {
        METRICS.cache_trusted.get_or_create(&self.0).set(trusted.into());
        METRICS.cache_objects.get_or_create(&self.0).set(objects.try_into().unwrap_or(i64::MAX));
        if let Some(heard) = METRICS.caches_heard.lock().get_mut(&self.0).filter(|_| trusted) {
            *heard = Instant::now();
        }
    }
}

impl Drop for CacheStatus {
    fn drop(&mut self) {
        METRICS.caches_heard.lock().remove(&self.0);
        for family in [&METRICS.cache_age, &METRICS.cache_trusted, &METRICS.cache_objects] {
            family.remove(&self.0);
        }
    }
}
