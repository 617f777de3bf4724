//! A dialog of Windows' own controls, for the demo's program and the helper's test window.

use windows::Win32::Foundation::{HWND, LPARAM, WPARAM};
use windows::Win32::Graphics::Gdi::{CreateFontIndirectW, LOGFONTW};
use windows::Win32::UI::Controls::*;
use windows::Win32::UI::Input::KeyboardAndMouse::SetFocus;
use windows::Win32::UI::WindowsAndMessaging::*;
use windows::core::{HSTRING, PWSTR, Result};

pub const STOP: u32 = WS_TABSTOP.0;
pub const FIELD: u32 = STOP | WS_BORDER.0 | ES_AUTOHSCROLL as u32;
pub const LIST: u32 = STOP | WS_BORDER.0 | LVS_REPORT | LVS_SINGLESEL | LVS_SHOWSELALWAYS;

/// A control's class, text, id, style and place.
pub type Part = (&'static str, &'static str, i32, u32, [i32; 4]);

pub fn wide(text: &str) -> Vec<u16> {
    text.encode_utf16().chain([0]).collect()
}

#[derive(Clone, Copy)]
pub struct Dialog(pub HWND);

impl Dialog {
    /// Shows an empty dialog, which `on_message` fills.
    pub fn run(on_message: DLGPROC) {
        // A dialog's header with no controls, menu, class or title; the words keep it aligned.
        let mut template = [0_u32; 6];
        template[0] = (WS_POPUP | WS_CAPTION | WS_VISIBLE).0 | DS_MODALFRAME as u32;
        unsafe {
            InitCommonControls();
            DialogBoxIndirectParamW(None, template.as_ptr().cast(), None, on_message, LPARAM(0));
        }
    }

    pub fn send(self, id: i32, message: u32, first: usize, second: isize) -> isize {
        unsafe { SendDlgItemMessageW(self.0, id, message, WPARAM(first), LPARAM(second)) }.0
    }

    pub fn set(self, id: i32, text: &str) {
        let _ = unsafe { SetDlgItemTextW(self.0, id, &HSTRING::from(text)) };
    }

    pub fn start_at(self, id: i32) {
        let _ = unsafe { SetFocus(GetDlgItem(Some(self.0), id).ok()) };
    }

    /// The `parts` are in the order of Tab.
    pub fn lay_out(
        self,
        title: &str,
        [x, y, width, height]: [i32; 4],
        parts: &[Part],
        default: i32,
    ) -> Result<()> {
        let mut face = LOGFONTW { lfHeight: -15, ..LOGFONTW::default() };
        face.lfFaceName.iter_mut().zip(wide("Tahoma")).for_each(|(place, unit)| *place = unit);
        unsafe {
            let font = WPARAM(CreateFontIndirectW(&face).0 as usize);
            SetWindowTextW(self.0, &HSTRING::from(title))?;
            MoveWindow(self.0, x, y, width, height, false)?;
            for (class, text, id, style, [x, y, width, height]) in parts.iter().copied() {
                let ([class, text], plain) = ([class, text].map(HSTRING::from), Default::default());
                let (style, parent, id) =
                    (WS_CHILD | WS_VISIBLE | WINDOW_STYLE(style), Some(self.0), Some(HMENU(id as _)));
                let control = CreateWindowExW(
                    plain, &class, &text, style, x, y, width, height, parent, id, None, None,
                )?;
                SendMessageW(control, WM_SETFONT, Some(font), None);
            }
            SendMessageW(self.0, DM_SETDEFID, Some(WPARAM(default as usize)), None);
        }
        Ok(())
    }

    /// Each has a title and a width.
    pub fn add_columns(self, list: i32, columns: [(&str, i32); 2]) {
        for (index, (title, cx)) in columns.into_iter().enumerate() {
            let mut title = wide(title);
            let column = LVCOLUMNW {
                mask: LVCF_TEXT | LVCF_WIDTH,
                cx,
                pszText: PWSTR(title.as_mut_ptr()),
                ..Default::default()
            };
            self.send(list, LVM_INSERTCOLUMNW, index, (&raw const column) as isize);
        }
        self.send(list, LVM_SETEXTENDEDLISTVIEWSTYLE, 0, (LVS_EX_FULLROWSELECT | LVS_EX_GRIDLINES) as isize);
    }

    pub fn set_rows(self, list: i32, rows: &[[String; 2]]) {
        self.send(list, LVM_DELETEALLITEMS, 0, 0);
        for (row, cells) in (0..).zip(rows) {
            for (column, (message, text)) in (0..).zip([LVM_INSERTITEMW, LVM_SETITEMW].into_iter().zip(cells))
            {
                let mut text = wide(text);
                let cell = LVITEMW {
                    mask: LVIF_TEXT,
                    iItem: row,
                    iSubItem: column,
                    pszText: PWSTR(text.as_mut_ptr()),
                    ..Default::default()
                };
                self.send(list, message, 0, (&raw const cell) as isize);
            }
        }
    }
}
