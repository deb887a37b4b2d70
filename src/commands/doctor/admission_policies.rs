//! Checks the chart's ValidatingAdmissionPolicies, without which forced keys and the creator record are anyone's to edit.

use k8s_openapi::api::admissionregistration::v1::ValidatingAdmissionPolicyBinding;
use serde::de::IgnoredAny;

use super::problem::Problem;
use crate::commands::installation::Published;
use crate::model::{ADMISSION_POLICIES, ADMISSION_POLICY_BINDINGS, Mode};
use crate::sources::{ApiError, ApiServer};

/// The problems, and a warning if they can't be told.
pub async fn check(api: &ApiServer, settings: &Published) -> (Vec<Problem>, Option<String>) {
    let mut problems = Vec::new();
    for name in &settings.admission_policies {
        match fault(api, name, settings.mode).await {
            Ok(None) => {}
            Ok(Some(fault)) => {
                let detail = format!("the ValidatingAdmissionPolicy {name} {fault}; helm upgrade puts it back");
                problems.push(Problem::new("protection", detail));
            }
            Err(error) => {
                return (
                    problems,
                    Some(format!("the ValidatingAdmissionPolicies were not checked: {}", error.briefly())),
                );
            }
        }
    }
    (problems, None)
}

async fn fault(api: &ApiServer, name: &str, mode: Mode) -> Result<Option<&'static str>, ApiError> {
    if api.read::<IgnoredAny>(&ADMISSION_POLICIES, "", name).await?.is_none() {
        return Ok(Some("is missing"));
    }
    let binding: Option<ValidatingAdmissionPolicyBinding> = api.read(&ADMISSION_POLICY_BINDINGS, "", name).await?;
    let Some(spec) = binding.and_then(|binding| binding.spec) else { return Ok(Some("has no binding")) };
    let denies = spec.validation_actions.iter().flatten().any(|action| action == "Deny");
    Ok((mode == Mode::Enforce && !denies).then_some("has a binding that refuses nothing"))
}
