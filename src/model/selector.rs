//! Label selectors, over `Pairs`.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use super::pairs::Pairs;

#[derive(Clone, Debug, Default)]
pub struct Selector(Vec<Requirement>);

#[derive(Clone, Debug)]
struct Requirement {
    key: String,
    /// `None` asks only whether the key exists.
    values: Option<Vec<String>>,
    negated: bool,
}

impl Selector {
    pub fn new(selector: &LabelSelector) -> Result<Self, String> {
        let labels = selector.match_labels.iter().flatten().map(|(key, value)| {
            Ok(Requirement { key: key.clone(), values: Some(vec![value.clone()]), negated: false })
        });
        let expressions = selector.match_expressions.iter().flatten().map(|expression| {
            let (key, operator) = (expression.key.clone(), expression.operator.as_str());
            let values = expression.values.clone().filter(|values| !values.is_empty());
            match (operator, &values) {
                ("In", Some(_)) | ("Exists", None) => Ok(Requirement { key, values, negated: false }),
                ("NotIn", Some(_)) | ("DoesNotExist", None) => Ok(Requirement { key, values, negated: true }),
                _ => Err(format!(
                    "the expression on {key:?} needs In or NotIn with values, or Exists or DoesNotExist without"
                )),
            }
        });
        labels.chain(expressions).collect::<Result<_, _>>().map(Self)
    }

    pub fn matches(&self, labels: &Pairs<'_>) -> bool {
        self.0.iter().all(|Requirement { key, values, negated }| {
            let listed = |value: &str| values.as_ref().is_none_or(|values| values.iter().any(|other| other == value));
            labels.get(key).is_some_and(listed) != *negated
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_operator_means_what_it_does_in_kubernetes() {
        let selector = |operator, values: &[&str]| {
            let expression = json!({"matchExpressions": [{"key": "k", "operator": operator, "values": values}]});
            Selector::new(&serde_json::from_value(expression).unwrap())
        };
        let labels: [Pairs; 3] = [[("k", "a")], [("k", "b")], [("other", "a")]].map(Pairs::from_iter);
        for (operator, values, expected) in [
            ("In", &["a"][..], [true, false, false]),
            ("NotIn", &["a"], [false, true, true]),
            ("Exists", &[], [true, true, false]),
            ("DoesNotExist", &[], [false, false, true]),
        ] {
            let selector = selector(operator, values).unwrap();
            assert_eq!(labels.each_ref().map(|labels| selector.matches(labels)), expected, "{operator}");
        }
        assert!(selector("In", &[]).is_err() && selector("Exists", &["a"]).is_err() && selector("Is", &["a"]).is_err());
    }
}
