//! Finds the rule, if any, that holds a key back from pods: the `table` is indexed once, by key, prefix and domain.

pub mod injectors;
pub mod table;

use std::{collections::HashMap, sync::LazyLock};

use self::table::{Class, PARENT_LABEL, RULES, Rule, SIDECAR};
use crate::model::{Field, Role, Settings};

#[derive(Default)]
struct RuleIndex {
    keys: HashMap<&'static str, &'static Rule>,
    domains: HashMap<&'static str, &'static Rule>,
    prefixes: Vec<(&'static str, &'static Rule)>,
    parts: Vec<(&'static str, &'static Rule)>,
}

static INDEX: LazyLock<RuleIndex> = LazyLock::new(|| {
    let mut index = RuleIndex::default();
    for rule in RULES {
        for pattern in rule.keys {
            if let Some(domain) = pattern.strip_suffix("/*") {
                index.domains.insert(domain, rule);
            } else if pattern.starts_with('*') {
                index.parts.push((pattern.trim_matches('*'), rule));
            } else if let Some(prefix) = pattern.strip_suffix('*') {
                index.prefixes.push((prefix, rule));
            } else {
                index.keys.insert(pattern, rule);
            }
        }
    }
    index
});

/// The table's rule, or the one for the labels that this installation finds parents by.
pub fn installed(settings: &Settings, field: Field, key: &str) -> Option<&'static Rule> {
    let mut labels = settings.cluster_labels().chain(settings.declarations().flat_map(|kind| kind.identity_labels()));
    let finds_parents = field == Field::Label && labels.any(|label| label == key);
    if finds_parents { Some(&PARENT_LABEL) } else { rule(field, key) }
}

/// The strictest rule for a key, and of those the most specific.
pub fn rule(field: Field, key: &str) -> Option<&'static Rule> {
    let index = &*INDEX;
    let applies = |rule: &&'static Rule| field == Field::Label || !rule.labels_only;
    let by_key = index.keys.get(key).copied().filter(applies);
    let by_prefix =
        index.prefixes.iter().find(|(prefix, _)| key.starts_with(prefix)).map(|(_, rule)| *rule).filter(applies);
    let by_domain =
        crate::model::syntax::domains(key).find_map(|domain| index.domains.get(domain).copied().filter(applies));
    let by_part = index.parts.iter().find(|(part, _)| key.contains(part)).map(|(_, rule)| *rule);
    let found = [by_key, by_prefix, by_domain, by_part].into_iter().flatten();
    found.min_by_key(|rule| (!rule.is_snapshot, rule.class != Class::Never))
}

pub fn is_snapshot(key: &str) -> bool {
    rule(Field::Annotation, key).is_some_and(|rule| rule.is_snapshot)
}

/// The rule for a value that would give a sidecar to a pod which has to end. `setting` looks up another annotation.
pub fn sidecar<'a>(
    role: Role,
    key: &str,
    value: &str,
    setting: impl Fn(&str) -> Option<&'a str>,
) -> Option<&'static Rule> {
    let is_on = |value: &str| {
        !["", "false", "f", "no", "n", "off", "0", "disabled"].iter().any(|off| value.eq_ignore_ascii_case(off))
    };
    // Vault then adds only an init container.
    let is_init_only =
        || key.starts_with("vault.") && setting("vault.hashicorp.com/agent-pre-populate-only").is_some_and(is_on);
    (!role.is_node() && is_on(value) && injectors::is_switch(key) && !is_init_only()).then_some(&SIDECAR)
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
    fn a_time_to_live_is_held_back_whichever_tool_reads_it_and_never_weakens_a_stricter_row() {
        for key in ["janitor/ttl", "janitor/expires", "example.com/ttl-seconds", "mayfly.cloud.namecheap.com/expire"] {
            assert_eq!(class(Field::Annotation, key), Some(Class::ByName), "{key}");
        }
        assert_eq!(class(Field::Annotation, "example.com/cache-ttl"), None);
        assert_eq!(class(Field::Annotation, "ray.io/ttl"), Some(Class::Never));
        assert!(is_snapshot("ray.io/last-applied"));
    }

    /// The chart's admission policy must know which keys a pattern with `*` doesn't reach.
    #[test]
    fn the_charts_regular_expressions_are_generated_from_the_table() {
        let mut file =
            String::from("# Generated from src/decide/keys/held_back/table.rs: UPDATE_GENERATED=1 cargo test --lib\n");
        for field in Field::BOTH {
            let rules = RULES.iter().filter(|rule| field == Field::Label || !rule.labels_only);
            let expression = |pattern: &&str| {
                let escaped = pattern.replace('.', "[.]").replace('*', ".*");
                if pattern.ends_with("/*") { format!("([^/]*[.])?{escaped}") } else { escaped }
            };
            let choices: Vec<_> = rules.flat_map(|rule| rule.keys).map(expression).collect();
            file += &format!("{}: '^({})$'\n", field.plural(), choices.join("|"));
        }
        assert_current("charts/raystamp/files/held-back.yaml", &file);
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
             <!-- Generated from src/decide/keys/held_back/table.rs: UPDATE_GENERATED=1 cargo test --lib -->\n\n\
             raystamp copies a parent's annotations to its pods, but some keys would do harm there. It holds back the keys on this page.\n\
             It never removes one that the pod's own template has.\n\n\
             A row applies to both labels and annotations, unless it says otherwise. The tables use two kinds of pattern:\n\n\
             - `ray.io/*` covers that domain and its subdomains. It matches `ray.io/x` and `odh.ray.io/x`, but not `notray.io/x`.\n\
             - `*text*` matches every key that contains that text.\n",
        );
        for (class, heading) in [
            (Class::Never, "## Never\n\nNo policy can write these."),
            (
                Class::ByName,
                "## By name\n\nA policy that names the exact key writes it. No pattern with `*` reaches it.",
            ),
        ] {
            page += &format!("\n{heading}\n\n| Keys | Why |\n|---|---|\n");
            for row in RULES.iter().chain([&SIDECAR]).filter(|row| row.class == class) {
                let keys: Vec<_> = row.keys.iter().map(|key| format!("`{key}`")).collect();
                let scope = if row.labels_only {
                    "as labels: "
                } else if *row == SIDECAR {
                    "on submitter and cleanup pods, with a value that turns it on: any injector's switch, such as a name that \
                     starts or ends with `inject`, `injection` or `injector`, and "
                } else {
                    ""
                };
                page += &format!("| {scope}{} | {} |\n", keys.join(", "), row.reason);
            }
        }
        assert_current("docs/held-back-keys.md", &page);
    }
}
