//! Finds the cluster the way kubectl does, with the pod's own account before `~/.kube/config`.

use std::path::Path;

use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};

#[derive(Debug, thiserror::Error)]
#[error(
    "cannot use {origin}: {}; pass a working file as --kubeconfig, and pick one of its contexts with --context", first_line(.source))]
pub struct ConnectError {
    origin: String,
    source: Box<dyn std::error::Error + Send + Sync>,
}

/// `impersonated` is a user and that user's groups.
pub async fn connect(
    kubeconfig: Option<&Path>,
    context: Option<&str>,
    impersonated: Option<(&str, &[String])>,
) -> Result<Client, ConnectError> {
    let from_env = std::env::var("KUBECONFIG").ok().filter(|paths| !paths.is_empty());
    let in_pod = std::env::var_os("KUBERNETES_SERVICE_HOST").is_some();
    let options = KubeConfigOptions { context: context.map(str::to_owned), ..KubeConfigOptions::default() };
    let load = async |file: Result<Kubeconfig, _>| Config::from_custom_kubeconfig(file?, &options).await;
    let (origin, config) = match (kubeconfig, from_env) {
        (Some(path), _) => {
            (format!("the kubeconfig {}", path.display()), load(Kubeconfig::read_from(path)).await.map_err(Box::from))
        }
        (None, Some(paths)) => (format!("KUBECONFIG={paths}"), load(Kubeconfig::read()).await.map_err(Box::from)),
        (None, None) if in_pod && context.is_none() => {
            ("the pod's service account".to_owned(), Config::incluster().map_err(Box::from))
        }
        (None, None) => ("~/.kube/config".to_owned(), load(Kubeconfig::read()).await.map_err(Box::from)),
    };
    let client = config.and_then(|mut config| {
        // kube's retries add up to minutes. Each caller has its own deadline or back-off.
        config.default_retry = false;
        if let Some((user, groups)) = impersonated {
            config.auth_info.impersonate = Some(user.to_owned());
            config.auth_info.impersonate_groups = Some(groups.to_vec());
        }
        Client::try_from(config).map_err(Box::from)
    });
    client.map_err(|source| ConnectError { origin, source })
}

/// A YAML error goes on to quote the file, which holds credentials.
fn first_line(error: &impl ToString) -> String {
    error.to_string().lines().next().unwrap_or_default().to_owned()
}
