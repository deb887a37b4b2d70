use super::{checks::doubts, *};
use crate::model::string_map::StringMapExt;

const CLUSTER: &str =
    "apiVersion: ray.io/v1\nkind: RayCluster\nmetadata:\n  name: a\n  annotations:\n    k: |\n      é\n      two\n";
const JSON: &str =
    r#"{"apiVersion":"ray.io/v1","kind":"RayCluster","metadata":{"name":"a","annotations":{"k":"\u00e9\ntwo\n"}}}"#;

fn read(bytes: &[u8]) -> Result<Vec<String>, String> {
    let describe = |manifest: &Manifest| {
        let metadata = manifest.object()?.metadata;
        Ok(format!("{}/{} {:?}", metadata.namespace, metadata.name, metadata.annotations.value("k")))
    };
    let described: Result<_, ManifestError> =
        parse("f.yaml", bytes, "default").and_then(|all| all.iter().map(describe).collect());
    described.map_err(|error| error.to_string())
}

#[test]
fn every_ordinary_way_of_saving_reads_the_same() {
    let utf16 =
        |encode: fn(u16) -> [u8; 2]| format!("\u{feff}{CLUSTER}").encode_utf16().flat_map(encode).collect::<Vec<u8>>();
    let anchored =
        CLUSTER.replace("metadata:", "x: &base {name: a}\nmetadata:").replace("  name: a\n", "  <<: *base\n");
    let variants = [
        CLUSTER.into(),
        CLUSTER.replace('\n', "\r\n").into_bytes(),
        format!("\u{feff}{CLUSTER}").into_bytes(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        format!("---\n# only a comment\n---\n{CLUSTER}---\n").into_bytes(),
        anchored.into_bytes(),
        format!("\u{feff}# first file\n---\n\u{feff}{CLUSTER}").into_bytes(),
        format!(
            "apiVersion: ray.io/v1\nkind: RayClusterList\nitems:\n- {}\n",
            JSON.replace(r#""apiVersion":"ray.io/v1","kind":"RayCluster","#, "")
        )
        .into_bytes(),
        JSON.into(),
        format!("[{JSON}]").into_bytes(),
        format!("apiVersion: v1\nkind: List\nitems:\n- {JSON}\n").into_bytes(),
    ];
    for bytes in variants {
        assert_eq!(read(&bytes).unwrap(), [r#"default/a Some("é\ntwo\n")"#], "{}", String::from_utf8_lossy(&bytes));
    }
    assert_eq!(read(format!("{JSON}\n{JSON}").as_bytes()).unwrap().len(), 2);
    assert_eq!(read(b"").unwrap().len(), 0);
}

#[test]
fn what_kubernetes_would_refuse_names_the_line_and_the_fix() {
    for (entry, expected) in [
        (
            "    a.io/b: true\n",
            r#"f.yaml:19: metadata.annotations["a.io/b"] is a boolean, and Kubernetes wants a string there; put it in quotes"#,
        ),
        ("    b: yes\n", "f.yaml:19: metadata.annotations.b is a boolean"),
        ("    b: 8080\n", "f.yaml:19: metadata.annotations.b is a number"),
        ("    b c: x\n", "f.yaml:19: Kubernetes refuses the annotation \"b c\""),
        ("  labels:\n    b: x y\n", "f.yaml:20: Kubernetes refuses the label \"b\": a label value is"),
        (
            "---\napiVersion: scheduling.volcano.sh/v1beta1\nkind: queue\n",
            "f.yaml:21: Kubernetes knows no kind \"queue\"",
        ),
        ("---\napiVersion: node.k8s.io/v1\nkind: Runtimeclass\n", "f.yaml:21: Kubernetes knows no kind"),
        ("    b: 12e4567\n", "f.yaml:19: this looks like a number"),
        ("  label: {a: b}\n", "f.yaml:19: metadata has no field label; write labels"),
        ("---\napiVersion: ray.io\nkind: RayCluster\n", "f.yaml:20: Kubernetes knows no apiVersion"),
        ("  namespace: Team A\n", "f.yaml:19: a namespace has only lower-case"),
        ("---\napiVersion: ray.io/v1\nkind: Raycluster\n", "f.yaml:21: Kubernetes knows no kind \"Raycluster\""),
        ("---\napiVersion: Ray.io/v1.\nkind: RayCluster\n", "f.yaml:20: Kubernetes knows no apiVersion"),
        ("---\napiVersion: raystamp.io/v1alpha1\nkind: RayPolicy\n", "f.yaml:21: Kubernetes knows no kind"),
        ("---\nname: x\n", "f.yaml:20: this is not a Kubernetes object"),
    ] {
        let error = read(format!("{CLUSTER}---\n---\n{CLUSTER}{entry}").as_bytes()).unwrap_err();
        assert!(error.starts_with(expected), "{error}");
    }
    let error = read(format!("{JSON}\n\n{}", JSON.replace("\"a\"", "1")).as_bytes()).unwrap_err();
    assert!(error.starts_with("f.yaml:3: metadata.name is a number"), "{error}");
    assert!(read(b"a: b\nc: \xe9\n").unwrap_err().starts_with("f.yaml:2: this is not UTF-8"));
}

#[test]
fn each_limit_is_named() {
    let deep = format!("a: {}{}", "[".repeat(200), "]".repeat(200));
    assert!(read(deep.as_bytes()).unwrap_err().contains("limit of 64 levels"));
    let deep_json = format!("{}{}", "[".repeat(65), "]".repeat(65));
    assert!(read(deep_json.as_bytes()).unwrap_err().contains("limit of 64 levels"));
    let aliases = format!("a: &a x\nb: [{}]", "*a,".repeat(10_001));
    assert!(read(aliases.as_bytes()).unwrap_err().contains("limit of 10000 YAML aliases"));
    let bomb: String = (1..12).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9))).collect();
    let error = read(format!("a0: &a0 x\n{bomb}").as_bytes()).unwrap_err();
    assert!(error.contains("limit"), "{error}");
}

#[test]
fn the_last_of_a_repeated_key_wins_with_a_warning_if_the_kind_is_read() {
    let other = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: m, labels: {a: b, a: c}}\n";
    let text = format!("{other}---\n{CLUSTER}    k: again\n");
    assert_eq!(read(text.as_bytes()).unwrap(), ["default/m None", r#"default/a Some("again")"#]);
    let doubts = doubts(&parse("f.yaml", text.as_bytes(), "default").unwrap());
    let doubts: Vec<_> = doubts.iter().map(ToString::to_string).collect();
    assert_eq!(doubts, [r#"f.yaml:13: the key "k" is given twice; the last one wins, as with kubectl"#]);
}

#[test]
fn what_is_nearly_a_ray_object_is_doubted() {
    let near =
        [("ray.io/v1", "ray.oi/v1"), ("RayCluster", "RayClusters")].map(|(right, wrong)| CLUSTER.replace(right, wrong));
    let manifests = parse("f.yaml", [CLUSTER, &near[0], &near[1]].join("---\n").as_bytes(), "default").unwrap();
    let doubts: Vec<_> = doubts(&manifests).iter().map(ToString::to_string).collect();
    assert!(
        doubts.len() == 2 && doubts[0].starts_with("f.yaml:10: raystamp knows no RayCluster in the group ray.oi"),
        "{doubts:?}"
    );
}
