//! Letting a search find a session by what its recording shows.

use std::sync::Arc;

use anyhow::Result;
use deskgate_recordings::Player;
use deskgate_reports::story::searchable_texts;

use crate::services::Services;

/// Does nothing if another host has the recording. A failure is logged, and made up for at the next start.
pub async fn index(services: &Services, session: &str) {
    let path = services.archive.path(session);
    if !path.exists() {
        return;
    }
    let read = move |_: &_| Ok(searchable_texts(&Vec::from_iter(Player::open(&path)?.events()?.flatten())));
    let add = async {
        anyhow::Ok(services.store.add_recorded_texts(session, &services.archive.with(read).await?).await?)
    };
    if let Err(error) = add.await {
        tracing::warn!(session, "what it typed cannot be searched: {error:#}");
    }
}

/// For the sessions of an earlier release, and those that a crash ended.
pub async fn catch_up(services: Arc<Services>) -> Result<()> {
    let mut after = String::new();
    while let sessions @ [.., last] = &services.store.unindexed_sessions(&after).await?[..] {
        for session in sessions {
            index(&services, session).await;
        }
        after = last.clone();
    }
    Ok(())
}
