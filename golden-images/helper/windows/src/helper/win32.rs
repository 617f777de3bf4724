//! Controls by their window class and messages, which every Windows has. A class that is not known
//! is asked through MSAA, and is opaque if that tells nothing either.

use anyhow::Result;
use deskgate_helper_protocol::{Control, MASK, role};
use deskgate_windows::{Node, label_for, plain_name};
use windows::Win32::Foundation::RECT;
use windows::Win32::UI::WindowsAndMessaging::*;

use crate::window::{Reach, Window, bounds, until_nul};
use crate::{lists, msaa};

const MAX_DEPTH: u32 = 30;
const DIALOG: &str = "#32770";
pub const POPUP_MENU: &str = "#32768";

/// Delphi, Visual Basic and Windows Forms name their classes after the ones that they build on.
fn role_of(window: Window) -> &'static str {
    let (classes, style) = (window.classes(), window.style());
    let is = |words: &[&str]| words.iter().any(|word| classes.contains(word));
    match style & BS_TYPEMASK {
        _ if is(&[DIALOG, "mdiclient"]) => role::PANEL,
        _ if is(&["combobox"]) => role::CHOICE,
        _ if is(&["listview"]) => role::TABLE,
        _ if is(&["systabcontrol"]) => role::TAB_LIST,
        _ if is(&["scrollbar"]) => role::SCROLL_BAR,
        // The name of a main window's class can hold any word.
        _ if style as u32 & WS_CHILD.0 == 0 => role::OPAQUE,
        _ if is(&["listbox"]) => role::CHOICE,
        _ if is(&["edit", "textbox"]) && style & ES_PASSWORD != 0 => role::PASSWORD,
        _ if is(&["edit", "textbox"]) => role::TEXT,
        _ if is(&["static"]) => role::LABEL,
        _ if !is(&["button", "checkbox"]) => role::OPAQUE,
        BS_CHECKBOX | BS_AUTOCHECKBOX | BS_3STATE | BS_AUTO3STATE => role::CHECK_BOX,
        BS_RADIOBUTTON | BS_AUTORADIOBUTTON => role::RADIO_BUTTON,
        BS_GROUPBOX => role::PANEL,
        _ => role::BUTTON,
    }
}

fn labels_in(parent: Window) -> Vec<Control> {
    let labels = parent
        .children()
        .into_iter()
        .filter(|child| child.style() as u32 & WS_VISIBLE.0 != 0 && role_of(*child) == role::LABEL);
    labels
        .map(|label| Control { name: label.title(), bounds: label.bounds(), ..Control::default() })
        .collect()
}

fn chosen_item(list: Window) -> Result<String> {
    if list.classes().contains("combobox") {
        return list.text();
    }
    let index = list.send(LB_GETCURSEL, 0, 0)?;
    if index < 0
        || list.style() & (LBS_OWNERDRAWFIXED | LBS_OWNERDRAWVARIABLE) != 0
            && list.style() & LBS_HASSTRINGS == 0
    {
        return Ok(String::new());
    }
    // The message takes no length, so there is room for the item to grow meanwhile.
    let mut units =
        vec![0; list.send(LB_GETTEXTLEN, index as usize, 0)?.max(0) as usize + crate::window::MAX_TEXT_UNITS];
    list.send(LB_GETTEXT, index as usize, units.as_mut_ptr() as isize)?;
    Ok(until_nul(&units))
}

pub fn read(window: Window, reach: Reach) -> Result<Node> {
    read_below(window, reach, &mut None, 0)
}

/// The outermost windows inside this one that do not show, such as the pages of other tabs.
pub fn hidden_windows(window: Window) -> Result<Vec<Node>> {
    let (mut waiting, mut hidden) = (window.children(), Vec::new());
    while let Some(child) = waiting.pop() {
        if child.shows() {
            waiting.extend(child.children())
        } else {
            hidden.push(read(child, Reach::Everything)?)
        }
    }
    Ok(hidden)
}

