use std::{fs, net::TcpListener, process::Command};

use tempfile::TempDir;

use crate::{
    prelude::*,
    testbed::process::{RAYSTAMP, make_certs},
};

#[test]
fn each_bad_input_stops_start_up_with_one_line() {
    let folder = TempDir::new().unwrap();
    make_certs(folder.path(), &[]);
    make_certs(&folder.path().join("other"), &[]);
    let write = |name: &str, text: &str| fs::write(folder.path().join(name), text).unwrap();
    write("empty.yaml", "");
    write("bad.yaml", "apiVersion: ray.io/v1\nkind: RayCluster\nmetadata:\n  name: c\n  annotations:\n    a: true\n");
    let policy = "apiVersion: raystamp.io/v1alpha1\nkind: RayPodPolicy\nmetadata: {name: p}\nspec:\n";
    write("typo.yaml", &format!("{policy}  priority: 1\n  namespaceSelector:\n    matchLabel: {{a: b}}\n"));
    write("never.yaml", &format!("{policy}  labels:\n    set:\n      a: b\n      ray.io/group: g\n"));
    write("outdented.yaml", &format!("{policy}roles: [head]\n"));
    write("broken.kubeconfig", "users: [{token: s3cret\n");
    fs::File::create(folder.path().join("huge.yaml")).unwrap().set_len((256 << 20) + 1).unwrap();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let pair = "--tls-cert tls.crt --tls-key tls.key";

    for (flags, parts) in [
        ("--on-eror deny".to_owned(), &["--on-eror", "--on-error"][..]),
        ("--mode loud".to_owned(), &["--mode", "enforce, audit"]),
        ("--listen 99999".to_owned(), &["--listen", "HOST:PORT"]),
        ("--parent-label a/b/c".to_owned(), &["--parent-label", "a key is"]),
        (String::new(), &["--tls-cert", "--objects"]),
        ("--tls-cert tls.crt".to_owned(), &["--tls-key"]),
        ("--tls-cert gone.crt --tls-key tls.key".to_owned(), &["--tls-cert gone.crt", "raystamp certs"]),
        ("--tls-cert tls.key --tls-key tls.key".to_owned(), &["--tls-cert tls.key", "PEM chain"]),
        ("--tls-cert tls.crt --tls-key tls.crt".to_owned(), &["--tls-key tls.crt", "PKCS#8"]),
        ("--tls-cert tls.crt --tls-key other/tls.key".to_owned(), &["other/tls.key", "does not belong"]),
        (format!("{pair} --client-ca empty.yaml"), &["--client-ca empty.yaml", "PEM"]),
        (format!("{pair} --kubeconfig gone"), &["kubeconfig gone", "--kubeconfig"]),
        (format!("{pair} --kubeconfig broken.kubeconfig"), &["broken.kubeconfig", "--kubeconfig"]),
        ("--objects gone.yaml".to_owned(), &["gone.yaml", "check the path"]),
        ("--objects other".to_owned(), &["other", "no .yaml"]),
        ("--objects huge.yaml".to_owned(), &["huge.yaml", "256 MiB"]),
        ("--objects typo.yaml".to_owned(), &["typo.yaml: Ray", "unknown field `matchLabel`"]),
        ("--objects never.yaml".to_owned(), &["never.yaml: Ray", "no policy can write ray.io/group"]),
        ("--objects outdented.yaml".to_owned(), &["outdented.yaml: Ray", "unknown field `roles`"]),
        ("--objects bad.yaml".to_owned(), &["bad.yaml: Ray", "quotes"]),
        (format!("--objects empty.yaml --listen {}", taken.local_addr().unwrap()), &["--listen", "in use"]),
    ] {
        let finished = finish(Command::new(RAYSTAMP).current_dir(&folder).arg("serve").args(flags.split_whitespace()));
        finished.assert_error(parts);
        assert!(!finished.stderr.contains("s3cret"));
    }
}

#[test]
fn certs_keeps_keys_private_and_overwrites_only_when_forced() {
    use std::os::unix::fs::PermissionsExt;
    let folder = TempDir::new().unwrap();
    let certs = |host| finish(Command::new(RAYSTAMP).current_dir(&folder).args(["certs", host]));
    certs("example.svc").ok();
    assert_eq!(fs::metadata(folder.path().join("certs/ca.key")).unwrap().permissions().mode() & 0o777, 0o600);
    certs("example.svc").assert_error(&["certs/ca.crt exists", "--force"]);
    raystamp(&["certs", "https://example.com"]).assert_error(&["no scheme"]);
}
