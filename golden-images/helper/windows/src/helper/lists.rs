//! List views and tab controls. Their messages carry pointers that Windows does not copy between
//! processes, so the buffer has to lie in the application's own memory.

use anyhow::{Result, ensure};
use deskgate_helper_protocol::{Bounds, role};
use deskgate_windows::{MAX_TABLE_ROWS, Node, ROW, plain_name};
use windows::Win32::Foundation::{HANDLE, HWND, POINT};
use windows::Win32::Graphics::Gdi::ClientToScreen;
use windows::Win32::System::Diagnostics::Debug::{ReadProcessMemory, WriteProcessMemory};
use windows::Win32::System::Memory::*;
use windows::Win32::System::Threading::*;
use windows::Win32::UI::Controls::*;
use windows::core::{BOOL, Owned};

use crate::window::{Reach, Window, until_nul};

const STRUCTURE_BYTES: usize = 128;
const TEXT_UNITS: usize = 1024;
const MAX_COLUMNS: isize = 40;
const MAX_TABS: isize = 100;

struct Lodger {
    process: Owned<HANDLE>,
    address: usize,
    is_32_bit: bool,
    /// A message that went unanswered may still be read, so its buffer must stay.
    is_in_use: bool,
}

impl Lodger {
    fn of(window: Window) -> Result<Self> {
        let rights = PROCESS_VM_OPERATION | PROCESS_VM_READ | PROCESS_VM_WRITE | PROCESS_QUERY_INFORMATION;
        let (process, mut is_32_bit) =
            (unsafe { Owned::new(OpenProcess(rights, false, window.owners().1)?) }, BOOL(0));
        unsafe { IsWow64Process(*process, &mut is_32_bit) }?;
        let bytes = STRUCTURE_BYTES + 2 * TEXT_UNITS;
        let address =
            unsafe { VirtualAllocEx(*process, None, bytes, MEM_COMMIT | MEM_RESERVE, PAGE_READWRITE) }
                as usize;
        ensure!(address != 0, "no memory in the application");
        Ok(Self { process, address, is_32_bit: is_32_bit.as_bool(), is_in_use: false })
    }

    /// Sends a structure of these words, and reads `answer` back from `offset`.
    fn exchange<T>(
        &mut self,
        window: Window,
        (message, index): (u32, isize),
        words: &[u32],
        offset: usize,
        answer: &mut [T],
    ) -> Result<()> {
        // The zeros also end the text of an earlier answer.
        let mut structure = [0; STRUCTURE_BYTES / 4 + 1];
        structure[..words.len()].copy_from_slice(words);
        unsafe {
            WriteProcessMemory(
                *self.process,
                self.address as _,
                structure.as_ptr().cast(),
                size_of_val(&structure),
                None,
            )
        }?;
        self.is_in_use = true;
        window.send(message, index as usize, self.address as isize)?;
        self.is_in_use = false;
        Ok(unsafe {
            ReadProcessMemory(
                *self.process,
                (self.address + offset) as _,
                answer.as_mut_ptr().cast(),
                size_of_val(answer),
                None,
            )
        }?)
    }

    /// Each of these structures is an odd number of words, then a pointer to the text and its length.
    fn text(&mut self, window: Window, message: (u32, isize), start: &[u32]) -> Result<String> {
        let (text, mut units) = (self.address + STRUCTURE_BYTES, [0_u16; TEXT_UNITS]);
        let pointer: &[u32] =
            if self.is_32_bit { &[text as u32] } else { &[0, text as u32, (text >> 32) as u32] };
        self.exchange(
            window,
            message,
            &[start, pointer, &[TEXT_UNITS as u32]].concat(),
            STRUCTURE_BYTES,
            &mut units,
        )?;
        Ok(until_nul(&units))
    }

    fn area(&mut self, window: Window, message: (u32, isize)) -> Result<Bounds> {
        let (mut sides, mut origin, stretch) =
            ([0_i32; 4], POINT::default(), crate::system::stretch_of(window.0));
        self.exchange(window, message, &[], 0, &mut sides)?;
        let _ = unsafe { ClientToScreen(window.0, &mut origin) };
        let [left, top, right, bottom] = sides.map(|side| (f64::from(side) * stretch).round() as i32);
        Ok(Bounds { x: origin.x + left, y: origin.y + top, width: right - left, height: bottom - top })
    }
}

impl Drop for Lodger {
    fn drop(&mut self) {
        if !self.is_in_use {
            let _ = unsafe { VirtualFreeEx(*self.process, self.address as _, 0, MEM_RELEASE) };
        }
    }
}

pub fn read_list_view(list: Window, table: &mut Node, reach: Reach) -> Result<()> {
    let mut lodger = Lodger::of(list)?;
    let mut headers = Vec::new();
    if let Some(header) = Window::new(HWND(list.send(LVM_GETHEADER, 0, 0)? as _)) {
        for column in 0..header.send(HDM_GETITEMCOUNT, 0, 0)?.min(MAX_COLUMNS) {
            let title = lodger.text(list, (LVM_GETCOLUMNW, column), &[LVCF_TEXT.0, 0, 0])?;
            headers.push(Node::new(
                role::COLUMN_HEADER,
                title,
                None,
                lodger.area(header, (HDM_GETITEMRECT, column))?,
            ));
        }
    }
    let (count, top) = (list.send(LVM_GETITEMCOUNT, 0, 0)?, list.send(LVM_GETTOPINDEX, 0, 0)?);
    let in_view = top..count.min(top + list.send(LVM_GETCOUNTPERPAGE, 0, 0)? + 1);
    let wanted = if reach == Reach::Everything { 0..count } else { in_view.clone() };
    table.unread_rows = wanted.len().saturating_sub(MAX_TABLE_ROWS) as u32;
    let mut rows = Vec::new();
    for index in wanted.take(MAX_TABLE_ROWS) {
        let is_hidden = !in_view.contains(&index);
        let area = if is_hidden { Bounds::default() } else { lodger.area(list, (LVM_GETITEMRECT, index))? };
        let mut row = Node { is_hidden, ..Node::new(ROW, String::new(), None, area) };
        for column in 0..headers.len().max(1) {
            let text = lodger.text(list, (LVM_GETITEMTEXTW, index), &[0, 0, column as u32, 0, 0])?;
            let Bounds { x, width, .. } = headers.get(column).map_or(area, |header| header.control.bounds);
            row.children.push(Node::new(role::CELL, text.clone(), Some(text), Bounds { x, width, ..area }));
        }
        rows.push(row);
    }
    table.children = [headers, rows].concat();
    Ok(())
}

pub fn tabs(control: Window) -> Result<Vec<Node>> {
    let (mut lodger, count) = (Lodger::of(control)?, control.send(TCM_GETITEMCOUNT, 0, 0)?);
    let tab = |index| {
        let name = plain_name(&lodger.text(control, (TCM_GETITEMW, index), &[TCIF_TEXT.0, 0, 0])?);
        Ok(Node::new(role::TAB, name, None, lodger.area(control, (TCM_GETITEMRECT, index))?))
    };
    (0..count.min(MAX_TABS)).map(tab).collect()
}
