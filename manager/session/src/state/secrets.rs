//! The texts that must stay out of the recording and the evidence.

use deskgate_api::{EventKind, FieldChange, Point, WireRequest};
use deskgate_gate::wire::Redactor;
use deskgate_gate::{screen, typing};
use deskgate_helper_protocol::Target;

const MAX_MESSAGE_CHARACTERS: usize = 16 << 10;
const MAX_STATEMENT_CHARACTERS: usize = 4000;
const MAX_PASSWORDS: usize = 50;
const MAX_PASSWORD_BYTES: usize = 1000;
/// A shorter text would also mask quantities and ids that happen to hold it.
const MIN_MASKED_CHARACTERS: usize = 6;

pub struct Secrets {
    of_profile: Vec<String>,
    /// What was typed into password fields, which the application will go on to send.
    passwords: Vec<String>,
    /// The last password may have more characters coming.
    is_still_typing: bool,
}

impl Secrets {
    pub fn new(of_profile: Vec<String>) -> Self {
        Self { of_profile, passwords: Vec::new(), is_still_typing: false }
    }

    /// Input that enters no characters has no `focus`. A Tab or Enter after them leaves the field.
    pub fn note_input(&mut self, characters: &str, leaves_field: bool, focus: Option<&Target>) {
        let is_password = focus.is_some_and(|focus| typing::is_password(&focus.control));
        let was_typing = std::mem::replace(&mut self.is_still_typing, is_password && !leaves_field);
        match self.passwords.last_mut() {
            _ if !is_password || characters.len() > MAX_PASSWORD_BYTES => {}
            Some(last) if was_typing && last.len() < MAX_PASSWORD_BYTES => last.push_str(characters),
            _ => self.passwords.push(characters.to_owned()),
        }
        self.passwords.drain(..self.passwords.len().saturating_sub(MAX_PASSWORDS));
    }

    fn maskable_passwords(&self) -> impl Iterator<Item = &String> {
        let is_long =
            |text: &&String| text.chars().filter(|c| c.is_alphanumeric()).count() >= MIN_MASKED_CHARACTERS;
        self.passwords.iter().filter(is_long)
    }

    pub fn redactor(&self) -> Redactor<'_> {
        Redactor::new(self.of_profile.iter().chain(self.maskable_passwords()))
    }

    /// A guest that was typed a secret can put it in a host's name, which DNS gives in lower case.
    fn redact_destination(&self, destination: &str) -> String {
        let lowered: Vec<_> = self.of_profile.iter().map(|secret| secret.to_lowercase()).collect();
        Redactor::new(self.of_profile.iter().chain(&lowered)).text(destination)
    }

    /// An event of the gateway's, as it may be recorded.
    pub fn redact_event(&self, mut event: EventKind) -> EventKind {
        match &mut event {
            EventKind::EgressDenied { destination, .. } => {
                *destination = self.redact_destination(destination)
            }
            EventKind::GatewayRequest { request, .. } | EventKind::RequestFailed { request, .. } => {
                *request = self.redactor().text(request)
            }
            EventKind::WebsocketMessage { path, text, .. } => {
                *path = self.redactor().text(path);
                *text = text
                    .as_ref()
                    .map(|text| format!("{:.MAX_MESSAGE_CHARACTERS$}", self.redactor().message(text)));
            }
            EventKind::Sql { statement, error, .. } => {
                *statement = format!("{:.MAX_STATEMENT_CHARACTERS$}", self.redactor().text(statement));
                error.iter_mut().for_each(|error| *error = self.redactor().text(error));
            }
            EventKind::SqlDenied { reason } => *reason = self.redactor().text(reason),
            EventKind::RowsAllowed { fields, .. } => {
                fields.iter_mut().for_each(|field| self.redact_field(field))
            }
            _ => {}
        }
        event
    }

    /// For the recording.
    pub fn shown(&self, target: &Target, point: Option<Point>) -> deskgate_api::Target {
        let (mut shown, redactor) = (screen::shown_in_full(target, point), self.redactor());
        shown.row.iter_mut().chain([&mut shown.tab]).for_each(|text| *text = redactor.text(text));
        shown
    }

    pub fn redact_field(&self, field: &mut FieldChange) {
        let redactor = self.redactor();
        for text in [&mut field.before, &mut field.after, &mut field.row].into_iter().flatten() {
            *text = redactor.text(text);
        }
    }

    pub fn has_typed_password(&self, request: &WireRequest) -> bool {
        self.maskable_passwords().next().is_some()
            && self.redactor().request(request.clone())
                != Redactor::new(self.of_profile.iter()).request(request.clone())
    }
}
