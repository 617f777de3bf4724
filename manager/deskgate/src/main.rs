//! The `deskgate` command.

mod admission;
mod archive;
mod audit;
mod capacity;
mod console;
mod demo;
mod doctor;
mod home;
mod http;
mod images;
mod manager;
mod pool;
mod profiles;
mod recorder;
mod remote;
mod report;
mod retention;
mod secrets;
mod session;
mod tokens;

use std::io::IsTerminal;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::{Args, CommandFactory, Parser, Subcommand};
use deskgate_api::Role;
use deskgate_store::{ALL_PROFILES, Identity, Store};
use deskgate_vm::Hypervisor;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::home::Home;
use crate::manager::{ImageUse, Manager};
use crate::tokens::name;

/// Lets an AI agent work in a desktop application without being trusted.
///
/// Images, keys, the database and recordings are kept under DESKGATE_HOME.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Checks this host, and says how to mend each problem
    Doctor,
    /// Builds, imports, edits and checks golden images
    #[command(subcommand)]
    Image(images::command::Command),
    /// Checks, drafts and tests profiles
    #[command(subcommand)]
    Profile(ProfileCommand),
    /// Shows where guests may connect
    #[command(subcommand)]
    Egress(EgressCommand),
    /// Runs the manager
    Serve(ServeOptions),
    /// Makes access tokens
    #[command(subcommand)]
    Token(TokenCommand),
    /// Posts a goods receipt in a real ERP, with a scripted agent and your approval
    Demo(demo::Options),
    #[command(flatten)]
    Audit(audit::Command),
    #[command(flatten)]
    Remote(remote::Command),
    /// Serves a running manager's desktops as MCP tools, on standard input and output
    Mcp(remote::Connection),
    /// Prints a script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
    #[command(name = deskgate_vm::SUPERVISE, hide = true)]
    Supervise { command: Vec<std::ffi::OsString> },
}

#[derive(Subcommand)]
enum ProfileCommand {
    /// Reports a profile's mistakes by line
    Check {
        #[arg(required = true)]
        files: Vec<PathBuf>,
    },
    /// Prints a profile with rules drafted from the controls and requests in a recording
    Suggest { recording: PathBuf },
    /// Lists what a profile would have held or denied in a recorded session
    Test {
        profile: PathBuf,
        recording: PathBuf,
        #[arg(long)]
        json: bool,
    },
}

#[derive(Subcommand)]
enum TokenCommand {
    /// Prints a new token. Only its hash is kept
    Create {
        /// admin, operator, reviewer or auditor
        #[arg(long)]
        role: Role,
        /// The person or program that holds it, as recordings will name them
        #[arg(long)]
        principal: String,
        #[arg(long, default_value = "default")]
        team: String,
        /// A profile that it may use or see; repeat for more
        #[arg(long = "profile", value_name = "NAME", default_value = ALL_PROFILES)]
        profiles: Vec<String>,
        #[command(flatten)]
        database: Database,
    },
}

#[derive(Args)]
struct Database {
    /// A sqlite:// or postgres:// address [default: SQLite under DESKGATE_HOME]
    #[arg(long, env = "DESKGATE_DATABASE", value_name = "URL", hide_env_values = true)]
    database: Option<String>,
}

impl Database {
    fn url(&self, home: &Home) -> Result<String> {
        self.database
            .clone()
            .map_or_else(|| Ok(Store::sqlite_url(&home.private_folder("state")?.join("deskgate.sqlite"))), Ok)
    }
}

#[derive(Subcommand)]
enum EgressCommand {
    /// Lists each profile's host, with its owner and its review date
    List {
        #[command(flatten)]
        profiles: ProfileFolder,
        #[arg(long)]
        json: bool,
    },
}

#[derive(Args)]
struct ProfileFolder {
    /// The folder of NAME.toml profiles [default: profiles under DESKGATE_HOME]
    #[arg(long, env = "DESKGATE_PROFILES", value_name = "FOLDER")]
    profiles: Option<PathBuf>,
}

impl ProfileFolder {
    fn load(self, home: &Home) -> Result<profiles::Profiles> {
        profiles::load_folder(&self.profiles.unwrap_or_else(|| home.path().join("profiles")))
    }
}

