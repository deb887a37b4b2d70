//! `raystamp serve`

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::{path::PathBuf, process::ExitCode, sync::Arc, time::Duration};

use anyhow::{anyhow, bail};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{sleep, timeout};
use tokio::{net::TcpListener, task::JoinSet};
use tracing::{info, warn};

use super::flags::{ClusterFlags, duration};
use super::leader::{ControllerFlags, Leader};
use super::{logging::LogFlags, output, rights, trial};
use crate::admit::Admitter;
use crate::model::{Mode, OnError, Settings, syntax::object_name};
use crate::services::admin;
use crate::services::listener::{self, Server, Shutdown};
use crate::services::tls::files::PairFiles;
use crate::services::tls::keeper::{CaSecret, CertificateKeeper};
use crate::services::tls::serving::{Serving, acceptor};
use crate::services::webhook::{self, Webhook, callers::Callers};
use crate::sources::manifests::{self, checks};
use crate::sources::{Addresses, Inventory, ObjectSource, Readiness};

const WEBHOOK_CONNECTIONS: usize = 1024;
const ADMIN_CONNECTIONS: usize = 64;
const DRAIN_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
#[command(after_help = "Examples:
  raystamp serve --objects examples
  raystamp serve --tls-cert certs/tls.crt --tls-key certs/tls.key --kubeconfig ~/.kube/config")]
pub struct ServeArgs {
    /// The webhook's [HOST]:PORT [default: port 9443, on loopback only with --objects]
    #[arg(long, env = "RAYSTAMP_LISTEN", value_name = "ADDRESS", default_value = ":9443", hide_default_value = true, value_parser = address)]
    listen: Address,
    /// The [HOST]:PORT for /healthz, /readyz and /metrics [default: port 8080, on loopback only with --objects]
    #[arg(long, env = "RAYSTAMP_ADMIN_LISTEN", value_name = "ADDRESS", default_value = ":8080", hide_default_value = true, value_parser = address)]
    admin_listen: Address,
    /// Take objects from these files or folders, and use no cluster (repeatable)
    #[arg(long, env = "RAYSTAMP_OBJECTS", value_name = "PATH", value_delimiter = ',')]
    objects: Vec<PathBuf>,
    /// What happens to a pod when raystamp cannot read what it needs
    #[arg(long, env = "RAYSTAMP_ON_ERROR", value_name = "ACTION", default_value = "deny")]
    on_error: OnError,
    /// Whether to change and refuse objects, or only to log what would happen
    #[arg(long, env = "RAYSTAMP_MODE", default_value = "enforce")]
    mode: Mode,
    /// The namespace of raystamp's own objects [default: the pod's, or the context's]
    #[arg(long, env = "RAYSTAMP_NAMESPACE", value_parser = object_name)]
    namespace: Option<String>,
    /// How long to keep serving after SIGTERM, until the Service stops sending it requests
    #[arg(long, env = "RAYSTAMP_SHUTDOWN_DELAY", value_name = "TIME", default_value = "5s", value_parser = duration)]
    shutdown_delay: Duration,
    /// A namespace besides kube-system whose pods may forward the API server's calls, as a tunnel does (repeatable)
    #[arg(long, env = "RAYSTAMP_TRUSTED_NAMESPACE", value_name = "NAME", value_delimiter = ',', value_parser = object_name)]
    trusted_namespace: Vec<String>,
    #[command(flatten)]
    tls: TlsFlags,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    controllers: ControllerFlags,
    #[command(flatten)]
    cluster: ClusterFlags,
    #[command(flatten)]
    log: LogFlags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "TLS")]
struct TlsFlags {
    /// The serving certificate chain (PEM), reloaded when it changes
    #[arg(long, env = "RAYSTAMP_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its private key (PEM)
    #[arg(long, env = "RAYSTAMP_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Make certificates from a CA kept in this Secret, and publish it in --webhook-configuration
    #[arg(long, env = "RAYSTAMP_CA_SECRET", value_name = "NAME", requires = "webhook_configuration", conflicts_with = "tls_cert", value_parser = object_name)]
    ca_secret: Option<String>,
    /// How long to wait after publishing a new CA before serving its certificates
    #[arg(long, env = "RAYSTAMP_CA_SETTLE", value_name = "TIME", default_value = "5m", value_parser = duration)]
    ca_settle: Duration,
    /// Be ready only while the webhook configurations of this name trust the certificate
    #[arg(long, env = "RAYSTAMP_WEBHOOK_CONFIGURATION", value_name = "NAME", conflicts_with = "objects", value_parser = object_name)]
    webhook_configuration: Option<String>,
    /// Admit only clients with a certificate from these CAs (PEM)
    #[arg(long, env = "RAYSTAMP_CLIENT_CA", value_name = "FILE")]
    client_ca: Option<PathBuf>,
}

