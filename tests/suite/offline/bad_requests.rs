use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    time::Duration,
};

use tempfile::TempDir;

use crate::{
    prelude::*,
    testbed::http::{Dialer, Tls},
};

fn start() -> (Server, TempDir) {
    Server::with_objects(&[cluster("c").annotation("a", "1")], &[])
}

fn assert_serving(server: &Server) {
    assert_eq!(server.mutate(&worker(&cluster("c"))).annotation_at("a"), Some("1"));
}

fn begin_upload(server: &Server, folder: &TempDir, framing: &str) -> Tls {
    let mut stream = Dialer::new(&folder.path().join("ca.crt")).dial(&server.address).unwrap();
    write!(stream, "POST /mutate HTTP/1.1\r\nhost: x\r\ncontent-type: application/json\r\n{framing}\r\n\r\n").unwrap();
    stream
}

fn status(stream: Tls) -> String {
    BufReader::new(stream).lines().next().unwrap().unwrap()
}

#[test]
fn what_is_not_a_review_gets_its_cause() {
    let (server, _folder) = start();
    let review = review_of(&plain_pod());
    let changed = |patch| review.clone().merged(patch).to_string();
    for (body, cause) in [
        ("{".to_owned(), "not valid JSON"),
        (format!("{review} x"), "not valid JSON"),
        (format!("{{\"a\":{}", "[".repeat(100_000)), "not valid JSON"),
        ("42".to_owned(), "not an AdmissionReview"),
        (plain_pod().to_string(), "not an AdmissionReview"),
        (changed(json!({"request": null})), "no request"),
        (changed(json!({"request": {"uid": null}})), "no request.uid"),
    ] {
        let answer = server.post("/mutate", "application/json", body.as_bytes());
        assert!(answer.code == 400 && answer.text.contains(cause), "{answer:?}");
    }
    let answer = server.post("/mutate", "text/plain", review.to_string().as_bytes());
    assert!(answer.code == 415 && answer.text.contains("application/json"));
    assert_eq!(server.post("/mutate", "Application/JSON; charset=utf-8", review.to_string().as_bytes()).code, 200);
    assert_eq!(server.post("/other", "application/json", b"{}").code, 404);
    assert_eq!(server.metric("rejected_requests_total", ""), 8.0);
    assert_serving(&server);
}

#[test]
fn a_body_past_8_mib_is_refused_unread_and_one_at_the_limit_is_served() {
    let (server, folder) = start();
    assert!(status(begin_upload(&server, &folder, "content-length: 8388609")).contains("413"));

    let mut body = review_of(&plain_pod()).to_string().into_bytes();
    body.resize(8 << 20, b' ');
    assert_eq!(server.post("/mutate", "application/json", &body).code, 200);
    for (tail, code) in [("\r\n0\r\n\r\n", "200"), ("\r\n1\r\n ", "413")] {
        let mut stream = begin_upload(&server, &folder, "transfer-encoding: chunked");
        stream.write_all(&[b"800000\r\n", &body[..], tail.as_bytes()].concat()).unwrap();
        assert!(status(stream).contains(code));
    }
}

#[test]
fn held_connections_cannot_lock_out_a_probe() {
    let (server, _folder) = start();
    let _held: Vec<_> = (0..100).map(|_| TcpStream::connect(&server.admin).unwrap()).collect();
    assert_eq!(server.admin("/healthz").code, 200);
    until("connections to be shed", || server.metric("rejected_requests_total", "too_many_connections") >= 36.0);
}

fn sized_cluster(groups: usize, keys: usize) -> Value {
    let annotations: Value = (0..keys).map(|n| (format!("k{n}"), json!(""))).collect();
    let groups: Value = (0..groups).map(|n| json!({"groupName": format!("g{n}")})).collect();
    cluster("huge").merged(json!({"metadata": {"annotations": annotations}, "spec": {"workerGroupSpecs": groups}}))
}

#[test]
fn size_is_no_way_round_require_and_traps_nothing() {
    let owners = policy("owners", json!({"groups": ["g1"], "annotations": {"require": ["owner"]}}));
    let (server, _folder) = Server::with_objects(&[owners], &[]);
    let small = sized_cluster(2, 1);
    let huge = sized_cluster(2000, 5000);
    let larger = sized_cluster(2001, 5000);
    let owned = small.clone().annotation("owner", "ml");
    for (before, after, allowed, words) in [
        (&Value::Null, &huge, false, "cannot be checked"),
        (&owned, &huge, false, "cannot be checked"),
        (&huge, &larger, false, "cannot be checked"),
        (&huge, &huge, true, "cannot be checked"),
        (&huge, &small, true, "requires the annotation owner"),
    ] {
        let operation = if before.is_null() { "CREATE" } else { "UPDATE" };
        let review = review_of(after).merged(json!({"request": {"operation": operation, "oldObject": before}}));
        let response = server.review("/validate", &review);
        let said = if allowed { &response["warnings"][0] } else { &response["status"]["message"] };
        assert!(response["allowed"] == allowed && said.as_str().unwrap().contains(words), "{response}");
    }
}

#[test]
fn a_large_object_needs_no_check_without_require() {
    let (server, _folder) = start();

    let response = server.review("/validate", &review_of(&sized_cluster(2000, 5000)));
    assert!(response["allowed"] == true && response.get("warnings").is_none(), "{response}");
}

#[test]
fn one_bad_object_does_not_flood_the_log() {
    let (server, _folder) = start();
    (0..100).for_each(|_| drop(server.mutate(&worker(&cluster("gone")))));
    let logged = server.daemon.log().matches("pod missed").count() as f64;
    assert!(logged < 100.0 && logged + server.metric("dropped_log_lines_total", "") == 100.0);
    assert_eq!(server.metric("missed_pods_total", ""), 100.0);
}

#[test]
fn a_template_that_is_full_of_annotations_is_no_way_out_of_a_policys_gang() {
    let (server, _folder) = Server::with_objects(&[policy("p", json!({"volcano": {"schedule": "Always"}}))], &[]);
    let full =
        cluster("c").spec(json!({"headGroupSpec": {"template": json!({}).annotation("a", &"x".repeat(262_100))}}));
    assert!(server.review("/validate", &review_of(&full))["status"]["message"].as_str().unwrap().contains("no room"));
}

mod slow {
    use super::*;

    #[test]
    fn stalled_clients_are_shed_and_others_are_served() {
        let (server, folder) = start();
        let mut silent_tcp = TcpStream::connect(&server.address).unwrap();
        let mut half_header = Dialer::new(&folder.path().join("ca.crt")).dial(&server.address).unwrap();
        half_header.write_all(b"POST /mutate HTTP/1.1\r\n").unwrap();
        let uploads: Vec<_> = (0..20).map(|_| begin_upload(&server, &folder, "content-length: 8388608")).collect();

        assert_serving(&server);
        let large = worker(&cluster("c")).annotation("large", &"x".repeat(200_000));
        assert_eq!(server.mutate(&large).annotation_at("a"), Some("1"));

        let statuses: Vec<_> = uploads.into_iter().map(status).collect();
        // They have sent no byte, so they hold no memory, and none is turned away for want of it.
        assert!(statuses.iter().all(|status| status.contains("408")), "{statuses:?}");
        for stream in [&mut silent_tcp, &mut half_header.sock] {
            stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
            stream.read_to_end(&mut Vec::new()).unwrap();
        }
    }
}
