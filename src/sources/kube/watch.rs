//! Lists and watches one resource, and says when the result can't be trusted.
//!
//! kube's `watcher` reconnects without a word and hides bookmarks, so its caller can't tell a quiet
//! resource from a dead connection. This loop asks for short watches instead, and takes one that
//! outstays its term as broken. A broken watch goes on from its last event, unless that has expired or etcd may have
//! been restored. An idle replica asks for long watches, and starts short ones at its next review.

use std::{sync::Arc, time::Duration};

use futures::{AsyncBufReadExt, StreamExt};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout, timeout_at};

use super::{ApiError, ApiServer, Backoff, Query, api_server::Position};
use crate::model::Object;

const TERM_SECONDS: u32 = 10;
const IDLE_TERM_SECONDS: u32 = 100;
/// For a watch that starts behind to deliver what it missed.
const CATCH_UP: Duration = Duration::from_secs(1);
/// A longer gap is time enough to restore etcd unseen, and for its versions to catch up.
const RESUME_TIME: Duration = Duration::from_secs(3);
/// How long a watch may say nothing before a review no longer believes it.
pub const SILENCE: Duration = longest_silence(TERM_SECONDS);

/// A watch that says nothing for this long is broken.
const fn longest_silence(term_seconds: u32) -> Duration {
    Duration::from_secs(term_seconds as u64 + 3)
}

pub enum Event {
    /// A new list begins. Nothing from before it is current.
    Listing,
    Listed(Object),
    /// The list is whole.
    Synced,
    Applied(Object),
    Deleted(Object),
    /// The watch is alive, and has caught up. It will be heard again within this time.
    Heard(Duration),
    /// The resource isn't served, so there are no such objects.
    Absent,
    Broken(ApiError),
}

/// Where the next watch may go on with no new list.
struct Resumption {
    position: Position,
    /// If the watch broke, when it was last heard.
    broke_after: Option<Instant>,
}

#[derive(Deserialize)]
struct Line<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

#[derive(Deserialize)]
struct Failure {
    code: u16,
    #[serde(default)]
    message: String,
}

/// Runs until dropped.
pub async fn follow(api: &ApiServer, query: &Query, mut report: impl FnMut(Event)) {
    let mut backoff = Backoff::default();
    let mut position = None;
    let mut heard = Instant::now();
    loop {
        let mut note = |event: Event| {
            heard = Instant::now();
            report(event);
        };
        let Err(error) = list_and_watch(api, query, &mut position, &mut note, &mut backoff).await else { continue };
        if let Some(last) = &mut position {
            last.broke_after = Some(heard);
        }

        position.take_if(|_| {
            error.is_not_served()
                || error.has_code(410)
                || matches!(error, ApiError::Refused { code: 504, ref message } if message.contains("resource version"))
        });
        if error.is_not_served() {
            report(Event::Absent);
            api.activity.pause(backoff.next_pause()).await;
        } else {
            report(Event::Broken(error));
            backoff.pause().await;
        }
    }
}

/// For callers that read live, and only need to know when to. Runs until dropped.
pub async fn signal_changes(api: &ApiServer, query: &Query, changed: &Notify) {
    follow(api, query, |event| {
        if matches!(event, Event::Synced | Event::Applied(_) | Event::Deleted(_)) {
            changed.notify_one();
        }
    })
    .await;
}

/// Ends with no error when a long watch must make way for short ones.
async fn list_and_watch(
    api: &ApiServer,
    query: &Query,
    position: &mut Option<Resumption>,
    report: &mut impl FnMut(Event),
    backoff: &mut Backoff,
) -> Result<(), ApiError> {
    if let Some(last) = position.take() {
        // A restore of etcd takes versions back, and a watch from a future one is accepted and says nothing.
        let latest = api.latest_version(query).await?;
        let is_recent = last.broke_after.is_none_or(|heard| heard.elapsed() < RESUME_TIME);
        *position = (is_recent && !is_later(&last.position.resource_version, &latest)).then_some(last);
    }
    let mut is_current = position.is_none();
    let mut current = match position.take() {
        Some(last) => last.position,
        None => {
            report(Event::Listing);
            let listing =
                api.list(query, |json| serde_json::from_str(json).map(|object| report(Event::Listed(object))));
            let listed = listing.await?;
            report(Event::Synced);
            listed
        }
    };
    loop {
        let started = Instant::now();
        let is_idle = api.activity.is_idle();
        let term = if is_idle { IDLE_TERM_SECONDS } else { TERM_SECONDS };
        let ended = tokio::select! {
            ended = watch_once(api, query, &mut current, term, is_current, report) => Some(ended),
            () = api.activity.resumed(), if is_idle => None,
        };
        *position = Some(Resumption { position: current.clone(), broke_after: None });
        let Some(ended) = ended else { return Ok(()) };
        ended?;
        if started.elapsed() < Duration::from_secs(1) {
            return Err(ApiError::Transport(Arc::new(std::io::Error::other("the watch was closed at once"))));
        }
        // Only a watch that held shows that the trouble is over; a list that works doesn't.
        *backoff = Backoff::default();
        is_current = true;
    }
}

