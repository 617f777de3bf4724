//! Giving someone a role, and taking it away.

use anyhow::{Result, ensure};
use deskgate_api::{LedgerFact, Timestamp, TokenInfo, visible};
use deskgate_store::{Identity, Store};

use crate::home::{Home, local_user};

pub const DEFAULT_TEAM: &str = "default";

/// Checks a name and puts it in lower case, so that `Ann` and `ann` cannot count as two reviewers.
pub fn name(text: &str) -> Result<String> {
    let name = text.trim().to_lowercase();
    ensure!(
        (1..=200).contains(&name.len()) && visible(&name) == name,
        "{text:?} is not a name: give 1 to 200 bytes of visible text"
    );
    Ok(name)
}

/// Gives a token that never expires, for a database that goes with this process.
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
