//! The draft as TOML.

use std::collections::BTreeMap;
use std::fmt::Write;

use deskgate_api::{Verdict, visible};

use super::activity::{Activity, Call, is_literal};
use super::quoting::{list, quoted};

/// The recorded profile's table for a gate, with `default` in place of one that allows everything.
pub fn write_gate(
    toml: &mut String,
    gate: &str,
    recorded: Option<&toml::Table>,
    default: &str,
) -> std::fmt::Result {
    let mut table = recorded.cloned().unwrap_or_default();
    let rules = table.remove("rules");
    if table.get("default").and_then(toml::Value::as_str).is_none_or(|own| own.parse() == Ok(Verdict::Allow))
    {
        table.insert("default".into(), default.into());
    }
    writeln!(toml, "\n[{gate}]")?;
    table.iter().try_for_each(|(key, value)| writeln!(toml, "{key} = {value}"))?;
    for rule in rules.iter().filter_map(toml::Value::as_array).flatten().filter_map(toml::Value::as_table) {
        writeln!(toml, "\n# From the recorded profile.\n[[{gate}.rules]]")?;
        let mut keys: Vec<_> = rule.iter().collect();
        keys.sort_by_key(|(key, _)| (*key != "name", *key != "verdict"));
        keys.into_iter().try_for_each(|(key, value)| writeln!(toml, "{key} = {value}"))?;
    }
    Ok(())
}

impl Activity {
    pub(super) fn write_screen_rules(&self, toml: &mut String, had_rules: bool) -> std::fmt::Result {
        if !had_rules {
            writeln!(
                toml,
                "# No button was seen. They are recorded only under a profile with a [screen] table."
            )?;
        }
        let rule = |toml: &mut String, comment: &str, name: &str, verdict, condition: String| {
            writeln!(
                toml,
                "\n# {}\n[[screen.rules]]\nname = {}\nverdict = \"{verdict}\"\n{condition}",
                visible(comment),
                quoted(name)
            )
        };
        let mut free: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (control @ (role, name), held) in &self.controls {
            let is_confirmation = self.confirmations.values().any(|click| click.contains(&quoted(name)));
            let Some(reason) = held else {
                // Under the draft's default it is held, unless the approval before it covers it.
                if is_confirmation {
                    continue;
                }
                free.entry(role).or_default().extend(Some(name).filter(|name| is_literal(name)));
                continue;
            };
            let then = self.confirmations.get(control).map(|click| format!("\nthen = [{click}]"));
            let condition = format!(
                "control = {{ role = {}, name = {} }}{}",
                quoted(role),
                quoted(name),
                then.unwrap_or_default()
            );
            rule(
                toml,
                &format!("Held because {reason}."),
                &format!("the {role} {name}"),
                Verdict::Hold,
                condition,
            )?;
        }
        for (role, names) in free.into_iter().filter(|(_, names)| !names.is_empty()) {
            let condition = format!("control.role = {}\ncontrol.name = {}", quoted(role), list(names));
            rule(
                toml,
                "No change was seen to follow.",
                &format!("each other {role} that was used"),
                Verdict::Allow,
                condition,
            )?;
        }
        for (number, condition) in (1..).zip(&self.stopped) {
            writeln!(
                toml,
                "\n# No rule named this, so it was stopped. This rule would be laxer than the recorded profile:\n\
                 # [[screen.rules]]\n# name = \"harmless step {number}\"\n# verdict = \"allow\"\n# {condition}"
            )?;
        }
        Ok(())
    }

    pub(super) fn write_wire_rules(&self, toml: &mut String) -> std::fmt::Result {
        let mut rule = |comment: &str,
                        name: &str,
                        verdict,
                        Call { path, key, .. }: &Call,
                        methods: Vec<&String>| {
            let path = quoted(&path.replace('?', "?*"));
            let (name, methods) = (quoted(name), list(methods));
            writeln!(
                toml,
                "\n# {comment}\n[[wire.rules]]\nname = {name}\nverdict = \"{verdict}\"\npath = {path}\n{key} = {methods}"
            )
        };
        let calls = |wanted| {
            self.calls
                .iter()
                .filter(move |(call, passes)| **passes == wanted && call.is_literal())
                .map(|(call, _)| call)
        };
        for call in calls(false) {
            let hint = "It may change something. With `record`, a click's `then` can cover it; with `only_sets`, edits pass.";
            rule(
                hint,
                &format!("{} at {}", call.method, call.path),
                Verdict::Hold,
                call,
                vec![&call.method],
            )?;
        }
        for group in calls(true).collect::<Vec<_>>().chunk_by(|a, b| (&a.path, a.key) == (&b.path, b.key)) {
            let name = format!(
                "{} at {}",
                if group[0].is_named() { "reading calls" } else { "plain requests" },
                group[0].path
            );
            let methods = group.iter().map(|call| &call.method).collect();
            rule(
                "These seem to change nothing, or the set-up needs them. Check each against the ERP's manual.",
                &name,
                Verdict::Allow,
                group[0],
                methods,
            )?;
        }
        Ok(())
    }
}

/// The text as it was written, with its comments, unless those keys are not tables of their own.
pub fn without(source: &str, keys: &[&str]) -> Result<String, toml::de::Error> {
    let (mut wanted, mut is_kept): (toml::Table, _) = (source.parse()?, true);
    wanted.retain(|key, _| !keys.contains(&key));
    let keep = |line: &&str| {
        if line.starts_with('[') {
            is_kept = line
                .split(['[', ']', '.'])
                .find(|name| !name.is_empty())
                .is_some_and(|name| wanted.contains_key(name));
        }
        is_kept
    };
    let text = source.lines().filter(keep).collect::<Vec<_>>().join("\n").trim_end().to_owned() + "\n";
    Ok(if text.parse().as_ref() == Ok(&wanted) { text } else { wanted.to_string() })
}
