//! Watches one resource from the present on, lists it beside that if asked, and says when the result can't be trusted.
//!
//! kube's `watcher` reconnects without a word and hides bookmarks, so its caller can't tell a quiet resource from a dead
//! connection. This loop asks for short watches instead, and takes one that outstays its term as broken.

use std::{collections::HashSet, convert::Infallible, sync::Arc, time::Duration};

use futures::{AsyncBufReadExt, FutureExt, StreamExt, stream::FuturesUnordered};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};
use tracing::warn;

use super::kube::{ApiError, ApiServer, Backoff, Query, api_server::Position, lists::Pages};
use crate::model::{Object, fingerprint};

const TERM: Duration = Duration::from_secs(10);
/// A watch that ends this much before or after its term may have been ended by something else.
const TERM_TOLERANCE: Duration = Duration::from_secs(1);
/// A watch that says nothing for this long is broken.
pub const SILENCE: Duration = Duration::from_secs(13);

#[derive(Clone, Copy)]
pub enum Listing {
    Never,
    AfterEachBreak,
    /// With this field selector. The watch then goes on from its last event for as long as the API server lets it. That is
    /// safe because a restore of etcd also takes back the Lease, and so ends the leader's term.
    OnceOnLeader(Option<&'static str>),
}

pub enum Event {
    /// The watch is alive, and has missed nothing.
    Heard,
    /// An object of the list, of which the watch has said nothing newer.
    Listed(Object),
    /// The list has ended.
    Whole,
    Put(Object),
    Deleted(Object),
    /// The resource isn't served, so there are no such objects.
    Absent,
    /// Nothing from before is current. A new watch follows, with a new list.
    Broken(ApiError),
}

#[derive(Deserialize)]
struct Line<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

/// The pauses between attempts that fail.
struct Retries {
    when_unreachable: Backoff,
    when_refused: Backoff,
    last: Instant,
}

impl Retries {
    fn new() -> Self {
        Self { when_unreachable: Backoff::gentle(), when_refused: Backoff::default(), last: Instant::now() }
    }

