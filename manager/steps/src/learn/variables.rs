//! Turning the texts of one run into variables, and the steps of its lines into a loop.

use std::collections::BTreeSet;
use std::ops::Range;

use deskgate_gate::names::{Patterns, folded, literal};
use deskgate_gate::profile::{Aim, Instruction, is_value_name};
use deskgate_gate::suggest::title_pattern;
use deskgate_helper_protocol::role;

use super::fold::Step;

/// A shorter text is replaced only where it is all that was typed or named.
const MIN_PART_CHARACTERS: usize = 3;

/// The texts of the recorded run, each with the name of its variable.
#[derive(Clone, Debug, Default)]
pub struct Examples {
    pub values: Vec<(String, String)>,
    /// A name comes once for each line that was entered.
    pub line_values: Vec<(String, String)>,
}

/// The steps of the first line, and how many lines were entered.
pub type Repeat = Option<(Range<usize>, usize)>;

fn as_name(label: &str) -> String {
    let words = label.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("_").to_lowercase()
}

/// The name that suits a value for this step's field or column.
fn field_name(aim: &Aim) -> String {
    as_name(aim.target.name.0.first().map_or("", String::as_str))
}

/// Each text that was set, with the name of its field.
fn set_texts(steps: &[Step]) -> impl Iterator<Item = (String, &String)> {
    steps.iter().filter_map(|step| match &step.instruction {
        Instruction::Set(aim) => Some((field_name(aim), aim.value.as_ref()?)),
        _ => None,
    })
}

impl Examples {
    /// Each value that was set, and each row that was picked, under the name of its field or its column.
    pub fn suggested_by(steps: &[Step]) -> Self {
        let mut found: Vec<(String, &String, bool)> = Vec::new();
        for step in steps {
            let (Some(aim), is_set) =
                (step.instruction.aim(), matches!(step.instruction, Instruction::Set(_)))
            else {
                continue;
            };
            let (name, is_of_line) = (field_name(aim), is_set && aim.target.role.0 == [role::CELL]);
            let row_name = as_name(&format!("{name} row"));
            let is_new = |row: &&String| {
                set_texts(steps).all(|(_, text)| folded(text) != folded(row))
                    && found.iter().all(|(other, text, _)| folded(text) != folded(row) || *other == row_name)
            };
            let row = aim.target.row.as_ref().filter(is_new).map(|row| (row_name.clone(), row, is_of_line));
            found.extend(
                row.into_iter()
                    .chain(aim.value.as_ref().filter(|_| is_set).map(|text| (name, text, is_of_line))),
            );
        }
        found.retain(|(name, text, _)| is_value_name(name) && !text.trim().is_empty());
        let mut examples = Self::default();
        for (name, text, is_of_line) in &found {
            let varies = found.iter().any(|(other, own, _)| other == name && own != text);
            let example = (name.clone(), (*text).clone());
            match *is_of_line || varies {
                true => examples.line_values.push(example),
                false if !examples.values.contains(&example) => examples.values.push(example),
                false => {}
            }
        }
        // One line that shows no way to a next one is the only one.
        if examples.lines() == 1
            && apply(steps, &examples).is_ok_and(|steps| find_loop(&steps, &examples).is_err())
        {
            examples.values.append(&mut examples.line_values);
        }
        examples
    }

    fn lines(&self) -> usize {
        let count_of = |name| self.line_values.iter().filter(|(own, _)| own == name).count();
        self.line_values.iter().map(|(name, _)| count_of(name)).max().unwrap_or(0)
    }

    fn names_of(&self, text: &str) -> BTreeSet<&String> {
        self.all().into_iter().filter(|(_, own)| folded(own) == folded(text)).map(|(name, _)| name).collect()
    }

    /// The longest texts first, since one may be part of another.
    fn all(&self) -> Vec<&(String, String)> {
        let mut all: Vec<_> = self.values.iter().chain(&self.line_values).collect();
        all.sort_by_key(|(_, text)| std::cmp::Reverse(text.len()));
        all
    }

    pub fn texts(&self) -> Vec<String> {
        self.all().into_iter().map(|(_, text)| text.clone()).collect()
    }

