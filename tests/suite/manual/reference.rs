//! The reference that is written by hand. These tests compare names and numbers, so the words around them may change.

use std::{collections::BTreeSet, fs};

use super::{blocks, code_spans, pages, prose, read};
use crate::{
    prelude::*,
    testbed::{files_in, read_yaml},
};

/// What the first column has in backticks, in the table where it has `member`.
fn first_column(page: &str, member: &str) -> BTreeSet<String> {
    let names = |table: &str| -> BTreeSet<String> {
        let cells = table.lines().skip(1).filter_map(|row| row.strip_prefix('|')?.split('|').next());
        cells.flat_map(code_spans).map(|name| name.trim_start_matches("raystamp_").to_owned()).collect()
    };
    let found = read(page).split("\n\n").map(names).find(|names| names.contains(member));
    found.unwrap_or_else(|| panic!("{page} has no table with {member}"))
}

#[track_caller]
fn assert_same(documented: &BTreeSet<String>, real: &BTreeSet<String>) {
    let [missing, unknown] = [real - documented, documented - real];
    assert!(missing.is_empty() && unknown.is_empty(), "not documented: {missing:?}; only documented: {unknown:?}");
}

#[test]
fn the_table_of_metrics_matches_the_registry() {
    let documented = first_column("docs/server.md", "reviews_total");
    // /metrics leaves out a family that has no series yet. In the source, each name comes just before its help text.
    let source = read("src/sources/health/metrics.rs");
    let literals: Vec<&str> = source.split('"').skip(1).step_by(2).collect();
    let registered = literals.windows(2).filter(|pair| pair[1].contains(' ')).map(|pair| pair[0].to_owned());
    let families = documented.iter().map(|name| name.trim_end_matches("_total").to_owned());
    assert_same(&families.collect(), &registered.collect());

    let (server, _folder) = Server::with_objects(&[cluster("c")], &[]);
    server.mutate(&worker(&cluster("c")));
    let text = server.admin("/metrics").text;
    let types: Vec<_> =
        text.lines().filter_map(|line| line.strip_prefix("# TYPE raystamp_")?.split_once(' ')).collect();
    assert!(types.contains(&("reviews", "counter")), "{text}");
    for (family, kind) in types {
        let name = if kind == "counter" { format!("{family}_total") } else { family.to_owned() };
        assert!(documented.contains(&name), "{name} is not documented");
    }
}

#[test]
fn the_table_of_key_states_matches_the_code() {
    let source = read("src/decide/keys/state.rs");
    let body = source.split_once("pub enum KeyState {").unwrap().1.split_once('}').unwrap().0;
    let variants = body.lines().filter_map(|line| line.trim().strip_suffix(',')).map(str::to_lowercase);
    let documented = first_column("docs/commands.md", "own_value");
    assert_same(&documented.iter().map(|state| state.replace('_', "")).collect(), &variants.collect());
}

#[test]
fn the_table_of_recipes_matches_the_folder() {
    let files = files_in(&root().join("examples/policies"));
    let names = files.iter().map(|file| file.file_name().unwrap().to_string_lossy().into_owned());
    assert_same(&first_column("docs/policies.md", "chargeback.yaml"), &names.collect());
}

/// Calls `visit` with the dotted path and the schema of each field below `schema`.
fn walk(schema: &Value, path: &str, visit: &mut impl FnMut(&str, &Value)) {
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let (path, field) = (format!("{path}.{name}"), field.get("items").unwrap_or(field));
        visit(&path, field);
        walk(field, &path, visit);
    }
}

/// The dotted path of each key below `value`.
fn paths(value: &Value, path: &str) -> BTreeSet<String> {
    let in_items = value.as_array().into_iter().flatten().flat_map(|item| paths(item, path));
    let in_fields = value.as_object().into_iter().flatten().flat_map(|(name, field)| {
        let path = format!("{path}.{name}");
        paths(field, &path).into_iter().chain([path])
    });
    in_items.chain(in_fields).collect()
}

