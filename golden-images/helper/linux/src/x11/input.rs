//! The state of the keyboard, and the buttons that VNC lacks.

use anyhow::{Context, Result, ensure};
use deskgate_helper_protocol::Locks;
use x11rb::connection::RequestConnection;
use x11rb::protocol::xinput::{self, ConnectionExt as _};
use x11rb::protocol::xproto::{
    AutoRepeatMode, BUTTON_PRESS_EVENT, BUTTON_RELEASE_EVENT, ChangeKeyboardControlAux, ConnectionExt,
    KeyButMask,
};
use x11rb::protocol::xtest::ConnectionExt as _;

use super::{Display, X_KEYCODE_OFFSET, watch_input};

impl Display {
    pub fn set_repeat(&self, on: bool) -> Result<()> {
        let mode = if on { AutoRepeatMode::ON } else { AutoRepeatMode::OFF };
        Ok(self
            .connection
            .change_keyboard_control(&ChangeKeyboardControlAux::new().auto_repeat_mode(mode))?
            .check()?)
    }

    pub fn locks(&self) -> Result<Locks> {
        let mask = self.connection.query_pointer(self.root)?.reply()?.mask;
        Ok(Locks { caps: mask.contains(KeyButMask::LOCK), num: mask.contains(KeyButMask::MOD2) })
    }

    /// One keysym for each key from `first` on, with or without Shift.
    pub fn bind_keys(&self, first: u8, keysyms: impl Iterator<Item = u32>) -> Result<()> {
        let levels: Vec<_> = keysyms.flat_map(|keysym| [keysym; 2]).collect();
        Ok(self
            .connection
            .change_keyboard_mapping((levels.len() / 2).try_into()?, first, 2, &levels)?
            .check()?)
    }

    pub fn change_buttons(&mut self, changes: &[(u8, bool)]) -> Result<()> {
        self.rested = None;
        for (button, down) in changes {
            ensure!((6..=9).contains(button), "only the buttons from 6 to 9 are the helper's to press");
            let kind = if *down { BUTTON_PRESS_EVENT } else { BUTTON_RELEASE_EVENT };
            self.connection.xtest_fake_input(kind, *button, x11rb::CURRENT_TIME, x11rb::NONE, 0, 0, 0)?;
        }
        self.sync()
    }

    /// In the real keyboard's name: a second device would make applications load its keymap.
    pub fn change_keys(&mut self, changes: &[(u8, bool)]) -> Result<()> {
        self.rested = None;
        let devices = self.connection.xinput_xi_query_device(xinput::Device::ALL)?.reply()?.infos;
        let keyboard =
            devices.iter().find(|device| device.name == b"keyboard").context("X has no keyboard")?;
        let keyboard = keyboard.deviceid.try_into()?;
        let extension = self.connection.extension_information(xinput::X11_EXTENSION_NAME)?;
        let first_event = extension.context("X has no XInput")?.first_event;
        watch_input(&self.connection, self.root, false)?;
        for (code, down) in changes {
            let kind = if *down { xinput::DEVICE_KEY_PRESS_EVENT } else { xinput::DEVICE_KEY_RELEASE_EVENT };
            let (kind, code) = (first_event + kind, code.saturating_add(X_KEYCODE_OFFSET));
            self.connection.xtest_fake_input(kind, code, x11rb::CURRENT_TIME, x11rb::NONE, 0, 0, keyboard)?;
        }
        watch_input(&self.connection, self.root, true)?;
        self.sync()
    }

    fn sync(&self) -> Result<()> {
        Ok(self.connection.get_input_focus()?.reply().map(drop)?)
    }
}
