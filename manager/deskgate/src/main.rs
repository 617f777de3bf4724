//! The `deskgate` command.

mod audit;
mod bench;
mod console;
mod demo;
mod doctor;
mod host;
mod images;
mod log;
mod options;
mod output;
mod own_manager;
mod procedure;
mod profile;
mod recovery;
mod remote;
mod serve;
mod service;
mod signals;
mod teach;
mod token;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use deskgate_server::home::Home;

use crate::options::ProfileFolder;
use crate::signals::interruption;

/// As the main thread has. An unoptimised build fills the usual 2 MiB when the queue starts a session.
const STACK_BYTES: usize = 8 << 20;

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
    Doctor(doctor::Options),
    /// Builds, imports, edits and checks golden images
    #[command(subcommand)]
    Image(images::command::Command),
    /// Checks, drafts and tests profiles
    #[command(subcommand)]
    Profile(ProfileCommand),
    /// Learns, checks and runs procedures
    #[command(subcommand)]
    Procedure(ProcedureCommand),
    /// Drafts a profile and a procedure from a task that you do once, and tries them
    Teach(teach::Options),
    /// Shows where guests may connect
    #[command(subcommand)]
    Egress(EgressCommand),
    /// Runs the manager
    Serve(serve::Options),
    /// Makes, lists and revokes access tokens
    Token(token::Options),
    /// Signs in through the manager's identity provider, and prints a token
    Login {
        /// The manager
        #[arg(long, env = "DESKGATE_URL", default_value = "http://127.0.0.1:8470")]
        url: String,
    },
    /// Lists and drains the hosts that share a database
    Host(host::Options),
    /// Copies the keys, the database, the recordings and hand-made images into a new folder
    Backup(recovery::BackupOptions),
    /// Checks a backup, and puts it into an empty DESKGATE_HOME
    Restore(recovery::BackupOptions),
    /// After a restore, says which business keys were posted since the backup
    CatchUp(recovery::CatchUpOptions),
    /// Posts a goods receipt in a real ERP, with a scripted agent and your approval
    Demo(demo::Options),
    /// Measures starts, logins, a whole posting and the gate on this host, each beside a baseline
    Bench(bench::Options),
    #[command(flatten)]
    Audit(audit::Command),
    #[command(flatten)]
    Remote(remote::Command),
    /// Serves a running manager's desktops as MCP tools, on standard input and output
    Mcp(remote::Connection),
    /// Prints a script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
    /// Writes the manual pages
    #[command(hide = true)]
    Manual { folder: PathBuf },
    #[command(name = deskgate_vm::SUPERVISE, hide = true)]
    Supervise { shared_folder: Option<PathBuf> },
    /// Draws the PDF on standard input, for the service
    #[command(hide = true)]
    DrawPdf,
}

impl Command {
    /// The others' files are the caller's, even if the home is the service's.
    fn writes_to_home(&self) -> bool {
        use images::command::Command::{Helper, New};
        match self {
            Self::Image(command) => !matches!(command, New { .. } | Helper { .. }),
            Self::Audit(command) => matches!(command, audit::Command::Key(_)),
            Self::Doctor(_) | Self::Serve(_) | Self::Token(_) | Self::Host(_) => true,
            Self::Restore(_) | Self::CatchUp(_) | Self::Demo(_) | Self::Bench(_) | Self::Teach(_) => true,
            _ => false,
        }
    }
}

#[derive(Subcommand)]
enum ProfileCommand {
    /// Reports a profile's mistakes by line
    Check {
        #[arg(required = true)]
        files: Vec<PathBuf>,
        /// Also connects to each port of the host, with TLS where the gateway speaks it, and checks a database's role
        #[arg(long)]
        connect: bool,
    },
    /// Prints the SQL that lets the database gate read the changes to large tables
    Triggers {
        profile: PathBuf,
        /// As TABLE or SCHEMA.TABLE [default: those in [[sql.tables]]]
        tables: Vec<String>,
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
enum ProcedureCommand {
    /// Turns a recorded session into a procedure
    Learn(procedure::LearnOptions),
    /// Reports a procedure's mistakes by line
    Check {
        #[arg(required = true)]
        files: Vec<PathBuf>,
    },
    #[command(flatten)]
    Remote(remote::ProcedureCommand),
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

fn main() -> ExitCode {
    let cli = Cli::parse();
    // For the libraries that make their own clients.
    let _ = std::sync::Arc::unwrap_or_clone(deskgate_client::tls::provider()).install_default();
    log::start();
    let run = || {
        if cli.command.writes_to_home() {
            Home::locate()?.create_files_as_its_owner()?;
        }
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        runtime.enable_all().thread_stack_size(STACK_BYTES).build()?.block_on(run(cli.command))
    };
    match run() {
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
        Command::Procedure(ProcedureCommand::Remote(command)) => {
            return Ok(remote::run_procedure(command).await);
        }
        Command::Procedure(ProcedureCommand::Learn(options)) => procedure::learn(options),
        Command::Procedure(ProcedureCommand::Check { files }) => procedure::check(&files),
        Command::Teach(options) => teach::run(options).await,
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
            output::write_out(&script)
        }
        Command::Doctor(options) => doctor::run(&Home::locate()?, options).await,
        Command::Image(command) => images::command::run(command).await,
        Command::Profile(ProfileCommand::Check { files, connect }) => profile::check(&files, connect).await,
        Command::Profile(ProfileCommand::Triggers { profile, tables }) => {
            profile::print_triggers(&profile, tables)
        }
        Command::Profile(ProfileCommand::Suggest { recording }) => audit::rules::suggest(&recording),
        Command::Profile(ProfileCommand::Test { profile, recording, json }) => {
            audit::rules::test(&profile, &recording, json)
        }
        Command::Egress(EgressCommand::List { profiles, json }) => {
            profile::list_egress(&profiles.load(&Home::locate()?)?, json)
        }
        Command::Supervise { shared_folder } => deskgate_vm::supervise(shared_folder.as_deref()),
        Command::DrawPdf => deskgate_server::pdf::serve_one().await,
        Command::Serve(options) => serve::run(options).await,
        Command::Token(options) => token::run(options).await,
        Command::Login { url } => remote::log_in(&url).await,
        Command::Host(options) => host::run(options).await,
        Command::Backup(options) => recovery::back_up(options).await,
        Command::Restore(options) => recovery::restore(options).await,
        Command::CatchUp(options) => recovery::catch_up(options).await,
        Command::Manual { folder } => Ok(clap_mangen::generate_to(Cli::command(), folder)?),
        Command::Demo(options) => demo::run(options).await,
        Command::Bench(options) => bench::run(options).await,
        Command::Audit(command) => audit::run(command),
    }
    .map(|()| ExitCode::SUCCESS)
}
