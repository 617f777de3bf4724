//! The rules of both gates, as a profile gives them.

use std::collections::BTreeMap;
use std::fmt;

use deskgate_api::{FieldChange, Rect, Verdict, named_enum};
use deskgate_helper_protocol::{Control, Target, role};
use serde::Deserialize;
use toml::Spanned;

use super::KnownScreen;
use super::values::{AnyOf, Bounded, Parsed, Pattern, RoleName, parsed};
use crate::diff::number;
use crate::keys::Chord;
use crate::layout::Layout;
use crate::outcome::OutcomeRule;
use crate::rect;
use crate::screen::Intent;

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Region {
    x: Bounded<0, 8191>,
    y: Bounded<0, 8191>,
    width: Bounded<1, 8192>,
    height: Bounded<1, 8192>,
}

impl Region {
    pub fn rect(self) -> Rect {
        Rect {
            x: self.x.0 as i32,
            y: self.y.0 as i32,
            width: self.width.0 as i32,
            height: self.height.0 as i32,
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ControlPattern {
    pub role: AnyOf<RoleName>,
    pub name: AnyOf<Pattern>,
}

impl ControlPattern {
    pub fn is_given(&self) -> bool {
        self.role.is_given() || self.name.is_given()
    }

    pub fn matches(&self, control: &Control) -> bool {
        self.role.admits(|role| role.0 == control.role)
            && self.name.admits(|name| name.matches(&control.name))
    }
}

impl fmt::Display for ControlPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let roles: Vec<_> = self.role.0.iter().map(|role| role.0).collect();
        f.write_str(&if roles.is_empty() { "a control".to_owned() } else { roles.join(" or ") })?;
        self.name.0.iter().try_for_each(|name| write!(f, " {:?}", name.as_str()))
    }
}

fn rule_name<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let name: String = parsed(deserializer)?;
    match name.contains(char::is_alphanumeric) {
        true => Ok(name),
        false => {
            Err(serde::de::Error::custom("a rule needs a `name`, which tells the reviewer why it applies"))
        }
    }
}

