//! The demo's Win32 program: a goods receipt with a grid, a Post button and a confirmation, made of
//! Windows' own controls. It takes its server's HOST:PORT, whose protocol `demo/receipts.rs` describes.

#![windows_subsystem = "windows"]
// Every call into Windows is unsafe. Each passes handles and local buffers with their own lengths.
#![allow(unsafe_code, clippy::undocumented_unsafe_blocks)]

mod dialog;

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::sync::Mutex;

use windows::Win32::Foundation::{HWND, LPARAM, WPARAM};
use windows::Win32::UI::Controls::{LVM_GETNEXTITEM, LVNI_SELECTED};
use windows::Win32::UI::WindowsAndMessaging::*;
use windows::core::{HSTRING, w};

use crate::dialog::{Dialog, FIELD, LIST, Part, STOP};

const SUPPLIER: i32 = 101;
const REFERENCE: i32 = 102;
const ITEM: i32 = 103;
const QUANTITY: i32 = 104;
const ADD: i32 = 105;
const GRID: i32 = 106;
const REMOVE: i32 = 107;
const POST: i32 = 108;
const STATUS: i32 = 109;

const CONTROLS: [Part; 13] = [
    ("Static", "&Supplier:", 0, 0, [16, 20, 90, 20]),
    ("Edit", "", SUPPLIER, FIELD, [110, 16, 300, 24]),
    ("Static", "&Reference:", 0, 0, [16, 54, 90, 20]),
    ("Edit", "", REFERENCE, FIELD, [110, 50, 300, 24]),
    ("Static", "&Item:", 0, 0, [16, 104, 90, 20]),
    ("Edit", "", ITEM, FIELD, [110, 100, 300, 24]),
    ("Static", "&Quantity:", 0, 0, [430, 104, 76, 20]),
    ("Edit", "", QUANTITY, FIELD, [510, 100, 80, 24]),
    ("Button", "&Add line", ADD, STOP | BS_DEFPUSHBUTTON as u32, [604, 98, 110, 28]),
    ("SysListView32", "", GRID, LIST, [16, 140, 698, 240]),
    ("Button", "Re&move line", REMOVE, STOP, [16, 394, 120, 28]),
    ("Button", "&Post", POST, STOP, [604, 394, 110, 28]),
    ("Static", "Ready", STATUS, 0, [150, 399, 440, 20]),
];

static LINES: Mutex<Vec<[String; 2]>> = Mutex::new(Vec::new());

impl Dialog {
    fn text(self, id: i32) -> String {
        let mut units = [0; 256];
        let length = unsafe { GetDlgItemTextW(self.0, id, &mut units) };
        String::from_utf16_lossy(&units[..length as usize]).trim().replace(char::is_control, " ")
    }

    fn change_lines(self, change: impl FnOnce(&mut Vec<[String; 2]>)) {
        let mut lines = LINES.lock().expect("no holder panics");
        change(&mut lines);
        self.set_rows(GRID, &lines);
    }

    fn post(self) {
        let lines = LINES.lock().expect("no holder panics").concat();
        let question =
            HSTRING::from(format!("Post this receipt, with {} lines? It cannot be undone.", lines.len() / 2));
        if unsafe { MessageBoxW(Some(self.0), &question, w!("Post receipt"), MB_YESNO | MB_ICONQUESTION) }
            != IDYES
        {
            return;
        }
        let request =
            [vec!["POST".into(), self.text(SUPPLIER), self.text(REFERENCE)], lines].concat().join("\t")
                + "\n";
        let answer =
            ask_server(&request).unwrap_or_else(|error| format!("ERROR\tNo answer from the server: {error}"));
        if let Some(number) = answer.trim().strip_prefix("OK\t") {
            self.set(STATUS, &format!("Posted as {number}"));
            [SUPPLIER, REFERENCE].into_iter().for_each(|id| self.set(id, ""));
            self.change_lines(Vec::clear);
            self.start_at(SUPPLIER);
        } else {
            let error = HSTRING::from(answer.trim().trim_start_matches("ERROR\t"));
            unsafe { MessageBoxW(Some(self.0), &error, w!("Not posted"), MB_OK | MB_ICONERROR) };
        }
    }
}

fn ask_server(request: &str) -> std::io::Result<String> {
    let (mut server, mut answer) =
        (TcpStream::connect(std::env::args().nth(1).unwrap_or_default())?, String::new());
    server.write_all(request.as_bytes())?;
    BufReader::new(server).read_line(&mut answer).map(|_| answer)
}

extern "system" fn on_message(window: HWND, message: u32, first: WPARAM, _: LPARAM) -> isize {
    let dialog = Dialog(window);
    match (message, first.0 as i32) {
        (WM_INITDIALOG, _) => {
            dialog
                .lay_out("Goods receipt", [140, 80, 740, 468], &CONTROLS, ADD)
                .expect("Windows has its own controls");
            dialog.add_columns(GRID, [("Item", 520), ("Quantity", 150)]);
            dialog.start_at(SUPPLIER);
        }
        (WM_COMMAND, ADD) if !dialog.text(ITEM).is_empty() => {
            dialog.change_lines(|lines| lines.push([ITEM, QUANTITY].map(|id| dialog.text(id))));
            [ITEM, QUANTITY].into_iter().for_each(|id| dialog.set(id, ""));
            dialog.start_at(ITEM);
        }
        (WM_COMMAND, REMOVE)
            if let Ok(chosen) =
                usize::try_from(dialog.send(GRID, LVM_GETNEXTITEM, usize::MAX, LVNI_SELECTED as isize)) =>
        {
            dialog.change_lines(|lines| drop(lines.remove(chosen)));
        }
        (WM_COMMAND, POST) => dialog.post(),
        _ => {}
    }
    0
}

fn main() {
    Dialog::run(Some(on_message));
}
