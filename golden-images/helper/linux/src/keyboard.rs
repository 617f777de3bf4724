//! Characters that the layout lacks. Each is bound to a spare key of the real keyboard, which is
//! then pressed: a second device would make applications load its whole keymap at every change.

use std::fs::{self, File};
use std::io::Write;
use std::ops::RangeInclusive;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::x11::{Display, X_KEYCODE_OFFSET};

const DEVICE: &str = "/dev/input/keyboard";
/// Linux's codes for media keys, which the manager never sends. X's own modifiers start at 195.
const SPARE_CODES: RangeInclusive<u16> = 128..=194;
/// A tap takes four of the 64 places in the kernel's queue.
const TAPS_AT_ONCE: usize = 8;
const EV_SYN: u16 = 0;
const EV_KEY: u16 = 1;

struct SpareKey {
    code: u16,
    keysym: u32,
}

#[derive(Default)]
pub struct Keyboard {
    /// The one that was used longest ago comes first.
    spare: Vec<SpareKey>,
}

impl Keyboard {
    pub fn tap(&mut self, display: &mut Display, mut keysyms: &[u32]) -> Result<()> {
        if self.spare.is_empty() {
            self.spare = spare_codes()?.into_iter().map(|code| SpareKey { code, keysym: 0 }).collect();
        }
        let mut device = File::options().write(true).open(DEVICE)?;
        while !keysyms.is_empty() {
            // After a failure, nothing is known to be bound.
            let codes = self.bind(display, keysyms).inspect_err(|_| self.spare.clear())?;
            for codes in codes.chunks(TAPS_AT_ONCE) {
                let tap = |code: &u16| [1, 0].map(|down| [event(EV_KEY, *code, down), event(EV_SYN, 0, 0)]);
                device.write_all(&codes.iter().flat_map(tap).flatten().flatten().collect::<Vec<_>>())?;
                display.wait_for_input(2 * codes.len() as u32, None)?;
            }
            keysyms = &keysyms[codes.len()..];
        }
        Ok(())
    }

    /// The keys for as many of `keysyms` as fit at once.
    fn bind(&mut self, display: &mut Display, keysyms: &[u32]) -> Result<Vec<u16>> {
        let (mut codes, mut replaced) = (Vec::new(), Vec::new());
        for keysym in keysyms {
            let bound = self.spare.iter().position(|key| key.keysym == *keysym);
            if bound.is_none() {
                if codes.contains(&self.spare[0].code) {
                    break;
                }
                replaced.push(std::mem::replace(&mut self.spare[0].keysym, *keysym));
            }
            let key = self.spare.remove(bound.unwrap_or(0));
            codes.push(key.code);
            self.spare.push(key);
        }
        // An application looks a key up when it reads the press, not when the press happens.
        if replaced.iter().any(|keysym| *keysym != 0) {
            display.wait_until_keys_are_read()?;
        }
        // All at once, since every program reloads its keymap at each change.
        if !replaced.is_empty() {
            let keysym_of = |code| self.spare.iter().find(|key| key.code == code).map_or(0, |key| key.keysym);
            display.bind_keys(
                (SPARE_CODES.start() + u16::from(X_KEYCODE_OFFSET)).try_into()?,
                SPARE_CODES.map(keysym_of),
            )?;
        }
        Ok(codes)
    }
}

/// The kernel drops keys that the device does not say it has.
fn spare_codes() -> Result<Vec<u16>> {
    let device = Path::new("/sys/class/input").join(fs::read_link(DEVICE).context(DEVICE)?);
    let words = fs::read_to_string(device.join("device/capabilities/key"))?;
    let words: Vec<_> =
        words.split_whitespace().rev().map(|word| u64::from_str_radix(word, 16)).collect::<Result<_, _>>()?;
    let has = |code: &u16| words.get(usize::from(code / 64)).is_some_and(|word| word >> (code % 64) & 1 == 1);
    let codes: Vec<_> = SPARE_CODES.filter(has).collect();
    ensure!(!codes.is_empty(), "the keyboard has no spare keys");
    Ok(codes)
}

/// A `struct input_event`. The kernel fills in the time.
fn event(kind: u16, code: u16, value: i32) -> Vec<u8> {
    [&[0; 16][..], &kind.to_ne_bytes(), &code.to_ne_bytes(), &value.to_ne_bytes()].concat()
}