#[test]
fn the_policy_reference_shows_every_field_and_choice_in_a_valid_policy() {
    let page = read("docs/policies.md");
    let example = blocks(&page, "yaml")[0];
    let shown = paths(&serde_saphyr::from_str::<Value>(example).unwrap()["spec"], "");
    let words: BTreeSet<&str> = page.split(|c: char| !c.is_alphanumeric()).collect();
    let crd = &read_yaml(&root().join("charts/raystamp/files/raypodpolicies.yaml"))[0];
    let mut missing = Vec::new();
    walk(&crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"], "", &mut |path, field| {
        // Selectors are Kubernetes' own, and the example shows one of each pair of twins.
        let twin = path.replace(".labels.", ".annotations.").replace(".kai.", ".volcano.");
        let is_in_selector = path.contains("Selector.");
        let choices = field["enum"].as_array().into_iter().flatten().filter_map(Value::as_str);
        if !is_in_selector {
            missing.extend(choices.filter(|choice| !words.contains(choice)).map(|choice| format!("{path}: {choice}")));
            missing.extend((!shown.contains(&twin)).then_some(twin));
        }
    });
    assert!(missing.is_empty(), "{missing:?}");

    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, format!("{example}---\n{}", cluster("c"))).unwrap();
    raystamp(&["preview", "-f", file.path().to_str().unwrap()]).ok();
}

#[test]
fn values_yaml_shows_every_value_that_the_schema_takes() {
    let values = &read_yaml(&root().join("charts/raystamp/values.yaml"))[0];
    let schema: Value = serde_json::from_str(&read("charts/raystamp/values.schema.json")).unwrap();
    let mut missing = Vec::new();
    walk(&schema, "", &mut |path, _| {
        let pointer = path.replace('.', "/");
        let parent = values.pointer(pointer.rsplit_once('/').unwrap().0);
        // Helm adds `global`. Kubernetes defines the fields of `resources`, and of what is empty by default.
        let is_ours = parent.is_some_and(|parent| *parent != json!({})) && !path.starts_with(".resources.");
        if is_ours && path != ".global" && values.pointer(&pointer).is_none() {
            missing.push(path.to_owned());
        }
    });
    assert!(missing.is_empty(), "{missing:?}");
}

fn flags_in(text: &str) -> BTreeSet<&str> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
    words.filter(|word| word.strip_prefix("--").is_some_and(|name| name.starts_with(char::is_alphabetic))).collect()
}

#[test]
fn each_flag_that_a_page_names_is_in_the_help() {
    let overview = raystamp(&["--help"]).ok();
    let listed = overview.split_once("Commands:\n").unwrap().1.lines().take_while(|line| !line.is_empty());
    let names = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let helps: Vec<(&str, String)> = names
        .filter(|name| !["", "help"].contains(name))
        .map(|name| (name, raystamp(&[name, "--help"]).ok()))
        .collect();
    let every_help: String = helps.iter().map(|(_, help)| help.as_str()).collect();

    let (mut checked, mut unknown) = (0, Vec::new());
    for file in pages() {
        let page = fs::read_to_string(&file).unwrap();
        let prose = prose(&page);
        // On other pages, a flag that stands alone may be another program's.
        let is_reference = ["commands.md", "server.md", "tls.md"].iter().any(|name| file.ends_with(name));
        let lines = ["sh", "console"].into_iter().flat_map(|language| blocks(&page, language)).flat_map(str::lines);
        for code in code_spans(&prose).chain(lines).flat_map(|code| code.split(['|', '&', ';', '#'])) {
            let call = ["raystamp ", "cargo run -- "].iter().find_map(|start| Some(code.split_once(start)?.1));
            let call = call.unwrap_or(code);
            let of_command = helps.iter().find(|(name, _)| call.split(' ').next() == Some(name)).map(|(_, help)| help);
            let Some(help) = of_command.or((is_reference && code.starts_with("--")).then_some(&every_help)) else {
                continue;
            };
            checked += flags_in(call).len();
            unknown
                .extend((&flags_in(call) - &flags_in(help)).iter().map(|flag| format!("{}: {flag}", file.display())));
        }
    }
    assert!(unknown.is_empty() && checked >= 20, "of {checked} flags: {unknown:#?}");
}

