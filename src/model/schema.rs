//! Strings with a syntax, as they appear in our CRD. The schema lets the API server refuse a bad
//! one; `syntax` has the same rules for objects from files.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::model::syntax;

const NAME: &str = "[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?";
const SUBDOMAIN: &str = "[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*";

fn key_pattern() -> String {
    format!("^({SUBDOMAIN}/)?{NAME}$")
}

/// A CEL rule for a map's keys, which a schema can't describe.
pub fn legal_keys() -> Value {
    json!([{"rule": format!("self.all(key, key.matches('{}'))", key_pattern()), "message": syntax::KEY_RULE}])
}

macro_rules! string {
    ($name:ident $(, $rule:meta)*) => {
        #[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize, JsonSchema)]
        #[serde(transparent)]
        #[schemars(inline $(, $rule)*)]
        pub struct $name(pub String);

        impl AsRef<str> for $name {
            fn as_ref(&self) -> &str {
                &self.0
            }
        }
    };
}

string!(Key, extend("pattern" = key_pattern(), "maxLength" = 317));
string!(Pattern, extend("pattern" = "^[-A-Za-z0-9_./*]+$", "maxLength" = 317));
string!(ValuePattern, extend("maxLength" = 1024));
string!(LabelValue, extend("pattern" = format!("^({NAME})?$"), "maxLength" = 63));
string!(AnnotationValue, extend("maxLength" = syntax::ANNOTATIONS_LIMIT));
string!(ObjectName, extend("pattern" = format!("^{SUBDOMAIN}$"), "maxLength" = 253));
