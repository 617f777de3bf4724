//! One screen rule: the input that it matches, and what its approval also covers.

use std::fmt;

use deskgate_api::{Rect, Verdict};
use deskgate_helper_protocol::{Control, Target, role};
use serde::Deserialize;

use super::roles::RoleName;
use super::rule_parts::{OutcomeRule, Reviewers, rule_name};
use super::values::{AnyOf, Bounded, Parsed, Pattern, parsed};
use crate::keys::Chord;
use crate::rect;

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
