//! Counting the input that arrives, and sending what VNC cannot.

use std::sync::Mutex;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use deskgate_helper_protocol::Locks;
use windows::Win32::Foundation::{LPARAM, LRESULT, POINT, WPARAM};
use windows::Win32::System::LibraryLoader::GetModuleHandleW;
use windows::Win32::UI::Input::KeyboardAndMouse::*;
use windows::Win32::UI::WindowsAndMessaging::*;

const INPUT_LIMIT: Duration = Duration::from_secs(10);
/// Windows puts a left Ctrl with this scan code before AltGr.
const CTRL_OF_ALT_GR: u32 = 0x21d;
const UNICODE_KEYSYMS: u32 = 0x0100_0000;
const F1_KEYSYM: u32 = 0xffbe;

static UNCLAIMED: AtomicU32 = AtomicU32::new(0);
static PLACE: Mutex<Option<(i32, i32)>> = Mutex::new(None);
static REPEATS: AtomicBool = AtomicBool::new(false);
/// By scan code, since Shift and Num Lock change a key's virtual code.
static IS_DOWN: [AtomicBool; 512] = [const { AtomicBool::new(false) }; 512];

extern "system" fn on_key(code: i32, message: WPARAM, details: LPARAM) -> LRESULT {
    // SAFETY: for HC_ACTION, Windows passes a pointer to this structure.
    let key = (code == HC_ACTION as i32).then(|| unsafe { *(details.0 as *const KBDLLHOOKSTRUCT) });
    if let Some(key) = key.filter(|key| !key.flags.contains(LLKHF_INJECTED) && key.scanCode != CTRL_OF_ALT_GR)
    {
        let (down, is_extended) = (!key.flags.contains(LLKHF_UP), key.flags.contains(LLKHF_EXTENDED));
        let was_down =
            IS_DOWN[usize::from(key.scanCode as u8) + 256 * usize::from(is_extended)].swap(down, SeqCst);
        if !(down && was_down) {
            UNCLAIMED.fetch_add(1, SeqCst);
        } else if !REPEATS.load(SeqCst) {
            return LRESULT(1);
        }
    }
    unsafe { CallNextHookEx(None, code, message, details) }
}

extern "system" fn on_mouse(code: i32, message: WPARAM, details: LPARAM) -> LRESULT {
    let changes = [WM_LBUTTONDOWN, WM_LBUTTONUP, WM_MBUTTONDOWN, WM_MBUTTONUP, WM_RBUTTONDOWN, WM_RBUTTONUP];
    UNCLAIMED.fetch_add(u32::from(code == HC_ACTION as i32 && changes.contains(&(message.0 as u32))), SeqCst);
    unsafe { CallNextHookEx(None, code, message, details) }
}

/// The hooks have a thread of their own: Windows drops one that answers late.
pub fn watch() -> Result<()> {
    let (sender, hooked) = std::sync::mpsc::channel();
    std::thread::spawn(move || unsafe {
        let hook = |kind, function| {
            SetWindowsHookExW(kind, function, Some(GetModuleHandleW(None)?.into()), 0).map(drop)
        };
        let _ = sender.send(hook(WH_KEYBOARD_LL, Some(on_key)).and(hook(WH_MOUSE_LL, Some(on_mouse))));
        while GetMessageW(&mut MSG::default(), None, 0, 0).as_bool() {}
    });
    hooked.recv()?.context("cannot watch the input")
}

fn pointer() -> Result<(i32, i32)> {
    let mut point = POINT::default();
    unsafe { GetCursorPos(&mut point) }?;
    Ok((point.x, point.y))
}

