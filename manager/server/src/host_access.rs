//! Reaching a profile's host outside any session: to check it, and to ask what became of a commit.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};
use deskgate_api::{
    Approval, LedgerFact, Outcome, Posting, PostingState, Resolution, Session, Source, Timestamp,
};
use deskgate_gate::profile::{Egress, Profile};
pub use deskgate_gateway::capture_triggers;
use deskgate_gateway::{Authority, Route};

use crate::catalog::Catalog;
use crate::services::Services;

const ASK_EVERY: Duration = Duration::from_secs(30);
const ANSWER_LIMIT: Duration = Duration::from_secs(10);
/// Past this, a reviewer has to resolve the session.
const ASK_FOR: Duration = Duration::from_secs(7 * 86_400);

/// With the account's password, if the profile has a pool. No secret but the database's is read.
async fn route(profile: &Profile, account: Option<&str>) -> Result<Option<Route>> {
    let mut pool = profile.pool().iter();
    let leased =
        pool.find(|own| account.is_none_or(|user| own.user.0 == user)).map(|own| profile.for_account(own));
    let (profile, mut secrets) = (leased.as_ref().unwrap_or(profile), BTreeMap::new());
    if let Some(name) = profile.sql().and_then(|sql| sql.password.as_ref()).map(|name| &name.0) {
        let secret = profile.secrets.get(name).context("the account has left the pool")?;
        let password = crate::secrets::read(secret, &profile.folder).await;
        secrets.insert(name.clone(), password.with_context(|| format!("cannot use the secret {name}"))?);
    }
    Route::pin(profile, &secrets, &Authority::from_key_pem(&Authority::new_key_pem()?)?).await
}

async fn try_ports(route: &Route, egress: &Egress) -> Result<()> {
    for port in &egress.ports {
        route.try_port(*port).await.with_context(|| format!("{}:{}", egress.host, port.port))?;
    }
    Ok(())
}

/// Whether the profile's host takes connections. It sends nothing.
pub async fn probe(profile: &Profile, authority: &Authority) -> Result<()> {
    let (Some(egress), Some(route)) =
        (profile.egress(), Route::pin(profile, &BTreeMap::new(), authority).await?)
    else {
        return Ok(());
    };
    tokio::time::timeout(ANSWER_LIMIT, try_ports(&route, egress)).await.context("it gives no answer")?
}

/// Connects to each port as a session would. It logs in only to a database, and gives the warnings about that.
pub async fn try_host(profile: &Profile) -> Result<Vec<String>> {
    let (Some(egress), Some(route)) = (profile.egress(), route(profile, None).await?) else {
        return Ok(Vec::new());
    };
    try_ports(&route, egress).await?;
    match profile.sql() {
        Some(sql) if sql.user.is_some() && sql.database.is_some() => route.database_warnings().await,
        Some(_) => Ok(vec!["the role cannot be checked, since [sql] names no `user` and `database`".into()]),
        None => Ok(Vec::new()),
    }
}

/// Settles each commit whose answer was lost, with the manager or with the database.
pub async fn keep_settling_commits(services: &Services, catalog: &Catalog) {
    loop {
        let has_database = catalog.profiles().values().any(|profile| profile.sql.is_some());
        let since = Timestamp::now() - ASK_FOR;
        let in_doubt =
            if has_database { services.store.sessions_in_doubt(since).await } else { Ok(Vec::new()) };
        for (team, session) in in_doubt.unwrap_or_default() {
            if let Err(error) = settle(services, catalog, &team, &session).await {
                tracing::warn!(
                    session = session.id,
                    "cannot ask the database what became of a commit: {error:#}"
                );
            }
        }
        tokio::time::sleep(ASK_EVERY).await;
    }
}

async fn settle(services: &Services, catalog: &Catalog, team: &str, session: &Session) -> Result<()> {
    let mut approvals = services.store.approvals_of(&session.id).await?;
    let is_open_commit =
        |approval: &mut Approval| approval.is_in_doubt() && approval.evidence.transaction.is_some();
    let Some(mut approval) = approvals.extract_if(.., is_open_commit).next() else { return Ok(()) };
    let transaction = approval.evidence.transaction.clone().unwrap_or_default();
    let profile = catalog.profiles().get(&session.profile).cloned().context("its profile has gone")?;
    // Another server would answer for a transaction of its own.
    let recorded = approval.evidence.database.as_deref().unwrap_or_default();
    let route = route(&profile, session.account.as_deref()).await?.context("its profile has no host")?;
    let asked = tokio::time::timeout(ANSWER_LIMIT, route.was_committed(recorded, &transaction)).await;
    let is_posted = asked.context("it gives no answer")??;

    let reason = format!(
        "transaction {transaction} was {}",
        if is_posted { "committed" } else { "rolled back, so nothing was saved" }
    );
    let state = if is_posted { PostingState::Posted } else { PostingState::Failed };
    let document = approval.posting.take().and_then(|posting| posting.document);
    let posted = is_posted.then(|| document.clone().unwrap_or_else(|| format!("transaction {transaction}")));
    let posting = Posting { state, document, message: Some(reason.clone()), source: Some(Source::Database) };
    (approval.posting, approval.outcome) = (Some(posting), Some(Outcome::Done));
    // A resolution is for the whole session, and would free the key of an earlier posting.
    let earlier =
        approvals.iter().rfind(|other| other.outcome.is_some() && other.may_post()).filter(|_| !is_posted);
    if earlier.is_none() {
        let fact = LedgerFact::Resolved {
            session: session.id.clone(),
            by: Resolution::BY_DATABASE.into(),
            posted: posted.clone(),
            reason: reason.clone(),
        };
        services.archive.enter(fact).await?;
        let resolution =
            Resolution { posted, reason, by: Resolution::BY_DATABASE.into(), time: Timestamp::now() };
        services.store.resolve(team, session, &resolution).await?;
    }
    services.store.settle_posting(&approval, earlier.unwrap_or(&approval).posting.clone()).await?;
    services.changed();
    Ok(())
}
