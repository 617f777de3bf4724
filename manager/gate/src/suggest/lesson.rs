//! Rules from a lesson: a person has done a task once, and said which step posts. Only what they did before
//! that step passes, and only where they did it.

use std::collections::BTreeSet;
use std::fmt::Write;

use deskgate_api::{Event, EventKind, Verdict};
use deskgate_helper_protocol::{Control, Target, role};

use super::quoting::{list, quoted};
use super::writing::without;
use crate::keys::{Chord, Key};
use crate::layout::Layout;
use crate::profile::{Profile, ScreenDefault, ScreenRules};
use crate::screen::{self, Edits, Intent};

/// An approval covers no more steps than this after its own.
const MAX_FOLLOW_UPS: usize = 3;

/// A window's title, with a `*` for each number and each of `texts`, which differ from run to run.
pub fn title_pattern(title: &str, texts: &[String]) -> String {
    let mut pattern = title.replace("[*]", "*");
    // The first of several parts names the user, the database or the document.
    if let Some((_, rest)) = pattern.split_once(" - ").filter(|(_, rest)| rest.contains(" - ")) {
        pattern = format!("* - {rest}");
    }
    for text in texts.iter().filter(|text| text.chars().count() > 2) {
        pattern = pattern.replace(text, "*");
    }
    let mut letters: Vec<_> = pattern.chars().map(|c| if c.is_ascii_digit() { '*' } else { c }).collect();
    letters.dedup_by(|later, earlier| (*later, *earlier) == ('*', '*'));
    let pattern: String = letters.into_iter().collect();
    // An amount's marks and a code's dashes change with it.
    ["*.*", "*,*", "*-*", "*/*"]
        .iter()
        .cycle()
        .take(12)
        .fold(pattern, |pattern, number| pattern.replace(number, "*"))
}

/// The profile's text without its gates and its procedures, and its `[sql]` without its rules.
fn without_gates(source: &str) -> Result<(String, Option<toml::Table>), String> {
    let kept = without(source, &["screen", "wire", "sql", "ungated", "procedures"])
        .map_err(|error| error.to_string())?;
    let mut sql = source
        .parse::<toml::Table>()
        .ok()
        .and_then(|mut all| all.remove("sql")?.try_into::<toml::Table>().ok());
    sql.iter_mut().for_each(|sql| sql.retain(|key, _| !["default", "rules"].contains(&key)));
    Ok((kept, sql))
}

fn write_sql(toml: &mut String, mut sql: toml::Table, default: &str) {
    sql.insert("default".into(), default.into());
    *toml += &format!("\n{}", toml::Table::from_iter([("sql".to_owned(), sql.into())]));
}

/// The text of a profile that holds nothing, for a lesson against a test system.
pub fn lesson_profile(source: &str) -> Result<String, String> {
    let (kept, sql) = without_gates(source)?;
    let mut toml = format!("ungated = true\n{kept}");
    if let Some(mut sql) = sql {
        // Labels would stand in for the tables' names in the recording.
        sql.remove("tables");
        write_sql(&mut toml, sql, "allow");
    }
    Ok(toml)
}

/// `base` with rules in place of its own. `posts` is the event of the action that posts, and `texts` are the run's values.
pub fn taught_profile(
    base: &Profile,
    events: &[Event],
    posts: u64,
    texts: &[String],
) -> Result<String, String> {
    let (mut toml, sql) = without_gates(&base.source)?;
    let written = match sql {
        Some(sql) => {
            write_sql(&mut toml, sql, "hold");
            write_sql_rules(&mut toml, events, posts)
        }
        None => write_screen_rules(&mut toml, events, posts, texts),
    };
    written.map(|()| toml).map_err(|_| "the step that posts has no control that a rule could name".into())
}

fn write_sql_rules(toml: &mut String, events: &[Event], posts: u64) -> std::fmt::Result {
    let ready =
        events.iter().find(|event| event.kind == EventKind::SessionReady).map_or(0, |event| event.seq);
    let tables = |during: std::ops::Range<u64>| -> BTreeSet<String> {
        let events = events.iter().filter(|event| during.contains(&event.seq));
        let rows = events.filter_map(|event| {
            if let EventKind::RowsAllowed { fields, .. } = &event.kind { Some(fields) } else { None }
        });
        rows.flatten().map(|field| field.section.clone()).collect()
    };
    let (at_login, drafts, posted) = (tables(0..ready), tables(ready..posts), tables(posts..u64::MAX));
    let locks = &(&at_login - &drafts) - &posted;
    // Some table must be left to raise the approval.
    let drafts = if posted.is_subset(&drafts) { &drafts - &posted } else { drafts };
    for (name, verdict, tables) in [
        ("written at the login, and would outlive the VM", "discard", locks),
        ("written before the step that posts, and committed with it", "defer", drafts),
    ] {
        if !tables.is_empty() {
            writeln!(
                toml,
                "\n[[sql.rules]]\nname = \"{name}\"\nverdict = \"{verdict}\"\ntable = {}",
                list(&tables)
            )?;
        }
    }
    Ok(())
}

