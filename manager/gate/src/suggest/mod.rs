//! Drafts rules from what a session did. Names are all there is to go by, so whatever is not
//! plainly harmless is held, for a person to loosen.

mod writing;

use std::collections::BTreeMap;

use deskgate_api::{Basis, Event, EventKind, Gesture, Verdict, WireRequest};
use deskgate_helper_protocol::role;

use self::writing::{quoted, without_rules};
use crate::keys::Chord;
use crate::profile::Profile;
use crate::rehearsal;

const READING_WORDS: &str = "autocomplete browse count describe fetch find get list lookup ping query read resources search show version view";
const SESSION_WORDS: &str = "login logout signin signout";
const CHANGING_WORDS: &str = "add apply approve assign book cancel close commit confirm copy create delete do done execute import insert mark \
    pay post process put receive release remove reset run save send set submit transfer unlink update validate void write";
const PUSHED: [&str; 3] = [role::BUTTON, role::MENU_ITEM, role::LINK];

/// In lower case, from `snake_case`, `camelCase` or prose.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for (before, c) in std::iter::once(' ').chain(name.chars()).zip(name.chars()) {
        spaced.extend((before.is_lowercase() && c.is_uppercase()).then_some(' '));
        spaced.push(if c.is_alphanumeric() { c } else { ' ' });
    }
    spaced.to_lowercase().split_whitespace().map(str::to_owned).collect()
}

fn says(name: &str, list: &str) -> bool {
    words(name).iter().any(|word| list.split(' ').any(|listed| listed == word))
}

/// A name from the guest must not become a pattern that lets more through than itself.
fn is_literal(name: &str) -> bool {
    !name.contains(['*', '?']) && name.trim() == name && !name.is_empty()
}

/// A method, or else an HTTP method, at a path.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Call {
    path: String,
    is_rpc: bool,
    method: String,
}

impl Call {
    fn all_of(request: &WireRequest) -> Vec<Self> {
        let path = request.path.split_once('?').map_or(request.path.clone(), |(path, _)| format!("{path}?"));
        let call = |is_rpc, method: &String| Self { path: path.clone(), is_rpc, method: method.clone() };
        let named = request.calls.iter().map(|named| call(true, &named.method));
        named.chain(request.calls.is_empty().then(|| call(false, &request.method))).collect()
    }

    fn seems_harmless(&self) -> bool {
        let verb = self.method.rsplit(['.', '/']).next().unwrap_or_default();
        let reads = match self.is_rpc {
            true => {
                !says(verb, CHANGING_WORDS)
                    && (says(verb, READING_WORDS)
                        || says(verb, SESSION_WORDS)
                        || verb.starts_with("on_change"))
            }
            false => ["GET", "HEAD"].contains(&verb) && !says(&self.path, CHANGING_WORDS),
        };
        reads && self.is_literal()
    }

    fn is_literal(&self) -> bool {
        is_literal(&self.method) && is_literal(self.path.trim_end_matches('?'))
    }
}

#[derive(Default)]
struct Seen {
    /// With the reason, if it should be held.
    controls: BTreeMap<(String, String), Option<String>>,
    shortcuts: BTreeMap<String, Option<String>>,
    /// Whether it should pass.
    calls: BTreeMap<Call, bool>,
    /// The click that confirmed a held control, as TOML.
    confirmations: BTreeMap<(String, String), String>,
}

#[derive(Clone)]
enum Pressed {
    Control(String, String),
    Shortcut(String),
}

fn pressed(basis: Basis) -> Option<Pressed> {
    let chord = basis.keys.as_deref().and_then(|keys| keys.parse::<Chord>().ok());
    let is_pushed = |target: &deskgate_api::Target| PUSHED.contains(&target.role.as_str());
    let target =
        match chord.as_ref().map(|chord| (chord.key.map(|key| key.to_string()).unwrap_or_default(), chord)) {
            Some((key, chord)) if chord.has_command_modifier() || (key.starts_with('F') && key.len() > 1) => {
                return Some(Pressed::Shortcut(chord.to_string()));
            }
            Some((key, _)) if key == "Enter" => basis.control.filter(is_pushed).or(basis.default_button),
            Some((key, _)) if key != "Space" => None,
            _ => basis.control.filter(|target| is_pushed(target) && basis.gesture != Gesture::Wheel),
        };
    target
        .filter(|target| !target.name.trim().is_empty())
        .map(|target| Pressed::Control(target.role, target.name))
}

