//! What a guest's helper is known to get wrong. A step that depends on that has an unknown target, and is held.

use deskgate_api::named_enum;
use deskgate_helper_protocol::{Target, role};

named_enum! {
    /// What `deskgate image check` tries of the Windows helper.
    Ability {
        Controls = "controls",
        Scaling = "scaling",
        TextEntry = "text entry",
        DefaultButtons = "default buttons",
        Menus = "menus",
        HiddenTabs = "hidden tabs",
        LargeGrids = "large grids",
    }
}

impl Ability {
    pub const ALL: [Self; 7] = [
        Self::Controls,
        Self::Scaling,
        Self::TextEntry,
        Self::DefaultButtons,
        Self::Menus,
        Self::HiddenTabs,
        Self::LargeGrids,
    ];

    /// What is held without it.
    pub fn consequence(self) -> &'static str {
        match self {
            Self::Controls => "every click and key",
            Self::Scaling => "every click",
            // An open menu that goes unseen takes the keys that seem to go to a field.
            Self::TextEntry | Self::Menus => "every key",
            Self::DefaultButtons => "Enter, except on a button",
            Self::HiddenTabs => "every change of tab",
            Self::LargeGrids => "every step in a grid",
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct BlindSpots {
    pub lacks: Vec<Ability>,
    /// A default button need not show as one there, as in WPF and Windows Forms.
    pub has_windows_helper: bool,
}

impl BlindSpots {
    /// What can be believed of a hit test, or with `is_focus` of the focus.
    pub fn believe(&self, mut target: Target, is_focus: bool) -> Option<Target> {
        let is = |roles: &[&str]| roles.contains(&target.control.role.as_str());
        // That claims nothing, and leaves the verdict to the known screens.
        if is(&[role::OPAQUE]) {
            return Some(target);
        }
        let is_in_doubt = self.lacks.iter().any(|ability| match ability {
            Ability::Controls => true,
            Ability::Scaling => !is_focus,
            Ability::TextEntry | Ability::Menus => is_focus,
            Ability::DefaultButtons => false,
            Ability::HiddenTabs => is(&[role::TAB, role::TAB_LIST]),
            Ability::LargeGrids => is(&[role::TABLE, role::CELL, role::COLUMN_HEADER]),
        });
        if self.has_windows_helper && is_focus && !is(&[role::BUTTON, role::MENU, role::MENU_ITEM]) {
            let button = target.default_button.get_or_insert_default();
            // One that is not believed keeps its name, so that no rule on the key can let Enter through to it.
            if button.role.is_empty() || self.lacks.contains(&Ability::DefaultButtons) {
                button.role = role::OPAQUE.into();
            }
        }
        (!is_in_doubt).then_some(target)
    }
}