fn is_later(version: &str, other: &str) -> bool {
    matches!((version.parse::<u64>(), other.parse::<u64>()), (Ok(version), Ok(other)) if version > other)
}

async fn watch_once(
    api: &ApiServer,
    query: &Query,
    position: &mut Position,
    term_seconds: u32,
    is_current: bool,
    report: &mut impl FnMut(Event),
) -> Result<(), ApiError> {
    let silence = longest_silence(term_seconds);
    let stream = timeout(SILENCE, api.watch(query, position, term_seconds)).await.map_err(|_| ApiError::Timeout)??;
    let mut lines = std::pin::pin!(stream.lines());
    let mut caught_up_at = Some(Instant::now() + CATCH_UP).filter(|_| !is_current);
    if is_current {
        report(Event::Heard(silence));
    }
    loop {
        let line = match timeout_at(caught_up_at.unwrap_or_else(|| Instant::now() + silence), lines.next()).await {
            Ok(Some(line)) => line,
            Ok(None) => return Ok(()),
            Err(_) if caught_up_at.take().is_some() => {
                report(Event::Heard(silence));
                continue;
            }
            Err(_) => return Err(ApiError::Timeout),
        };
        let line = line.map_err(|error| ApiError::Transport(Arc::new(error)))?;
        let Line { r#type, object } = serde_json::from_str(&line)?;
        if r#type == "ERROR" {
            let Failure { code, message } = serde_json::from_str(object.get())?;
            return Err(ApiError::Refused { code, message });
        }
        let object: Object = serde_json::from_str(object.get())?;
        position.resource_version = object.metadata.resource_version.clone();
        report(match r#type {
            "ADDED" | "MODIFIED" => Event::Applied(object),
            "DELETED" => Event::Deleted(object),
            _ if caught_up_at.is_some() => continue,
            _ => Event::Heard(silence),
        });
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::PODS;
    use crate::sources::kube::fake::{self, Answer};

    /// What is reported in `seconds`, a word for each event.
    async fn events(seconds: u64, watch: impl Fn(&str) -> Answer + Send + Sync + 'static) -> String {
        let list = json!({"metadata": {"resourceVersion": "1"}, "items": [{}]});
        let api = fake::api(move |line, _| match line {
            _ if line.contains("watch=") => watch(line),
            _ if line.ends_with("limit=1") => Answer::ok(json!({"metadata": {"resourceVersion": "5"}})),
            _ => Answer::ok(list.clone()),
        });
        let mut words = Vec::new();
        let note = |event: Event| {
            words.push(match event {
                Event::Listing => "listing",
                Event::Listed(_) => "listed",
                Event::Synced => "synced",
                Event::Applied(_) => "applied",
                Event::Deleted(_) => "deleted",
                Event::Heard(_) => "heard",
                Event::Absent => "absent",
                Event::Broken(_) => "broken",
            })
        };
        timeout(Duration::from_secs(seconds), follow(&api, &Query::whole(&PODS), note)).await.unwrap_err();
        words.join(" ")
    }

    fn event(kind: &str, version: &str) -> Answer {
        Answer::ok(json!({"type": kind, "object": {"metadata": {"resourceVersion": version}}}))
    }

    #[tokio::test(start_paused = true)]
    async fn each_watch_goes_on_from_the_last_event() {
        let watch =
            |line: &str| event(if line.contains("resourceVersion=2") { "DELETED" } else { "ADDED" }, "2").lasting(10);
        assert_eq!(events(15, watch).await, "listing listed synced heard applied heard deleted");
    }

    #[tokio::test(start_paused = true)]
    async fn a_watch_that_outstays_its_term_is_broken() {
        assert!(
            events(14, |_| event("ADDED", "2").lasting(99))
                .await
                .starts_with("listing listed synced heard applied broken")
        );
    }

    #[tokio::test(start_paused = true)]
    async fn a_broken_watch_is_not_listed_again_and_is_believed_once_it_has_caught_up() {
        let cut = |line: &str| match line.contains("resourceVersion=2") {
            true => event("DELETED", "3").lasting(10),
            false => Answer { body: event("ADDED", "2").body + "{\"type\":", ..Answer::ok(json!({})) },
        };
        assert_eq!(events(5, cut).await, "listing listed synced heard applied broken deleted heard");
    }

    #[tokio::test(start_paused = true)]
    async fn a_watch_that_was_silent_is_listed_again() {
        let reported = events(15, |_| event("ADDED", "2").lasting(99)).await;
        assert!(reported.starts_with("listing listed synced heard applied broken listing"), "{reported}");
    }

    #[tokio::test(start_paused = true)]
    async fn a_watch_that_is_ahead_of_the_api_server_is_listed_again() {
        let cut = |_: &str| Answer { body: event("ADDED", "6").body + "{", ..Answer::ok(json!({})) };
        assert!(events(1, cut).await.starts_with("listing listed synced heard applied broken listing"));
    }

    #[tokio::test(start_paused = true)]
    async fn a_list_that_is_slow_to_begin_is_waited_for() {
        let service = tower::service_fn(async |_| {
            tokio::time::sleep(Duration::from_secs(40)).await;
            hyper::Response::builder()
                .body(kube::client::Body::from(br#"{"metadata": {"resourceVersion": "1"}}"#.to_vec()))
        });
        ApiServer::new(kube::Client::new(service, "default")).list(&Query::whole(&PODS), |_| Ok(())).await.unwrap();
    }

    #[tokio::test(start_paused = true)]
    async fn an_idle_replica_asks_for_long_watches_until_its_next_review() {
        let terms = Arc::new(parking_lot::Mutex::new(Vec::new()));
        let asked = Arc::clone(&terms);
        let api = fake::api(move |line, _| {
            match line.split('&').find_map(|pair| pair.strip_prefix("timeoutSeconds=")?.parse().ok()) {
                Some(term) => {
                    asked.lock().push(term);
                    event("BOOKMARK", "1").lasting(term)
                }
                None => Answer::ok(json!({"metadata": {"resourceVersion": "1"}})),
            }
        });
        let review = async {
            tokio::time::sleep(Duration::from_secs(200)).await;
            api.activity.note();
            tokio::time::sleep(Duration::from_secs(1)).await;
        };
        let query = Query::whole(&PODS);
        tokio::select! {
            () = follow(&api, &query, |event| assert!(!matches!(event, Event::Broken(_)))) => {}
            () = review => {}
        }
        assert_eq!(*terms.lock(), [10, 10, 10, 10, 10, 10, 100, 100, 10]);
    }

    #[tokio::test(start_paused = true)]
    async fn retry_after_is_obeyed() {
        assert_eq!(events(20, |_| Answer::status(429)).await.matches("broken").count(), 3);
    }

    #[tokio::test(start_paused = true)]
    async fn a_kind_that_was_served_is_absent_only_once_discovery_has_lacked_it_for_a_minute() {
        for (groups, is_ever_absent) in [(json!([{"name": "apps", "versions": []}]), true), (json!([]), false)] {
            let start = Instant::now();
            let api = fake::api(move |line, _| match line {
                "GET /apis" => Answer::ok(json!({"groups": groups})),
                _ if start.elapsed().is_zero() && !line.contains("watch=") => {
                    Answer::ok(json!({"metadata": {"resourceVersion": "1"}}))
                }
                _ => Answer { code: 404, body: "404 page not found".into(), lingers: Duration::ZERO },
            });

            let mut absent_after = None;
            let query = Query::whole(&crate::model::resources::JOBS);
            let note = |event: Event| {
                absent_after = absent_after.or(matches!(event, Event::Absent).then(|| start.elapsed().as_secs()))
            };
            timeout(Duration::from_secs(200), follow(&api, &query, note)).await.unwrap_err();
            assert_eq!(absent_after.map(|seconds| (60..80).contains(&seconds)), is_ever_absent.then_some(true));
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_list_that_works_does_not_end_the_back_off() {
        assert_eq!(events(30, |_| Answer::status(410)).await.matches("broken").count(), 8);
    }
}
