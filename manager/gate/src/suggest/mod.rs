//! Drafts rules from what a session did. Names are all there is to go by, so whatever is not
//! plainly harmless is held, for a person to loosen. The recorded profile's own rules stay first, and
//! only what passed for want of a rule gets a new one, so a draft is never laxer than that profile.

mod writing;

use std::collections::{BTreeMap, BTreeSet};

use deskgate_api::{Basis, Event, EventKind, Gesture, Verdict, WireRequest};
use deskgate_helper_protocol::role;

use self::writing::{quoted, without_rules, write_gate};
use crate::keys::Chord;
use crate::rehearsal;
use crate::screen::UNLISTED_CONTROL;
use crate::wire::{NO_RULES, UNLISTED_REQUEST};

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
    /// Whether it should pass.
    calls: BTreeMap<Call, bool>,
    /// What the recorded profile stopped for want of a rule. Naming it could only loosen that profile.
    stopped: BTreeSet<String>,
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
    /// `is_rule` tells a rule's name from the gate's own reasons.
    fn of(events: &[Event], is_rule: impl Fn(&str) -> bool) -> Self {
        let (mut seen, mut latest, mut before) = (Self::default(), None, None);
        let mut is_set_up = false;
        for (event, basis) in rehearsal::steps(events) {
            is_set_up |= event.kind == EventKind::SessionReady;
            if let (EventKind::Verdict { verdict, rule, .. }, Some(basis)) = (&event.kind, basis) {
                let pressed = pressed(basis);
                match &pressed {
                    Some(Pressed::Control(role, name)) if *verdict != Verdict::Allow && !is_rule(rule) => {
                        seen.stopped.insert(format!(
                            "control = {{ role = {}, name = {} }}",
                            quoted(role),
                            quoted(name)
                        ));
                    }
                    Some(Pressed::Shortcut(keys)) if *verdict != Verdict::Allow && !is_rule(rule) => {
                        seen.stopped.insert(format!("keys = {}", quoted(keys)));
                    }
                    Some(Pressed::Control(role, name))
                        if *verdict == Verdict::Allow && rule == UNLISTED_CONTROL =>
                    {
                        let reason = seen.controls.entry((role.clone(), name.clone())).or_default();
                        if says(name, CHANGING_WORDS) {
                            reason.get_or_insert("its name suggests a change".into());
                        }
                    }
                    _ => {}
                }
                before = std::mem::replace(&mut latest, pressed);
            } else if let EventKind::Request { verdict, rule, request } = &event.kind {
                let is_unlisted = [UNLISTED_REQUEST, NO_RULES].contains(&rule.as_str());
                if *verdict != Verdict::Allow || !is_unlisted {
                    for call in Call::all_of(request).iter().filter(|_| *verdict != Verdict::Allow) {
                        seen.blame(call, before.as_ref(), latest.as_ref());
                    }
                    continue;
                }
                // Nobody can be asked during the set-up, and a poll that began in it goes on afterwards.
                let is_needed = |call: &Call| !is_set_up && call.is_literal();
                for call in Call::all_of(request) {
                    let passes =
                        call.seems_harmless() || is_needed(&call) || seen.calls.get(&call) == Some(&true);
                    if !passes {
                        seen.blame(&call, before.as_ref(), latest.as_ref());
                    }
                    *seen.calls.entry(call).or_insert(true) &= passes;
                }
            }
        }
        seen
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
        if let Pressed::Control(role, name) = cause.clone()
            && let Some(reason) = self.controls.get_mut(&(role.clone(), name.clone()))
        {
            *reason = Some(format!("{} followed it", call.method));
            self.confirmations.extend(confirmation.map(|click| ((role, name), click)));
        }
    }
}

/// A whole profile: the session's own, with the drafted rules after its own.
pub fn suggest(events: &[Event]) -> Result<String, String> {
    let source = events.iter().find_map(|event| match &event.kind {
        EventKind::SessionStarted { profile_source, .. } => Some(profile_source),
        _ => None,
    });
    let source = source.ok_or("the session never started, so there is nothing to draft from")?;
    let unreadable = |error| format!("the recorded profile cannot be read: {error}");
    let (kept, recorded): (_, toml::Table) =
        (without_rules(source).map_err(unreadable)?, source.parse().map_err(unreadable)?);
    let [screen, wire] = ["screen", "wire"].map(|gate| recorded.get(gate).and_then(toml::Value::as_table));
    let rules = screen.and_then(|screen| screen.get("rules")?.as_array()).into_iter().flatten();
    let names: Vec<_> = rules.filter_map(|rule| rule.get("name")?.as_str()).map(str::trim).collect();

    let seen = Seen::of(events, |reason| names.contains(&reason));
    let mut toml = format!("# A draft from one session. Read every rule before you use it.\n{kept}");
    let _ = write_gate(&mut toml, "screen", screen, "hold-commits")
        .and_then(|()| seen.write_screen_rules(&mut toml, screen.is_some()));
    if wire.is_some() || !seen.calls.is_empty() {
        let _ = write_gate(&mut toml, "wire", wire, "hold").and_then(|()| seen.write_wire_rules(&mut toml));
    }
    Ok(toml)
}