/// A cell under the pointer goes by its text, which differs from run to run.
fn control(control: &Control, intent: &Intent, texts: &[String]) -> String {
    let varies = control.role == role::CELL && intent.point().is_some();
    let name = Some(&control.name).filter(|name| !name.is_empty() && !varies).map(|name| {
        let with_stars = texts
            .iter()
            .filter(|text| text.chars().count() > 2)
            .fold(name.clone(), |name, text| name.replace(text, "*"));
        format!(", name = {}", quoted(&with_stars))
    });
    format!("{{ role = {}{} }}", quoted(&control.role), name.unwrap_or_default())
}

/// What a rule must name to match this step. `activated` is the control that the gate took it to reach.
fn conditions(intent: &Intent, target: &Target, activated: &Control, texts: &[String]) -> String {
    let window = format!("window = {}", quoted(&title_pattern(&target.window, texts)));
    match intent {
        Intent::Keys(chord) if chord.is_character() => {
            format!("{window}\ncontrol = {}\ntyping = true", control(&target.control, intent, texts))
        }
        Intent::Keys(chord) if *activated == target.control => {
            format!(
                "{window}\ncontrol = {}\nkeys = {}",
                control(activated, intent, texts),
                quoted(&chord.to_string())
            )
        }
        _ => format!("{window}\ncontrol = {}", control(activated, intent, texts)),
    }
}

fn write_screen_rules(toml: &mut String, events: &[Event], posts: u64, texts: &[String]) -> std::fmt::Result {
    let rules =
        ScreenRules { default: ScreenDefault::HoldCommits, rules: Vec::new(), known: Default::default() };
    let (mut edits, mut allowed, mut held, mut follow_ups) = (Edits::default(), Vec::new(), None, Vec::new());
    let (mut action, mut is_following, mut tabbed_from) = (0, true, None);
    for (event, basis) in crate::rehearsal::steps(events) {
        if matches!(event.kind, EventKind::Action { by_name: false, .. } | EventKind::ActionByName { .. }) {
            action = event.seq;
        }
        let Some((intent, Some(target))) = basis.as_ref().and_then(screen::recall) else { continue };
        let judgement = edits.judge(Some(&rules), Layout::Us, &intent, Some(&target));
        edits.note_delivered(Some(&rules), &intent, Some(&target), false);
        let activated = judgement.control.as_ref().unwrap_or(&target.control);
        let is_held = judgement.verdict != Verdict::Allow;
        let is_typing = matches!(&intent, Intent::Keys(chord) if chord.is_character());
        // Back from a cell that Tab has led to, the focus stays in its row. A step may need that way.
        let (cell, is_cell) = (target.control.bounds, target.control.role == role::CELL);
        let is_tab = intent == Intent::Keys(Chord { modifiers: BTreeSet::new(), key: Some(Key::TAB) });
        let from = std::mem::replace(&mut tabbed_from, (is_tab && is_cell).then_some(cell));
        if action < posts && is_cell && from.is_some_and(|from| from.y == cell.y && from.x < cell.x) {
            let back = Intent::Keys(Chord { modifiers: [Key::SHIFT].into(), key: Some(Key::TAB) });
            allowed.push(("Go back within a row".into(), conditions(&back, &target, &target.control, texts)));
        }
        if action < posts && is_held {
            // Enter reaches the focus and the default button, and each needs its rule.
            let reached =
                [activated, &target.control].map(|control| conditions(&intent, &target, control, texts));
            allowed.extend(reached.into_iter().map(|conditions| (judgement.summary(&intent), conditions)));
        } else if action == posts {
            held = Some((judgement.summary(&intent), conditions(&intent, &target, activated, texts)));
        } else if action > posts {
            is_following &= is_held && !is_typing && follow_ups.len() < MAX_FOLLOW_UPS;
            let window = quoted(&title_pattern(&target.window, texts));
            follow_ups.extend(is_following.then(|| match &intent {
                Intent::Keys(chord) => {
                    format!("{{ press = {{ keys = {}, window = {window} }} }}", quoted(&chord.to_string()))
                }
                _ => format!(
                    "{{ dialog = {{ window = {window} }} }}, {{ click = {} }}",
                    control(activated, &intent, texts)
                ),
            }));
        }
    }
    let (summary, posting) = held.ok_or(std::fmt::Error)?;
    writeln!(toml, "\n[screen]\ndefault = \"hold-commits\"\n\n# {}", deskgate_api::visible(&summary))?;
    writeln!(toml, "[[screen.rules]]\nname = \"this step posts\"\nverdict = \"hold\"\n{posting}")?;
    if !follow_ups.is_empty() {
        writeln!(toml, "then = [{}]", follow_ups.join(", "))?;
    }
    let mut listed = BTreeSet::from([posting]);
    allowed.retain(|(_, conditions)| listed.insert(conditions.clone()));
    for (number, (summary, conditions)) in (1..).zip(allowed) {
        writeln!(toml, "\n# {}\n[[screen.rules]]", deskgate_api::visible(&summary))?;
        writeln!(toml, "name = \"step {number} before the posting\"\nverdict = \"allow\"\n{conditions}")?;
    }
    Ok(())
}
