//! `usage --idle` over many heads. The proxy answers for them.

use std::time::Instant;

use serde_json::{Value, json};

use crate::Report;
use crate::testbed::objects::{Object, cluster, head, placed};
use crate::testbed::{api::Schemas, in_parallel, plane::Plane, process::raystamp, proxy::Fault};

const IDLE: &str = r#"{"driver": {"is_active": "INACTIVE"},
    "data": {"result": {"num_filtered": 0, "total": 0, "num_after_truncation": 0, "result": []}}}"#;

pub fn measure(report: &mut Report) {
    let plane = Plane::unshared(Schemas::Small, &[]);
    let container = json!({"name": "ray", "image": "ray", "resources": {"limits": {"nvidia.com/gpu": 1}}});
    in_parallel(500, 8, |number| {
        let name = format!("c{number}{}", if number % 10 == 0 { "-hung" } else { "" });
        let pod = placed(head(&plane.create(&cluster(&name)))).spec(json!({"containers": [container]}));
        plane.create(&pod.merged(json!({"metadata": {"name": name}})))
    });
    let proxy = plane.proxy();
    proxy.inject(|request| request.contains("-hung:"), Fault::Silence);
    proxy.inject_too(|request| request.contains("/proxy/"), Fault::Text(IDLE));
    let start = Instant::now();
    let said = raystamp(&["usage", "--idle", "-o", "json", "--kubeconfig", &plane.admin_through(&proxy)]).ok();
    report.target("usage --idle over 500 heads, of which 50 hang", start.elapsed().as_secs_f64(), "s", 60.0);
    let found: Value = serde_json::from_str(&said).unwrap();
    assert_eq!(["idle", "unknown"].map(|list| found[list].as_array().unwrap().len()), [450, 50]);
}
