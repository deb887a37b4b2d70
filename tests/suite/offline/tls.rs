use std::{fs, os::unix::fs::symlink, path::Path, process::Command};

use tempfile::TempDir;
use ureq::tls::{Certificate, ClientCert, PrivateKey};

use crate::{
    prelude::*,
    testbed::{http::Client, process::make_certs},
};

fn serve(certs: &Path, flags: &[&str]) -> Server {
    Server::start(certs, &[&["--objects", root().join("examples").to_str().unwrap()], flags].concat())
}

fn answers(server: &Server, ca_folder: &Path, identity: Option<ClientCert>) -> bool {
    let url = format!("https://{}/", server.address);
    Client::new(&ca_folder.join("ca.crt"), identity).send("GET", &url, &[], b"").code == 404
}

#[test]
fn every_key_format_loads_and_a_chain_is_sent_whole() {
    let folder = TempDir::new().unwrap();
    make_certs(folder.path(), &[]);
    let sh = |script: &str| finish(Command::new("sh").current_dir(&folder).args(["-ec", script])).ok();
    sh("openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=root -keyout ca.key -out ca.crt
        echo basicConstraints=critical,CA:TRUE > middle.ext; echo subjectAltName=IP:127.0.0.1 > leaf.ext
        openssl req -newkey rsa:2048 -nodes -subj /CN=middle -keyout middle.key |
          openssl x509 -req -CA ca.crt -CAkey ca.key -set_serial 1 -extfile middle.ext -out middle.crt");
    for (label, generate) in [
        ("RSA PRIVATE", "openssl rsa -traditional -in middle.key"),
        ("EC PRIVATE", "openssl ecparam -name prime256v1 -genkey"),
        ("PRIVATE", "openssl genpkey -algorithm ed25519"),
    ] {
        sh(&format!("{generate} > tls.key; grep -q 'BEGIN {label} KEY' tls.key
            openssl req -new -key tls.key -subj /CN=leaf |
              openssl x509 -req -CA middle.crt -CAkey middle.key -set_serial 2 -extfile leaf.ext | cat - middle.crt > tls.crt"));
        assert!(answers(&serve(folder.path(), &[]), folder.path(), None), "{label}");
    }
}

#[test]
fn a_swapped_pair_is_served_and_a_broken_one_is_not() {
    let folder = TempDir::new().unwrap();
    let at = |name: &str| folder.path().join(name);
    // As the kubelet updates a mounted Secret.
    let swap = |name| symlink(name, at("next")).and_then(|()| fs::rename(at("next"), at("data"))).unwrap();
    for name in ["first", "second", "broken"] {
        make_certs(&at(name), &[]);
    }
    fs::copy(at("first/tls.key"), at("broken/tls.key")).unwrap();
    swap("first");
    let server = serve(&at("data"), &[]);
    assert!(server.metric("certificate_expiry_timestamp_seconds", "") > 1.7e9);

    swap("second");
    until("the new certificate", || answers(&server, &at("second"), None));
    swap("broken");
    until("the broken pair to be seen", || server.metric("certificate_errors_total", "") > 0.0);
    assert!(answers(&server, &at("second"), None));
}

#[test]
fn a_client_ca_admits_only_its_own_clients() {
    let folder = TempDir::new().unwrap();
    let at = |name: &str| folder.path().join(name);
    let identity = |name: &str| {
        make_certs(&at(name), &[]);
        let read = |file| fs::read(at(name).join(file)).unwrap();
        ClientCert::new_with_certs(
            &[Certificate::from_pem(&read("tls.crt")).unwrap()],
            PrivateKey::from_pem(&read("tls.key")).unwrap(),
        )
    };
    let known = identity("known");
    let stranger = identity("server");
    let server = serve(&at("server"), &["--client-ca", at("known/ca.crt").to_str().unwrap()]);
    assert_eq!(
        [Some(known), Some(stranger), None].map(|identity| answers(&server, &at("server"), identity)),
        [true, false, false]
    );
}
