//! Proves that the API server reaches the webhook, or names what most likely stops it.

mod service;

use serde_json::Value;

use crate::{
    decide::probe::{self, Echo},
    model::{
        keys,
        metadata::Object,
        registration::{Hook, Registration},
    },
    sources::{
        api::{Api, ApiError, Query},
        registration,
        resources::{NAMESPACES, PODS},
    },
};

#[derive(Debug)]
pub struct Problem {
    /// One word: port, firewall, bundle, selector, RBAC, and so on.
    pub area: &'static str,
    pub detail: String,
}

fn problem(area: &'static str, detail: impl Into<String>) -> Problem {
    Problem { area, detail: detail.into() }
}

/// `Err` means that the API server itself could not be asked.
pub async fn examine(
    api: &Api,
    configuration: Option<&str>,
    namespace: &str,
) -> Result<Result<Echo, Vec<Problem>>, ApiError> {
    let probed = match api.create::<Value>(&PODS, namespace, &probe::pod(), true).await {
        Ok(pod) => Ok(echo(&pod)),
        Err(ApiError::Refused { code, message }) if code != 401 => Err(message),
        Err(error) => return Err(error),
    };
    // Checked even after an echo: the API server may have used a connection from before the fault.
    let mut problems = match registration::find(api, configuration).await {
        Ok(Some(Registration { webhooks, .. })) if !webhooks.is_empty() => {
            hook_problems(api, &webhooks, namespace).await
        }
        Ok(_) => vec![problem(
            "registration",
            "raystamp has no MutatingWebhookConfiguration; install the chart, or name it with --webhook-configuration",
        )],
        Err(error) => vec![problem("RBAC", format!("this account cannot read the webhook configuration: {error}"))],
    };
    match probed {
        Ok(Some(echo)) => {
            problems.retain(|problem| !matches!(problem.area, "registration" | "RBAC"));
            problems.extend(echo.problem.as_deref().map(lookup_problem));
            if problems.is_empty() {
                return Ok(Ok(echo));
            }
        }
        Ok(None) if problems.is_empty() => {
            problems.push(problem("firewall", format!("the pod came back unstamped. {FIREWALL_HINT}")))
        }
        Ok(None) => {}
        Err(message) => problems.push(refusal_problem(&message)),
    }
    Ok(Err(problems))
}

const FIREWALL_HINT: &str = "A firewall or NetworkPolicy may keep the control plane from the pods' port; a private GKE cluster allows only 443 and 10250";

fn echo(pod: &Value) -> Option<Echo> {
    serde_json::from_str(pod.get("metadata")?.get("annotations")?.get(keys::PROBE)?.as_str()?).ok()
}

async fn hook_problems(api: &Api, hooks: &[Hook], namespace: &str) -> Vec<Problem> {
    let mut problems = Vec::new();
    if let Some(hook) = hooks.iter().find(|hook| hook.bundle().is_empty()) {
        problems.push(problem(
            "bundle",
            format!("{} has no caBundle; see raystamp's log, or that of whatever injects the CA", hook.name),
        ));
    }
    let Some(hook) = hooks.first() else { return problems };
    if let Ok(Some(json)) = api.get(&Query::metadata(&NAMESPACES), "", namespace).await
        && let Ok(object) = serde_json::from_str::<Object<'_>>(&json)
        && !hook.namespace_selector.matches(&object.metadata.labels)
    {
        let fix = "test in one that it selects (-n, or the chart's test.namespace)";
        problems.push(problem(
            "selector",
            format!("the webhook's namespaceSelector leaves out the namespace {namespace}; {fix}"),
        ));
    }
    problems.extend(service::problems(api, hook).await);
    problems
}

fn lookup_problem(cause: &str) -> Problem {
    let area = if cause.contains("403") { "RBAC" } else { "look-up" };
    problem(area, format!("the webhook was reached, but it {cause}"))
}

/// Under `failurePolicy: Fail` the API server says what went wrong, in Go's words.
fn refusal_problem(message: &str) -> Problem {
    let says = |words: &[&str]| words.iter().any(|word| message.contains(word));
    let detail = format!("the API server refused the dry-run pod: {message}");
    if !says(&["failed calling webhook"]) {
        problem(if says(&["cannot create resource"]) { "RBAC" } else { "admission" }, detail)
    } else if says(&["x509", "tls:", "root certificates"]) {
        problem("bundle", detail)
    } else if says(&["deadline exceeded", "imeout"]) {
        problem("firewall", format!("{detail}. {FIREWALL_HINT}"))
    } else if says(&["no endpoints"]) {
        problem("selector", detail)
    } else {
        problem("port", detail)
    }
}
