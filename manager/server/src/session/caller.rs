//! Answering whoever asked for a session.

use std::time::Duration;

use anyhow::{Result, anyhow};
use deskgate_api::{Role, Session, StartedSession, Timestamp};
use deskgate_session::{Command, Ending};
use deskgate_store::{Identity, Store};
use tokio::sync::oneshot;

use super::handle::Handle;
use super::limits::ending;

/// It is longer than any session, so that the agent can learn how its own ended.
const AGENT_TOKEN_LASTS: Duration = Duration::from_secs(7 * 86_400);

/// It is sent the session once that is ready, or the reason why it never was.
pub type Caller = oneshot::Sender<Result<StartedSession>>;

/// Nobody could use a session whose caller has hung up before it was ready, so that ends it.
pub async fn answer(store: &Store, handle: &Handle, info: &Session, team: &str, mut caller: Caller) {
    let agent = Identity {
        role: Role::Agent,
        principal: format!("agent of {}", info.started_by),
        team: team.to_owned(),
        profiles: vec![info.profile.clone()],
        session: Some(info.id.clone()),
    };
    let ready = async {
        let token = store.create_token_until(&agent, Some(Timestamp::now() + AGENT_TOKEN_LASTS)).await;
        let agent_token = token.map_err(|error| ending(error.into()))?;
        let session = handle.ask(|reply| Command::UntilReady { reply }).await.map_err(Ending::because)?;
        Ok(StartedSession { session, agent_token })
    };
    let hung_up = || Ending::because("the caller hung up before the session was ready");
    let ready = tokio::select! {
        ready = ready => ready,
        // A template that takes longer to make than callers wait must still get made.
        _ = async { tokio::join!(caller.closed(), handle.booting.cancelled()) } => Err(hung_up()),
    };
    match ready {
        Ok(started) if !caller.is_closed() => {
            _ = caller.send(Ok(started)).map_err(|_| handle.begin_end(hung_up()))
        }
        other => {
            let Ending { reason, .. } = handle.begin_end(other.err().unwrap_or_else(hung_up));
            handle.until_ended().await;
            let _ = caller.send(Err(anyhow!("the session did not start: {reason}")));
        }
    }
}
