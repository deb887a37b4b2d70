//! How files are read.

use crate::{prelude::*, testbed::process::Finished};

const CLUSTER: &str = "apiVersion: ray.io/v1\nkind: RayCluster\nspec: {headGroupSpec: {}}\nmetadata:\n  name: a\n  annotations:\n    k: |\n      é\n      two\n";
const JSON: &str = r#"{"apiVersion":"ray.io/v1","kind":"RayCluster","spec":{"headGroupSpec":{}},"metadata":{"name":"a","annotations":{"k":"\u00e9\ntwo\n"}}}"#;

fn preview(bytes: &[u8]) -> Finished {
    let folder = tempfile::TempDir::new().unwrap();
    std::fs::write(folder.path().join("f.yaml"), bytes).unwrap();
    let mut command = std::process::Command::new(crate::testbed::process::RAYSTAMP);
    finish(command.args(["preview", "-f", "f.yaml", "-o", "json"]).current_dir(&folder))
}

/// Each object with the value that its head gets for the annotation `k`, or the error.
fn read(bytes: &[u8]) -> Result<Vec<String>, String> {
    let previewed = preview(bytes);
    if previewed.code != 0 {
        return Err(previewed.stderr.trim_start_matches("raystamp: ").to_owned());
    }
    let describe = |object: &Value| {
        let row = object["pods"][0]["keys"].as_array().unwrap().iter().find(|row| row["key"] == "k");
        let [namespace, name] = ["namespace", "name"].map(|field| object[field].as_str().unwrap());
        format!("{namespace}/{name} {:?}", row.and_then(|row| row["value"].as_str()))
    };
    let json: Value = serde_json::from_str(&previewed.stdout).unwrap();
    Ok(json["objects"].as_array().unwrap().iter().map(describe).collect())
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
        format!(
            "apiVersion: ray.io/v1\nkind: RayClusterList\nitems:\n- {}\n",
            JSON.replace(r#""apiVersion":"ray.io/v1","kind":"RayCluster","#, "")
        )
        .into_bytes(),
        JSON.into(),
        JSON.replace(",", ",\n\t").into_bytes(),
        format!("[{JSON}]").into_bytes(),
        format!("apiVersion: v1\nkind: List\nitems:\n- {JSON}\n").into_bytes(),
    ];
    for bytes in variants {
        assert_eq!(read(&bytes).unwrap(), [r#"default/a Some("é\ntwo\n")"#], "{}", String::from_utf8_lossy(&bytes));
    }

    assert_eq!(read(b"").unwrap().len(), 0);
    let escaped = JSON.replace("\\u00e9", "\\ud83d\\ude00\\/");
    assert_eq!(read(escaped.as_bytes()).unwrap(), [r#"default/a Some("😀/\ntwo\n")"#]);
}

#[test]
fn what_kubernetes_would_refuse_names_the_file_the_object_and_the_field() {
    let typed = |api_version: &str, kind: &str| format!("---\napiVersion: {api_version}\nkind: {kind}\n");
    let unnamed = |rest: &str| format!("the document at line 22: {rest}");
    let named = |rest: &str| format!("RayCluster a: metadata{rest}");
    for (entry, expected) in [
        (
            "    a.io/b: true\n".into(),
            named(r#".annotations["a.io/b"]: Kubernetes wants a string here; put the value in quotes"#),
        ),
        ("    b: yes\n".into(), named(".annotations.b: Kubernetes wants a string")),
        ("    b: 8080\n".into(), named(".annotations.b: Kubernetes wants a string")),
        ("    b c: x\n".into(), named(r#".annotations["b c"]: Kubernetes refuses this annotation"#)),
        ("  labels:\n    b: x y\n".into(), named(".labels.b: Kubernetes refuses this label: a label value is")),
        ("  label: {a: b}\n".into(), named(": there is no field label; write labels")),
        ("  namespace: Team A\n".into(), named(".namespace: use only lower-case")),
        ("  uid: 1\n".into(), named(".uid: invalid type: integer")),
        (typed("scheduling.volcano.sh/v1beta1", "queue"), unnamed("kind: Kubernetes knows no kind \"queue\"")),
        (typed("node.k8s.io/v1", "Runtimeclass"), unnamed("kind: Kubernetes knows no kind")),
        (typed("ray.io/v1", "Raycluster"), unnamed("kind: Kubernetes knows no kind \"Raycluster\"")),
        (typed("raystamp.io/v1alpha1", "RayPolicy"), unnamed("kind: Kubernetes knows no kind")),
        (typed("ray.io", "RayCluster"), unnamed("apiVersion: Kubernetes knows no apiVersion")),
        (typed("Ray.io/v1.", "RayCluster"), unnamed("apiVersion: Kubernetes knows no apiVersion")),
        ("---\nname: x\n".into(), unnamed("this is not a Kubernetes object")),
    ] {
        let error = read(format!("{CLUSTER}---\n---\n{CLUSTER}{entry}").as_bytes()).unwrap_err();
        assert!(error.starts_with(&format!("f.yaml: {expected}")), "{error}");
    }
}

#[test]
fn what_is_not_yaml_is_refused_with_the_cause() {
    for (bytes, expected) in [
        (&b"a: b\nc: \xe9\n"[..], "UTF-8"),
        (b"a: b\nc: 12e4567\n", "line 2"),
        (b"# joined with cat\n---\n\xef\xbb\xbfa: b\n", "BOM"),
    ] {
        let error = read(bytes).unwrap_err();
        assert!(error.starts_with("f.yaml: cannot read this as") && error.contains(expected), "{error}");
    }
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
fn the_last_of_a_repeated_key_wins() {
    assert_eq!(read(format!("{CLUSTER}    k: again\n").as_bytes()).unwrap(), [r#"default/a Some("again")"#]);
}

#[test]
fn what_is_nearly_a_ray_object_is_doubted() {
    let near =
        [("ray.io/v1", "ray.oi/v1"), ("RayCluster", "RayClusters")].map(|(right, wrong)| CLUSTER.replace(right, wrong));
    let doubts = preview([CLUSTER, &near[0], &near[1]].join("---\n").as_bytes()).stderr;
    assert_eq!(doubts.lines().count(), 2, "{doubts}");
    assert!(doubts.contains("f.yaml: RayCluster a: raystamp knows no RayCluster in the group ray.oi"), "{doubts}");
}
