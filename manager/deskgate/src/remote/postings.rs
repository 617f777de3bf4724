//! Stopped profiles and unknown outcomes.

use anyhow::Result;
use clap::Args;
use deskgate_api::{Finding, ProfileState};
use deskgate_client::Client;

use super::command::{Exit, Output, Run};
use super::sessions::line;

#[derive(Args)]
pub struct Profiles {
    /// Lets this stopped profile start sessions again; for an admin
    #[arg(long, value_name = "NAME")]
    reopen: Option<String>,
}

impl Run for Profiles {
    async fn run(self, client: &Client, output: Output) -> Result<Exit> {
        if let Some(name) = self.reopen {
            client.reopen_profile(&name).await?;
        }
        let profiles = client.profiles().await?;
        let lines = profiles.iter().map(|ProfileState { name, stopped, warm, .. }| match stopped {
            Some(reason) => format!("{name:<24}  stopped: {reason}"),
            None => format!("{name:<24}  open, {warm} warm"),
        });
        output.print(&profiles, lines).map(|()| Exit::Done)
    }
}

#[derive(Args)]
#[command(group = clap::ArgGroup::new("finding").required(true))]
pub struct Resolve {
    session: String,
    /// The ERP has it under this number, so its key stays taken
    #[arg(long, value_name = "DOCUMENT", group = "finding")]
    posted: Option<String>,
    /// Nothing of it stands in the ERP, so its key is free again
    #[arg(long, group = "finding")]
    not_posted: bool,
    /// It goes into the ledger and the report
    #[arg(long)]
    reason: String,
}

impl Run for Resolve {
    async fn run(self, client: &Client, output: Output) -> Result<Exit> {
        let session =
            client.resolve(&self.session, &Finding { posted: self.posted, reason: self.reason }).await?;
        output.print(&session, [line(&session)]).map(|()| Exit::Done)
    }
}
