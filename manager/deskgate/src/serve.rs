//! `deskgate serve`.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use deskgate_server::age::Age;
use deskgate_server::bucket::Bucket;
use deskgate_server::capacity::HostLimits;
use deskgate_server::cluster::Cluster;
use deskgate_server::config::Config;
use deskgate_server::home::Home;
use deskgate_server::http::{self, Certificate, Listener};
use deskgate_server::manager::{Manager, Settings};
use deskgate_server::retention;
use deskgate_server::sign_in::Provider;
use deskgate_server::timestamp_authority::TimestampAuthority;
use deskgate_server::webhooks::Receiver;
use deskgate_store::Store;
use deskgate_vm::Hypervisor;
use tokio::signal::unix::{SignalKind, signal};

use crate::options::{Database, ProfileFolder};
use crate::signals::interruption;

#[derive(clap::Args)]
#[command(
    after_help = "Each flag overrides DESKGATE_CONFIG, or else /etc/deskgate/deskgate.toml. SIGUSR1 reloads the profiles and the certificate."
)]
pub struct Options {
    /// Any address but loopback needs TLS [default: 127.0.0.1:8470]
    #[arg(long, env = "DESKGATE_LISTEN")]
    listen: Option<SocketAddr>,
    /// Lets tokens and screens travel unencrypted on any address
    #[arg(long)]
    insecure_no_tls: bool,
    #[command(flatten)]
    profiles: ProfileFolder,
    /// Further sessions are refused until one ends [default: 32]
    #[arg(long)]
    max_sessions: Option<u32>,
    /// Limits the memory of all guests together [default: this host's]
    #[arg(long, value_name = "MIB")]
    max_memory_mib: Option<u32>,
    /// How long sessions may go on after SIGTERM; a second signal cuts that short
    #[arg(long, value_name = "SECONDS", default_value_t = 0)]
    drain_seconds: u32,
    /// Deletes a recording this long after its session ended, such as 400d, unless it is on legal hold [default: never]
    #[arg(long, env = "DESKGATE_RETAIN", value_name = "AGE")]
    retain: Option<Age>,
    #[command(flatten)]
    database: Database,
}

pub async fn run(options: Options) -> Result<()> {
    let (home, mut config, interrupted) = (Home::locate()?, Config::load()?, interruption()?);
    // The limit is raised before libvirt starts, since that needs files for each VM too.
    deskgate_server::capacity::raise_file_limit()?;
    let (profiles, mut reloads) = (options.profiles.load(&home)?, signal(SignalKind::user_defined1())?);
    let database = options.database.url(&home, &config)?;
    let (_only_manager, is_sqlite) = (home.claim_database(&database)?, database.starts_with("sqlite:"));
    let certificate = config
        .tls
        .as_ref()
        .map(|tls| Certificate::load([&tls.certificate, &tls.key].map(|file| config.folder.join(file))));
    let (certificate, is_waived) =
        (certificate.transpose()?, options.insecure_no_tls || config.insecure_no_tls);
    let address =
        options.listen.or(config.listen.map(|listen| listen.0)).unwrap_or((Ipv4Addr::LOCALHOST, 8470).into());
    let listener = Listener::bind(address, certificate.clone(), is_waived).await?;
    let mut receivers = Vec::new();
    for webhook in &config.webhooks {
        receivers.push(Receiver::new(webhook, &config).await?);
    }
    let store = Store::open_or_create(&database)
        .await?
        .with_subscribers(receivers.iter().map(|receiver| receiver.subscriber.clone()).collect());

    let limits = HostLimits {
        max_sessions: options.max_sessions.or(config.max_sessions),
        max_memory_mib: options.max_memory_mib.or(config.max_memory_mib),
    };
    let mut settings = Settings {
        limits,
        bucket: Bucket::open(&config).await?,
        recipients: config.encryption.recipients.iter().map(|reader| reader.0.0.clone()).collect(),
        timestamps: TimestampAuthority::new(&config)?,
        ..Settings::default()
    };
    if let Some(oidc) = config.oidc.take() {
        settings.provider = Some(Provider::new(oidc, &config).await?);
    }
    let hypervisor = Arc::new(Hypervisor::start(home.path()).await?);
    if let Some(cluster) = &config.cluster {
        settings.cluster = Some(Cluster::join(cluster, database, &store, limits.sessions()).await?);
    }
    let manager = Manager::start(home, hypervisor.clone(), store, profiles, settings).await?;
    println!("listening on {}", listener.url()?);
    http::serve(listener, manager.clone()).await?;
    if let Some(age) = options.retain.or(config.retain.map(|age| age.0)) {
        tokio::spawn(retention::enforce(manager.services.clone(), age));
    }
    receivers.into_iter().for_each(|receiver| drop(tokio::spawn(receiver.serve(manager.services.clone()))));

    while interrupted.run_until_cancelled(reloads.recv()).await.is_some() {
        let profiles = async { manager.set_profiles(options.profiles.load(&manager.home)?).await }.await;
        for (what, reloaded) in
            [("profiles", profiles), ("certificate", certificate.iter().try_for_each(Certificate::reload))]
        {
            manager
                .metrics
                .count(&format!("reload of the {what}"), if reloaded.is_ok() { "done" } else { "failed" });
            reloaded.unwrap_or_else(|error| tracing::error!("keeping the earlier {what}: {error:#}"));
        }
    }
    let drained = tokio::time::timeout(Duration::from_secs(options.drain_seconds.into()), manager.drain());
    interruption()?.run_until_cancelled(drained).await;
    manager.shut_down().await;
    hypervisor.shut_down().await;
    // PostgreSQL cleans up by itself, and may be out of reach.
    if is_sqlite {
        manager.store.compact().await.context("cannot clear deleted data from the database")?;
    }
    Ok(())
}
