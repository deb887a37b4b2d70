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

use super::{ApiError, ApiServer, Backoff, Query, api_server::Position, contact::Gaps};
use crate::model::Object;

const TERM_SECONDS: u32 = 10;
const IDLE_TERM_SECONDS: u32 = 100;
/// For a watch that starts behind to deliver what it missed.
const CATCH_UP: Duration = Duration::from_secs(1);
/// A watch that ends this much before or after its term may have been ended by something else.
const TERM_TOLERANCE: Duration = Duration::from_secs(1);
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
    /// When the last list or full term of a watch ended. After a further gap, etcd may have been restored.
    gaps: Gaps,
    /// False if events may have been missed since then.
    is_current: bool,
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
    let mut last = None;
    loop {
        let Err(error) = list_and_watch(api, query, &mut last, &mut report, &mut backoff).await else { continue };
        let is_from_future =
            matches!(error, ApiError::Refused { code: 504, ref message } if message.contains("resource version"));
        if error.is_not_served() || error.has_code(410) || is_from_future {
            last = None;
        }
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

/// Ends with no error when a watch ends before or after its term, or when a long one must make way for short ones.
async fn list_and_watch(
    api: &ApiServer,
    query: &Query,
    last: &mut Option<Resumption>,
    report: &mut impl FnMut(Event),
    backoff: &mut Backoff,
) -> Result<(), ApiError> {
    if let Some(Resumption { position, gaps, .. }) = last {
        // A restore of etcd takes versions back, and a watch from a future one is accepted and says nothing.
        let latest = api.latest_version(query).await?;
        if is_later(&position.resource_version, &latest) || api.contact.note_answer() != *gaps {
            *last = None;
        }
    }
    let current = match last {
        Some(resumed) => resumed,
        None => last.insert(list(api, query, report).await?),
    };
    loop {
        let is_idle = api.activity.is_idle();
        let term = if is_idle { IDLE_TERM_SECONDS } else { TERM_SECONDS };
        let lasted = tokio::select! {
            lasted = watch_once(api, query, current, term, report) => lasted?,
            () = api.activity.resumed(), if is_idle => return Ok(()),
        };
        if lasted < Duration::from_secs(1) {
            return Err(transport_error("the watch was closed at once"));
        }
        // Only a watch that held shows that the trouble is over; a list that works doesn't.
        *backoff = Backoff::default();
        current.is_current = true;

        // An API server that shuts down also ends its watches, and that news may be held up on the way.
        if lasted.abs_diff(Duration::from_secs(term.into())) >= TERM_TOLERANCE {
            return Ok(());
        }
        current.gaps = api.contact.note_answer();
    }
}

async fn list(api: &ApiServer, query: &Query, report: &mut impl FnMut(Event)) -> Result<Resumption, ApiError> {
    report(Event::Listing);
    let position =
        api.list(query, |json| serde_json::from_str(json).map(|object| report(Event::Listed(object)))).await?;
    report(Event::Synced);
    Ok(Resumption { position, gaps: api.contact.note_answer(), is_current: true })
}

fn transport_error(message: &'static str) -> ApiError {
    ApiError::Transport(Arc::new(std::io::Error::other(message)))
}

fn is_later(version: &str, other: &str) -> bool {
    matches!((version.parse::<u64>(), other.parse::<u64>()), (Ok(version), Ok(other)) if version > other)
}

/// Returns how long the watch was open.
async fn watch_once(
    api: &ApiServer,
    query: &Query,
    Resumption { position, gaps, is_current }: &mut Resumption,
    term_seconds: u32,
    report: &mut impl FnMut(Event),
) -> Result<Duration, ApiError> {
    let silence = longest_silence(term_seconds);
    let is_current = std::mem::take(is_current);
    let stream = timeout(SILENCE, api.watch(query, position, term_seconds)).await.map_err(|_| ApiError::Timeout)??;
    if api.contact.note_answer() != *gaps {
        return Err(transport_error("the API server was out of reach between two watches"));
    }
    let opened = Instant::now();

    let mut lines = std::pin::pin!(stream.lines());
    let mut caught_up_at = Some(Instant::now() + CATCH_UP).filter(|_| !is_current);
    if is_current {
        report(Event::Heard(silence));
    }
    loop {
        let line = match timeout_at(caught_up_at.unwrap_or_else(|| Instant::now() + silence), lines.next()).await {
            Ok(Some(line)) => line,
            Ok(None) => return Ok(opened.elapsed()),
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
        // The line may have been sent before a gap, so it doesn't show that this watch outlived one.
        api.contact.note_answer();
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
    use crate::sources::kube::fake::{self, Answer, term_of};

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

    /// How often the resource is listed in `seconds`, while `beside` runs.
    async fn lists(api: &ApiServer, seconds: u64, beside: impl Future<Output = ()>) -> usize {
        let mut lists = 0;
        let query = Query::whole(&PODS);
        let following = follow(api, &query, |event| lists += usize::from(matches!(event, Event::Listing)));
        timeout(Duration::from_secs(seconds), async { tokio::join!(following, beside) }).await.unwrap_err();
        lists
    }

    fn list_at(version: &str) -> Answer {
        Answer::ok(json!({"metadata": {"resourceVersion": version}}))
    }

    #[tokio::test(start_paused = true)]
    async fn a_watch_that_is_slow_to_open_is_listed_again_only_if_the_api_server_was_down() {
        for (probe, expected) in [(200, 1), (502, 2)] {
            let start = Instant::now();
            let api = fake::api(move |line, _| match term_of(line) {
                Some(term) if start.elapsed().as_secs() == 10 => event("BOOKMARK", "1").lasting(term).after(8),
                Some(term) => event("BOOKMARK", "1").lasting(term),
                None if line == "GET /livez" => Answer::status(probe),
                None => list_at("1"),
            });
            assert_eq!(lists(&api, 40, api.keep_contact()).await, expected, "{probe}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_watch_that_ends_early_does_not_go_on_from_a_future_version() {
        for (latest, expected) in [("9", 1), ("5", 2)] {
            let start = Instant::now();
            let api = fake::api(move |line, _| match term_of(line) {
                Some(_) if start.elapsed().is_zero() => event("ADDED", "9").lasting(2),
                Some(term) => event("BOOKMARK", latest).lasting(term),
                None => list_at(latest),
            });
            assert_eq!(lists(&api, 30, async {}).await, expected, "{latest}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn an_event_that_was_held_up_on_the_way_does_not_hide_an_outage() {
        for (probe, expected) in [(200, 1), (502, 2)] {
            let start = Instant::now();
            let api = fake::api(move |line, _| match term_of(line) {
                Some(_) if start.elapsed().is_zero() => {
                    Answer { last_words: event("ADDED", "2").body, ..event("BOOKMARK", "1").lasting(7) }
                }
                Some(term) => event("BOOKMARK", "9").lasting(term),
                None if line == "GET /livez" && start.elapsed().as_secs() < 7 => Answer::status(probe),
                None => list_at("9"),
            });
            assert_eq!(lists(&api, 30, api.keep_contact()).await, expected, "{probe}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn an_idle_replica_lists_again_at_its_next_review_only_if_the_api_server_was_down() {
        for (outage, expected) in [(0..0, 1), (80..90, 2)] {
            let start = Instant::now();
            let api = fake::api(move |line, _| match term_of(line) {
                Some(term) => event("BOOKMARK", "1").lasting(term),
                None if outage.contains(&start.elapsed().as_secs()) => Answer::status(502),
                None => list_at("1"),
            });
            let review = async {
                tokio::time::sleep(Duration::from_secs(120)).await;
                api.activity.note();
            };
            let beside = async { tokio::join!(api.keep_contact(), review).0 };
            assert_eq!(lists(&api, 125, beside).await, expected);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn an_api_server_that_is_too_busy_to_tell_its_version_is_not_given_a_list() {
        let start = Instant::now();
        let api = fake::api(move |line, _| match term_of(line) {
            _ if line != "GET /livez" && (5..20).contains(&start.elapsed().as_secs()) => Answer::status(429),
            Some(term) => event("BOOKMARK", "1").lasting(term),
            None => list_at("1"),
        });
        assert_eq!(lists(&api, 60, api.keep_contact()).await, 1);
    }

    #[tokio::test(start_paused = true)]
    async fn a_list_that_is_slow_to_begin_is_waited_for() {
        fake::api(|_, _| list_at("1").after(40)).list(&Query::whole(&PODS), |_| Ok(())).await.unwrap();
    }

    #[tokio::test(start_paused = true)]
    async fn an_idle_replica_asks_for_long_watches_until_its_next_review() {
        let terms = Arc::new(parking_lot::Mutex::new(Vec::new()));
        let asked = Arc::clone(&terms);
        let api = fake::api(move |line, _| match term_of(line) {
            Some(term) => {
                asked.lock().push(term);
                event("BOOKMARK", "1").lasting(term)
            }
            None => list_at("1"),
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
                _ => Answer { body: "404 page not found".into(), ..Answer::status(404) },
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
