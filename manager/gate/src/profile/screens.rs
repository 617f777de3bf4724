//! The `[screen]` table of a profile, with the screens that it tells apart by their pixels.

use std::collections::BTreeMap;
use std::path::PathBuf;

use deskgate_api::{Point, Rect, Verdict, named_enum};
use deskgate_helper_protocol::{Bounds, Control, Target};
use serde::Deserialize;
use toml::Spanned;

use super::roles::seen;
use super::screen_rule::{Region, ScreenRule};
use super::values::{Bounded, Parsed, Pattern, parsed};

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

    /// Includes the rules of each known screen.
    pub fn all_rules(&self) -> impl Iterator<Item = &Spanned<ScreenRule>> {
        self.rules.iter().chain(self.known.values().flat_map(|screen| &screen.get_ref().rules))
    }
}

/// A screen of an application that exposes no controls.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KnownScreen {
    /// All of them must show.
    pub anchors: Vec<Anchor>,
    /// Typed text is masked, and a secret may be typed.
    #[serde(default)]
    pub password: bool,
    /// Places that rules can name as controls.
    #[serde(default)]
    pub regions: BTreeMap<String, Region>,
    #[serde(default)]
    pub fields: BTreeMap<String, Region>,
    /// Without a default, input is judged as on a screen that is not recognised.
    pub default: Option<Parsed<Verdict>>,
    #[serde(default)]
    pub rules: Vec<Spanned<ScreenRule>>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, deny_unknown_fields, expecting = "an anchor is { text, region } or { picture, x, y }")]
pub enum Anchor {
    Text {
        text: Parsed<Pattern>,
        region: Region,
    },
    Picture {
        /// The path is relative to the profile's folder.
        picture: PathBuf,
        x: Bounded<0, 8191>,
        y: Bounded<0, 8191>,
        /// Whoever reads the profile from disk fills this in.
        #[serde(skip)]
        png: Vec<u8>,
    },
}

pub fn bounds(Rect { x, y, width, height }: Rect) -> Bounds {
    Bounds { x, y, width, height }
}

impl KnownScreen {
    /// Lists the fields in reading order.
    pub fn field_areas(&self) -> Vec<(String, Rect)> {
        let mut fields: Vec<_> =
            self.fields.iter().map(|(name, region)| (name.clone(), region.rect())).collect();
        fields.sort_by_key(|(_, area)| (area.y, area.x));
        fields
    }

    pub fn itself(&self, name: &str, whole: Rect) -> Control {
        let role = if self.password { seen::PASSWORD_SCREEN } else { seen::SCREEN };
        Control { role: role.into(), name: name.into(), value: None, bounds: bounds(whole) }
    }

    pub fn region_controls(&self) -> impl Iterator<Item = Control> {
        self.regions.iter().map(|(name, region)| Control {
            role: seen::REGION.into(),
            name: name.clone(),
            value: None,
            bounds: bounds(region.rect()),
        })
    }
}

/// Where input would go: the smallest region under the pointer, or else the screen, known or not.
pub fn seen_target(screen: Option<(&str, &KnownScreen)>, whole: Rect, pointer: Option<Point>) -> Target {
    let Some((name, screen)) = screen else {
        let control = Control { role: seen::SCREEN.into(), bounds: bounds(whole), ..Control::default() };
        return Target { control, ..Target::default() };
    };
    let regions = screen
        .region_controls()
        .filter(|region| pointer.is_some_and(|at| crate::rect(region.bounds).contains(at)));
    let region = regions.min_by_key(|region| region.bounds.width * region.bounds.height);
    Target {
        window: name.into(),
        control: region.unwrap_or_else(|| screen.itself(name, whole)),
        ..Target::default()
    }
}
