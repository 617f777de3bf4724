//! A procedure: a file of steps by name, and the values that one run puts into them.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use deskgate_api::{ProcedureInfo, Values};
use serde::Deserialize;
use serde_json::Value;
use toml::Spanned;

use super::instruction::{Instruction, Instructions, Planned, all_steps, lay_out};
use super::text::{Mistake, decode_text, line_at, parse_toml};
use crate::names::{check_value, folded};

/// The key of a run's values that holds the document's lines.
pub const LINES: &str = "lines";
const MAX_STEPS: usize = 1000;
const MAX_VALUES: usize = 200;
const MAX_LINES: usize = 1000;
const MAX_PLANNED_STEPS: usize = 20_000;
const MAX_PLANNED_BYTES: usize = 8 << 20;

/// What each value is, by its name.
type Declared = BTreeMap<Spanned<String>, String>;
type Texts = BTreeMap<String, String>;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Procedure {
    #[serde(default)]
    pub description: String,
    #[serde(default)]
    values: Declared,
    #[serde(default)]
    line_values: Declared,
    pub steps: Instructions,
    /// These take the place of `steps` once a run has saved a draft: they reopen it, and post it.
    #[serde(default)]
    pub resume: Instructions,
    /// Running `steps` again makes nothing twice.
    #[serde(default)]
    pub repeatable: bool,
    /// The file's text.
    #[serde(skip)]
    pub source: String,
}

pub fn is_value_name(name: &str) -> bool {
    (1..=64).contains(&name.chars().count())
        && name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c))
        && name != LINES
}

/// The names in its `${…}`, without those of the steps inside it.
fn names_in(step: &Instruction) -> Vec<String> {
    let mut names = Vec::new();
    if step.inner().is_empty() {
        step.clone().fill(&mut |name| {
            names.push(name.to_owned());
            None
        });
    }
    names
}

impl Procedure {
    pub fn parse(bytes: &[u8]) -> Result<Self, Vec<Mistake>> {
        let source = decode_text(bytes).map_err(|mistake| vec![mistake])?;
        let procedure =
            Self { source: source.clone(), ..parse_toml(&source).map_err(|mistake| vec![mistake])? };
        let steps = [all_steps(&procedure.steps), all_steps(&procedure.resume)].concat();
        let declared = procedure.values.keys().chain(procedure.line_values.keys());
        let mut found = Vec::new();
        if procedure.steps.is_empty() || steps.len() > MAX_STEPS || declared.clone().count() > MAX_VALUES {
            found.push((
                0,
                format!("a procedure has from 1 to {MAX_STEPS} steps, and at most {MAX_VALUES} values"),
            ));
        } else {
            procedure.check_steps(&procedure.steps, false, &mut found);
            procedure.check_steps(&procedure.resume, false, &mut found);
            let used: BTreeSet<_> = steps.iter().flat_map(|step| names_in(step.get_ref())).collect();
            found.extend(declared.filter_map(|name| {
                let mistake = match name.get_ref() {
                    name if !is_value_name(name) => {
                        format!("a value's name has letters, digits, _ and -, and is not `{LINES}`")
                    }
                    name if [&procedure.values, &procedure.line_values]
                        .iter()
                        .all(|all| all.contains_key(&**name)) =>
                    {
                        format!("`{name}` is in both `values` and `line_values`")
                    }
                    name if !used.contains(name) => format!("no step uses ${{{name}}}"),
                    _ => return None,
                };
                Some((name.span().start, mistake))
            }));
        }
        found.sort_by_key(|(offset, _)| *offset);
        found.truncate(100);
        let mistakes =
            found.into_iter().map(|(offset, message)| Mistake { line: procedure.line_at(offset), message });
        let mistakes: Vec<_> = mistakes.collect();
        if mistakes.is_empty() { Ok(procedure) } else { Err(mistakes) }
    }

