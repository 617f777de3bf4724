//! A learned procedure as TOML, with a step to a line.

use deskgate_api::{Alternatives, Selector};
use deskgate_gate::profile::{Aim, Instruction};
use deskgate_gate::suggest::quoted;

use super::fold::Step;
use super::variables::{Examples, Repeat};

fn table(
    Aim { target: Selector { role, name, window, row, nth }, value, leave, seconds, result }: &Aim,
) -> String {
    let any_of = |Alternatives(texts): &Alternatives| match &texts[..] {
        [] => None,
        [one] => Some(quoted(one)),
        many => Some(format!("[{}]", many.iter().map(|text| quoted(text)).collect::<Vec<_>>().join(", "))),
    };
    let keys = [
        ("role", any_of(role)),
        ("name", any_of(name)),
        ("row", row.as_deref().map(quoted)),
        ("nth", nth.map(|nth| nth.to_string())),
        ("value", value.as_deref().map(quoted)),
        ("leave", leave.then(|| "true".into())),
        ("seconds", seconds.map(|seconds| seconds.to_string())),
        ("as", result.as_deref().map(quoted)),
        ("window", any_of(window)),
    ];
    let given = keys.into_iter().filter_map(|(key, value)| Some(format!("{key} = {}", value?)));
    format!("{{ {} }}", given.collect::<Vec<_>>().join(", "))
}

/// One step, as an item of a list.
pub fn inline(instruction: &Instruction) -> String {
    let list = || {
        let steps: Vec<_> = instruction.inner().iter().map(|step| inline(step.get_ref())).collect();
        format!("[{}]", steps.join(", "))
    };
    let (kind, content) = match instruction {
        Instruction::Click(aim) => ("click", table(aim)),
        Instruction::DoubleClick(aim) => ("double_click", table(aim)),
        Instruction::RightClick(aim) => ("right_click", table(aim)),
        Instruction::Set(aim) => ("set", table(aim)),
        Instruction::WaitFor(aim) => ("wait_for", table(aim)),
        Instruction::Check(aim) => ("check", table(aim)),
        Instruction::Read(aim) => ("read", table(aim)),
        Instruction::Key(keys) => ("key", quoted(keys)),
        Instruction::Type(text) => ("type", quoted(text)),
        Instruction::TypeSecret(secret) => ("type_secret", quoted(secret.name())),
        Instruction::Optional(_) => ("optional", list()),
        Instruction::ForEachLine(_) => ("for_each_line", list()),
    };
    format!("{{ {kind} = {content} }}")
}

/// Also gives the line of each step.
pub fn file(task: &str, steps: &[Step], repeat: Repeat, examples: &Examples) -> (String, Vec<usize>) {
    let mut lines = vec!["# Learned from one session. Read every step before you use it.".to_owned()];
    lines.extend([format!("description = {}", quoted(task)), String::new(), "steps = [".into()]);
    let (body, count) = repeat.unwrap_or_default();
    let mut places = Vec::new();
    for (index, step) in steps.iter().enumerate() {
        if (body.end..body.start + count * body.len()).contains(&index) {
            places.push(places[index - body.len()]);
            continue;
        }
        let is_inside = body.contains(&index);
        lines.extend((is_inside && index == body.start).then(|| "    { for_each_line = [".into()));
        lines.push(format!("{}{},", " ".repeat(if is_inside { 8 } else { 4 }), inline(&step.instruction)));
        places.push(lines.len());
        lines.extend((is_inside && index + 1 == body.end).then(|| "    ] },".into()));
    }
    lines.push("]".into());
    for (key, given) in [("values", &examples.values), ("line_values", &examples.line_values)] {
        lines.extend((!given.is_empty()).then(|| format!("\n[{key}]")));
        for (index, (name, text)) in given.iter().enumerate() {
            if given[..index].iter().all(|(earlier, _)| earlier != name) {
                let key = if name.is_ascii() { name.clone() } else { quoted(name) };
                lines.push(format!("{key} = {}", quoted(&format!("such as {text}"))));
            }
        }
    }
    (lines.join("\n") + "\n", places)
}
