//! Finds the rule, if any, that holds a key back from pods.

mod table;

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

pub use table::PARENT_LABEL;
use table::RULES;

use crate::model::metadata::Field;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// No policy can write it.
    Never,
    /// Only a policy that names the exact key can write it.
    ByName,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Rule {
    pub class: Class,
    /// `example.com/*` is that domain and its subdomains, `text*` is a prefix, and anything else
    /// is one key.
    pub keys: &'static [&'static str],
    pub labels_only: bool,
    /// Whether a person who puts this on a Ray object plainly wants it on the pods.
    pub meant_for_pods: bool,
    pub reason: &'static str,
}

#[derive(Default)]
struct Index {
    keys: FxHashMap<&'static str, &'static Rule>,
    domains: FxHashMap<&'static str, &'static Rule>,
    prefixes: Vec<(&'static str, &'static Rule)>,
}

static INDEX: LazyLock<Index> = LazyLock::new(|| {
    let mut index = Index::default();
    for rule in RULES {
        for pattern in rule.keys {
            if let Some(domain) = pattern.strip_suffix("/*") {
                index.domains.insert(domain, rule);
            } else if let Some(prefix) = pattern.strip_suffix('*') {
                index.prefixes.push((prefix, rule));
            } else {
                index.keys.insert(pattern, rule);
            }
        }
    }
    index
});

/// The most specific rule for a key.
pub fn rule(field: Field, key: &str) -> Option<&'static Rule> {
    let index = &*INDEX;
    let applies = |rule: &&'static Rule| field == Field::Label || !rule.labels_only;
    let by_key = index.keys.get(key).copied().filter(applies);
    let by_prefix = || {
        let found = index
            .prefixes
            .iter()
            .find(|(prefix, _)| prefix.as_bytes().first() == key.as_bytes().first() && key.starts_with(prefix));
        found.map(|(_, rule)| *rule).filter(applies)
    };
    let by_domain = || domains(key).find_map(|domain| index.domains.get(domain).copied().filter(applies));
    by_key.or_else(by_prefix).or_else(by_domain)
}

/// A key's domain, then each domain above that.
pub fn domains(key: &str) -> impl Iterator<Item = &str> {
    // For text this short, a plain scan beats split_once's set-up.
    let find = |text: &str, wanted: u8| text.bytes().position(|c| c == wanted);
    let domain = find(key, b'/').and_then(|end| key.get(..end));
    std::iter::successors(domain, move |domain| domain.get(find(domain, b'.')? + 1..))
}

pub fn is_never(field: Field, key: &str) -> bool {
    rule(field, key).is_some_and(|rule| rule.class == Class::Never)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::generated::assert_current;

    fn class(field: Field, key: &str) -> Option<Class> {
        rule(field, key).map(|rule| rule.class)
    }

    #[test]
    fn a_domain_covers_its_subdomains_and_nothing_else() {
        assert_eq!(class(Field::Annotation, "ray.io/x"), Some(Class::Never));
        assert_eq!(class(Field::Annotation, "odh.ray.io/x"), Some(Class::Never));
        for key in ["notray.io/x", "ray.io.example.com/x", "ray.io", "example.com/ray.io"] {
            assert_eq!(class(Field::Annotation, key), None, "{key}");
        }
    }

    #[test]
    fn the_head_services_selector_is_never_a_label_but_may_be_an_annotation() {
        assert_eq!(class(Field::Label, "app.kubernetes.io/name"), Some(Class::Never));
        assert_eq!(class(Field::Annotation, "app.kubernetes.io/name"), Some(Class::ByName));
    }

    #[test]
    fn the_keys_that_people_want_copied_are_ordinary() {
        for key in [
            "sidecar.istio.io/inject",
            "job-name",
            "linkerd.io/inject",
            "vault.hashicorp.com/agent-inject",
            "prometheus.io/scrape",
            "cluster-autoscaler.kubernetes.io/safe-to-evict",
            "karpenter.sh/do-not-disrupt",
        ] {
            assert_eq!(class(Field::Annotation, key), None, "{key}");
        }
    }

    #[test]
    fn no_row_hides_another() {
        for row in RULES {
            for pattern in row.keys {
                assert_eq!(rule(Field::Label, &pattern.replace('*', "x")), Some(row), "{pattern}");
            }
        }
    }

    #[test]
    fn the_doc_page_is_generated_from_the_table() {
        let mut page = String::from(
            "# Held-back keys\n\n\
             <!-- Generated from src/decide/protected/table.rs: UPDATE_GENERATED=1 cargo test --lib -->\n\n\
             raystamp copies every annotation of a pod's parents except these. `example.com/*` covers that domain and its\n\
             subdomains, so `ray.io/*` covers `odh.ray.io/x` and not `notray.io/x`. A row holds for labels and annotations\n\
             alike unless it says otherwise. A key that the pod's own template has is never removed.\n",
        );
        for (class, heading) in [
            (Class::Never, "## Never\n\nNo policy can write these."),
            (
                Class::ByName,
                "## By name\n\nA policy that names the exact key writes it. No pattern with `*` reaches it.",
            ),
        ] {
            page += &format!("\n{heading}\n\n| Keys | Why |\n|---|---|\n");
            for row in RULES.iter().filter(|row| row.class == class) {
                let keys: Vec<_> = row.keys.iter().map(|key| format!("`{key}`")).collect();
                let scope = if row.labels_only { "as labels: " } else { "" };
                page += &format!("| {scope}{} | {} |\n", keys.join(", "), row.reason);
            }
        }
        assert_current("docs/held-back-keys.md", &page);
    }
}