    fn check_steps(
        &self,
        steps: &[Spanned<Instruction>],
        is_in_loop: bool,
        found: &mut Vec<(usize, String)>,
    ) {
        use Instruction::*;
        let mut earlier = None;
        for spanned in steps {
            let step = spanned.get_ref();
            let knows_window =
                matches!(earlier.replace(step), Some(Set(_) | WaitFor(_) | Check(_) | Read(_) | Type(_)));
            let misplaced = match step {
                TypeSecret(_) => Some("a procedure types no secret; log in with the profile's `setup`"),
                ForEachLine(_) if is_in_loop => Some("`for_each_line` cannot be inside another"),
                ForEachLine(_) if self.line_values.is_empty() => Some("`for_each_line` needs `line_values`"),
                Key(_) | Type(_) if !knows_window => Some(
                    "keys would go to whatever is in front. Put a `wait_for` before this step, such as \
                     { wait_for = { role = \"window\", name = \"…\" } }",
                ),
                _ => None,
            };
            let unknown =
                names_in(step).into_iter().filter_map(|name| match self.line_values.contains_key(&*name) {
                    true if !is_in_loop => {
                        Some(format!("${{{name}}} belongs to a line, so its step goes into `for_each_line`"))
                    }
                    false if !self.values.contains_key(&*name) => {
                        Some(format!("neither `values` nor `line_values` has `{name:.64}`"))
                    }
                    _ => None,
                });
            let mistakes =
                step.mistake().into_iter().chain(misplaced.map(str::to_owned)).chain(unknown.take(5));
            found.extend(mistakes.map(|mistake| (spanned.span().start, mistake)));
            self.check_steps(step.inner(), is_in_loop || matches!(step, ForEachLine(_)), found);
        }
    }

    pub fn line_at(&self, offset: usize) -> usize {
        line_at(self.source.as_bytes(), offset)
    }

    pub fn info(&self, name: &str) -> ProcedureInfo {
        let plain = |declared: &Declared| {
            declared.iter().map(|(name, about)| (name.get_ref().clone(), about.clone())).collect()
        };
        let (values, line_values) = (plain(&self.values), plain(&self.line_values));
        ProcedureInfo { name: name.to_owned(), description: self.description.clone(), values, line_values }
    }

    /// The same procedure, for a run that finds its draft in the application.
    pub fn for_draft(&self) -> Self {
        let steps = if self.resume.is_empty() { &self.steps } else { &self.resume };
        Self { steps: steps.clone(), ..self.clone() }
    }

    /// Whether a run can follow one that saved a draft.
    pub fn can_follow_draft(&self) -> bool {
        self.repeatable || !self.resume.is_empty()
    }

    pub fn uses(&self, value: &str) -> bool {
        all_steps(&self.steps).iter().any(|step| names_in(step.get_ref()).iter().any(|name| name == value))
    }

    /// Whether reaching its end shows that the application has taken its last input.
    pub fn ends_with_a_look(&self) -> bool {
        self.steps.last().is_some_and(|last| !last.get_ref().is_input())
    }

    /// Whether no step sends input, from this line of the file on.
    pub fn only_looks_from(&self, line: usize) -> bool {
        let is_left = |step: &Spanned<Instruction>| {
            step.get_ref().is_input() && self.line_at(step.span().start) >= line
        };
        !all_steps(&self.steps).into_iter().any(is_left)
    }

