//! Giving someone a role, and taking it away.

use anyhow::{Result, ensure};
use deskgate_api::{LedgerFact, Role, Timestamp, TokenInfo, visible};
use deskgate_store::{ALL_PROFILES, Identity, Store};

use crate::age::Age;
use crate::config::Database;
use crate::home::{Home, local_user};

pub const DEFAULT_TEAM: &str = "default";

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

/// In lower case, so that `Ann` and `ann` cannot count as two reviewers.
pub fn name(text: &str) -> Result<String> {
    let name = text.trim().to_lowercase();
    ensure!(
        (1..=200).contains(&name.len()) && visible(&name) == name,
        "{text:?} is not a name: give 1 to 200 bytes of visible text"
    );
    Ok(name)
}

/// For a database that goes with this process.
pub async fn grant(home: &Home, store: &Store, identity: &Identity) -> Result<String> {
    grant_until(home, store, identity, local_user(), None).await
}

/// Gives the token, once the ledger has the role.
pub async fn grant_until(
    home: &Home,
    store: &Store,
    identity: &Identity,
    by: String,
    expires: Option<Timestamp>,
) -> Result<String> {
    let Identity { role, principal, team, profiles, .. } = identity.clone();
    home.ledger()?.append(LedgerFact::RoleGranted { principal, team, role, profiles, by })?;
    Ok(store.create_token_until(identity, expires).await?)
}

/// The token ends first, so a full disk cannot keep it alive.
pub async fn revoke(
    home: &Home,
    store: &Store,
    TokenInfo { id, principal, .. }: TokenInfo,
    by: String,
) -> Result<()> {
    store.revoke_token(&id).await?;
    Ok(home.ledger()?.append(LedgerFact::TokenRevoked { token: id, principal, by }).map(drop)?)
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
            grant_until(&home, &store, &identity, local_user(), Some(Timestamp::now() + expires.age)).await?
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
    crate::remote::write_out(text.as_bytes())
}