/// Each limit that docs/server.md states: its file under src, its constant, and the unit that the page uses.
const LIMITS: &[(&str, &str, &str)] = &[
    ("services/webhook/body.rs", "LIMIT", "MiB"),
    ("services/webhook/body.rs", "SMALL", "KiB"),
    ("services/webhook/body.rs", "REQUEST_MEMORY", "MiB"),
    ("services/webhook/policies.rs", "POLICY_LIMIT", ""),
    ("services/controllers/sync.rs", "WRITES_PER_SECOND", ""),
    ("services/controllers/status_events/watchlist.rs", "NAMESPACE_LIMIT", ""),
    ("sources/inventory/pod_traits.rs", "SETTINGS_BYTES", "KiB"),
    ("sources/kube/events.rs", "WARNING_LIMIT", ""),
    ("sources/kube/shares.rs", "THROTTLED_LIMIT", ""),
    ("sources/kube/shares.rs", "WAITING_LIMIT", ""),
    ("sources/manifests/documents.rs", "SIZE_LIMIT_MIB", "MiB"),
    ("sources/manifests/documents.rs", "NESTING_LIMIT", ""),
    ("sources/manifests/documents.rs", "ALIAS_LIMIT", ""),
    ("sources/manifests/documents.rs", "VALUE_LIMIT", ""),
    ("model/ray_spec.rs", "GROUP_LIMIT", ""),
    ("decide/admission/validation.rs", "WORK_LIMIT", ""),
    ("decide/admission/audit_mode.rs", "AUDIT_LIMIT", ""),
    ("admit/ray_object.rs", "REPORT_LIMIT_MIB", "MiB"),
    ("cli/logging.rs", "WARNINGS_PER_MINUTE", ""),
    ("cli/logging.rs", "NOTES_PER_MINUTE", ""),
    ("cli/serve.rs", "WEBHOOK_CONNECTIONS", ""),
];

/// The value of a constant that is a product, such as `8 * MIB` or `Duration::from_secs(10)`. It is private, so it is
/// read from the source.
fn constant(file: &str, name: &str) -> u64 {
    let source = read(&format!("src/{file}"));
    let (_, rest) = source.split_once(&format!(" {name}: ")).unwrap_or_else(|| panic!("{file} has no {name}"));
    let expression = rest.split(['=', ';']).nth(1).unwrap().rsplit('(').next().unwrap().trim_end_matches(')');
    let product = expression.replace("<< 20", "* MIB").replace("MIB", "1048576").replace(['_', ' '], "");
    let number = |factor: &str| factor.parse::<u64>().unwrap_or_else(|_| panic!("{name} is not a product"));
    product.split('*').map(number).product::<u64>() << if name.ends_with("_MIB") { 20 } else { 0 }
}

#[test]
fn each_limit_is_stated_with_the_value_of_its_constant() {
    let page = read("docs/server.md").replace(',', "").replace(" seconds", " s");
    let section = page.split_once("\n## Limits\n").unwrap().1.split("\n## ").next().unwrap();
    let rows = section.lines().filter(|line| line.starts_with('|'));
    let words: Vec<&str> =
        rows.flat_map(str::split_whitespace).map(|word| word.trim_matches(['.', ';', ':'])).collect();
    let unit_of = |word| ["KiB", "MiB", "s"].into_iter().find(|unit| *unit == word).unwrap_or("");
    let mut stated: Vec<(u64, &str)> =
        words.windows(2).filter_map(|pair| Some((pair[0].parse().ok()?, unit_of(pair[1])))).collect();

    // Each constant uses up one figure, so that two limits of one size can't hide behind each other.
    let mut missing = Vec::new();
    for &(file, name, unit) in LIMITS {
        let scale = match unit {
            "KiB" => 1 << 10,
            "MiB" => 1 << 20,
            _ => 1,
        };
        let value = constant(file, name);
        match stated.iter().position(|figure| (figure.0 * scale, figure.1) == (value, unit)) {
            Some(index) => drop(stated.swap_remove(index)),
            None => missing.push(format!("{name} in {file} is {} {unit}", value / scale)),
        }
    }
    assert!(missing.is_empty(), "{missing:#?}");
}