#[derive(Args)]
struct ServeOptions {
    /// The API has no TLS, so think before you leave loopback
    #[arg(long, env = "DESKGATE_LISTEN", default_value = "127.0.0.1:8470")]
    listen: SocketAddr,
    #[command(flatten)]
    profiles: ProfileFolder,
    #[command(flatten)]
    limits: capacity::HostLimits,
    /// How long sessions may go on after SIGTERM; a second signal cuts that short
    #[arg(long, value_name = "SECONDS", default_value_t = 0)]
    drain_seconds: u32,
    /// Deletes a recording this long after its session ended, such as 400d, unless it is on legal hold [default: never]
    #[arg(long, env = "DESKGATE_RETAIN", value_name = "AGE")]
    retain: Option<retention::Retention>,
    #[command(flatten)]
    database: Database,
}

#[tokio::main]
async fn main() -> ExitCode {
    let cli = Cli::parse();
    // For the libraries that make their own clients.
    let _ = std::sync::Arc::unwrap_or_clone(deskgate_client::tls::provider()).install_default();
    let filter = tracing_subscriber::EnvFilter::try_from_env("DESKGATE_LOG")
        .unwrap_or_else(|_| "warn,vnc=off,sqlx=error".into());
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_target(false)
        .with_ansi(std::io::stderr().is_terminal())
        .with_writer(std::io::stderr)
        .init();
    match run(cli.command).await {
        Ok(code) => code,
        Err(error) => {
            eprintln!("deskgate: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::Remote(command) => return Ok(remote::run(command).await),
        Command::Mcp(connection) => {
            let served =
                deskgate_mcp::serve_stdio(connection.client()?, interruption()?.cancelled_owned()).await;
            served.map_err(anyhow::Error::from_boxed)?;
            // The runtime would wait for its reader of standard input, which only more input ends.
            std::process::exit(0)
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "deskgate", &mut script);
            remote::write_out(&script)
        }
        Command::Doctor => doctor::run(&Home::locate()?).await,
        Command::Image(command) => images::command::run(command).await,
        Command::Profile(ProfileCommand::Check { files }) => profiles::check(&files),
        Command::Profile(ProfileCommand::Suggest { recording }) => audit::rules::suggest(&recording),
        Command::Profile(ProfileCommand::Test { profile, recording, json }) => {
            audit::rules::test(&profile, &recording, json)
        }
        Command::Egress(EgressCommand::List { profiles, json }) => {
            profiles::list_egress(&profiles.load(&Home::locate()?)?, json)
        }
        Command::Supervise { command } => deskgate_vm::supervise(&command),
        Command::Serve(options) => serve(options).await,
        Command::Token(TokenCommand::Create { role, principal, team, profiles, database }) => {
            ensure!(role != Role::Agent, "an agent's token comes with its session");
            let identity =
                Identity { role, principal: name(&principal)?, team: name(&team)?, profiles, session: None };
            let home = Home::locate()?;
            println!(
                "{}",
                tokens::grant(&home, &Store::open(&database.url(&home)?).await?, &identity).await?
            );
            Ok(())
        }
        Command::Demo(options) => demo::run(options).await,
        Command::Audit(command) => audit::run(command),
    }
    .map(|()| ExitCode::SUCCESS)
}

/// Cancelled by Ctrl-C, SIGTERM or a closed terminal.
fn interruption() -> Result<CancellationToken> {
    let token = CancellationToken::new();
    for kind in [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()] {
        let (mut signals, token) = (signal(kind)?, token.clone());
        tokio::spawn(async move {
            signals.recv().await;
            token.cancel();
        });
    }
    Ok(token)
}

async fn serve(options: ServeOptions) -> Result<()> {
    let (home, interrupted) = (Home::locate()?, interruption()?);
    let profiles = options.profiles.load(&home)?;
    let database = options.database.url(&home)?;
    let _only_manager = home.claim_database(&database)?;
    let store = Store::open(&database).await?;
    let listener = http::listen(options.listen).await?;
    let hypervisor = std::sync::Arc::new(Hypervisor::start(home.path()).await?);
    let manager =
        Manager::start(home, hypervisor.clone(), store, profiles, options.limits, ImageUse::AsBuilt).await?;
    println!("listening on http://{}", listener.local_addr()?);
    http::serve(listener, manager.clone())?;
    options.retain.map(|retention| tokio::spawn(manager.clone().keep_to(retention)));
    interrupted.cancelled().await;
    let drained =
        tokio::time::timeout(std::time::Duration::from_secs(options.drain_seconds.into()), manager.drain());
    interruption()?.run_until_cancelled(drained).await;
    manager.shut_down().await;
    hypervisor.shut_down().await;
    Ok(())
}
