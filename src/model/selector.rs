//! Label selectors. Kubernetes' own type ignores a misspelt field, which would select everything.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::schema::{Key, LabelValue, legal_keys};
use super::{Field, StringMap, StringMapExt};

const VALUES_RULE: &str = "In and NotIn need values; Exists and DoesNotExist take none";

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "a label selector")]
pub struct Selector {
    /// Labels that must all have these values.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 64, "x-kubernetes-validations" = legal_keys()))]
    match_labels: BTreeMap<String, LabelValue>,
    /// Requirements that must all hold.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    match_expressions: Vec<Expression>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a key, an operator and values")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
    "message": VALUES_RULE,
}]))]
struct Expression {
    /// The label.
    key: Key,
    /// In, NotIn, Exists or DoesNotExist.
    operator: Operator,
    /// For In and NotIn.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    values: Vec<LabelValue>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize, JsonSchema)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl Selector {
    pub fn is_empty(&self) -> bool {
        self.match_labels.is_empty() && self.match_expressions.is_empty()
    }

    /// One label that everything which it matches has.
    pub fn required_label(&self) -> Option<(&str, &str)> {
        self.match_labels.first_key_value().map(|(key, value)| (key.as_str(), value.0.as_str()))
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.match_labels
            .keys()
            .chain(self.match_expressions.iter().map(|expression| &expression.key.0))
            .map(String::as_str)
    }

    /// As a query's label selector has it, with a comma in front of each term.
    pub fn as_terms(&self) -> String {
        let term = |Expression { key: Key(key), operator, values }: &Expression| {
            let values = values.iter().map(AsRef::as_ref).collect::<Vec<_>>().join(",");
            match operator {
                Operator::In => format!(",{key} in ({values})"),
                Operator::NotIn => format!(",{key} notin ({values})"),
                Operator::Exists => format!(",{key}"),
                Operator::DoesNotExist => format!(",!{key}"),
            }
        };
        let equal = self.match_labels.iter().map(|(key, LabelValue(value))| format!(",{key}={value}"));
        equal.chain(self.match_expressions.iter().map(term)).collect()
    }

    pub fn matches(&self, labels: &StringMap) -> bool {
        self.match_labels.iter().all(|(key, value)| labels.value(key) == Some(&value.0))
            && self.match_expressions.iter().all(|Expression { key, operator, values }| {
                let value = labels.value(&key.0);
                let listed = values.iter().any(|other| Some(other.as_ref()) == value);
                match operator {
                    Operator::In => listed,
                    Operator::NotIn => !listed,
                    Operator::Exists => value.is_some(),
                    Operator::DoesNotExist => value.is_none(),
                }
            })
    }

    /// The rule that it breaks, if the API server would refuse it.
    pub fn broken_rule(&self) -> Option<&'static str> {
        let in_labels = self.match_labels.iter().find_map(|(key, value)| Field::Label.broken_rule(key, &value.0));
        in_labels.or_else(|| {
            self.match_expressions.iter().find_map(|Expression { key, operator, values }| {
                if matches!(operator, Operator::In | Operator::NotIn) == values.is_empty() {
                    return Some(VALUES_RULE);
                }
                values.iter().map(AsRef::as_ref).chain([""]).find_map(|value| Field::Label.broken_rule(&key.0, value))
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{super::string_map::string_map, *};

    #[test]
    fn each_operator_means_what_it_does_in_kubernetes() {
        let selector = |operator, values: &[&str]| -> Selector {
            serde_json::from_value(json!({"matchExpressions": [{"key": "k", "operator": operator, "values": values}]}))
                .unwrap()
        };
        let labels: [StringMap; 3] = [[("k", "a")], [("k", "b")], [("other", "a")]].map(string_map);
        for (operator, values, expected) in [
            ("In", &["a"][..], [true, false, false]),
            ("NotIn", &["a"], [false, true, true]),
            ("Exists", &[], [true, true, false]),
            ("DoesNotExist", &[], [false, false, true]),
        ] {
            let selector = selector(operator, values);
            assert_eq!(
                (labels.each_ref().map(|labels| selector.matches(labels)), selector.broken_rule()),
                (expected, None),
                "{operator}"
            );
        }
        assert!(selector("In", &[]).broken_rule().is_some() && selector("Exists", &["a"]).broken_rule().is_some());
    }
}
