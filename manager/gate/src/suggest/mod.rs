//! Drafts rules from what a session did. Names are all there is to go by, so whatever is not
//! plainly harmless is held, for a person to loosen. The recorded profile's own rules stay first, and
//! only what passed for want of a rule gets a new one, so a draft is never laxer than that profile.

mod activity;
mod lesson;
mod quoting;
mod writing;

use deskgate_api::{Event, EventKind};

use self::activity::Activity;
pub use self::lesson::{lesson_profile, taught_profile, title_pattern};
pub use self::quoting::quoted;
use self::writing::{without, write_gate};

/// A whole profile: the session's own, with the drafted rules after its own.
pub fn suggest(events: &[Event]) -> Result<String, String> {
    let source = events.iter().find_map(|event| match &event.kind {
        EventKind::SessionStarted { profile_source, .. } => Some(profile_source),
        _ => None,
    });
    let source = source.ok_or("the session never started, so there is nothing to draft from")?;
    let unreadable = |error| format!("the recorded profile cannot be read: {error}");
    let (kept, recorded): (_, toml::Table) =
        (without(source, &["screen", "wire"]).map_err(unreadable)?, source.parse().map_err(unreadable)?);
    let [screen, wire] = ["screen", "wire"].map(|gate| recorded.get(gate).and_then(toml::Value::as_table));
    let rules = screen.and_then(|screen| screen.get("rules")?.as_array()).into_iter().flatten();
    let names: Vec<_> = rules.filter_map(|rule| rule.get("name")?.as_str()).map(str::trim).collect();

    let activity = Activity::of(events, |reason| names.contains(&reason));
    let mut toml = format!("# A draft from one session. Read every rule before you use it.\n{kept}");
    let _ = write_gate(&mut toml, "screen", screen, "hold-commits")
        .and_then(|()| activity.write_screen_rules(&mut toml, screen.is_some()));
    if wire.is_some() || !activity.calls.is_empty() {
        let _ =
            write_gate(&mut toml, "wire", wire, "hold").and_then(|()| activity.write_wire_rules(&mut toml));
    }
    Ok(toml)
}
