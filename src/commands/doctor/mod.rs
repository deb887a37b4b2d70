//! Proves that the API server reaches the webhook, by a dry-run pod that the webhook answers on. It then follows the
//! registration and its `service` to the replicas, and names what most likely stops the calls.

mod admission_policies;
mod problem;
mod service;
mod versions;

use serde_json::Value;

use self::problem::Problem;
use super::installation::Published;
use crate::decide::{Echo, admission::probe};
use crate::model::{Hook, NAMESPACES, Object, PODS, names};
use crate::sources::{ApiError, ApiServer, Query, kube::registration};

/// `Err` means that the API server itself could not be asked.
pub async fn examine(
    api: &ApiServer,
    configuration: Option<&str>,
    namespace: &str,
) -> Result<Result<Echo, Vec<Problem>>, ApiError> {
    let probed = try_pods(api, namespace).await?;
    let registration = registration::find(api, configuration).await;
    let hooks = registration.iter().flatten().next().map_or(&[][..], |registration| &registration.webhooks);
    // Checked even after an echo: the API server may have used a connection from before the fault.
    let mut problems = hook_problems(api, hooks, namespace).await;
    let unseen = match (&registration, configuration) {
        _ if !hooks.is_empty() => None,
        (Err(error), _) => {
            Some(Problem::new("RBAC", format!("this account cannot read the webhook configuration: {error}")))
        }
        (Ok(_), Some(name)) => {
            problems.push(Problem::new("registration", format!("there is no MutatingWebhookConfiguration {name}")));
            None
        }
        (Ok(_), None) => Some(Problem::new(
            "registration",
            "raystamp has no MutatingWebhookConfiguration; install the chart, or name it with --webhook-configuration",
        )),
    };
    match probed {
        // An answer is proof enough that it is registered.
        Ok(Some(mut echo)) => {
            if let Some(Ok(settings)) = registration.iter().flatten().next().map(Published::of) {
                let (faults, unchecked) = admission_policies::check(api, &settings).await;
                problems.extend(faults);
                echo.warnings.extend(unchecked);
            }
            echo.warnings.extend(versions::too_old(api).await);
            problems.extend(echo.missing_rights.iter().map(|detail| Problem::new("RBAC", detail)));
            if let Some(cause) = &echo.problem {
                let area = if echo.is_forbidden { "RBAC" } else { "look-up" };
                problems.push(Problem::new(area, format!("the webhook was reached, but it {cause}")));
            }
            return Ok(if problems.is_empty() { Ok(echo) } else { Err(problems) });
        }
        Ok(None) if problems.is_empty() && (registration.is_err() || !hooks.is_empty()) => {
            problems.push(unstamped(hooks.first()))
        }
        Ok(None) => {}
        Err(message) => problems.push(refusal_problem(&message)),
    }
    problems.extend(unseen);
    Ok(Err(problems))
}

/// The webhook's answer, if it gave one, or else why the API server refused the pod.
async fn try_pods(api: &ApiServer, namespace: &str) -> Result<Result<Option<Echo>, String>, ApiError> {
    let mut refusal = None;
    for pod in probe::pods() {
        match api.create::<Value>(&PODS, namespace, &pod, true).await {
            Ok(pod) => return Ok(Ok(echo(&pod))),
            Err(ApiError::Refused { code: 403, message, .. }) => refusal = refusal.or(Some(message)),
            Err(ApiError::Refused { code, message, .. }) if code != 401 => return Ok(Err(message)),
            Err(error) => return Err(error),
        }
    }
    Ok(Err(refusal.unwrap_or_default()))
}

/// When nothing that could be checked is wrong.
fn unstamped(hook: Option<&Hook>) -> Problem {
    let (area, cause) = match hook.map(|hook| &hook.client_config.url) {
        None => ("unknown", "To learn why, run this as someone who can read the webhook configuration".to_owned()),
        Some(Some(url)) => ("url", format!("See that raystamp listens at {url}, and that the API server can reach it")),
        Some(None) => ("firewall", FIREWALL_HINT.to_owned()),
    };
    Problem::new(area, format!("the pod came back unstamped. {cause}"))
}

const FIREWALL_HINT: &str = "A firewall or NetworkPolicy may keep the control plane from the pods' port; a private GKE cluster allows only 443 and 10250";

fn echo(pod: &Value) -> Option<Echo> {
    serde_json::from_str(pod.get("metadata")?.get("annotations")?.get(names::PROBE)?.as_str()?).ok()
}

async fn hook_problems(api: &ApiServer, hooks: &[Hook], namespace: &str) -> Vec<Problem> {
    let mut problems = Vec::new();
    if let Some(hook) = hooks.iter().find(|hook| hook.bundle().is_empty()) {
        problems.push(Problem::new(
            "bundle",
            format!("{} has no caBundle; see raystamp's log, or that of whatever injects the CA", hook.name),
        ));
    }
    let Some(hook) = hooks.first() else { return problems };
    if let Ok(Some(json)) = api.get(&Query::metadata(&NAMESPACES), "", namespace).await
        && let Ok(object) = serde_json::from_str::<Object>(&json)
        && !hook.namespace_selector.matches(&object.metadata.labels)
    {
        let fix = "test in one that it selects (-n, or the chart's test.namespace)";
        problems.push(Problem::new(
            "selector",
            format!("the webhook's namespaceSelector leaves out the namespace {namespace}; {fix}"),
        ));
    }
    problems.extend(service::problems(api, hook).await);
    problems
}

/// Under `failurePolicy: Fail` the API server says what went wrong, in Go's words.
fn refusal_problem(message: &str) -> Problem {
    let says = |words: &[&str]| words.iter().any(|word| message.contains(word));
    let detail = format!("the API server refused the dry-run pod: {message}");
    if !says(&["failed calling webhook"]) {
        Problem::new(if says(&["cannot create resource"]) { "RBAC" } else { "admission" }, detail)
    } else if says(&["raystamp answers only", "raystamp cannot tell"]) {
        Problem::new("caller", detail)
    } else if says(&["certificate is valid for"]) && says(&[".internal"]) {
        Problem::new(
            "port",
            format!("{detail}. The kubelet answers on 10250, as on EKS Fargate; set the chart's port to 9443"),
        )
    } else if says(&["x509", "tls:", "root certificates"]) {
        Problem::new("bundle", detail)
    } else if says(&["deadline exceeded", "imeout"]) {
        Problem::new("firewall", format!("{detail}. {FIREWALL_HINT}"))
    } else if says(&["no endpoints"]) {
        Problem::new("selector", detail)
    } else {
        Problem::new("port", detail)
    }
}
