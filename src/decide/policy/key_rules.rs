//! What a policy says of labels, or of annotations, checked and ready to apply.

use super::Faults;
use crate::decide::keys::held_back::{self, table::Class};
use crate::model::schema::{Key, Pattern, ValuePattern};
use crate::model::{AllowedValues, DeriveRule, Fact, Field, Globs, KeyRules, Origin, syntax};

#[derive(Debug, Default)]
pub struct Rules {
    pub copy: Vec<KeyCopy>,
    pub facts: Vec<(String, Fact)>,
    pub exclude: Globs,
    pub set: Vec<(String, String)>,
    pub default: Vec<(String, String)>,
    pub require: Vec<String>,
    pub allow: Vec<(String, Globs)>,
}

/// A `copy` rule, or a `derive` rule that reads another key.
#[derive(Debug)]
pub struct KeyCopy {
    pub keys: Globs,
    /// The key to read, for a `derive` rule.
    pub original: Option<(Field, String)>,
    pub from: Origin,
    pub overwrite: bool,
    pub exclusive: bool,
}

impl Rules {
    /// Whether one of these rules names the key as one to put on pods.
    pub fn gives(&self, key: &str) -> bool {
        self.copy.iter().any(|copy| copy.keys.names(key))
            || self.facts.iter().any(|(given, _)| given == key)
            || self.set.iter().chain(&self.default).any(|(given, _)| given == key)
    }

    pub fn compile<V: AsRef<str>>(field: Field, rules: Option<KeyRules<V>>, faults: &mut Faults) -> Self {
        let mut compiled = Self::default();
        let Some(rules) = rules else { return compiled };
        let map = field.plural();
        for (index, rule) in rules.copy.into_iter().flatten().enumerate() {
            let path = [map, "copy", &index.to_string(), "keys"];
            if rule.keys.is_empty() {
                faults.add(&path, "the list is empty; name a key, or remove the rule");
            }
            let is_usable = |key: &&String| key.contains('*') || faults.keep(&path, writable(field, key, "")).is_some();
            let keys: Vec<_> = rule.keys.iter().map(|key| &key.0).filter(is_usable).cloned().map(Pattern).collect();
            compiled.copy.push(KeyCopy {
                keys: faults.globs(&path, &keys),
                original: None,
                from: rule.from,
                overwrite: rule.overwrite,
                exclusive: rule.exclusive == Some(true),
            });
        }
        for (index, rule) in rules.derive.into_iter().flatten().enumerate() {
            faults.keep(&[map, "derive", &index.to_string()], compiled.add_derived(field, rule));
        }
        compiled.exclude = faults.globs(&[map, "exclude"], &rules.exclude.unwrap_or_default());
        for (verb, given, list) in
            [("set", rules.set, &mut compiled.set), ("default", rules.default, &mut compiled.default)]
        {
            for (key, value) in given.into_iter().flatten() {
                let checked = faults.keep(&[map, verb, &key], writable(field, &key, value.as_ref()));
                list.extend(checked.map(|()| (key, value.as_ref().to_owned())));
            }
        }
        for Key(key) in rules.require.into_iter().flatten() {
            compiled.require.extend(faults.keep(&[map, "require"], legal(field, &key, "")).map(|()| key));
        }
        for (key, AllowedValues(values)) in rules.allow.into_iter().flatten() {
            let checked = faults.keep(&[map, "allow", &key], check_allowed(field, &key, &values));
            compiled.allow.extend(checked.map(|()| (key, values.into_iter().map(|value| value.0).collect())));
        }
        compiled
    }

    fn add_derived(&mut self, field: Field, rule: DeriveRule) -> Result<(), String> {
        let Key(key) = rule.key;
        writable(field, &key, "")?;
        let (original_field, Key(original)) = match (rule.fact, rule.annotation, rule.label) {
            (Some(_), None, None) if rule.from.is_some() => return Err("a fact has no source; remove from".to_owned()),
            (Some(fact), None, None) => {
                self.facts.push((key, fact));
                return Ok(());
            }
            (None, Some(annotation), None) => (Field::Annotation, annotation),
            (None, None, Some(label)) => (Field::Label, label),
            _ => return Err("give exactly one of fact, annotation and label".to_owned()),
        };
        legal(original_field, &original, "")?;
        if held_back::is_snapshot(&original) {
            return Err(format!(
                "{original} is a snapshot of the whole object, which can hold secrets; read another key"
            ));
        }
        self.copy.push(KeyCopy {
            keys: Globs::from_iter([key]),
            original: Some((original_field, original)),
            from: rule.from.unwrap_or_default(),
            overwrite: rule.overwrite == Some(true),
            exclusive: rule.exclusive == Some(true),
        });
        Ok(())
    }
}

fn legal(field: Field, key: &str, value: &str) -> Result<(), String> {
    field.broken_rule(key, value).map_or(Ok(()), |rule| Err(format!("{key:?}: {rule}")))
}

fn writable(field: Field, key: &str, value: &str) -> Result<(), String> {
    legal(field, key, value)?;
    let never = held_back::rule(field, key).filter(|rule| rule.class == Class::Never);
    never.map_or(Ok(()), |rule| Err(format!("no policy can write {key}: {}; remove it", rule.reason)))
}

fn check_allowed(field: Field, key: &str, values: &[ValuePattern]) -> Result<(), String> {
    legal(field, key, "")?;
    if values.is_empty() {
        return Err("the list is empty; give the values that are allowed".to_owned());
    }
    let is_impossible =
        |value: &&ValuePattern| field == Field::Label && !syntax::is_label_value(&value.0.replace('*', "x"));
    let impossible = values.iter().find(is_impossible);
    impossible.map_or(Ok(()), |value| Err(format!("no label can match {:?}: {}", value.0, syntax::LABEL_VALUE_RULE)))
}