pub async fn run(args: ServeArgs) -> anyhow::Result<ExitCode> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let offline = !args.objects.is_empty();
    let readiness = Readiness::default();
    let serving = Arc::new(Serving::default());
    let mut tasks = JoinSet::new();

    // Whatever can be wrong is tried before anything logs, so that its error is the only line.
    args.controllers.check()?;
    let manifests = manifests::load(&args.objects, "default")?;
    let throwaway = match (args.tls.tls_cert, args.tls.tls_key) {
        (Some(certificate), Some(key)) => {
            tasks.spawn(PairFiles { certificate, key }.start(Arc::clone(&serving))?);
            false
        }
        _ if args.tls.ca_secret.is_some() => false,
        _ if offline => trial::serve_throwaway_pair(&serving).map(|()| true)?,
        _ => {
            bail!("there is no certificate; pass --tls-cert and --tls-key, or try it without a cluster: --objects PATH")
        }
    };
    let acceptor = acceptor(Arc::clone(&serving), args.tls.client_ca.as_deref())?;
    let api =
        if offline { None } else { Some(args.cluster.connect().await?.confined_to(&args.settings.watch_namespaces)) };
    let source = api.as_ref().map_or(ObjectSource::Files(&manifests), ObjectSource::Watches);
    let inventory = Inventory::load(source, args.settings).await?;
    let admitter = Arc::new(Admitter::new(api.as_ref(), inventory, args.on_error == OnError::Deny));
    let webhook_listener = args.listen.bind("--listen", offline)?;
    let admin_listener = args.admin_listen.bind("--admin-listen", offline)?;
    let address = webhook_listener.local_addr()?;

    args.log.install()?;
    info!(version = env!("CARGO_PKG_VERSION"), webhook = %address, admin = %admin_listener.local_addr()?, "listening");
    if throwaway {
        output::print(&trial::introduction(&admitter, address, &manifests).await?)?;
    }
    checks::doubts(&manifests, &admitter.inventory.settings)
        .iter()
        .for_each(|doubt| warn!(cause = doubt.to_string(), "doubtful object"));
    drop(manifests);

    admitter.inventory.follow(&readiness, &mut tasks);
    let shutdown = Shutdown::default();
    let mut webhook = Webhook { admitter: Arc::clone(&admitter), mode: args.mode, callers: None, rights: Vec::new() };
    if let Some(api) = &api {
        let namespace = args.namespace.unwrap_or_else(|| api.default_namespace().to_owned());
        if args.tls.client_ca.is_none() {
            let trusted_namespaces = [args.trusted_namespace, vec!["kube-system".to_owned()]].concat();
            let addresses = Addresses { api: api.clone(), namespace: namespace.clone(), trusted_namespaces };
            webhook.callers = Some(Arc::new(Callers::new(addresses)));
        }
        webhook.rights = rights::needed(
            &admitter.inventory.settings,
            args.mode,
            webhook.callers.is_some(),
            &args.controllers,
            &namespace,
        );
        let leader = Leader {
            flags: args.controllers,
            api: api.clone(),
            namespace: namespace.clone(),
            configuration: args.tls.webhook_configuration.clone(),
            admitter: Arc::clone(&admitter),
            enforcing: args.mode == Mode::Enforce,
        };
        tasks.spawn(leader.run(shutdown.leaving.clone()));
        if let Some(configuration) = args.tls.webhook_configuration {
            let ca = args.tls.ca_secret.map(|name| CaSecret { namespace, name, settle: args.tls.ca_settle });
            tasks.spawn(
                CertificateKeeper {
                    api: api.clone(),
                    serving,
                    trusted: readiness.gate("certificate"),
                    configuration,
                    ca,
                }
                .run(),
            );
        }
    }
    let admin = Server {
        router: admin::router(readiness.clone()),
        tls: None,
        connection_limit: ADMIN_CONNECTIONS,
        is_trusted: Arc::new(|_| false),
        shutdown: Shutdown::default(),
    };
    tasks.spawn(admin.run(admin_listener));
    let callers = webhook.callers.clone();
    let server = Server {
        is_trusted: Arc::new(move |address| callers.as_ref().is_some_and(|callers| callers.was_trusted(address))),
        router: webhook::router(webhook),
        tls: Some(acceptor),
        connection_limit: WEBHOOK_CONNECTIONS,
        shutdown: shutdown.clone(),
    };
    let drained = tokio::spawn(server.run(webhook_listener));

    let delay = tokio::select! {
        _ = terminate.recv() => args.shutdown_delay,
        _ = interrupt.recv() => Duration::ZERO,
        error = crash(&mut tasks) => return Err(error),
    };
    info!("shutting down");
    readiness.gate("server").close("shutting down");
    shutdown.leaving.cancel();
    sleep(delay).await;
    shutdown.draining.cancel();
    let _ = timeout(DRAIN_TIMEOUT, drained).await;
    Ok(ExitCode::SUCCESS)
}

/// A server that has lost a watch or a keeper for good must be restarted, not left to look healthy.
async fn crash(tasks: &mut JoinSet<()>) -> anyhow::Error {
    while let Some(ended) = tasks.join_next().await {
        if let Err(error) = ended {
            return anyhow!("a background task failed: {error}");
        }
    }
    std::future::pending().await
}

#[derive(Clone, Copy)]
struct Address {
    host: Option<IpAddr>,
    port: u16,
}

impl Address {
    fn bind(self, flag: &str, loopback: bool) -> anyhow::Result<TcpListener> {
        let bind = |host: IpAddr| listener::bind(SocketAddr::new(host, self.port));
        let bound = match self.host {
            Some(host) => bind(host),
            None if loopback => bind(Ipv4Addr::LOCALHOST.into()),
            // IPv6 may be turned off on the node.
            None => bind(Ipv6Addr::UNSPECIFIED.into()).or_else(|_| bind(Ipv4Addr::UNSPECIFIED.into())),
        };
        bound.map_err(|error| {
            anyhow!("cannot listen on port {}: {error}; choose another address with {flag}", self.port)
        })
    }
}

fn address(text: &str) -> Result<Address, &'static str> {
    if let Ok(port) = text.strip_prefix(':').unwrap_or(text).parse() {
        return Ok(Address { host: None, port });
    }
    let resolved = text.to_socket_addrs().ok().and_then(|mut addresses| addresses.next());
    let resolved = resolved.ok_or("give a port, HOST:PORT or [IPV6]:PORT")?;
    Ok(Address { host: Some(resolved.ip()), port: resolved.port() })
}
