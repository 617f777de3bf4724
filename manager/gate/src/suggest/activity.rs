//! The controls that a recorded session pressed and the calls that it sent, sorted by whether they seem harmless.

use std::collections::{BTreeMap, BTreeSet};

use deskgate_api::{Basis, Event, EventKind, Gesture, Verdict, WireRequest};
use deskgate_helper_protocol::role;

use super::quoting::quoted;
use crate::keys::Chord;
use crate::rehearsal;
use crate::screen::UNLISTED_CONTROL;
use crate::wire::{NO_RULES, UNLISTED_REQUEST};

const READING_WORDS: &str = "autocomplete browse count describe fetch find get list lookup ping query read resources search show version view";
const SESSION_WORDS: &str = "login logout signin signout";
const CHANGING_WORDS: &str = "add apply approve assign book cancel close commit confirm copy create delete do done execute import insert mark \
    pay post process put receive release remove reset run save send set submit transfer unlink update validate void write";
const PUSHED: [&str; 3] = [role::BUTTON, role::MENU_ITEM, role::LINK];

/// Gives the lower-case words of `snake_case`, `camelCase` or prose.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for (before, c) in std::iter::once(' ').chain(name.chars()).zip(name.chars()) {
        spaced.extend((before.is_lowercase() && c.is_uppercase()).then_some(' '));
        spaced.push(if c.is_alphanumeric() { c } else { ' ' });
    }
    spaced.to_lowercase().split_whitespace().map(str::to_owned).collect()
}

fn has_word(name: &str, list: &str) -> bool {
    words(name).iter().any(|word| list.split(' ').any(|listed| listed == word))
}

/// A name from the guest must not become a pattern that lets more through than itself.
pub fn is_literal(name: &str) -> bool {
    !name.contains(['*', '?']) && name.trim() == name && !name.is_empty()
}

/// A method, or else an HTTP method, at a path.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Call {
    pub path: String,
    /// The key by which a rule names it.
    pub key: &'static str,
    pub method: String,
}

impl Call {
    fn all_of(request: &WireRequest) -> Vec<Self> {
        let path = request.path.split_once('?').map_or(request.path.clone(), |(path, _)| format!("{path}?"));
        let call = |key, method: &String| Self { path: path.clone(), key, method: method.clone() };
        let named = request
            .calls
            .iter()
            .map(|named| call(if request.format.is_some() { "element" } else { "method" }, &named.method));
        named.chain(request.calls.is_empty().then(|| call("http_method", &request.method))).collect()
    }

    pub fn is_named(&self) -> bool {
        self.key != "http_method"
    }

    fn seems_harmless(&self) -> bool {
        let verb = self.method.rsplit(['.', '/']).next().unwrap_or_default();
        let reads = match self.is_named() {
            true => {
                !has_word(verb, CHANGING_WORDS)
                    && (has_word(verb, READING_WORDS)
                        || has_word(verb, SESSION_WORDS)
                        || verb.starts_with("on_change"))
            }
            false => ["GET", "HEAD"].contains(&verb) && !has_word(&self.path, CHANGING_WORDS),
        };
        reads && self.is_literal()
    }

    pub fn is_literal(&self) -> bool {
        is_literal(&self.method) && is_literal(self.path.trim_end_matches('?'))
    }
}

#[derive(Default)]
pub struct Activity {
    /// Each control by role and name, with the reason if it should be held.
    pub controls: BTreeMap<(String, String), Option<String>>,
    /// Each call, with whether it should pass.
    pub calls: BTreeMap<Call, bool>,
    /// What the recorded profile stopped for want of a rule. Naming it could only loosen that profile.
    pub stopped: BTreeSet<String>,
    /// The click that confirmed a held control, as TOML.
    pub confirmations: BTreeMap<(String, String), String>,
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

impl Activity {
    /// `is_rule` tells a rule's name from the gate's own reasons.
    pub fn of(events: &[Event], is_rule: impl Fn(&str) -> bool) -> Self {
        let (mut activity, mut latest, mut before) = (Self::default(), None, None);
        let mut is_set_up = false;
        for (event, basis) in rehearsal::steps(events) {
            is_set_up |= event.kind == EventKind::SessionReady;
            if let (EventKind::Verdict { verdict, rule, .. }, Some(basis)) = (&event.kind, basis) {
                let pressed = pressed(basis);
                match &pressed {
                    Some(Pressed::Control(role, name)) if *verdict != Verdict::Allow && !is_rule(rule) => {
                        activity.stopped.insert(format!(
                            "control = {{ role = {}, name = {} }}",
                            quoted(role),
                            quoted(name)
                        ));
                    }
                    Some(Pressed::Shortcut(keys)) if *verdict != Verdict::Allow && !is_rule(rule) => {
                        activity.stopped.insert(format!("keys = {}", quoted(keys)));
                    }
                    Some(Pressed::Control(role, name))
                        if *verdict == Verdict::Allow && rule == UNLISTED_CONTROL =>
                    {
                        let reason = activity.controls.entry((role.clone(), name.clone())).or_default();
                        if has_word(name, CHANGING_WORDS) {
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
                        activity.hold_cause_of(call, before.as_ref(), latest.as_ref());
                    }
                    continue;
                }
                // Nobody can be asked during the set-up, and a poll that began in it goes on afterwards.
                let is_needed = |call: &Call| !is_set_up && call.is_literal();
                for call in Call::all_of(request) {
                    let passes =
                        call.seems_harmless() || is_needed(&call) || activity.calls.get(&call) == Some(&true);
                    if !passes {
                        activity.hold_cause_of(&call, before.as_ref(), latest.as_ref());
                    }
                    *activity.calls.entry(call).or_insert(true) &= passes;
                }
            }
        }
        activity
    }

    /// A Yes or an OK only confirms the control before it.
    fn hold_cause_of(&mut self, call: &Call, before: Option<&Pressed>, latest: Option<&Pressed>) {
        let (cause, confirmation) = match (before, latest) {
            (Some(cause @ Pressed::Control(..)), Some(Pressed::Control(role, name)))
                if has_word(name, "yes ok") =>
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
