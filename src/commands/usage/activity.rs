//! Asks a head's dashboard whether its cluster has any work. Only a whole and well-formed "no" counts.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;
use tokio::time::timeout;

use crate::model::SECRETS;
use crate::sources::{ApiError, ApiServer};

const TIME_LIMIT: Duration = Duration::from_secs(10);
const DRIVERS: &str = "api/component_activities";
/// A job's supervisor and Serve's controller are actors too.
const ACTORS: &str = "api/v0/actors?limit=100&filter_keys=state&filter_predicates=%21%3D&filter_values=DEAD";
/// Ray Data leaves these behind.
const LEFT_BEHIND: [&str; 4] =
    ["_StatsActor", "AutoscalingRequester", "_AutoscalingCoordinatorActor", "ActorLocationTracker"];
const NONSENSE: &str = "its head's answer is not one of Ray's";

pub struct Head<'a> {
    pub namespace: &'a str,
    pub pod: &'a str,
    pub port: u16,
    /// The Secret with the cluster's own token, if it has one.
    pub secret: Option<&'a str>,
}

pub enum Activity {
    Busy,
    /// With the end of its last job, if it has had one.
    Idle(Option<Timestamp>),
}

#[derive(Deserialize)]
struct Component {
    is_active: String,
    last_activity_at: Option<f64>,
}

#[derive(Deserialize)]
struct Actors {
    /// Before the limit.
    num_filtered: usize,
    total: usize,
    num_after_truncation: usize,
    partial_failure_warning: Option<String>,
    result: Vec<Actor>,
}

#[derive(Deserialize)]
struct Actor {
    class_name: String,
}

/// An error says why it can't be told. It never quotes the head, which has seen the token.
pub async fn ask(api: &ApiServer, head: Head<'_>) -> Result<Activity, String> {
    timeout(TIME_LIMIT, ask_patiently(api, head))
        .await
        .unwrap_or_else(|_| Err("its head did not answer in time".to_owned()))
}

async fn ask_patiently(api: &ApiServer, head: Head<'_>) -> Result<Activity, String> {
    let token = match head.secret {
        Some(name) => Some(token_in(api, head.namespace, name).await?),
        None => None,
    };
    let get = async |path: &str| -> Result<Value, String> {
        let answer = api.ask_pod(head.namespace, head.pod, head.port, path, token.as_deref()).await;
        serde_json::from_str(&answer.map_err(|error| describe(&error))?).map_err(|_| NONSENSE.to_owned())
    };
    let driver =
        get(DRIVERS).await?.get("driver").and_then(|driver| Component::deserialize(driver).ok()).ok_or(NONSENSE)?;
    match &*driver.is_active {
        "ACTIVE" => return Ok(Activity::Busy),
        "INACTIVE" => {}
        _ => return Err("its head cannot tell whether a job runs".to_owned()),
    }
    let actors =
        get(ACTORS).await?.pointer("/data/result").and_then(|page| Actors::deserialize(page).ok()).ok_or(NONSENSE)?;
    if actors.num_filtered > actors.result.len()
        || actors.result.iter().any(|actor| !LEFT_BEHIND.contains(&&*actor.class_name))
    {
        return Ok(Activity::Busy);
    }
    if actors.num_after_truncation < actors.total || actors.partial_failure_warning.is_some_and(|said| !said.is_empty())
    {
        return Err("its head listed only some of its actors".to_owned());
    }
    Ok(Activity::Idle(driver.last_activity_at.and_then(|seconds| Timestamp::from_second(seconds as i64).ok())))
}

fn describe(error: &ApiError) -> String {
    match error {
        ApiError::Refused { code: 403, .. } => {
            "its head could not be asked (403): that needs the right to get pods/proxy, and its token".to_owned()
        }
        ApiError::Refused { code, .. } => format!("its head could not be asked ({code})"),
        ApiError::NotServed => NONSENSE.to_owned(),
        other => format!("its head could not be asked: {other}"),
    }
}

async fn token_in(api: &ApiServer, namespace: &str, name: &str) -> Result<String, String> {
    let secret: Option<Value> = api
        .read(&SECRETS, namespace, name)
        .await
        .map_err(|error| format!("its token could not be read: {}", error.briefly()))?;
    let decode =
        || String::from_utf8(BASE64_STANDARD.decode(secret?.pointer("/data/auth_token")?.as_str()?).ok()?).ok();
    decode().ok_or_else(|| format!("there is no auth_token in the Secret {name}"))
}
