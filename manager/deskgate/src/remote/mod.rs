//! The commands that talk to a running manager.

mod approvals;
mod command;
mod postings;
mod procedures;
mod queue;
mod queue_file;
mod recordings;
mod report;
mod sessions;
mod words;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, Subcommand};
use deskgate_client::Client;

use self::command::{EXIT_CODES, Exit, Output, Run, Usage};
pub use self::procedures::values_of;
use crate::output::write_out;

#[derive(Args)]
pub struct Connection {
    /// The manager
    #[arg(long, env = "DESKGATE_URL", default_value = "http://127.0.0.1:8470")]
    url: String,
    /// Prefer the variable: other users can read a command line
    #[arg(long, env = "DESKGATE_TOKEN", hide_env_values = true)]
    token: String,
}

impl Connection {
    pub fn client(&self) -> Result<Client> {
        Ok(Client::new(&self.url, &self.token)?)
    }
}

#[derive(Args)]
#[command(after_help = EXIT_CODES)]
pub struct Remote<T: Args> {
    #[command(flatten)]
    options: T,
    /// Prints the answer, or the error, as one line of JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Subcommand)]
pub enum Command {
    /// Starts a session, and prints its id once it is ready
    Start(Remote<sessions::Start>),
    /// Lists sessions
    List(Remote<sessions::List>),
    /// Saves a screenshot
    Screenshot(Remote<sessions::Screenshot>),
    /// Sends input, such as: set Reference PO-4711 click button:Save
    Act(Remote<sessions::Act>),
    /// Lists the showing controls
    Elements(Remote<sessions::Elements>),
    /// Gives the front window in a few lines
    Outline(Remote<sessions::Outline>),
    /// Copies a file into the guest's ~/inbox
    Put(Remote<sessions::Put>),
    /// Copies a file out of the guest's ~/outbox; without a name, lists the files
    Get(Remote<sessions::Get>),
    /// Ends a session
    End(Remote<sessions::End>),
    /// Pauses a session's VM, and withdraws its approvals
    Freeze(Remote<sessions::Freeze>),
    /// Lets a frozen session go on; for a reviewer
    Resume(Remote<sessions::Resume>),
    /// Lists alerts, newest first
    Alerts(Remote<sessions::Alerts>),
    /// Lists the approvals that wait
    Approvals(Remote<approvals::List>),
    /// Shows an approval's evidence, or waits for its decision
    Approval(Remote<approvals::Show>),
    /// Approves a held step
    Approve(Remote<approvals::Approve>),
    /// Rejects a held step
    Reject(Remote<approvals::Reject>),
    /// Asks a person, or hands the task to one, and prints the approval to wait for
    Ask(Remote<approvals::Ask>),
    /// Lists profiles, and reopens one that failed logins have stopped
    Profiles(Remote<postings::Profiles>),
    /// Records what the ERP holds of an ended session; for a reviewer
    Resolve(Remote<postings::Resolve>),
    /// Writes a signed report on a period's postings; exits with 8 if something does not add up
    Report(Remote<report::Report>),
    /// Adds documents to a queue, and says how they stand
    #[command(subcommand)]
    Queue(QueueCommand),
    /// Finds sessions, newest first
    Search(Remote<recordings::Search>),
    /// Fetches, keeps or deletes a session's recording
    #[command(subcommand)]
    Recording(RecordingCommand),
}

#[derive(Subcommand)]
pub enum QueueCommand {
    /// Adds a job for each document in a CSV or XLSX file
    Add(Remote<queue_file::Add>),
    /// Says what is queued, running, parked, posted and in need of help
    Status(Remote<queue::Status>),
    /// Lists jobs, oldest first
    List(Remote<queue::List>),
    /// Writes what came of each job as CSV, with the ERP's document numbers
    Results(Remote<queue::Results>),
    /// Starts no more of a profile's jobs
    Pause(Remote<queue::Pause<true>>),
    /// Lets a paused queue go on
    Resume(Remote<queue::Pause<false>>),
    /// Sends a job round again, with corrected values or the same
    Retry(Remote<queue::Retry>),
    /// Takes a job out of the queue, and frees its key
    Cancel(Remote<queue::Cancel>),
    /// Starts a session for the next job that waits for an agent
    Claim(Remote<queue::Claim>),
}

#[derive(Subcommand)]
pub enum RecordingCommand {
    /// Downloads it
    Get(Remote<recordings::Get>),
    /// Lists its ledger entries, with who read it
    Log(Remote<recordings::Log>),
    /// Puts it on legal hold; for an admin
    Hold(Remote<recordings::Hold>),
    /// Releases its legal hold; for an admin
    Release(Remote<recordings::Release>),
    /// Deletes it for good, leaving a signed entry; for an admin
    Delete(Remote<recordings::Delete>),
}

#[derive(Subcommand)]
pub enum ProcedureCommand {
    /// Lists the procedures of a session's profile
    List(Remote<procedures::List>),
    /// Runs one in a session, and waits until it is done or has stopped
    Run(Remote<procedures::Start>),
    /// Waits until a session's procedure is done or has stopped
    Wait(Remote<procedures::Following>),
    /// Lets one that has stopped go on
    Resume(Remote<procedures::Resume>),
}

pub async fn run_procedure(command: ProcedureCommand) -> ExitCode {
    let exit = match command {
        ProcedureCommand::List(command) => command.run().await,
        ProcedureCommand::Run(command) => command.run().await,
        ProcedureCommand::Wait(command) => command.run().await,
        ProcedureCommand::Resume(command) => command.run().await,
    };
    ExitCode::from(exit as u8)
}

pub async fn log_in(url: &str) -> Result<()> {
    let client = Client::new(url, "")?;
    let grant = client.begin_sign_in().await?;
    eprintln!(
        "{}",
        deskgate_api::visible(&format!(
            "Open {} and enter the code {}",
            grant.verification_uri, grant.user_code
        ))
    );
    let (token, me) = client.finish_sign_in(&grant).await?;
    eprintln!(
        "{}",
        deskgate_api::visible(&format!("Signed in as {}, {} in team {}", me.principal, me.role, me.team))
    );
    write_out(format!("{token}\n").as_bytes())
}

impl<T: Args> Remote<T> {
    async fn run(self) -> Exit
    where
        T: Run,
    {
        let Self { options, json, connection } = self;
        let ran = async { options.run(&connection.client()?, Output { json }).await };
        ran.await.unwrap_or_else(|error| {
            let (detail, cause) = (format!("{error:#}"), error.downcast_ref::<deskgate_client::Error>());
            eprintln!("deskgate: {}", deskgate_api::visible(&detail));
            let (status, approval) = cause.map_or((None, None), |cause| (cause.status(), cause.approval()));
            let _ = Output { json }
                .print(&serde_json::json!({"error": detail, "status": status, "approval": approval}), []);
            match (cause, status) {
                _ if approval.is_some() => Exit::Held,
                (Some(deskgate_client::Error::Refused(problem)), _) if problem.approval.is_some() => {
                    Exit::Denied
                }
                (_, Some(400 | 413 | 422)) | (Some(deskgate_client::Error::Address(_)), _) => Exit::Usage,
                (_, Some(401 | 403)) => Exit::Forbidden,
                (_, Some(404 | 410)) => Exit::NotFound,
                (_, Some(409)) => Exit::Conflict,
                (_, Some(429 | 503)) | (Some(deskgate_client::Error::Http(_)), _) => Exit::Unavailable,
                _ if error.is::<Usage>() => Exit::Usage,
                _ => Exit::Failed,
            }
        })
    }
}

pub async fn run(command: Command) -> ExitCode {
    let exit = match command {
        Command::Start(command) => command.run().await,
        Command::List(command) => command.run().await,
        Command::Screenshot(command) => command.run().await,
        Command::Act(command) => command.run().await,
        Command::Elements(command) => command.run().await,
        Command::Outline(command) => command.run().await,
        Command::Put(command) => command.run().await,
        Command::Get(command) => command.run().await,
        Command::End(command) => command.run().await,
        Command::Freeze(command) => command.run().await,
        Command::Resume(command) => command.run().await,
        Command::Alerts(command) => command.run().await,
        Command::Approvals(command) => command.run().await,
        Command::Approval(command) => command.run().await,
        Command::Approve(command) => command.run().await,
        Command::Reject(command) => command.run().await,
        Command::Ask(command) => command.run().await,
        Command::Profiles(command) => command.run().await,
        Command::Resolve(command) => command.run().await,
        Command::Report(command) => command.run().await,
        Command::Queue(QueueCommand::Add(command)) => command.run().await,
        Command::Queue(QueueCommand::Status(command)) => command.run().await,
        Command::Queue(QueueCommand::List(command)) => command.run().await,
        Command::Queue(QueueCommand::Results(command)) => command.run().await,
        Command::Queue(QueueCommand::Pause(command)) => command.run().await,
        Command::Queue(QueueCommand::Resume(command)) => command.run().await,
        Command::Queue(QueueCommand::Retry(command)) => command.run().await,
        Command::Queue(QueueCommand::Cancel(command)) => command.run().await,
        Command::Queue(QueueCommand::Claim(command)) => command.run().await,
        Command::Search(command) => command.run().await,
        Command::Recording(RecordingCommand::Get(command)) => command.run().await,
        Command::Recording(RecordingCommand::Log(command)) => command.run().await,
        Command::Recording(RecordingCommand::Hold(command)) => command.run().await,
        Command::Recording(RecordingCommand::Release(command)) => command.run().await,
        Command::Recording(RecordingCommand::Delete(command)) => command.run().await,
    };
    ExitCode::from(exit as u8)
}
