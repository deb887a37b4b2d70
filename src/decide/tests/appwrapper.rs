use super::*;
use crate::model::syntax;

fn label_under(api_version: &str, name: &str) -> Option<String> {
    let job = object("ray.io/v1", "RayJob", "j").owned_by(&object(api_version, "AppWrapper", name));
    stamp(&[cluster(json!({})).owned_by(&job), job], &worker()).label("raystamp.io/appwrapper").map(String::from)
}

#[test]
fn only_a_real_appwrapper_counts() {
    assert_eq!(label_under("workload.codeflare.dev/v1beta2", "w").as_deref(), Some("w"));
    assert_eq!(label_under("mcad.ibm.com/v1beta1", "w").as_deref(), Some("w"));
    assert_eq!(label_under("example.com/v1", "w"), None);
}

#[test]
fn a_long_name_is_cut_and_given_a_stable_hash() {
    let label = |name: String| label_under("mcad.ibm.com/v1beta1", &name).unwrap();
    assert_eq!(label("a".repeat(64)), format!("{}-ffe054fe7a", "a".repeat(52)));
    assert_ne!(label("a".repeat(64)), label("a".repeat(65)));
    for name in ["-é ".repeat(40), "é".into()] {
        assert!(syntax::is_label_value(&label(name)));
    }
}