pub fn wait_for(events: u32, wanted: Option<(i32, i32)>) -> Result<()> {
    let deadline = Instant::now() + INPUT_LIMIT;
    PLACE.lock().expect("no holder panics").take_if(|_| wanted.is_some());
    // The tablet's scale can round a position by one pixel.
    let is_there =
        |(x, y): (i32, i32)| pointer().is_ok_and(|real| x.abs_diff(real.0) <= 1 && y.abs_diff(real.1) <= 1);
    let mut was_there = false;
    while {
        was_there |= wanted.is_none_or(is_there);
        (UNCLAIMED.load(SeqCst) < events || !was_there) && Instant::now() < deadline
    } {
        std::thread::sleep(Duration::from_millis(2));
    }
    let arrived = UNCLAIMED.swap(0, SeqCst);
    ensure!(arrived >= events, "only {arrived} of {events} key and button changes arrived");
    ensure!(was_there, "the pointer is at {:?}, not {wanted:?}", pointer()?);
    let mut place = PLACE.lock().expect("no holder panics");
    *place = wanted.or(*place);
    Ok(())
}

/// Where the next click will land. Wine's own answer can jump back to where the pointer was before.
pub fn aimed_at() -> Result<(i32, i32)> {
    PLACE.lock().expect("no holder panics").map_or_else(pointer, Ok)
}

pub fn set_repeat(on: bool) {
    REPEATS.store(on, SeqCst);
}

pub fn locks() -> Locks {
    let is_on = |key: VIRTUAL_KEY| unsafe { GetKeyState(key.0.into()) } & 1 == 1;
    Locks { caps: is_on(VK_CAPITAL), num: is_on(VK_NUMLOCK) }
}

fn send(inputs: &[INPUT]) -> Result<()> {
    ensure!(
        unsafe { SendInput(inputs, size_of::<INPUT>() as i32) } as usize == inputs.len(),
        "Windows refused the input"
    );
    Ok(())
}

pub fn tap(keysyms: &[u32]) -> Result<()> {
    let stroke = |key, unit, flags| {
        [flags, flags | KEYEVENTF_KEYUP].map(|flags| INPUT {
            r#type: INPUT_KEYBOARD,
            Anonymous: INPUT_0 {
                ki: KEYBDINPUT { wVk: VIRTUAL_KEY(key), wScan: unit, dwFlags: flags, ..Default::default() },
            },
        })
    };
    let mut inputs = Vec::new();
    for keysym in keysyms.iter().copied() {
        let key = match keysym {
            F1_KEYSYM..=0xffd5 => VK_F1.0 + (keysym - F1_KEYSYM) as u16,
            0x1008_ff11 => VK_VOLUME_DOWN.0,
            0x1008_ff12 => VK_VOLUME_MUTE.0,
            0x1008_ff13 => VK_VOLUME_UP.0,
            0xffac => VK_SEPARATOR.0,
            0x20..=0xff | UNICODE_KEYSYMS..
                if let Some(character) = char::from_u32(keysym & !UNICODE_KEYSYMS) =>
            {
                inputs.extend(
                    character
                        .encode_utf16(&mut [0; 2])
                        .iter()
                        .flat_map(|unit| stroke(0, *unit, KEYEVENTF_UNICODE)),
                );
                continue;
            }
            _ => bail!("Windows has no key for the keysym {keysym:#x}"),
        };
        inputs.extend(stroke(key, 0, KEYBD_EVENT_FLAGS(0)));
    }
    send(&inputs)
}

/// The buttons have X's numbers.
pub fn change_buttons(changes: &[(u8, bool)]) -> Result<()> {
    for (button, down) in changes.iter().copied() {
        let (flags, data) = match (button, down) {
            (6 | 7, false) => continue,
            (6, true) => (MOUSEEVENTF_HWHEEL, WHEEL_DELTA.wrapping_neg()),
            (7, true) => (MOUSEEVENTF_HWHEEL, WHEEL_DELTA),
            (8 | 9, _) => (if down { MOUSEEVENTF_XDOWN } else { MOUSEEVENTF_XUP }, u32::from(button - 7)),
            _ => bail!("only the buttons from 6 to 9 are the helper's to press"),
        };
        send(&[INPUT {
            r#type: INPUT_MOUSE,
            Anonymous: INPUT_0 { mi: MOUSEINPUT { dwFlags: flags, mouseData: data, ..Default::default() } },
        }])?;
    }
    Ok(())
}