    async fn pause(&mut self, error: &ApiError) {
        // Only a watch that held shows that the trouble is over; a list that works doesn't.
        if self.last.elapsed() > TERM && !matches!(error, ApiError::Timeout) {
            *self = Self::new();
        }
        let backoff =
            if matches!(error, ApiError::Transport(_)) { &mut self.when_unreachable } else { &mut self.when_refused };
        sleep(backoff.next_pause().max(error.retry_after())).await;
        self.last = Instant::now();
    }
}

/// Runs until dropped.
pub async fn follow(api: &ApiServer, query: &Query, listing: Listing, mut report: impl FnMut(Event)) {
    let mut retries = Retries::new();
    loop {
        let Err(error) = follow_until_broken(api, query, listing, &mut report).await;
        report(if error.is_not_served() { Event::Absent } else { Event::Broken(error.clone()) });
        retries.pause(&error).await;
    }
}

/// For callers that read live, and only need to know when to. Runs until dropped.
pub async fn signal_changes(api: &ApiServer, query: &Query, changed: &Notify) {
    follow(api, query, Listing::AfterEachBreak, |event| {
        if matches!(event, Event::Whole | Event::Put(_) | Event::Deleted(_)) {
            changed.notify_one();
        }
    })
    .await;
}

/// Reports the changes after `version`, as far as the API server still has them, and moves `version` on.
pub async fn replay(api: &ApiServer, query: &Query, version: &mut String, report: impl Fn(Event)) {
    let mut retries = Retries::new();
    while let Err(error) = catch_up(api, query, version, &report).await {
        if error.has_code(410) {
            return warn!(resource = query.resource.name, %error, "cannot replay the changes that no watch saw");
        }
        retries.pause(&error).await;
    }
}

async fn catch_up(
    api: &ApiServer,
    query: &Query,
    version: &mut String,
    report: &impl Fn(Event),
) -> Result<(), ApiError> {
    let mut position = api.present(query).await?;
    let present = position.resource_version.clone();
    // A busy API server forgets more while we ask again, so each try starts further ahead of the oldest that it named.
    let mut leads = [0, 16, 256, 4096].into_iter();
    loop {
        position.resource_version.clone_from(version);
        let ended = watch_once(api, query, &mut position, report).await;
        let has_more = position.resource_version != *version && is_later(&present, &position.resource_version);
        version.clone_from(&position.resource_version);
        match ended {
            Ok(lasted) if lasted + TERM_TOLERANCE > TERM && !has_more => return Ok(()),
            Ok(_) => {}
            Err(error) => {
                let (oldest, lead) = error.oldest_version().zip(leads.next()).ok_or(error)?;
                *version = oldest.saturating_add(lead).to_string();
            }
        }
    }
}

async fn follow_until_broken(
    api: &ApiServer,
    query: &Query,
    listing: Listing,
    report: &mut impl FnMut(Event),
) -> Result<Infallible, ApiError> {
    let mut starts = Vec::new();
    for part in api.parts_of(query) {
        match api.present(&part).await {
            // A namespace that is missing has no Role, and must not stop the others.
            Err(error) if error.has_code(403) && part.namespace != query.namespace => starts.push((part, Err(error))),
            position => starts.push((part, Ok(position?))),
        }
    }
    if let Some((_, Err(error))) = starts.iter().min_by_key(|(_, position)| position.is_err()) {
        return Err(error.clone());
    }
    // While the list lasts, the objects that the watch has spoken of. What the list has of them may be older.
    let state = Mutex::new((report, (!matches!(listing, Listing::Never)).then(HashSet::new)));
    let merge = |event: Event| {
        let (report, spoken_of) = &mut *state.lock();
        let key = |object: &Object| fingerprint((&object.metadata.namespace, &object.metadata.name));
        match (&event, &mut *spoken_of) {
            (Event::Listed(object), Some(keys)) if keys.contains(&key(object)) => return,
            (Event::Put(object) | Event::Deleted(object), Some(keys)) => _ = keys.insert(key(object)),
            (Event::Whole, _) => *spoken_of = None,
            _ => {}
        }
        report(event);
    };
    let mut watches = Vec::new();
    for (part, position) in &starts {
        watches.push(match position {
            Ok(position) => watch(api, part, listing, position.clone(), &merge).left_future(),
            Err(_) => await_right(api, part).right_future(),
        });
    }
    let mut watches = FuturesUnordered::from_iter(watches);
    Ok(tokio::try_join!(watches.select_next_some(), list(api, query, listing, &merge))?.0)
}

/// Ends once the namespace can be read, since all that we know of it is wrong then.
async fn await_right(api: &ApiServer, part: &Query) -> Result<Infallible, ApiError> {
    warn!(resource = part.resource.name, namespace = part.namespace, "cannot watch this namespace; it has no Role");
    loop {
        sleep(TERM).await;
        if api.present(part).await.is_ok() {
            return Err(ApiError::Unconfirmed);
        }
    }
}

/// Whether the leader can go on where it was.
fn may_pass(listing: Listing, error: &ApiError) -> bool {
    matches!(listing, Listing::OnceOnLeader(_)) && error.may_pass() && !error.has_code(504)
}

async fn list(api: &ApiServer, query: &Query, listing: Listing, report: &impl Fn(Event)) -> Result<(), ApiError> {
    let fields = match listing {
        Listing::Never => return Ok(()),
        Listing::AfterEachBreak => query.fields.clone(),
        Listing::OnceOnLeader(fields) => fields.map(str::to_owned),
    };
    let (mut pages, mut retries) = (Pages::new(api, &Query { fields, ..query.clone() }), Retries::new());
    while !pages.is_done {
        // All at once, the leader's lists can keep the API server from answering anything else.
        let turn = if matches!(listing, Listing::OnceOnLeader(_)) { Some(api.long_lists.lock().await) } else { None };
        let read = pages.read(|json| serde_json::from_str(json).map(|object| report(Event::Listed(object)))).await;
        drop(turn);
        match read {
            Err(error) if may_pass(listing, &error) => retries.pause(&error).await,
            read => read?,
        }
    }
    report(Event::Whole);
    Ok(())
}

async fn watch(
    api: &ApiServer,
    query: &Query,
    listing: Listing,
    mut position: Position,
    report: &impl Fn(Event),
) -> Result<Infallible, ApiError> {
    let (mut retries, mut is_doubted) = (Retries::new(), false);
    loop {
        let attempt = async {
            // A restore of etcd takes versions back, and a watch from a future one is accepted and says nothing.
            if is_doubted && is_later(&position.resource_version, &api.present(query).await?.resource_version) {
                return Err(ApiError::VersionWentBack);
            }
            watch_once(api, query, &mut position, report).await
        };
        is_doubted = match attempt.await {
            Ok(lasted) => lasted.abs_diff(TERM) >= TERM_TOLERANCE,
            Err(error) if may_pass(listing, &error) => {
                warn!(resource = query.resource.name, %error, "the watch is broken; it will go on where it was");
                retries.pause(&error).await;
                true
            }
            Err(error) => return Err(error),
        };
    }
}

/// Returns how long it lasted.
async fn watch_once(
    api: &ApiServer,
    query: &Query,
    position: &mut Position,
    report: &impl Fn(Event),
) -> Result<Duration, ApiError> {
    let asked = Instant::now();
    let opened = timeout(SILENCE, api.watch(query, position, TERM)).await.map_err(|_| ApiError::Timeout)??;
    report(Event::Heard);
    let mut lines = std::pin::pin!(opened.lines());
    // A connection that is cut ends the watch early, like an API server that shuts down.
    while let Some(Ok(line)) = timeout(SILENCE, lines.next()).await.map_err(|_| ApiError::Timeout)? {
        let Line { r#type, object } = serde_json::from_str(&line)?;
        if r#type == "ERROR" {
            return Err(kube::Error::Api(serde_json::from_str(object.get())?).into());
        }
        let object: Object = serde_json::from_str(object.get())?;
        position.resource_version.clone_from(&object.metadata.resource_version);
        report(Event::Heard);
        match r#type {
            "ADDED" | "MODIFIED" => report(Event::Put(object)),
            "DELETED" => report(Event::Deleted(object)),
            _ => {}
        }
    }
    if asked.elapsed() < TERM_TOLERANCE {
        return Err(ApiError::Transport(Arc::new(std::io::Error::other("the watch was closed at once"))));
    }
    Ok(asked.elapsed())
}

