//! The one grammar of a set-up, a tear-down and a procedure.

use std::fmt;

use deskgate_api::{Action, Button, Selector, Size};
use serde::Deserialize;
use toml::Spanned;

use super::secrets::TypedSecret;
use crate::names;
use crate::screen::{Hardware, check_action};

/// How long a dialog that may not come is waited for, once the desktop has settled.
const OPTIONAL_SECONDS: f64 = 1.0;

pub type Instructions = Vec<Spanned<Instruction>>;

/// One step, as a file gives it.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Instruction {
    Click(Aim),
    DoubleClick(Aim),
    RightClick(Aim),
    Set(Aim),
    WaitFor(Aim),
    Check(Aim),
    Read(Aim),
    Key(String),
    Type(String),
    /// Types only into a password field. For a brokered secret, it types the placeholder.
    TypeSecret(TypedSecret),
    /// These run only if the first one's target shows.
    Optional(Instructions),
    ForEachLine(Instructions),
}

/// A target, and what the step does with it.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "toml::Table")]
pub struct Aim {
    pub target: Selector,
    pub value: Option<String>,
    pub leave: bool,
    pub seconds: Option<f64>,
    /// The name under which `read` reports its value.
    pub result: Option<String>,
}

impl TryFrom<toml::Table> for Aim {
    type Error = String;

    fn try_from(mut table: toml::Table) -> Result<Self, String> {
        fn take<T: serde::de::DeserializeOwned>(
            table: &mut toml::Table,
            key: &str,
        ) -> Result<Option<T>, String> {
            let value = table.remove(key).map(toml::Value::try_into::<T>).transpose();
            value.map_err(|error| format!("`{key}`: {}", error.message()))
        }
        if table.get("value").is_some_and(|value| !value.is_str()) {
            return Err("put the `value` in quotes".into());
        }
        if table.values().any(|value| value.as_array().is_some_and(Vec::is_empty)) {
            return Err("an empty list matches nothing; leave the key out to match anything".into());
        }
        let (value, leave) = (take(&mut table, "value")?, take(&mut table, "leave")?.unwrap_or_default());
        let (seconds, result) = (take(&mut table, "seconds")?, take(&mut table, "as")?);
        let target = table.try_into().map_err(|error: toml::de::Error| error.message().to_owned())?;
        Ok(Self { target, value, leave, seconds, result })
    }
}

impl From<Selector> for Aim {
    fn from(target: Selector) -> Self {
        Self { target, ..Self::default() }
    }
}

/// A step in the order in which it runs.
#[derive(Clone, Debug, PartialEq)]
pub struct Planned {
    pub instruction: Instruction,
    /// Where the step begins in its file, in bytes.
    pub offset: usize,
    /// Within a loop: which of the document's lines, from 1.
    pub document_line: Option<usize>,
    /// It only looks for an optional dialog. If it fails, this many steps after it are left out.
    pub guards: Option<usize>,
}

impl Instruction {
    pub fn aim(&self) -> Option<&Aim> {
        use Instruction::*;
        match self {
            Click(aim) | DoubleClick(aim) | RightClick(aim) | Set(aim) | WaitFor(aim) | Check(aim)
            | Read(aim) => Some(aim),
            _ => None,
        }
    }

    pub fn aim_mut(&mut self) -> Option<&mut Aim> {
        use Instruction::*;
        match self {
            Click(aim) | DoubleClick(aim) | RightClick(aim) | Set(aim) | WaitFor(aim) | Check(aim)
            | Read(aim) => Some(aim),
            _ => None,
        }
    }

    /// Whether it does more than look.
    pub fn is_input(&self) -> bool {
        !matches!(self, Self::WaitFor(_) | Self::Check(_) | Self::Read(_))
    }

    /// The steps inside it.
    pub fn inner(&self) -> &[Spanned<Self>] {
        if let Self::Optional(steps) | Self::ForEachLine(steps) = self { steps } else { &[] }
    }

    /// `None` for a secret, and for a group of steps.
    pub fn action(&self) -> Option<Action> {
        let Aim { target, value, leave, seconds, .. } = self.aim().cloned().unwrap_or_default();
        Some(match self {
            Self::Click(_) => Action::click_on(target, Button::Left, 1),
            Self::DoubleClick(_) => Action::click_on(target, Button::Left, 2),
            Self::RightClick(_) => Action::click_on(target, Button::Right, 1),
            Self::Set(_) => Action::Set { target, value: value.unwrap_or_default(), leave },
            Self::WaitFor(_) | Self::Check(_) => Action::WaitFor { target, value, seconds },
            Self::Read(_) => Action::Read { target },
            Self::Key(keys) => Action::key(keys.trim()),
            Self::Type(text) => Action::type_text(text),
            Self::TypeSecret(_) | Self::Optional(_) | Self::ForEachLine(_) => return None,
        })
    }