/// `labels` are those among its siblings, once some field has needed them.
fn read_below(window: Window, reach: Reach, labels: &mut Option<Vec<Control>>, depth: u32) -> Result<Node> {
    let role = role_of(window);
    let mut node =
        Node { is_hidden: !window.shows(), ..Node::new(role, String::new(), None, window.bounds()) };
    let control = &mut node.control;
    match role {
        role::PASSWORD => control.value = Some(MASK.into()),
        role::TEXT => control.value = Some(window.text()?),
        role::CHOICE => control.value = Some(chosen_item(window)?),
        role::CHECK_BOX | role::RADIO_BUTTON => {
            control.value = Some(if window.send(BM_GETCHECK, 0, 0)? == 0 { "no" } else { "yes" }.into());
            control.name = plain_name(&window.text()?);
        }
        role::LABEL => control.name = window.text()?.replace('&', "").trim().to_owned(),
        role::BUTTON => {
            control.name = plain_name(&window.text()?);
            // No rule could name a button that only draws a picture.
            control.role = if control.name.is_empty() { role::OPAQUE } else { role }.into();
            node.is_default = [BS_DEFPUSHBUTTON, 0xd, 0xf].contains(&(window.style() & BS_TYPEMASK));
        }
        role::TABLE if reach != Reach::Itself => lists::read_list_view(window, &mut node, reach)?,
        role::TAB_LIST => node.children = lists::tabs(window)?,
        role::OPAQUE => node.children = msaa::parts_of(window),
        _ => {}
    }
    if node.is(&[role::TEXT, role::PASSWORD, role::CHOICE]) {
        let labels = labels.get_or_insert_with(|| window.parent().map(labels_in).unwrap_or_default());
        node.control.name = label_for(node.control.bounds, labels.iter());
    }
    if reach != Reach::Itself && depth < MAX_DEPTH && node.is(&[role::PANEL, role::OPAQUE, role::TAB_LIST]) {
        let mut labels = None;
        for child in window.children().into_iter().filter(|child| reach == Reach::Everything || child.shows())
        {
            node.children.push(read_below(child, reach, &mut labels, depth + 1)?);
        }
    }
    Ok(node)
}

/// The control that a window is a part of, such as the list of a header or the combo box of a text field.
pub fn whole_of(window: Window) -> Window {
    window.parent().filter(|parent| [role::CHOICE, role::TABLE].contains(&role_of(*parent))).unwrap_or(window)
}

/// What Enter presses. A dialog that marks no button takes its OK.
pub fn default_button(top: Window) -> Result<Option<Control>> {
    let mut waiting = top.children();
    while let Some(window) = waiting.pop() {
        if window.shows()
            && role_of(window) == role::BUTTON
            && let button = read(window, Reach::Itself)?
            && button.is_default
        {
            return Ok(Some(button.control));
        }
        waiting.extend(window.children());
    }
    let ok = unsafe { GetDlgItem(Some(top.0), IDOK.0) }.ok().and_then(Window::new);
    ok.filter(|ok| role_of(*ok) == role::BUTTON).map(|ok| Ok(read(ok, Reach::Itself)?.control)).transpose()
}

/// The items of a window's menu bar, or of an open menu. Wine tells no other process of them.
pub fn menu_items(window: Window) -> Result<Vec<Node>> {
    let is_popup = window.classes().contains(POPUP_MENU);
    let menu =
        if is_popup { HMENU(window.send(MN_GETHMENU, 0, 0)? as _) } else { unsafe { GetMenu(window.0) } };
    let item = |index: u32| unsafe {
        let (mut name, mut area) = ([0; 256], RECT::default());
        GetMenuStringW(menu, index, Some(&mut name), MF_BYPOSITION);
        GetMenuItemRect((!is_popup).then_some(window.0), menu, index, &mut area).ok()?;
        let role = if GetSubMenu(menu, index as i32).is_invalid() { role::MENU_ITEM } else { role::MENU };
        let is_focused = GetMenuState(menu, index, MF_BYPOSITION) & MF_HILITE.0 != 0;
        let name = Some(plain_name(&until_nul(&name))).filter(|name| !name.is_empty())?;
        Some(Node { is_focused, ..Node::new(role, name, None, bounds(area)) })
    };
    Ok((0..unsafe { GetMenuItemCount(Some(menu)) }.clamp(0, 200) as u32).filter_map(item).collect())
}
