//! A window whose content is known, so that `deskgate image check` can tell what the helper gets wrong.
//! It runs in a process of its own, as an application does.

use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use deskgate_helper_protocol::test_window::*;
use windows::Win32::Foundation::{HWND, LPARAM, WPARAM};
use windows::Win32::UI::Controls::{TCIF_TEXT, TCITEMW, TCM_INSERTITEMW};
use windows::Win32::UI::WindowsAndMessaging::*;
use windows::core::{HSTRING, PWSTR, Result, w};

use crate::dialog::{Dialog, FIELD, LIST, Part, STOP, wide};

pub const FLAG: &str = "--test-window";

mod id {
    pub const NOTE: i32 = 101;
    pub const CLOCK: i32 = 102;
    pub const LAST_COMMAND: i32 = 103;
    pub const DEFAULT_BUTTON: i32 = 104;
    pub const TABS: i32 = 105;
    pub const HIDDEN: i32 = 106;
    pub const GRID: i32 = 107;
    pub const MENU_ITEM: i32 = 108;
}

const PARTS: [Part; 11] = [
    ("Static", NOTE, 0, 0, [10, 14, 110, 20]),
    ("Edit", "", id::NOTE, FIELD, [130, 10, 200, 24]),
    ("Static", CLOCK, 0, 0, [10, 44, 110, 20]),
    ("Edit", "", id::CLOCK, FIELD, [130, 40, 200, 24]),
    ("Static", LAST_COMMAND, 0, 0, [10, 74, 110, 20]),
    ("Edit", "", id::LAST_COMMAND, FIELD, [130, 70, 200, 24]),
    ("Button", DEFAULT_BUTTON, id::DEFAULT_BUTTON, STOP | BS_DEFPUSHBUTTON as u32, [350, 10, 110, 28]),
    ("SysTabControl32", "", id::TABS, STOP, [10, 104, 450, 28]),
    ("Edit", HIDDEN_VALUE, id::HIDDEN, FIELD, [10, 140, 200, 24]),
    ("SysListView32", "", id::GRID, LIST, [10, 140, 450, 130]),
    ("Button", CORNER, 0, STOP | BS_AUTOCHECKBOX as u32, [390, 280, 70, 16]),
];

pub fn run(home: &Path) {
    let _ = std::fs::create_dir_all(home.join("outbox"));
    let _ = std::fs::copy(home.join("inbox").join(FILE), home.join("outbox").join(FILE));
    Dialog::run(Some(on_message));
}

fn fill(dialog: Dialog) -> Result<()> {
    dialog.lay_out(TITLE, [10, 10, 480, 360], &PARTS, id::DEFAULT_BUTTON)?;
    dialog.set(
        id::CLOCK,
        &SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs().to_string(),
    );
    for (index, title) in ["Lines", "More"].into_iter().enumerate() {
        let mut title = wide(title);
        let tab = TCITEMW { mask: TCIF_TEXT, pszText: PWSTR(title.as_mut_ptr()), ..Default::default() };
        dialog.send(id::TABS, TCM_INSERTITEMW, index, (&raw const tab) as isize);
    }
    dialog.add_columns(id::GRID, COLUMNS.map(|title| (title, 150)));
    dialog
        .set_rows(id::GRID, &Vec::from_iter((1..=ROWS).map(|row| [row.to_string(), (2 * row).to_string()])));
    unsafe {
        let _ = ShowWindow(GetDlgItem(Some(dialog.0), id::HIDDEN)?, SW_HIDE);
        let (bar, menu) = (CreateMenu()?, CreatePopupMenu()?);
        AppendMenuW(menu, MF_STRING, id::MENU_ITEM as usize, &HSTRING::from(MENU_ITEM))?;
        AppendMenuW(bar, MF_POPUP, menu.0 as usize, w!("&Menu"))?;
        SetMenu(dialog.0, Some(bar))?;
        // Windows does not let a program in the background take the foreground.
        SetWindowPos(dialog.0, Some(HWND_TOPMOST), 0, 0, 0, 0, SWP_NOMOVE | SWP_NOSIZE)?;
    }
    dialog.start_at(id::CLOCK);
    Ok(())
}

extern "system" fn on_message(window: HWND, message: u32, first: WPARAM, _: LPARAM) -> isize {
    let dialog = Dialog(window);
    match (message, first.0 as i32) {
        (WM_INITDIALOG, _) => fill(dialog).expect("Windows has its own controls"),
        (WM_COMMAND, id::DEFAULT_BUTTON) => dialog.set(id::LAST_COMMAND, DEFAULT_BUTTON),
        (WM_COMMAND, id::MENU_ITEM) => dialog.set(id::LAST_COMMAND, MENU_ITEM),
        _ => {}
    }
    0
}