fn is_later(version: &str, other: &str) -> bool {
    matches!((version.parse::<u64>(), other.parse::<u64>()), (Ok(version), Ok(other)) if version > other)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::PODS;
    use crate::sources::kube::fake::{self, Answer};

    /// What is reported in `seconds`, a word for each event but `Heard`. The list takes a second, and has the pod `a`.
    async fn events(seconds: u64, watch: impl Fn(&str) -> Answer + Send + Sync + 'static) -> String {
        events_with(Listing::AfterEachBreak, seconds, watch).await
    }

    async fn events_with(
        listing: Listing,
        seconds: u64,
        watch: impl Fn(&str) -> Answer + Send + Sync + 'static,
    ) -> String {
        let list = json!({"metadata": {"resourceVersion": "5"}, "items": [{"metadata": {"name": "a"}}]});
        let api = fake::api(move |line, _| match line {
            _ if line.contains("watch=") => watch(line),
            _ => Answer::ok(list.clone()).after(u64::from(!line.ends_with("limit=1"))),
        });
        let mut words = Vec::new();
        let note = |event: Event| {
            words.push(match event {
                Event::Heard => return,
                Event::Listed(_) => "listed",
                Event::Whole => "whole",
                Event::Put(_) => "put",
                Event::Deleted(_) => "deleted",
                Event::Absent => "absent",
                Event::Broken(_) => "broken",
            })
        };
        let query = Query::whole(&PODS);
        timeout(Duration::from_secs(seconds), follow(&api, &query, listing, note)).await.unwrap_err();
        words.join(" ")
    }

    fn event(kind: &str, name: &str, version: &str) -> Answer {
        Answer::ok(json!({"type": kind, "object": {"metadata": {"name": name, "resourceVersion": version}}}))
    }

    #[tokio::test(start_paused = true)]
    async fn the_watch_does_not_wait_for_the_list_and_each_goes_on_from_the_last_event() {
        let kind = |line: &str| if line.contains("resourceVersion=6") { "DELETED" } else { "ADDED" };
        assert_eq!(events(15, move |line| event(kind(line), "b", "6").lasting(10)).await, "put listed whole deleted");
    }

    #[tokio::test(start_paused = true)]
    async fn the_list_does_not_bring_back_what_the_watch_has_deleted() {
        assert_eq!(events(5, |_| event("DELETED", "a", "6").lasting(10)).await, "deleted whole");
    }

    #[tokio::test(start_paused = true)]
    async fn a_watch_that_outstays_its_term_is_broken_and_listed_again() {
        assert_eq!(events(15, |_| event("BOOKMARK", "", "5").lasting(99)).await, "listed whole broken listed whole");
    }

    #[tokio::test(start_paused = true)]
    async fn a_watch_that_ends_early_goes_on_unless_its_version_is_from_the_future() {
        assert_eq!(events(6, |_| event("BOOKMARK", "", "5").lasting(4)).await, "listed whole");
        assert_eq!(events(6, |_| event("BOOKMARK", "", "9").lasting(4)).await, "listed whole broken listed whole");
    }

    #[tokio::test(start_paused = true)]
    async fn the_leader_lists_again_only_if_its_version_has_expired() {
        for (code, expected) in [(502, "listed whole deleted"), (410, "broken deleted listed whole")] {
            let start = Instant::now();
            let watch = move |_: &str| match start.elapsed().as_millis() {
                0 => Answer::status(code).after(u64::from(code == 502) * 2),
                _ => event("DELETED", "b", "5").lasting(10),
            };
            assert_eq!(events_with(Listing::OnceOnLeader(None), 5, watch).await, expected);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_replay_outruns_an_api_server_that_keeps_forgetting_and_goes_on_until_the_present() {
        let oldest = Mutex::new(100);
        let api = fake::api(move |line, _| {
            let asked = line.split('&').find_map(|pair| pair.strip_prefix("resourceVersion=")?.parse::<u64>().ok());
            *oldest.lock() += 5;
            match (asked, *oldest.lock()) {
                (None, _) => Answer::ok(json!({"metadata": {"resourceVersion": "999"}})),
                (Some(asked), oldest) if asked < oldest => {
                    let message = format!("too old resource version: {asked} ({oldest})");
                    Answer::ok(json!({"type": "ERROR", "object": {"code": 410, "message": message}}))
                }
                (Some(500), _) => event("DELETED", "a", "600").lasting(10),
                (Some(600), _) => event("DELETED", "c", "999").lasting(10),
                _ => event("DELETED", "b", "500").lasting(2),
            }
        });
        let (mut version, seen) = ("1".to_owned(), Mutex::new(0));
        let count = |event: Event| *seen.lock() += usize::from(matches!(event, Event::Deleted(_)));
        replay(&api, &Query::whole(&PODS), &mut version, count).await;
        assert_eq!((&*version, *seen.lock()), ("999", 3));
    }

    #[tokio::test(start_paused = true)]
    async fn a_list_that_is_slow_to_begin_is_waited_for() {
        let api = fake::api(|_, _| Answer::ok(json!({"metadata": {"resourceVersion": "1"}})).after(40));
        api.list(&Query::whole(&PODS), |_| Ok(())).await.unwrap();
    }

    #[tokio::test(start_paused = true)]
    async fn retry_after_is_obeyed() {
        assert_eq!(events(20, |_| Answer::status(429)).await, "broken broken broken");
    }

    #[tokio::test(start_paused = true)]
    async fn a_watch_that_keeps_failing_is_tried_ever_more_slowly() {
        assert_eq!(events(30, |_| Answer::status(410)).await.matches("broken").count(), 8);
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
            timeout(Duration::from_secs(200), follow(&api, &query, Listing::Never, note)).await.unwrap_err();
            assert_eq!(absent_after.map(|seconds| (60..80).contains(&seconds)), is_ever_absent.then_some(true));
        }
    }
}