impl Seen {
    fn of(events: &[Event]) -> Self {
        let (mut seen, mut latest, mut before) = (Self::default(), None, None);
        let mut is_set_up = false;
        for (event, basis) in rehearsal::steps(events) {
            is_set_up |= event.kind == EventKind::SessionReady;
            if let (EventKind::Verdict { verdict, .. }, Some(basis)) = (&event.kind, basis) {
                before = std::mem::replace(&mut latest, pressed(basis));
                let reason = match &latest {
                    _ if *verdict != Verdict::Allow => Some("it did not pass freely in this session"),
                    Some(Pressed::Control(_, name)) if says(name, CHANGING_WORDS) => {
                        Some("its name suggests a change")
                    }
                    _ => None,
                };
                latest.iter().for_each(|pressed| seen.note(pressed, reason.map(str::to_owned)));
            } else if let EventKind::Request { verdict, rule, request } = &event.kind {
                let was_approved = *verdict != Verdict::Allow || rule.ends_with("covered by an approval");
                // Nobody can be asked during the set-up, and a poll that began in it goes on afterwards.
                let is_needed = |call: &Call| !is_set_up && call.is_literal();
                for call in Call::all_of(request) {
                    let passes = !was_approved
                        && (call.seems_harmless()
                            || is_needed(&call)
                            || seen.calls.get(&call) == Some(&true));
                    if !passes {
                        seen.blame(&call, before.as_ref(), latest.as_ref());
                    }
                    *seen.calls.entry(call).or_insert(true) &= passes;
                }
            }
        }
        seen
    }

    fn note(&mut self, pressed: &Pressed, reason: Option<String>) {
        let held = match pressed.clone() {
            Pressed::Control(role, name) => self.controls.entry((role, name)).or_default(),
            Pressed::Shortcut(keys) => self.shortcuts.entry(keys).or_default(),
        };
        *held = reason.or(held.take());
    }

    /// A Yes or an OK only confirms the control before it.
    fn blame(&mut self, call: &Call, before: Option<&Pressed>, latest: Option<&Pressed>) {
        let (cause, confirmation) = match (before, latest) {
            (Some(cause @ Pressed::Control(..)), Some(Pressed::Control(role, name)))
                if says(name, "yes ok") =>
            {
                (cause, Some(format!("{{ click = {{ role = {}, name = {} }} }}", quoted(role), quoted(name))))
            }
            (_, Some(cause)) => (cause, None),
            _ => return,
        };
        self.note(cause, Some(format!("{} followed it", call.method)));
        if let (Pressed::Control(role, name), Some(click)) = (cause.clone(), confirmation) {
            self.confirmations.insert((role, name), click);
        }
    }
}

/// A whole profile: the session's own, with its rules replaced by the draft.
pub fn suggest(events: &[Event]) -> Result<String, String> {
    let source = events.iter().find_map(|event| match &event.kind {
        EventKind::SessionStarted { profile_source, .. } => Some(profile_source),
        _ => None,
    });
    let source = source.ok_or("the session never started, so there is nothing to draft from")?;
    let kept =
        without_rules(source).map_err(|error| format!("the recorded profile cannot be read: {error}"))?;
    let recorded = Profile::parse(source.as_bytes()).ok().and_then(|profile| profile.wire);

    let seen = Seen::of(events);
    let mut toml = format!("# A draft from one session. Read every rule before you use it.\n{kept}");
    let _ = seen.write_screen_rules(&mut toml);
    if !seen.calls.is_empty() {
        let _ = seen.write_wire_rules(&mut toml, recorded.map_or(0, |wire| wire.trailing_params));
    }
    Ok(toml)
}
