//! Recording typed text without its passwords.

use std::time::Duration;

use anyhow::Result;
use deskgate_api::{Action, EventKind, Evidence};
use deskgate_gate::typing;
use deskgate_helper_protocol::Target;

use super::Session;
use super::actions::Origin;
use super::desk::Obstacle;

/// Where only the recording wants to know the focus, input waits no longer for it.
const FOCUS_LIMIT: Duration = Duration::from_secs(5);
const MAX_PASSWORDS: usize = 50;
const MAX_PASSWORD_BYTES: usize = 1000;
/// A shorter text would also mask quantities and ids that happen to hold it.
const MIN_MASKED_CHARACTERS: usize = 6;

/// What was typed into password fields, which the application will go on to send.
#[derive(Default)]
pub struct Passwords {
    typed: Vec<String>,
    /// The last one may have more characters coming.
    is_open: bool,
}

impl Passwords {
    fn note(&mut self, characters: &str, focus: Option<&Target>) {
        let is_password = focus.is_some_and(|focus| typing::is_password(&focus.control));
        match (std::mem::replace(&mut self.is_open, is_password), self.typed.last_mut()) {
            _ if !is_password || characters.len() > MAX_PASSWORD_BYTES => {}
            (true, Some(last)) if last.len() < MAX_PASSWORD_BYTES => last.push_str(characters),
            _ => self.typed.push(characters.to_owned()),
        }
        self.typed.drain(..self.typed.len().saturating_sub(MAX_PASSWORDS));
    }

    pub fn maskable(&self) -> impl Iterator<Item = &String> {
        self.typed
            .iter()
            .filter(|text| text.chars().filter(|c| c.is_alphanumeric()).count() >= MIN_MASKED_CHARACTERS)
    }
}

impl Session<'_> {
    /// For a step that is judged, the gate's baseline is taken on the way.
    pub(super) async fn look_for_focus(
        &mut self,
        is_judged: bool,
    ) -> Result<Result<Option<Target>, Obstacle>> {
        if is_judged {
            return self.look_before_input(None).await;
        }
        let look = tokio::time::timeout(FOCUS_LIMIT, self.guest.look(None));
        Ok(self.desk.serving_until_held(look).await?.map(|focus| focus.ok().flatten()))
    }

    /// Gives the action as it was recorded, and whether its text goes on.
    pub(super) async fn record_action(
        &mut self,
        actor: &str,
        action: &Action,
        focus: Option<&Target>,
    ) -> Result<(Action, bool)> {
        match (typing::first_characters(action), action) {
            // It will not run, and must not split what a person is typing meanwhile.
            _ if self.desk.obstacle().is_some() => {}
            (Some(_), Action::KeyUp { .. }) | (None, Action::Wait { .. }) => {}
            (characters, _) => self
                .desk
                .passwords
                .note(characters.as_deref().unwrap_or_default(), focus.filter(|_| characters.is_some())),
        }
        if self.desk.obstacle().is_none()
            && matches!(action, Action::Type { text } if typing::characters_of(text) != text)
        {
            self.desk.passwords.is_open = false;
        }
        let (shown, continues) = typing::recordable(action, focus.map(|focus| &focus.control));
        self.desk
            .recorder
            .commit(EventKind::Action { actor: actor.to_owned(), action: shown.clone(), continues })
            .await?;
        Ok((shown, continues))
    }

    pub(super) async fn record_later_text(&mut self, run: String, focus: Option<&Target>) -> Result<()> {
        self.desk.passwords.note(typing::characters_of(&run), focus);
        self.desk.passwords.is_open &= typing::characters_of(&run) == run;
        let is_secret = typing::is_secret(focus.map(|focus| &focus.control));
        self.desk
            .recorder
            .commit(EventKind::Typed { text: if is_secret { typing::masked(&run) } else { run } })
            .await
    }

    /// Text that has not reached its field yet is shown to the reviewer, unless a password field is showing.
    pub(super) async fn show_coming_text(&mut self, evidence: &mut Evidence, origin: &Origin) -> Result<()> {
        let recorded = evidence.action.as_ref().unwrap_or(&origin.action);
        if *recorded == origin.action && evidence.later_actions == origin.later_actions {
            return Ok(());
        }
        let showing = self.desk.serving(self.guest.view.controls()).await?;
        if !origin.is_masked && showing.is_ok_and(|controls| !controls.iter().any(typing::is_password)) {
            (evidence.action, evidence.later_actions) =
                (Some(origin.action.clone()), origin.later_actions.clone());
        } else {
            evidence
                .warnings
                .push("Text is masked or left out, since it may go into a password field".into());
        }
        Ok(())
    }
}
