//! `raystamp certs`

use std::fs::{self, OpenOptions};
use std::path::{Path, PathBuf};
use std::{io::Write, process::ExitCode};

use anyhow::{anyhow, bail};
use k8s_openapi::jiff::Timestamp;
use rustls::pki_types::ServerName;

use super::output;
use crate::decide::certs::pki;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  raystamp certs raystamp.raystamp.svc 127.0.0.1")]
pub struct CertsArgs {
    /// The names and addresses that the certificate is for
    #[arg(value_name = "HOST", default_values = ["localhost", "127.0.0.1", "::1"], value_parser = host)]
    hosts: Vec<String>,
    /// The folder for ca.crt, ca.key, tls.crt and tls.key
    #[arg(long, value_name = "DIR", default_value = "certs")]
    out: PathBuf,
    /// Replace files that are there
    #[arg(long)]
    force: bool,
}

pub fn run(args: &CertsArgs) -> anyhow::Result<ExitCode> {
    let now = Timestamp::now().as_second();
    let ca = pki::new_ca(now)?;
    let leaf = pki::new_leaf(&ca, &args.hosts, now)?;
    let files = [("ca.crt", ca.certificate), ("ca.key", ca.key), ("tls.crt", leaf.certificate), ("tls.key", leaf.key)]
        .map(|(name, pem)| (args.out.join(name), pem));
    if let Some((path, _)) = files.iter().find(|(path, _)| !args.force && path.exists()) {
        bail!("{} exists; pass --force to replace it, or --out for another folder", path.display());
    }
    fs::create_dir_all(&args.out).map_err(|error| anyhow!("cannot make the folder {}: {error}", args.out.display()))?;
    for (path, pem) in &files {
        write(path, pem).map_err(|error| anyhow!("cannot write {}: {error}", path.display()))?;
        output::print(&format!("wrote {}\n", path.display()))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn write(path: &Path, pem: &str) -> std::io::Result<()> {
    // A file that is overwritten in place would keep its old permissions.
    let _ = fs::remove_file(path);
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    if path.extension().is_some_and(|extension| extension == "key") {
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    }
    options.write(true).create_new(true).open(path)?.write_all(pem.as_bytes())
}

fn host(text: &str) -> Result<String, &'static str> {
    let name = text.strip_prefix("*.").unwrap_or(text);
    ServerName::try_from(name)
        .map(|_| text.to_owned())
        .map_err(|_| "give a DNS name or an IP address, with no scheme or port")
}
