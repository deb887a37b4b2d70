//! Checks a declaration, and makes a parent kind of it. A preset is a declaration that ships with raystamp.

use std::{collections::BTreeMap, sync::LazyLock};

use serde::{Deserialize, Deserializer, Serializer};

use super::{Declaration, Field, JOBS, ParentKind, Resource, StringMapExt, syntax};

const PRESETS: &str = include_str!("presets.yaml");

impl Declaration {
    /// The first field that is wrong, with the rule that it breaks.
    fn fault(&self) -> Option<(&'static str, &'static str)> {
        let (group, version) = self.api_version.split_once('/').unwrap_or_default();
        let is_word = |text: &str| !text.is_empty() && text.bytes().all(|c| c.is_ascii_alphanumeric());
        if !syntax::is_object_name(group) || !is_word(version) {
            return Some(("apiVersion", "write the group and the version, such as example.com/v1"));
        }
        if !is_word(&self.kind) || !self.kind.starts_with(|c: char| c.is_ascii_uppercase()) {
            return Some(("kind", "write it as in a manifest, such as Training"));
        }
        if ParentKind::of(group, &self.kind).is_some() || JOBS.group_and_kind() == (group, &self.kind) {
            return Some(("kind", "raystamp has rules of its own for this kind"));
        }
        if !syntax::is_object_name(&self.resource) || self.resource.contains('.') {
            return Some(("resource", "write the plural in lower case and without its group, such as trainings"));
        }
        let is_faulty = |label: &Option<String>| label.as_ref().is_some_and(|key| !syntax::is_label_key(key));
        let of_heads = self.head_labels.pairs().find_map(|(key, value)| Field::Label.broken_rule(key, value));
        let rules = [
            ("podLabel", is_faulty(&self.pod_label).then_some(syntax::KEY_RULE)),
            ("groupLabel", is_faulty(&self.group_label).then_some(syntax::KEY_RULE)),
            ("headLabels", of_heads),
            ("podSelector", self.pod_selector.broken_rule()),
            (
                "podSelector",
                (self.pod_label.is_none() && !self.pod_selector.is_empty()).then_some("it needs a podLabel"),
            ),
        ];
        rules.into_iter().find_map(|(field, rule)| Some((field, rule?)))
    }

    /// A process has a few of these for its whole life, so their memory is never freed.
    fn into_kind(self) -> Result<ParentKind, String> {
        if let Some((field, rule)) = self.fault() {
            return Err(format!("{field}: {rule}"));
        }
        let declaration: &'static Self = Box::leak(Box::new(self));
        let (group, version) = declaration.api_version.split_once('/').unwrap_or_default();
        let name = format!("{}.{group}", declaration.resource).leak();
        let resource = Box::leak(Box::new(Resource::namespaced(&declaration.kind, name, vec![version].leak())));
        Ok(ParentKind { resource, has_records: true, child: None, declaration: Some(declaration) })
    }
}

pub fn presets() -> impl Iterator<Item = ParentKind> {
    static KINDS: LazyLock<Vec<ParentKind>> = LazyLock::new(|| {
        let all: BTreeMap<String, Declaration> = serde_saphyr::from_str(PRESETS).unwrap_or_default();
        all.into_iter().filter_map(|(name, preset)| Declaration { name, ..preset }.into_kind().ok()).collect()
    });
    KINDS.iter().copied()
}

/// The labels that a preset selects by, which its operator puts on each pod.
pub fn preset_labels<'a>(kind: ParentKind) -> impl Iterator<Item = (&'a str, &'a str)> {
    let preset = presets().find(|preset| preset.resource.name == kind.resource.name);
    preset.and_then(|preset| preset.declaration?.pod_selector.required_label()).into_iter()
}

/// For a flag's value: a preset's name, or a declaration in JSON.
pub fn parent_kind(text: &str) -> Result<ParentKind, String> {
    if text.trim_start().starts_with('{') {
        let declaration: Declaration = serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(text))
            .map_err(|error| error.to_string())?;
        return declaration.into_kind();
    }
    presets().find(|kind| kind.declared_name() == Some(text)).ok_or_else(|| {
        let names: Vec<&str> = presets().filter_map(ParentKind::declared_name).collect();
        format!("give a declaration in JSON, or one of {}", names.join(", "))
    })
}

/// The kinds that are turned on, as the chart publishes them.
pub fn serialize<S: Serializer>(kinds: &[ParentKind], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(kinds.iter().filter_map(|kind| kind.declaration))
}

pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<ParentKind>, D::Error> {
    let declarations = Vec::<Declaration>::deserialize(deserializer)?.into_iter();
    declarations.map(|declaration| declaration.into_kind().map_err(serde::de::Error::custom)).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::generated::assert_current;

    #[test]
    fn all_presets_are_sound_and_the_chart_has_them() {
        assert_eq!(presets().count(), PRESETS.matches("\n  resource: ").count());
        assert_current("charts/raystamp/files/presets.yaml", PRESETS);
    }

    #[test]
    fn a_faulty_declaration_names_its_field() {
        for (field, value) in [
            ("apiVersion", json!("v1")),
            ("kind", json!("training")),
            ("resource", json!("trainings.example.com")),
            ("resource", json!(null)),
            ("podLabel", json!("a b")),
            ("podLable", json!("a")),
            ("headLabels", json!({"a": 0})),
            ("podSelector", json!({"app": "ray"})),
            ("podSelector", json!({"matchLabels": {"app": "ray"}})),
        ] {
            let mut declaration = json!({"apiVersion": "example.com/v1", "kind": "Training", "resource": "trainings"});
            json_patch::merge(&mut declaration, &json!({field: value}));
            let error = parent_kind(&declaration.to_string()).unwrap_err();
            assert!(error.contains(field), "{field}: {error}");
        }
    }
}