    /// Gives each of its texts to `change`, with whether that is a pattern.
    pub fn change_texts(&mut self, change: &mut impl FnMut(&mut String, bool)) {
        if let Some(Aim { target: Selector { name, window, row, .. }, value, .. }) = self.aim_mut() {
            name.0.iter_mut().chain(&mut window.0).for_each(|pattern| change(pattern, true));
            row.iter_mut().chain(value).for_each(|text| change(text, false));
        } else if let Self::Type(text) = self {
            change(text, false)
        } else if let Self::Optional(steps) | Self::ForEachLine(steps) = self {
            steps.iter_mut().for_each(|step| step.get_mut().change_texts(change))
        }
    }

    /// What is wrong with the step itself, wherever it stands.
    pub fn mistake(&self) -> Option<String> {
        let Aim { value, leave, seconds, result, .. } = self.aim().cloned().unwrap_or_default();
        let (sets, reads) = (matches!(self, Self::Set(_)), matches!(self, Self::Read(_)));
        let checks = [
            (
                value.is_some() != (sets || matches!(self, Self::Check(_))),
                "`set` and `check` need a `value`, and no other step takes one",
            ),
            (leave && !sets, "only `set` takes `leave`"),
            (
                seconds.is_some() && !matches!(self, Self::WaitFor(_) | Self::Check(_)),
                "only `wait_for` and `check` take `seconds`",
            ),
            (
                result.is_some() != reads,
                "`read` needs `as`, the name of its result, and no other step takes it",
            ),
            (matches!(self, Self::ForEachLine(steps) if steps.is_empty()), "`for_each_line` has no steps"),
            (
                matches!(self, Self::Optional(steps) if steps.first().is_none_or(|first| first.get_ref().aim().is_none())),
                "`optional` begins with a step that names a control, which tells whether it applies",
            ),
        ];
        let own = checks.into_iter().find(|(is_wrong, _)| *is_wrong).map(|(_, mistake)| mistake.to_owned());
        own.or_else(|| check_action(&self.action()?, Size { width: 1, height: 1 }, Hardware::default()).err())
    }

    /// Puts a value in place of each `${name}` that has one. What it puts in is not looked at again.
    pub fn fill<'a>(&mut self, value_of: &mut impl FnMut(&str) -> Option<&'a str>) {
        self.change_texts(&mut |text, is_pattern| {
            let (mut filled, mut rest) = (String::new(), text.as_str());
            while let Some((before, after)) = rest.split_once("${") {
                filled += before;
                let (name, later) = after.split_once('}').unwrap_or((after, ""));
                let value = if name == "$" { Some("$") } else { value_of(name) };
                match value.filter(|_| name.len() < after.len()) {
                    Some(value) if is_pattern => filled += &names::literal(value),
                    Some(value) => filled += value,
                    None => filled += &rest[before.len()..rest.len() - later.len()],
                }
                rest = later;
            }
            *text = filled + rest;
        });
    }
}

/// Each step with all that is inside it, outer ones first.
pub fn all_steps(steps: &[Spanned<Instruction>]) -> Vec<&Spanned<Instruction>> {
    steps.iter().flat_map(|step| [vec![step], all_steps(step.get_ref().inner())].concat()).collect()
}

/// Lays the steps out in a row, with each loop repeated for so many lines.
pub fn lay_out(steps: &[Spanned<Instruction>], lines: usize) -> Vec<Planned> {
    let mut planned = Vec::new();
    for step in steps {
        let plain = |instruction| Planned {
            instruction,
            offset: step.span().start,
            document_line: None,
            guards: None,
        };
        match step.get_ref() {
            Instruction::Optional(inner) => {
                let Aim { target, value, seconds, .. } =
                    inner.first().and_then(|first| first.get_ref().aim().cloned()).unwrap_or_default();
                let value = value.filter(|_| matches!(inner[0].get_ref(), Instruction::Check(_)));
                let look =
                    Aim { value, seconds: seconds.or(Some(OPTIONAL_SECONDS)), ..target.in_front().into() };
                let inner = lay_out(inner, lines);
                planned.push(Planned { guards: Some(inner.len()), ..plain(Instruction::WaitFor(look)) });
                planned.extend(inner);
            }
            Instruction::ForEachLine(inner) => planned.extend((1..=lines).flat_map(|number| {
                lay_out(inner, 0).into_iter().map(move |step| Planned { document_line: Some(number), ..step })
            })),
            other => planned.push(plain(other.clone())),
        }
    }
    planned
}

impl fmt::Display for Instruction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Click(aim) => write!(f, "click {}", aim.target),
            Self::DoubleClick(aim) => write!(f, "double-click {}", aim.target),
            Self::RightClick(aim) => write!(f, "right-click {}", aim.target),
            Self::TypeSecret(secret) => write!(f, "type the secret {}", secret.name()),
            Self::Optional(steps) => write!(f, "{} optional steps", steps.len()),
            Self::ForEachLine(steps) => write!(f, "{} steps for each line", steps.len()),
            _ => self.action().iter().try_for_each(|action| action.fmt(f)),
        }
    }
}
