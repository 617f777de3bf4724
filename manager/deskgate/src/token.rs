//! `deskgate token`.

use anyhow::{Result, ensure};
use deskgate_api::{Role, Timestamp, TokenInfo, visible};
use deskgate_server::age::Age;
use deskgate_server::home::{Home, local_user};
use deskgate_server::tokens::{DEFAULT_TEAM, grant_until, name, revoke};
use deskgate_store::{ALL_PROFILES, Identity};

use crate::options::Database;
use crate::output::write_out;

#[derive(clap::Args)]
pub struct Options {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    database: Database,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Prints a new token. Only its hash is kept
    Create {
        /// admin, operator, reviewer or auditor
        #[arg(long)]
        role: Role,
        /// The person or program that holds it, as recordings will name them
        #[arg(long)]
        principal: String,
        #[arg(long, default_value = DEFAULT_TEAM)]
        team: String,
        /// A profile that it may use or see; repeat for more
        #[arg(long = "profile", value_name = "NAME", default_value = ALL_PROFILES)]
        profiles: Vec<String>,
        /// In days, hours or seconds
        #[arg(long, value_name = "AGE", default_value = "365d")]
        expires: Age,
    },
    /// Lists the valid tokens
    List {
        #[arg(long)]
        json: bool,
    },
    /// Ends a token, and closes its streams
    Revoke {
        /// A token's id; a session, for its agent's token; or a principal, for all of theirs and their agents'
        #[arg(value_name = "ID_OR_PRINCIPAL")]
        which: String,
    },
}

fn line(TokenInfo { id, principal, team, role, profiles, session, expires }: &TokenInfo) -> String {
    let until = expires.map_or("never expires".to_owned(), |time| format!("until {time:.0}"));
    let reach = session.as_ref().map_or(profiles.join(","), |session| format!("session {session}"));
    visible(&format!("{id}  {principal:<24}  {role:<8}  {team:<12}  {until}  {reach}")) + "\n"
}

pub async fn run(Options { command, database }: Options) -> Result<()> {
    let home = Home::locate()?;
    let store = database.open(&home).await?;
    let text = match command {
        Command::Create { role, principal, team, profiles, expires } => {
            ensure!(role != Role::Agent, "an agent's token comes with its session");
            let identity =
                Identity { role, principal: name(&principal)?, team: name(&team)?, profiles, session: None };
            grant_until(&home, &store, &identity, local_user(), Some(Timestamp::now() + expires.duration))
                .await?
                + "\n"
        }
        Command::List { json: true } => serde_json::to_string(&store.tokens().await?)? + "\n",
        Command::List { json: false } => store.tokens().await?.iter().map(line).collect(),
        Command::Revoke { which } => {
            let (which, mut tokens) = (name(&which)?, store.tokens().await?);
            // Whoever starts a session is given its agent's token.
            let principals = [which.clone(), format!("agent of {which}")];
            tokens.retain(|token| {
                token.id == which
                    || principals.contains(&token.principal)
                    || token.session.as_ref() == Some(&which)
            });
            ensure!(!tokens.is_empty(), "no valid token has the id, the session or the principal {which:?}");
            for token in &tokens {
                revoke(&home, &store, token.clone(), local_user()).await?;
            }
            tokens.iter().map(line).collect()
        }
    };
    write_out(text.as_bytes())
}
