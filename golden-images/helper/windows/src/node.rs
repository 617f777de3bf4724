//! A window as a tree of controls, whichever of Windows' three interfaces described it.

use deskgate_helper_protocol::{Bounds, Control, Value, role};

/// The role of a table's row, which is never reported.
pub const ROW: &str = "row";
pub const MAX_TABLE_ROWS: usize = 500;
/// How far left of its field, or above it, a label may stand.
const LABEL_REACH: (i32, i32) = (200, 12);
const FIELD_ROLES: [&str; 5] =
    [role::TEXT, role::PASSWORD, role::CHOICE, role::CHECK_BOX, role::RADIO_BUTTON];

#[derive(Clone, Debug, Default)]
pub struct Node {
    pub control: Control,
    /// On a tab that is not chosen, or scrolled away.
    pub is_hidden: bool,
    pub is_focused: bool,
    pub is_default: bool,
    /// The frontmost first.
    pub children: Vec<Node>,
    pub unread_rows: u32,
    /// How many rows a grid says that it has, or 0.
    pub row_count: usize,
}

pub fn contains(bounds: Bounds, x: i32, y: i32) -> bool {
    (bounds.x..bounds.x.saturating_add(bounds.width)).contains(&x)
        && (bounds.y..bounds.y.saturating_add(bounds.height)).contains(&y)
}

/// Without the mark of its mnemonic, its shortcut, and the colon or dots after it.
pub fn plain_name(text: &str) -> String {
    let parts: Vec<_> =
        text.split('\t').next().unwrap_or_default().split("&&").map(|part| part.replace('&', "")).collect();
    parts.join("&").trim().trim_end_matches([':', '…']).trim_end_matches("...").trim().to_owned()
}

/// The nearest label to the left of `field`, or else just above it.
pub fn label_for<'a>(field: Bounds, labels: impl Iterator<Item = &'a Control>) -> String {
    let distance = |Bounds { x, y, width, height }: Bounds| {
        let (across, down) = (field.x - x - width, field.y - y - height);
        if x < field.x
            && across <= LABEL_REACH.0
            && (field.y..field.y + field.height.min(40)).contains(&(y + height / 2))
        {
            Some((0, field.x - x))
        } else {
            ((x - field.x).abs() <= LABEL_REACH.1 && y < field.y && down <= LABEL_REACH.1)
                .then_some((1, field.y - y))
        }
    };
    let near = labels
        .filter(|label| !label.name.is_empty())
        .filter_map(|label| Some((distance(label.bounds)?, &label.name)));
    near.min().map(|(_, name)| plain_name(name)).unwrap_or_default()
}

impl Node {
    pub fn new(role: &str, name: String, value: Option<String>, bounds: Bounds) -> Self {
        Self { control: Control { role: role.into(), name, value, bounds }, ..Self::default() }
    }

    pub fn is(&self, roles: &[&str]) -> bool {
        roles.contains(&self.control.role.as_str())
    }

    pub fn is_field(&self) -> bool {
        self.is(&FIELD_ROLES)
    }

    /// Itself and all below it, parents first.
    pub fn all(&self) -> Vec<&Self> {
        [self].into_iter().chain(self.children.iter().flat_map(Self::all)).collect()
    }

    pub fn showing(&self) -> Vec<&Self> {
        let below = self.children.iter().filter(|child| !child.is_hidden).flat_map(Self::showing);
        [self].into_iter().chain(below).collect()
    }

    pub fn controls(&self) -> Vec<Control> {
        let showing = self.showing().into_iter().filter(|node| !node.is(&[role::PANEL, ROW]));
        showing.map(|node| node.control.clone()).collect()
    }

    /// The outermost control at the point that acts on a click, or else the innermost.
    pub fn at(&self, x: i32, y: i32) -> Control {
        let under =
            self.children.iter().filter(|child| !child.is_hidden && contains(child.control.bounds, x, y));
        // A label or a frame lets clicks through to what it covers.
        let child = under.min_by_key(|child| child.is(&[role::LABEL, role::PANEL]));
        match child.filter(|_| !self.is(&[role::BUTTON, role::MENU_ITEM, role::LINK, role::CHOICE])) {
            Some(child) => child.at(x, y),
            None if self.is(&[ROW]) => Control { role: role::CELL.into(), ..self.control.clone() },
            None => self.control.clone(),
        }
    }

    pub fn focused(&self) -> Option<Control> {
        let node = self.showing().into_iter().rfind(|node| node.is_focused)?;
        Some(Self { children: Vec::new(), ..node.clone() }.at(0, 0))
    }

    pub fn default_button(&self) -> Option<Control> {
        let is_wanted = |node: &&Self| node.is_default && node.is(&[role::BUTTON]);
        self.showing().into_iter().find(is_wanted).map(|node| node.control.clone())
    }

    /// A menu bar of Windows Forms takes the keys after Alt, while the focus stays in a field.
    pub fn has_chosen_menu_item(&self) -> bool {
        self.showing().iter().any(|node| node.is_focused && node.is(&[role::MENU_ITEM, role::MENU]))
    }

    /// Whether it has tabs, and no fields in its `hidden_windows`, where their pages would be. Leaving a tab
    /// then takes its edits out of the form.
    pub fn lacks_other_tabs(&self, hidden_windows: &[Self]) -> bool {
        self.all().iter().filter(|node| node.is(&[role::TAB])).count() > 1
            && !hidden_windows.iter().any(Self::has_content)
    }

    /// Even an opaque window has a title bar with buttons, so only fields and tables count.
    pub fn has_content(&self) -> bool {
        self.all().iter().any(|node| node.is_field() || node.is(&[role::TABLE]))
    }

    /// The values of the showing fields with these labels, if all are there.
    pub fn identity(&self, labels: &[String]) -> Option<Vec<String>> {
        let showing = self.showing();
        let value = |label: &String| {
            let field = showing
                .iter()
                .find(|node| node.is_field() && node.control.name.eq_ignore_ascii_case(label))?;
            Some(field.control.value.clone().unwrap_or_default())
        };
        labels.iter().map(value).collect::<Option<Vec<_>>>().filter(|values| !values.is_empty())
    }

    pub(crate) fn value(&self, shows: bool) -> Value {
        let text = self.control.value.clone().unwrap_or_else(|| self.control.name.clone());
        Value { text, bounds: (shows && !self.is_hidden).then_some(self.control.bounds), ..Value::default() }
    }
}