    fn check(&self, steps: &[Step]) -> Result<(), String> {
        for (name, text) in self.all() {
            if !is_value_name(name) {
                return Err(format!("{name:?} cannot be a value's name; use letters, digits, _ and -"));
            } else if text.trim().is_empty() {
                return Err(format!("give the text that `{name}` had in the session"));
            }
            // Only their fields tell equal texts apart.
            let fields: BTreeSet<_> = set_texts(steps)
                .filter(|(_, own)| folded(own) == folded(text))
                .map(|(field, _)| field)
                .collect();
            let names = self.names_of(text);
            if fields.len() > 1 && !fields.iter().eq(names.iter().copied()) {
                let each: Vec<_> = fields.iter().map(|field| format!("{field}={text}")).collect();
                return Err(format!(
                    "{text:?} went into several fields; give it for each, as {}",
                    each.join(" and ")
                ));
            } else if fields.len() <= 1 && names.len() > 1 {
                return Err(format!("several values are {text:?}; show the task with texts that differ"));
            }
        }
        let is_repeated = |name: &&String| self.all().iter().filter(|(other, _)| other == *name).count() > 1;
        let repeated = self.values.iter().map(|(name, _)| name).find(is_repeated);
        repeated
            .map_or(Ok(()), |name| Err(format!("`{name}` is given twice; give a line's values with --line")))
    }

    /// Where several values have the same text, `field` picks one.
    fn replace(&self, text: &str, is_pattern: bool, field: Option<&str>, used: &mut Vec<String>) -> String {
        let (mut all, mut result, mut rest) = (self.all(), String::new(), text);
        all.retain(|(name, example)| {
            field.is_none_or(|field| field == name) || self.names_of(example).len() == 1
        });
        let spelled = |example: &String| if is_pattern { literal(example) } else { example.clone() };
        if let Some((name, _)) = all.iter().find(|(_, example)| folded(&spelled(example)) == folded(text)) {
            used.push(name.clone());
            return format!("${{{name}}}");
        }
        while let Some(next) = rest.chars().next() {
            let is_at_word = !text[..text.len() - rest.len()].ends_with(char::is_alphanumeric);
            let found = all
                .iter()
                .filter(|(_, example)| is_at_word && example.chars().count() >= MIN_PART_CHARACTERS)
                .find_map(|(name, example)| {
                    Some((
                        name,
                        rest.strip_prefix(&spelled(example))
                            .filter(|after| !after.starts_with(char::is_alphanumeric))?,
                    ))
                });
            let (name, after) =
                found.map_or((None, &rest[next.len_utf8()..]), |(name, after)| (Some(name), after));
            match name {
                Some(name) => {
                    used.push(name.clone());
                    result += &format!("${{{name}}}");
                }
                None if rest.starts_with("${") => result += "${$}",
                None => result.push(next),
            }
            rest = after;
        }
        result
    }
}

/// The steps with variables in place of the examples.
pub fn apply(steps: &[Step], examples: &Examples) -> Result<Vec<Step>, String> {
    examples.check(steps)?;
    let (mut steps, mut used, texts) = (steps.to_vec(), Vec::new(), examples.texts());
    let titles: BTreeSet<_> =
        steps.iter().filter_map(window_of).map(|title| title_pattern(title, &texts)).collect();
    // A title gets a star once its document has been changed, and that pattern then fits both.
    let widest = |title: &str| {
        let own = title_pattern(title, &texts);
        let with_star = |other: &&String| other.len() > own.len() && other.replacen('*', "", 1).trim() == own;
        titles
            .iter()
            .find(with_star)
            .filter(|other| Patterns::new(&other.as_str().into()).admit(&own))
            .unwrap_or(&own)
            .clone()
    };
    for Step { instruction, target, .. } in &mut steps {
        let own = instruction.aim().and_then(|aim| aim.target.row.as_deref()).map(folded);
        // A cell that is changed is not the one that its row goes by.
        let edited = target.as_ref().map(|cell| folded(&cell.name)).filter(|text| Some(text) != own.as_ref());
        let row = target.iter().flat_map(|target| &target.row).map(|cell| folded(cell));
        let mut cells = own.iter().cloned().chain(row.filter(|cell| Some(cell) != edited.as_ref()));
        let marker = cells.find_map(|cell| texts.iter().find(|text| folded(text) == cell));
        let is_guard =
            matches!(instruction, Instruction::WaitFor(aim) if aim.target.role.0 == [role::WINDOW]);
        if let Some(selector) = instruction.aim_mut().map(|aim| &mut aim.target) {
            selector.row = marker.cloned().or(selector.row.take());
            let titles = if is_guard { &mut selector.name } else { &mut selector.window };
            titles.0.iter_mut().for_each(|title| *title = widest(title));
        }
        let field = instruction.aim().map(field_name);
        let (value, earlier) = (instruction.aim_mut().and_then(|aim| aim.value.take()), used.len());
        instruction.change_texts(&mut |text, is_pattern| {
            *text = examples.replace(text, is_pattern, None, &mut used)
        });
        let is_unclear = |(name, text): &&(String, String)| {
            used[earlier..].contains(name) && examples.names_of(text).len() > 1
        };
        if let Some((_, text)) = examples.all().into_iter().find(is_unclear) {
            return Err(format!("several values are {text:?}; show the task with texts that differ"));
        } else if let Some(aim) = instruction.aim_mut() {
            aim.value = value.map(|value| examples.replace(&value, false, field.as_deref(), &mut used));
        }
    }
    let unused = examples.all().into_iter().find(|(name, _)| !used.contains(name));
    unused.map_or(Ok(steps), |(name, text)| {
        Err(format!("no step typed or picked {text:?}, the text of `{name}`"))
    })
}