    /// Every step of one run, with these values in it. All that is wrong with them is found here.
    pub fn plan(&self, values: &Values) -> Result<Vec<Planned>, String> {
        let (own, lines) = self.read_values(values)?;
        let (once, per_line) = (lay_out(&self.steps, 0).len(), lay_out(&self.steps, 1).len());
        if once + (per_line - once) * lines.len() > MAX_PLANNED_STEPS {
            return Err(format!("a run is limited to {MAX_PLANNED_STEPS} steps"));
        }
        let (mut planned, mut rows, mut bytes) = (lay_out(&self.steps, lines.len()), HashMap::new(), 0);
        for Planned { instruction, offset, document_line, .. } in &mut planned {
            let row_of = |step: &Instruction| step.aim().and_then(|aim| aim.target.row.clone());
            let picks_row = row_of(instruction).is_some_and(|row| {
                self.line_values.keys().any(|name| row.contains(&format!("${{{}}}", name.get_ref())))
            });
            if let Some(aim) = instruction.aim_mut() {
                aim.target = aim.target.clone().in_front();
            }
            let line = document_line.map(|number| &lines[number - 1]);
            instruction.fill(&mut |name| {
                let value = line.and_then(|line| line.get(name)).or(own.get(name))?;
                bytes += value.len();
                (bytes <= MAX_PLANNED_BYTES).then_some(value.as_str())
            });
            instruction.change_texts(&mut |text, _| bytes += text.len());
            if bytes > MAX_PLANNED_BYTES {
                return Err("the texts of a run's steps are limited to 8 MiB".into());
            } else if let Some(mistake) = instruction.mistake() {
                return Err(format!(
                    "with these values, the step in line {} is wrong: {mistake}",
                    self.line_at(*offset)
                ));
            }
            // The later line would overwrite the earlier.
            if let (Some(row), Some(number), true) = (row_of(instruction), *document_line, picks_row)
                && let earlier = *rows.entry((*offset, folded(&row))).or_insert(number)
                && earlier != number
            {
                return Err(format!("lines {earlier} and {number} both name the row {row:?}"));
            }
        }
        Ok(planned)
    }

    /// A line's value that is given with the document's own stands for every line that lacks it.
    fn read_values(&self, values: &Values) -> Result<(Texts, Vec<Texts>), String> {
        let of_document = values.iter().filter(|(name, _)| *name != LINES);
        let own = texts(of_document, &[&self.values, &self.line_values])?;
        need_all(&self.values, |name| own.contains_key(name))?;
        let one_line = [Value::Object(Default::default())];
        let given = match values.get(LINES) {
            Some(_) if self.line_values.is_empty() => {
                return Err(format!("this procedure takes no `{LINES}`"));
            }
            Some(Value::Array(lines)) if (1..=MAX_LINES).contains(&lines.len()) => &lines[..],
            Some(_) => return Err(format!("`{LINES}` is a list of 1 to {MAX_LINES} objects")),
            None => &one_line,
        };
        let read_line = |(number, line): (usize, &Value)| {
            let read = line.as_object().ok_or("it is not an object".to_owned()).and_then(|line| {
                let line = texts(line.iter(), &[&self.line_values])?;
                need_all(&self.line_values, |name| line.contains_key(name) || own.contains_key(name))
                    .map(|()| line)
            });
            read.map_err(|why| if values.contains_key(LINES) { format!("line {number}: {why}") } else { why })
        };
        let lines = (1..).zip(given).map(read_line).collect::<Result<_, _>>()?;
        Ok((own, lines))
    }
}

fn need_all(declared: &Declared, is_given: impl Fn(&str) -> bool) -> Result<(), String> {
    let missing = declared.keys().find(|name| !is_given(name.get_ref()));
    missing.map_or(Ok(()), |name| Err(format!("the value `{}` is missing", name.get_ref())))
}

fn texts<'a>(
    given: impl Iterator<Item = (&'a String, &'a Value)>,
    declared: &[&Declared],
) -> Result<Texts, String> {
    let read = |(name, value): (&String, &Value)| {
        if !declared.iter().any(|all| all.contains_key(&**name)) {
            let known: Vec<_> =
                declared.iter().flat_map(|all| all.keys()).map(|name| name.get_ref().as_str()).collect();
            return Err(format!("there is no value `{name:.64}`; the values are: {}", known.join(", ")));
        }
        let text = match value {
            Value::String(text) => text.clone(),
            Value::Bool(_) => value.to_string(),
            Value::Number(number) if !number.is_f64() => number.to_string(),
            // Only the caller knows which decimal mark the application takes.
            Value::Number(_) => return Err(format!("give `{name}` in quotes, as it is to be typed")),
            _ => return Err(format!("`{name}` is not a text")),
        };
        check_value(&text).map(|()| (name.clone(), text)).map_err(|why| format!("`{name}`: {why}"))
    };
    given.map(read).collect()
}
