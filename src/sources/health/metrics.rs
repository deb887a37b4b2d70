//! Prometheus metrics. Label values are fixed words or policies' names. Only `held` has names and labels of tenants'.

use std::{collections::HashMap, sync::LazyLock, time::Duration};

use internment::ArcIntern;
use parking_lot::Mutex;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, text::encode};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::metrics::{MetricType, counter::Counter, family::Family, gauge::Gauge};
use prometheus_client::registry::{Metric, Registry};

use crate::decide::gang;

type Labels<const N: usize> = [(&'static str, &'static str); N];
type CacheLabels = [(&'static str, String); 2];

/// By the names and values of their labels, which many series share.
pub type HeldSeries = HashMap<Vec<ArcIntern<(String, String)>>, f64>;

pub static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

pub struct Metrics {
    registry: Registry,
    reviews: Family<Labels<2>, Counter>,
    review_seconds: Histogram,
    pub missed_pods: CounterBy,
    pub skipped_keys: CounterBy,
    pub rejected_requests: CounterBy,
    pub limited: CounterBy,
    live_reads: Family<Labels<2>, Counter>,
    cache_age: Family<CacheLabels, Gauge>,
    cache_trusted: Family<CacheLabels, Gauge>,
    cache_objects: Family<CacheLabels, Gauge>,
    caches: Mutex<HashMap<CacheLabels, Box<dyn Fn() -> CacheState + Send>>>,
    pub pod_group_writes: CounterBy,
    pub pod_group_failures: CounterBy,
    policy_findings: Family<[(&'static str, String); 2], Counter>,
    pub synced_pods: CounterBy,
    pub invalid_policies: Gauge,
    pub split_clusters: Gauge,
    stuck_workloads: Family<[(&'static str, String); 1], Gauge>,
    held: Mutex<HeldSeries>,
    pub uncounted: Gauge,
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

/// A counter with one label.
pub struct CounterBy(&'static str, Family<[(&'static str, String); 1], Counter>);

impl CounterBy {
    fn new(registry: &mut Registry, label: &'static str, name: &str, help: &str) -> Self {
        Self(label, add(registry, name, help))
    }

    fn series(&self, value: &str) -> Counter {
        self.1.get_or_create_owned(&[(self.0, value.to_owned())])
    }

    pub fn count(&self, value: &str) {
        self.series(value).inc();
    }
}

impl Metrics {
    fn new() -> Self {
        let mut registry = Registry::with_prefix("raystamp");
        let r = &mut registry;
        r.register_collector(Box::new(HeldCollector));
        let review_seconds = Histogram::new(exponential_buckets(0.0001, 4.0, 10));
        r.register("review_duration_seconds", "Time from a whole request to its reply", review_seconds.clone());
        let metrics = Self {
            review_seconds,
            reviews: add(r, "reviews", "Admission reviews answered"),
            missed_pods: CounterBy::new(
                r,
                "reason",
                "missed_pods",
                "Ray pods that got less than they should, or were refused for it",
            ),
            skipped_keys: CounterBy::new(
                r,
                "reason",
                "skipped_keys",
                "Keys that a parent or a policy had for a pod, and that were not written",
            ),
            rejected_requests: CounterBy::new(
                r,
                "reason",
                "rejected_requests",
                "Requests and connections that never became a review",
            ),
            limited: CounterBy::new(
                r,
                "what",
                "limited",
                "Reads, events, objects and requests that were over a namespace's share",
            ),
            live_reads: add(r, "live_reads", "Reads from the API server for what a cache could not answer"),
            cache_age: add(r, "cache_age_seconds", "Time since a watch was last known to be alive"),
            cache_trusted: add(r, "cache_trusted", "1 while a cache answers look-ups"),
            cache_objects: add(r, "cache_objects", "Objects in a cache"),
            caches: Mutex::default(),
            pod_group_writes: CounterBy::new(
                r,
                "action",
                "pod_group_writes",
                "PodGroups created, adopted, resized or released",
            ),
            pod_group_failures: CounterBy::new(
                r,
                "reason",
                "pod_group_failures",
                "Failures to make or update a PodGroup",
            ),
            policy_findings: add(r, "policy_findings", "What a policy refused, found unmet, or would have done"),
            synced_pods: CounterBy::new(r, "result", "synced_pods", "Attempts to bring a running pod up to date"),
            invalid_policies: add(r, "invalid_policies", "RayPodPolicies that have a faulty entry"),
            split_clusters: add(r, "split_clusters", "RayClusters that ask for a gang and have live pods outside it"),
            stuck_workloads: add(r, "stuck_workloads", "Workloads that have not been running for 30 s or more"),
            held: Mutex::default(),
            uncounted: add(
                r,
                "usage_warnings",
                "Warnings that raystamp usage would give about what is in raystamp_held",
            ),
            unconfirmed_owners: add(
                r,
                "unconfirmed_owners",
                "Reviews of new Ray objects whose owner could not be checked",
            ),
            dropped_log_lines: add(
                r,
                "dropped_log_lines",
                "Lines that were not logged, since there were too many of their kind",
            ),
            leader: add(r, "leader", "1 on the replica that runs the controllers"),
            certificate_expiry: add(r, "certificate_expiry_timestamp_seconds", "When the serving certificate expires"),
            certificate_errors: add(r, "certificate_errors", "Failures to load or renew a certificate"),
            registry,
        };
        // A series that starts at 1 hides its first miss from increase().
        for reason in ["parent_not_found", "read_failed", "no_group", "unreadable"] {
            metrics.missed_pods.series(reason);
        }
        for reason in gang::formats().map(|format| format!("no_{}", format.scheduler.field())) {
            metrics.pod_group_failures.series(&reason);
        }
        metrics.stuck("unknown".to_owned());
        for what in ["live_reads", "events", "objects", "requests"] {
            metrics.limited.series(what);
        }
        for reason in ["queue", "cluster", "forbidden", "api"] {
            metrics.pod_group_failures.series(reason);
        }
        metrics
    }

    pub fn review(&self, hook: &'static str, outcome: &'static str, took: Duration) {
        self.reviews.get_or_create(&[("hook", hook), ("outcome", outcome)]).inc();
        self.review_seconds.observe(took.as_secs_f64());
    }

    pub fn stuck(&self, reason: String) -> Gauge {
        self.stuck_workloads.get_or_create_owned(&[("reason", reason)])
    }

    pub fn held(&self) -> HeldGauge {
        HeldGauge(())
    }

    pub fn live_read(&self, resource: &'static str, result: &'static str) {
        self.live_reads.get_or_create(&[("resource", resource), ("result", result)]).inc();
    }

    pub fn policy_finding(&self, policy: &str, finding: &'static str) {
        self.policy_findings.get_or_create(&[("policy", policy.to_owned()), ("finding", finding.to_owned())]).inc();
    }

    pub fn cache(
        &self,
        resource: &str,
        selector: Option<&str>,
        state: impl Fn() -> CacheState + Send + 'static,
    ) -> CacheSeries {
        let labels = [("resource", resource.to_owned()), ("selector", selector.unwrap_or_default().to_owned())];
        self.caches.lock().insert(labels.clone(), Box::new(state));
        CacheSeries(labels)
    }

    pub fn render(&self) -> Result<String, std::fmt::Error> {
        for (labels, state) in self.caches.lock().iter() {
            let CacheState { is_trusted, age, objects } = state();
            self.cache_trusted.get_or_create(labels).set(is_trusted.into());
            self.cache_age.get_or_create(labels).set(age.as_secs().cast_signed());
            self.cache_objects.get_or_create(labels).set(objects.try_into().unwrap_or(i64::MAX));
        }
        let mut text = String::new();
        encode(&mut text, &self.registry).map(|()| text)
    }
}

pub struct CacheState {
    pub is_trusted: bool,
    pub age: Duration,
    pub objects: usize,
}

/// One cache's series, which go when this is dropped.
pub struct CacheSeries(CacheLabels);

impl Drop for CacheSeries {
    fn drop(&mut self) {
        METRICS.caches.lock().remove(&self.0);
        for family in [&METRICS.cache_age, &METRICS.cache_trusted, &METRICS.cache_objects] {
            family.remove(&self.0);
        }
    }
}

#[derive(Debug)]
struct HeldCollector;

impl Collector for HeldCollector {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> std::fmt::Result {
        let (name, help) = ("held", "What the running Ray pods hold, in cards, CPUs, bytes or devices.");
        let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
        for (labels, amount) in &*METRICS.held.lock() {
            let labels: Vec<(&str, &str)> = labels.iter().map(|pair| (&*pair.0, &*pair.1)).collect();
            family.encode_family(&labels)?.encode_gauge(amount)?;
        }
        Ok(())
    }
}

/// The series of `held`, which go when this is dropped.
pub struct HeldGauge(());

impl HeldGauge {
    pub fn set(&self, series: HeldSeries) {
        *METRICS.held.lock() = series;
    }
}

impl Drop for HeldGauge {
    fn drop(&mut self) {
        self.set(HeldSeries::new());
        METRICS.uncounted.set(0);
    }
}

/// Counts in a gauge for as long as it lives, which is no longer than this replica leads.
pub struct Counted(Gauge);

impl Counted {
    pub fn in_gauge(gauge: Gauge) -> Self {
        gauge.inc();
        Self(gauge)
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.dec();
    }
}