fn window_of(step: &Step) -> Option<&String> {
    let selector = &step.instruction.aim()?.target;
    if selector.role.0 == [role::WINDOW] { selector.name.0.first() } else { selector.window.0.first() }
}

pub fn find_loop(steps: &[Step], examples: &Examples) -> Result<Repeat, String> {
    let uses_line = |step: &Step| {
        let mut is_used = false;
        step.instruction.clone().fill(&mut |name| {
            is_used |= examples.line_values.iter().any(|(own, _)| own == name);
            None
        });
        is_used
    };
    let Some((first, last)) = steps.iter().position(uses_line).zip(steps.iter().rposition(uses_line)) else {
        return Ok(None);
    };
    let lines = examples.lines();
    if lines == 1 {
        let body = one_line(steps, first..last + 1);
        let (aims, names) =
            (steps[body.clone()].iter().filter_map(|step| step.instruction.aim()), &examples.line_values);
        let picks_row = aims
            .clone()
            .filter_map(|aim| aim.target.row.as_ref())
            .any(|row| names.iter().any(|(name, _)| row.contains(&format!("${{{name}}}"))));
        let leaves_row =
            aims.clone().any(|aim| aim.target.role.0 == [role::CELL] && aim.target.row.is_none())
                && body.end > last + 1;
        // Otherwise each line would overwrite the one before it.
        return match picks_row || leaves_row || body.start < first {
            true => Ok(Some((body, 1))),
            false => {
                Err("one line does not show how the next is entered; show the task with two lines".into())
            }
        };
    }
    let repeats = |body: &Range<usize>| {
        let mut blocks = steps[body.start..].chunks_exact(body.len()).take(lines);
        let is_same = |block: &[Step]| {
            block
                .iter()
                .map(|step| &step.instruction)
                .eq(steps[body.clone()].iter().map(|step| &step.instruction))
        };
        blocks.len() == lines && body.start + lines * body.len() > last && blocks.all(is_same)
    };
    let lengths = (last + 1 - first).div_ceil(lines)..=steps.len() / lines;
    let mut bodies = lengths.flat_map(|length| {
        (first.saturating_sub(length - 1)..=first).rev().map(move |start| start..start + length)
    });
    let body = bodies.find(|body| body.end <= steps.len() && repeats(body));
    Ok(Some((body.ok_or(format!("the {lines} lines were not all entered by the same steps"))?, lines)))
}

/// One line shows no repetition. Its steps take in the keys that end it, and the way into and out of its dialog.
fn one_line(steps: &[Step], Range { mut start, mut end }: Range<usize>) -> Range<usize> {
    let window_at = |at: usize| steps[..=at].iter().rev().find_map(window_of);
    let comes_back = |outer: Option<&String>| steps[end..].iter().any(|step| window_of(step) == outer);
    if let Some(opener) = (0..start).rfind(|at| window_at(*at) != window_at(start))
        && comes_back(window_at(opener))
    {
        start = opener;
    }
    let is_in_dialog = window_at(end - 1) != window_at(start);
    let ends_line = |at: usize| {
        matches!(steps.get(at).map(|step| &step.instruction), Some(Instruction::Key(keys))
            if keys.split(' ').all(|key| ["Tab", "Enter", "Down"].contains(&key)))
    };
    let goes_on = |at: usize| match &steps[at].instruction {
        _ if is_in_dialog => window_at(at) == window_at(end - 1),
        Instruction::WaitFor(_) => ends_line(at + 1) && window_at(at) == window_at(end - 1),
        _ => ends_line(at),
    };
    end += (end..steps.len()).take_while(|at| goes_on(*at)).count();
    start..end
}
