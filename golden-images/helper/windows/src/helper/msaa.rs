//! The parts of a window that draws its own controls, through Microsoft Active Accessibility.

use deskgate_helper_protocol::{Bounds, MASK, role};
use deskgate_windows::{Node, ROW, plain_name};
use windows::Win32::System::Com::IDispatch;
use windows::Win32::System::Variant::VARIANT;
use windows::Win32::UI::Accessibility::*;
use windows::Win32::UI::WindowsAndMessaging::OBJID_CLIENT;
use windows::core::Interface;

use crate::window::Window;

const MAX_PARTS: usize = 5000;
const MAX_DEPTH: u32 = 30;

/// Bits of an object's state.
pub mod state {
    pub const FOCUSED: i32 = 0x4;
    pub const CHECKED: i32 = 0x10;
    pub const DEFAULT: i32 = 0x100;
    pub const INVISIBLE_OR_OFFSCREEN: i32 = 0x1_8000;
    pub const PROTECTED: i32 = 0x2000_0000;
}

pub fn parts_of(window: Window) -> Vec<Node> {
    let mut object = std::ptr::null_mut();
    match unsafe {
        AccessibleObjectFromWindow(window.0, OBJID_CLIENT.0 as u32, &IAccessible::IID, &mut object)
    } {
        // SAFETY: the call gave an owned reference to the interface that was asked for.
        Ok(()) if !object.is_null() => {
            children_of(&unsafe { IAccessible::from_raw(object) }, &mut { MAX_PARTS }, 0)
        }
        _ => Vec::new(),
    }
}

fn children_of(parent: &IAccessible, room: &mut usize, depth: u32) -> Vec<Node> {
    let count = unsafe { parent.accChildCount() }.unwrap_or(0).clamp(0, *room as i32) as usize;
    let (mut children, mut found) = (vec![VARIANT::default(); count], 0);
    if count == 0
        || depth > MAX_DEPTH
        || unsafe { AccessibleChildren(parent, 0, &mut children, &mut found) }.is_err()
    {
        return Vec::new();
    }
    *room -= count;
    // A child is an object of its own, or a number that its parent answers for.
    let read =
        |child: &VARIANT| match IDispatch::try_from(child).and_then(|child| child.cast::<IAccessible>()) {
            Ok(object) => describe(&object, &0.into())
                .map(|node| Node { children: children_of(&object, room, depth + 1), ..node }),
            Err(_) => describe(parent, child),
        };
    children.iter().take(found as usize).filter_map(read).collect()
}

/// `None` for a window, which is read by its own handle.
fn describe(object: &IAccessible, id: &VARIANT) -> Option<Node> {
    let number = |answer: windows::core::Result<VARIANT>| {
        answer.and_then(|answer| i32::try_from(&answer)).unwrap_or(0)
    };
    let (native_role, states) =
        unsafe { (number(object.get_accRole(id)) as u32, number(object.get_accState(id))) };
    let role = match native_role {
        ROLE_SYSTEM_WINDOW => return None,
        ROLE_SYSTEM_PUSHBUTTON
        | ROLE_SYSTEM_SPLITBUTTON
        | ROLE_SYSTEM_BUTTONDROPDOWN
        | ROLE_SYSTEM_BUTTONMENU => role::BUTTON,
        ROLE_SYSTEM_TEXT if states & state::PROTECTED != 0 => role::PASSWORD,
        ROLE_SYSTEM_TEXT | ROLE_SYSTEM_SPINBUTTON => role::TEXT,
        ROLE_SYSTEM_STATICTEXT => role::LABEL,
        ROLE_SYSTEM_CHECKBUTTON => role::CHECK_BOX,
        ROLE_SYSTEM_RADIOBUTTON => role::RADIO_BUTTON,
        ROLE_SYSTEM_COMBOBOX | ROLE_SYSTEM_DROPLIST => role::CHOICE,
        ROLE_SYSTEM_TABLE | ROLE_SYSTEM_LIST => role::TABLE,
        ROLE_SYSTEM_ROW | ROLE_SYSTEM_LISTITEM => ROW,
        ROLE_SYSTEM_CELL | ROLE_SYSTEM_OUTLINEITEM | ROLE_SYSTEM_ROWHEADER => role::CELL,
        ROLE_SYSTEM_COLUMNHEADER => role::COLUMN_HEADER,
        ROLE_SYSTEM_MENUITEM => role::MENU_ITEM,
        ROLE_SYSTEM_LINK => role::LINK,
        ROLE_SYSTEM_PAGETAB => role::TAB,
        ROLE_SYSTEM_PAGETABLIST => role::TAB_LIST,
        ROLE_SYSTEM_SCROLLBAR => role::SCROLL_BAR,
        ROLE_SYSTEM_GROUPING | ROLE_SYSTEM_TOOLBAR | ROLE_SYSTEM_STATUSBAR => role::PANEL,
        _ => role::OPAQUE,
    };
    let mut place = Bounds::default();
    let _ =
        unsafe { object.accLocation(&mut place.x, &mut place.y, &mut place.width, &mut place.height, id) };
    let name = unsafe { object.get_accName(id) }.unwrap_or_default().to_string();
    let value = unsafe { object.get_accValue(id) }.ok().map(|value| value.to_string());
    Some(node(role, &name, value, place, states))
}

/// UI Automation gives the same states.
pub fn node(role: &str, name: &str, value: Option<String>, place: Bounds, states: i32) -> Node {
    let value = match role {
        role::PASSWORD => Some(MASK.into()),
        role::CHECK_BOX | role::RADIO_BUTTON => {
            Some(if states & state::CHECKED == 0 { "no" } else { "yes" }.into())
        }
        role::TEXT | role::CHOICE | role::CELL => value,
        _ => None,
    };
    let name =
        if [role::CELL, role::LABEL, ROW].contains(&role) { name.to_owned() } else { plain_name(name) };
    // No rule could name a button that only draws a picture.
    let role = if role == role::BUTTON && name.is_empty() { role::OPAQUE } else { role };
    Node {
        is_hidden: states & state::INVISIBLE_OR_OFFSCREEN != 0,
        is_focused: states & state::FOCUSED != 0,
        is_default: states & state::DEFAULT != 0,
        ..Node::new(role, name, value, place)
    }
}
