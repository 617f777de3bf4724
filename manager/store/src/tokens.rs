//! Bearer tokens. Only their hashes are stored; they are random, so a fast hash is enough.

use std::time::Duration;

use deskgate_api::{Role, Timestamp, TokenInfo};
use sqlx::AnyConnection;

use crate::{Error, Result, Store};

pub const ALL_PROFILES: &str = "*";
/// Long enough for an agent to learn how its work ended.
const OUTLASTS_SESSION: Duration = Duration::from_secs(300);

/// Whom a token stands for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    pub role: Role,
    pub principal: String,
    pub team: String,
    pub profiles: Vec<String>,
    /// The one session that an agent drives.
    pub session: Option<String>,
}

impl Identity {
    pub fn may_use(&self, profile: &str) -> bool {
        self.profiles.iter().any(|listed| listed == ALL_PROFILES || listed == profile)
    }
}

fn hash(token: &str) -> String {
    blake3::hash(token.as_bytes()).to_string()
}

/// If the session has ended, its agent's token has only minutes left.
pub async fn end_with_session(database: &mut AnyConnection, session: &str) -> Result<()> {
    let now = Timestamp::now();
    let shorten = "UPDATE tokens SET expires = $1 WHERE session = $2 AND (expires IS NULL OR expires > $1)
                   AND EXISTS (SELECT 1 FROM sessions WHERE id = $2 AND state = 'ended')";
    let shorten = sqlx::query(shorten).bind((now + OUTLASTS_SESSION).as_microsecond()).bind(session);
    shorten.execute(&mut *database).await?;
    let forget = sqlx::query("DELETE FROM tokens WHERE expires < $1").bind(now.as_microsecond());
    Ok(forget.execute(database).await.map(drop)?)
}

impl Store {
    pub async fn has_other_teams(&self, team: &str) -> Result<bool> {
        let find = "SELECT team FROM tokens WHERE team <> $1
                    UNION ALL SELECT team FROM sessions WHERE team <> $1 AND standby = 0 LIMIT 1";
        Ok(sqlx::query(find).bind(team).fetch_optional(&self.pool).await?.is_some())
    }

    /// The token never expires.
    pub async fn create_token(&self, identity: &Identity) -> Result<String> {
        self.create_token_until(identity, None).await
    }

    /// Lists the tokens that are valid.
    pub async fn tokens(&self) -> Result<Vec<TokenInfo>> {
        type Row = (String, String, String, String, String, Option<String>, Option<i64>);
        let list = "SELECT hash, role, principal, team, profiles, session, expires FROM tokens
                    WHERE expires IS NULL OR expires > $1 ORDER BY team, principal, created";
        let info = |(hash, role, principal, team, profiles, session, expires): Row| {
            let expires = expires.and_then(|expires| Timestamp::from_microsecond(expires).ok());
            let (role, profiles) = (role.parse().map_err(Error::Damaged)?, serde_json::from_str(&profiles)?);
            Ok(TokenInfo { id: format!("{hash:.12}"), principal, team, role, profiles, session, expires })
        };
        sqlx::query_as(list)
            .bind(Timestamp::now().as_microsecond())
            .fetch_all(&self.pool)
            .await?
            .into_iter()
            .map(info)
            .collect()
    }

    pub async fn revoke_token(&self, id: &str) -> Result<()> {
        Ok(sqlx::query("DELETE FROM tokens WHERE SUBSTR(hash, 1, 12) = $1")
            .bind(id)
            .execute(&self.pool)
            .await
            .map(drop)?)
    }

    pub async fn create_token_until(
        &self,
        identity: &Identity,
        expires: Option<Timestamp>,
    ) -> Result<String> {
        let mut secret = [0; 32];
        getrandom::fill(&mut secret).map_err(Error::Random)?;
        let token = format!("dg_{}", hex::encode(secret));
        sqlx::query("INSERT INTO tokens (hash, role, principal, team, profiles, session, created, expires) VALUES ($1, $2, $3, $4, $5, $6, $7, $8)")
            .bind(hash(&token))
            .bind(identity.role.as_str())
            .bind(&identity.principal)
            .bind(&identity.team)
            .bind(serde_json::to_string(&identity.profiles)?)
            .bind(identity.session.clone())
            .bind(Timestamp::now().as_microsecond())
            .bind(expires.map(Timestamp::as_microsecond))
            .execute(&self.pool)
            .await?;
        // Another host may have given the session up while it started.
        if let Some(session) = &identity.session {
            end_with_session(&mut *self.pool.acquire().await?, session).await?;
        }
        Ok(token)
    }

    pub async fn identify(&self, token: &str) -> Result<Option<Identity>> {
        let query = sqlx::query_as(
            "SELECT role, principal, team, profiles, session FROM tokens WHERE hash = $1 AND (expires IS NULL OR expires > $2)",
        );
        let row: Option<(String, String, String, String, Option<String>)> = query
            .bind(hash(token))
            .bind(Timestamp::now().as_microsecond())
            .fetch_optional(&self.readers.lookups)
            .await?;
        row.map(|(role, principal, team, profiles, session)| {
            Ok(Identity {
                role: role.parse().map_err(Error::Damaged)?,
                principal,
                team,
                profiles: serde_json::from_str(&profiles)?,
                session,
            })
        })
        .transpose()
    }
}
