//! Tells the switch of a sidecar injector by its shape, so that tools we don't know are covered too.

use super::table::SIDECAR;

/// Words that say nothing of what a key switches.
const FILLERS: [&str; 4] = ["enable", "enabled", "webhook", "auto"];
const INJECT: [&str; 3] = ["inject", "injection", "injector"];

/// Injectors and network plugins. They read their settings once, as a pod is created.
const DOMAINS: [&str; 8] = [
    "istio.io",
    "linkerd.io",
    "vault.hashicorp.com",
    "consul.hashicorp.com",
    "dapr.io",
    "kuma.io",
    "instrumentation.opentelemetry.io",
    "cni.cncf.io",
];

/// Whether a change to this key takes effect only in a new pod.
pub fn is_read_at_creation(key: &str) -> bool {
    is_switch(key) || crate::model::syntax::domains(key).any(|domain| DOMAINS.contains(&domain))
}

pub fn is_switch(key: &str) -> bool {
    let (domain, name) = key.split_once('/').unwrap_or(("", key));
    let name = words(name);
    let is_inject = |word: &String| INJECT.contains(&word.as_str());
    let names_injector = || words(domain).iter().any(|word| is_inject(word) || word == "sidecar");
    // In the middle of a name, as in agent-inject-secret-db, the word belongs to a setting.
    let has_shape = match name.as_slice() {
        [] => names_injector(),
        [only] if only == "request" => names_injector(),
        [only] => is_inject(only) || only == "sidecar",
        [first, .., last] => is_inject(first) || is_inject(last),
    };
    has_shape || SIDECAR.keys.contains(&key)
}

/// In lower case, split at punctuation and in camelCase.
fn words(text: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut follows_lower_case = false;
    for letter in text.chars() {
        if letter.is_ascii_uppercase() && follows_lower_case {
            spaced.push(' ');
        }
        spaced.push(if letter.is_ascii_alphanumeric() { letter.to_ascii_lowercase() } else { ' ' });
        follows_lower_case = letter.is_ascii_lowercase();
    }
    spaced.split_whitespace().filter(|word| !FILLERS.contains(word)).map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::is_switch;

    #[test]
    fn a_switch_is_known_by_its_shape() {
        for key in [
            "sidecar.istio.io/inject",
            "istio.io/rev",
            "linkerd.io/inject",
            "vault.hashicorp.com/agent-inject",
            "consul.hashicorp.com/connect-inject",
            "dapr.io/enabled",
            "kuma.io/sidecar-injection",
            "sidecar.opentelemetry.io/inject",
            "instrumentation.opentelemetry.io/inject-go",
            "sidecar.jaegertracing.io/inject",
            "appmesh.k8s.aws/sidecarInjectorWebhook",
            "injector.tumblr.com/request",
            "sidecar.example.com/enabled",
            "example.com/enable-sidecar",
            "example.com/injection-enabled",
            "istio-injection",
        ] {
            assert!(is_switch(key), "{key}");
        }
    }

    #[test]
    fn an_injectors_settings_and_other_tools_switches_are_not() {
        for key in [
            "vault.hashicorp.com/agent-inject-secret-db",
            "vault.hashicorp.com/role",
            "sidecar.istio.io/proxyCPU",
            "config.alpha.linkerd.io/proxy-enable-native-sidecar",
            "example.com/enabled",
            "example.com/request",
            "example.com/reinjected",
        ] {
            assert!(!is_switch(key), "{key}");
        }
    }
}