named_enum! {
    /// What the screen gate does with input that no rule names.
    #[derive(Default)]
    ScreenDefault {
        Allow = "allow",
        /// Looking, focusing, typing, scrolling and opening pass. Whatever may commit is held.
        #[default]
        HoldCommits = "hold-commits",
        Hold = "hold",
        Deny = "deny",
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ScreenRules {
    #[serde(default, deserialize_with = "parsed")]
    pub default: ScreenDefault,
    #[serde(default)]
    pub rules: Vec<Spanned<ScreenRule>>,
    #[serde(default)]
    pub known: BTreeMap<String, Spanned<KnownScreen>>,
}

impl ScreenRules {
    /// The verdict for input whose effect is not known.
    pub(crate) fn in_doubt(&self) -> Verdict {
        if self.default == ScreenDefault::Deny { Verdict::Deny } else { Verdict::Hold }
    }

    /// With those of each known screen.
    pub fn all_rules(&self) -> impl Iterator<Item = &Spanned<ScreenRule>> {
        self.rules.iter().chain(self.known.values().flat_map(|screen| &screen.get_ref().rules))
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ScreenRule {
    #[serde(deserialize_with = "rule_name")]
    pub name: String,
    #[serde(deserialize_with = "parsed")]
    pub verdict: Verdict,
    #[serde(default)]
    pub window: AnyOf<Pattern>,
    #[serde(default)]
    pub control: ControlPattern,
    #[serde(default)]
    pub keys: AnyOf<Chord>,
    /// Matches a key that enters a character.
    #[serde(default)]
    pub typing: bool,
    pub region: Option<Region>,
    pub reviewers: Option<Reviewers>,
    /// What one approval also covers, in this order.
    #[serde(default)]
    pub then: Vec<FollowUp>,
    pub outcome: Option<OutcomeRule>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FollowUp {
    Click(ControlPattern),
    Press(KeyPress),
    /// What must show when the next follow-up comes.
    Dialog(Dialog),
    /// Names a wire rule.
    Request(Parsed<String>),
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KeyPress {
    pub keys: AnyOf<Chord>,
    /// A window's title, or the name of a known screen.
    pub window: AnyOf<Pattern>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Dialog {
    pub window: AnyOf<Pattern>,
    /// One of its labels.
    pub text: AnyOf<Pattern>,
}

impl Dialog {
    /// Whether `target` lies in this dialog.
    pub(crate) fn holds(&self, target: &Target, showing: &[Control]) -> bool {
        let is_in =
            |window: &Control, control: &Control| rect(window.bounds).contains(rect(control.bounds).centre());
        let windows =
            showing.iter().filter(|window| window.role == role::WINDOW && is_in(window, &target.control));
        let window =
            windows.min_by_key(|window| i64::from(window.bounds.width) * i64::from(window.bounds.height));
        let labels = showing
            .iter()
            .filter(|label| label.role == role::LABEL && window.is_some_and(|window| is_in(window, label)));
        self.window.admits(|title| title.matches(&target.window))
            && self.text.admits(|text| labels.clone().any(|label| text.matches(&label.name)))
    }
}

impl FollowUp {
    /// Whether it is this step, which would activate `control`.
    pub(crate) fn is_step(
        &self,
        layout: Layout,
        intent: &Intent,
        target: &Target,
        control: Option<&Control>,
    ) -> bool {
        match (self, intent) {
            (Self::Click(pattern), _) => control.is_some_and(|control| pattern.matches(control)),
            (Self::Press(KeyPress { keys, window }), Intent::Keys(chord)) => {
                keys.admits(|keys| *chord == layout.canonical(keys))
                    && !target.window.is_empty()
                    && window.admits(|window| window.matches(&target.window))
            }
            _ => false,
        }
    }
}

/// Demands more than one reviewer: always, when a field is above a value, or on a mismatch.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reviewers {
    pub count: Bounded<1, 5>,
    pub field: Option<Parsed<Pattern>>,
    pub above: Option<f64>,
    #[serde(default)]
    pub on_mismatch: bool,
}

impl Reviewers {
    /// A field that is missing, or that is not clearly a number, counts as above. A sign makes no amount small.
    pub fn needed(&self, fields: &[FieldChange]) -> u32 {
        if self.on_mismatch && fields.iter().any(FieldChange::is_mismatch) {
            return self.count.0;
        }
        let (Some(Parsed(label)), Some(limit)) = (&self.field, self.above) else {
            return if self.on_mismatch { 1 } else { self.count.0 };
        };
        let mut values = fields
            .iter()
            .filter(|field| label.matches(&field.label))
            .filter_map(|field| field.after.as_deref())
            .peekable();
        let within = |text| {
            number::readings(text)
                .into_iter()
                .map(f64::abs)
                .reduce(f64::max)
                .is_some_and(|value| value <= limit)
        };
        if values.peek().is_some() && values.all(within) { 1 } else { self.count.0 }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WireRules {
    #[serde(deserialize_with = "parsed")]
    pub default: Verdict,
    /// How many of a call's first parameters hold neither ids nor fields.
    #[serde(default)]
    pub leading_params: u8,
    /// The same for its last ones, such as Tryton's context.
    #[serde(default)]
    pub trailing_params: u8,
    /// As the screen shows it. Without this, `1.000` on the screen matches no number on the wire.
    #[serde(default, deserialize_with = "decimal_mark")]
    pub decimal_mark: Option<char>,
    #[serde(default)]
    pub records: BTreeMap<String, RecordKind>,
    #[serde(default)]
    pub rules: Vec<Spanned<WireRule>>,
}

fn decimal_mark<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<char>, D::Error> {
    match parsed(deserializer)? {
        mark @ ('.' | ',') => Ok(Some(mark)),
        _ => Err(serde::de::Error::custom("the decimal mark is \".\" or \",\"")),
    }
}

/// Ties ids on the wire to records on the screen, by reading the ERP's own answers.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RecordKind {
    /// The methods that answer with a list of such records.
    pub read_by: AnyOf<Pattern>,
    /// The key of the id in each record.
    pub id: Parsed<String>,
    /// The key of the value that the screen shows under `label`.
    pub key: Parsed<String>,
    pub label: Parsed<String>,
    /// The methods that answer with a list of its lines. Their values tell the lines apart.
    #[serde(default)]
    pub lines_read_by: AnyOf<Pattern>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WireRule {
    #[serde(deserialize_with = "rule_name")]
    pub name: String,
    #[serde(deserialize_with = "parsed")]
    pub verdict: Verdict,
    #[serde(default)]
    pub http_method: AnyOf<Pattern>,
    /// Matched against the path and its query.
    #[serde(default)]
    pub path: AnyOf<Pattern>,
    /// The JSON-RPC or XML-RPC method.
    #[serde(default)]
    pub method: AnyOf<Pattern>,
    /// JSON pointers into the parameters, and what must be there.
    #[serde(default)]
    pub when: BTreeMap<String, AnyOf<Pattern>>,
    /// Matches a call that sets any of these fields.
    #[serde(default)]
    pub sets: AnyOf<Pattern>,
    /// Matches a call that sets no field but these. Each gives its label on the screen, or "".
    pub only_sets: Option<BTreeMap<String, Parsed<String>>>,
    /// The kind of record that the call's ids name.
    pub record: Option<Parsed<String>>,
    pub reviewers: Option<Reviewers>,
    /// The host answers when it has news, so a screenshot does not wait for it.
    #[serde(default)]
    pub long_poll: bool,
    pub outcome: Option<OutcomeRule>,
}
