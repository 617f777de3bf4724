//! Giving someone a role.

use anyhow::{Result, ensure};
use deskgate_api::{LedgerFact, visible};
use deskgate_store::{Identity, Store};

use crate::home::{Home, local_user};

/// In lower case, so that `Ann` and `ann` cannot count as two reviewers.
pub fn name(text: &str) -> Result<String> {
    let name = text.trim().to_lowercase();
    ensure!(
        (1..=200).contains(&name.len()) && visible(&name) == name,
        "{text:?} is not a name: give 1 to 200 bytes of visible text"
    );
    Ok(name)
}

/// Gives the token, once the ledger has the role.
pub async fn grant(home: &Home, store: &Store, identity: &Identity) -> Result<String> {
    let Identity { role, principal, team, profiles, .. } = identity.clone();
    home.ledger()?.append(LedgerFact::RoleGranted { principal, team, role, profiles, by: local_user() })?;
    Ok(store.create_token(identity).await?)
}
