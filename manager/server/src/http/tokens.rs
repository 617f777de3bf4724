//! Signing in, and a team's tokens.

use axum::Json;
use axum::extract::Path;
use deskgate_api::{DeviceCode, DeviceGrant, Me, SignIn, Timestamp, TokenInfo};

use super::access::{Caller, Right};
use super::problem::{JsonBody, check_text};
use super::{Problem, Shared};
use crate::manager::Manager;
use crate::sign_in::{Polled, Provider};

type Result<T> = std::result::Result<T, Problem>;

fn provider(manager: &Manager) -> Result<&Provider> {
    manager
        .provider
        .as_ref()
        .ok_or_else(|| Problem::not_found("this manager has no identity provider; ask for a token"))
}

pub async fn begin_sign_in(manager: Shared) -> Result<Json<DeviceGrant>> {
    provider(&manager)?.begin().await.map(Json)
}

pub async fn finish_sign_in(manager: Shared, code: Result<JsonBody<DeviceCode>>) -> Result<Json<SignIn>> {
    let (provider, code) = (provider(&manager)?, code?.0.device_code);
    check_text("device_code", &code, 2000)?;
    Ok(Json(match provider.poll(&code).await? {
        Polled::Pending => SignIn::Pending,
        Polled::SlowDown => SignIn::SlowDown,
        Polled::Done(identity) => {
            let (by, expires) = (provider.issuer().to_owned(), Timestamp::now() + provider.token_lasts());
            let token =
                crate::tokens::grant_until(&manager.home, &manager.store, &identity, by, Some(expires))
                    .await?;
            SignIn::Done {
                token,
                me: Me { principal: identity.principal, team: identity.team, role: identity.role },
            }
        }
    }))
}

async fn of_team(manager: &Manager, caller: &Caller) -> Result<Vec<TokenInfo>> {
    let (admin, mut tokens) = (caller.with(Right::Administer)?, manager.store.tokens().await?);
    // An agent's token names its session, which is hidden with its profile.
    let is_hidden =
        |token: &TokenInfo| token.session.is_some() && !token.profiles.iter().all(|name| admin.may_use(name));
    tokens.retain(|token| token.team == admin.team && !is_hidden(token));
    Ok(tokens)
}

pub async fn list(manager: Shared, caller: Caller) -> Result<Json<Vec<TokenInfo>>> {
    of_team(&manager, &caller).await.map(Json)
}

pub async fn revoke(manager: Shared, caller: Caller, Path(id): Path<String>) -> Result<Json<TokenInfo>> {
    let token = of_team(&manager, &caller).await?.into_iter().find(|token| token.id == id);
    let token = token.ok_or_else(|| Problem::not_found("there is no such token"))?;
    crate::tokens::revoke(&manager.home, &manager.store, token.clone(), caller.principal()).await?;
    Ok(Json(token))
}
