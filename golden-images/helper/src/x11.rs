//! What only the X server knows: which window is on top, and how much input has arrived.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use deskgate_helper_protocol::{Activity, Bounds, Locks};
use x11rb::connection::Connection;
use x11rb::protocol::Event;
use x11rb::protocol::xinput::{self, ConnectionExt as _, XIEventMask};
use x11rb::protocol::xproto::{
    Atom, AtomEnum, AutoRepeatMode, BUTTON_PRESS_EVENT, BUTTON_RELEASE_EVENT, ChangeKeyboardControlAux,
    ChangeWindowAttributesAux, ClientMessageEvent, ConnectionExt, CreateWindowAux, EventMask,
    GetPropertyReply, KeyButMask, MapState, Window, WindowClass,
};
use x11rb::protocol::xtest::ConnectionExt as _;
use x11rb::rust_connection::RustConnection;

use crate::processes::{process_named, sleeping_times};

const INPUT_LIMIT: Duration = Duration::from_secs(10);
const APPLICATION_LIMIT: Duration = Duration::from_secs(20);
/// How often to look whether the window that was pinged is still there.
const PING_CHECK: Duration = Duration::from_millis(100);
const BUSY_CHECK: Duration = Duration::from_millis(10);
const SERVER_CHECKS: u64 = 5;
/// The server's own pointer and keyboard, through which programs in the guest send input.
const XTEST_DEVICES: [u16; 2] = [4, 5];

x11rb::atom_manager! {
    Atoms: AtomsCookie {
        AT_SPI_BUS, WM_PROTOCOLS, _NET_ACTIVE_WINDOW, _NET_CLIENT_LIST_STACKING, _NET_FRAME_EXTENTS,
        _NET_REQUEST_FRAME_EXTENTS, _NET_WM_NAME, _NET_WM_PID, _NET_WM_PING, _NET_WM_WINDOW_TYPE,
        _NET_WM_WINDOW_TYPE_TOOLTIP, _NET_WM_WINDOW_TYPE_DND,
    }
}

/// A child of the root window: a decorated window, or a popup.
pub struct TopLevel {
    pub bounds: Bounds,
    pub is_popup: bool,
}

pub struct Display {
    connection: Arc<RustConnection>,
    root: Window,
    /// Never shown: the window manager's answers arrive on it.
    own_window: Window,
    atoms: Atoms,
    events: Receiver<Event>,
    /// Its process.
    server: Option<u32>,
    unclaimed_input: u32,
    pings: u32,
}

impl Display {
    pub fn connect() -> Result<Self> {
        let (connection, screen) = x11rb::connect(None)?;
        let connection = Arc::new(connection);
        let root = connection.setup().roots[screen].root;
        let atoms = Atoms::new(&*connection)?.reply()?;

        // From XInput 2.1 on, raw events arrive even while a menu holds a grab.
        connection.xinput_xi_query_version(2, 2)?.reply()?;
        let mask = XIEventMask::RAW_KEY_PRESS
            | XIEventMask::RAW_KEY_RELEASE
            | XIEventMask::RAW_BUTTON_PRESS
            | XIEventMask::RAW_BUTTON_RELEASE;
        let masks = [xinput::EventMask { deviceid: xinput::Device::ALL_MASTER.into(), mask: vec![mask] }];
        connection.xinput_xi_select_events(root, &masks)?;
        let ping_replies = ChangeWindowAttributesAux::new().event_mask(EventMask::SUBSTRUCTURE_NOTIFY);
        connection.change_window_attributes(root, &ping_replies)?;
        let own_window = connection.generate_id()?;
        let properties = CreateWindowAux::new().event_mask(EventMask::PROPERTY_CHANGE);
        connection
            .create_window(0, own_window, root, 0, 0, 1, 1, 0, WindowClass::INPUT_OUTPUT, 0, &properties)?
            .check()?;

        let (sender, events) = mpsc::channel();
        let reader = connection.clone();
        std::thread::spawn(
            move || while reader.wait_for_event().is_ok_and(|event| sender.send(event).is_ok()) {},
        );
        let display = Self {
            connection,
            root,
            own_window,
            atoms,
            events,
            server: process_named("Xorg"),
            unclaimed_input: 0,
            pings: 0,
        };
        // Or a release that a busy host delays would type its character again and again.
        display.set_repeat(false)?;
        Ok(display)
    }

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

    pub fn change_buttons(&self, changes: &[(u8, bool)]) -> Result<()> {
        for (button, down) in changes {
            ensure!((6..=9).contains(button), "only the buttons from 6 to 9 are the helper's to press");
            let kind = if *down { BUTTON_PRESS_EVENT } else { BUTTON_RELEASE_EVENT };
            self.connection.xtest_fake_input(kind, *button, x11rb::CURRENT_TIME, x11rb::NONE, 0, 0, 0)?;
        }
        self.sync()
    }

    fn sync(&self) -> Result<()> {
        Ok(self.connection.get_input_focus()?.reply().map(drop)?)
    }

    pub fn wait_for_input(&mut self, events: u32, pointer: Option<(i32, i32)>) -> Result<()> {
        let deadline = Instant::now() + INPUT_LIMIT;
        while self.unclaimed_input < events && self.next_event(deadline).is_some() {}
        let arrived = std::mem::take(&mut self.unclaimed_input);
        if arrived < events {
            bail!("only {arrived} of {events} key and button changes arrived");
        }
        // The tablet's scale can round a position by one pixel.
        while let (Some((x, y)), (real_x, real_y)) = (pointer, self.pointer()?)
            && (x.abs_diff(real_x) > 1 || y.abs_diff(real_y) > 1)
        {
            if Instant::now() > deadline {
                bail!("the pointer is at ({real_x}, {real_y}), not ({x}, {y})");
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        Ok(())
    }

    pub fn pointer(&self) -> Result<(i32, i32)> {
        let pointer = self.connection.query_pointer(self.root)?.reply()?;
        Ok((pointer.root_x.into(), pointer.root_y.into()))
    }

    /// Returns once the application has handled all input that has arrived.
    pub fn settle(&mut self) -> Result<()> {
        // The first round delivers the input. The second lets a window that it opened take the focus.
        for _ in 0..2 {
            self.wait_for_window_manager()?;
            ensure!(
                self.wait_for_application(Instant::now() + APPLICATION_LIMIT)?.is_some(),
                "the application is busy"
            );
        }
        Ok(())
    }

    pub fn wait_until_keys_are_read(&mut self) -> Result<()> {
        let deadline = Instant::now() + APPLICATION_LIMIT;
        let has_read = match self.wait_for_application(deadline)? {
            Some(answered) => answered || self.wait_for_sleep(deadline)?,
            None => false,
        };
        ensure!(has_read, "the application does not read its keys");
        Ok(())
    }

    /// A toolkit answers a ping before it draws, and some programs take no ping, so this also
    /// waits until the application's threads sleep.
    pub fn rest(&mut self, limit: Duration) -> Result<Activity> {
        let deadline = Instant::now() + limit;
        let was_asleep = self.is_asleep()?;
        self.wait_for_window_manager()?;
        Ok(match self.wait_for_application(deadline)?.is_some() && self.wait_for_sleep(deadline)? {
            false => Activity::Busy,
            true if was_asleep => Activity::Idle,
            true => Activity::Finished,
        })
    }

    fn wait_for_sleep(&self, deadline: Instant) -> Result<bool> {
        while !self.is_asleep()? {
            if Instant::now() >= deadline {
                return Ok(false);
            }
            std::thread::sleep(BUSY_CHECK);
        }
        Ok(true)
    }

    /// One that sleeps while the server works may only be waiting for its answer.
    fn is_asleep(&self) -> Result<bool> {
        let owner = self.active_window().and_then(|window| self.words(window, self.atoms._NET_WM_PID).pop());
        let Some(process) = owner else { return Ok(true) };
        let Some(before) = sleeping_times(process) else { return Ok(false) };
        // It may still be finishing our own request.
        let server_sleeps = (0..SERVER_CHECKS).any(|check| {
            std::thread::sleep(Duration::from_millis(check.min(1)));
            self.server.is_none_or(|server| sleeping_times(server).is_some())
        });
        Ok(server_sleeps && sleeping_times(process) == Some(before))
    }

    fn next_event(&mut self, deadline: Instant) -> Option<Event> {
        let event = self.events.recv_timeout(deadline.saturating_duration_since(Instant::now())).ok()?;
        self.unclaimed_input += u32::from(match &event {
            Event::XinputRawKeyPress(key) | Event::XinputRawKeyRelease(key) => {
                !XTEST_DEVICES.contains(&key.sourceid)
            }
            // Higher numbers are wheel clicks, which the server may merge.
            Event::XinputRawButtonPress(button) | Event::XinputRawButtonRelease(button) => {
                button.detail <= 3 && !XTEST_DEVICES.contains(&button.sourceid)
            }
            _ => false,
        });
        Some(event)
    }

    fn wait_for(&mut self, limit: Duration, wanted: impl Fn(&Event) -> bool) -> bool {
        let deadline = Instant::now() + limit;
        std::iter::from_fn(|| self.next_event(deadline)).any(|event| wanted(&event))
    }

    /// Clicks pass through the window manager, which answers this request in turn.
    fn wait_for_window_manager(&mut self) -> Result<()> {
        let request =
            ClientMessageEvent::new(32, self.own_window, self.atoms._NET_REQUEST_FRAME_EXTENTS, [0; 5]);
        self.connection.send_event(false, self.root, EventMask::SUBSTRUCTURE_REDIRECT, request)?;
        self.connection.flush()?;
        let extents = self.atoms._NET_FRAME_EXTENTS;
        if !self.wait_for(
            INPUT_LIMIT,
            |event| matches!(event, Event::PropertyNotify(change) if change.atom == extents),
        ) {
            bail!("the window manager does not answer");
        }
        Ok(())
    }

    /// A toolkit answers a ping only after the events that were queued before it. Gives whether
    /// there was anything to ping, or `None` at the deadline.
    fn wait_for_application(&mut self, deadline: Instant) -> Result<Option<bool>> {
        self.pings += 1;
        let (ping, serial, mut pinged) = (self.atoms._NET_WM_PING, self.pings, None);
        while Instant::now() < deadline {
            let Some(window) = self.active_window() else { return Ok(Some(false)) };
            if pinged.replace(window) != Some(window) {
                if !self.words(window, self.atoms.WM_PROTOCOLS).contains(&ping) {
                    return Ok(Some(false));
                }
                let request = ClientMessageEvent::new(
                    32,
                    window,
                    self.atoms.WM_PROTOCOLS,
                    [ping, serial, window, 0, 0],
                );
                self.connection.send_event(false, window, EventMask::NO_EVENT, request)?;
                self.connection.flush()?;
            }
            let is_reply = |event: &Event| matches!(event, Event::ClientMessage(reply) if reply.data.as_data32()[..2] == [ping, serial]);
            if self.wait_for(PING_CHECK, is_reply) {
                return Ok(Some(true));
            }
        }
        Ok(None)
    }

    pub fn accessibility_bus(&self) -> Result<String> {
        self.text(self.root, self.atoms.AT_SPI_BUS).context("the accessibility bus has not started")
    }

    /// The windows that the window manager shows, with their titles.
    pub fn titled_windows(&self) -> Vec<(String, Bounds)> {
        let windows = self.words(self.root, self.atoms._NET_CLIENT_LIST_STACKING).into_iter();
        windows
            .filter_map(|window| Some((self.title(window), self.top_level(self.frame_of(window)?)?.bounds)))
            .collect()
    }

    pub fn top_level_at(&self, x: i32, y: i32) -> Option<TopLevel> {
        let (x, y) = (x.try_into().ok()?, y.try_into().ok()?);
        self.top_level(
            self.connection.translate_coordinates(self.root, self.root, x, y).ok()?.reply().ok()?.child,
        )
    }

    pub fn active_top_level(&self) -> Option<TopLevel> {
        self.top_level(self.frame_of(self.active_window()?)?)
    }

    pub fn active_title(&self) -> String {
        self.active_window().map(|window| self.title(window)).unwrap_or_default()
    }

    /// The topmost menu or list that has popped up, and so takes the keys.
    pub fn open_popup(&self) -> Result<Option<TopLevel>> {
        let passive = [self.atoms._NET_WM_WINDOW_TYPE_TOOLTIP, self.atoms._NET_WM_WINDOW_TYPE_DND];
        let takes_keys = |window| {
            self.words(window, self.atoms._NET_WM_WINDOW_TYPE)
                .first()
                .is_some_and(|kind| !passive.contains(kind))
        };
        let stack = self.connection.query_tree(self.root)?.reply()?.children;
        let attributes: Vec<_> =
            stack.iter().map(|window| self.connection.get_window_attributes(*window)).collect();
        let popups = stack.iter().zip(attributes).rev().filter_map(|(window, attributes)| {
            let attributes = attributes.ok()?.reply().ok()?;
            (attributes.override_redirect && attributes.map_state == MapState::VIEWABLE).then_some(*window)
        });
        Ok(popups.filter(|window| takes_keys(*window)).find_map(|window| self.top_level(window)))
    }

    fn top_level(&self, window: Window) -> Option<TopLevel> {
        let attributes = self.connection.get_window_attributes(window).ok()?;
        let place = self.connection.get_geometry(window).ok()?.reply().ok()?;
        let attributes =
            attributes.reply().ok().filter(|attributes| attributes.map_state == MapState::VIEWABLE)?;
        let bounds = Bounds {
            x: place.x.into(),
            y: place.y.into(),
            width: place.width.into(),
            height: place.height.into(),
        };
        // Some window managers mark their own frames as popups, but give them no type.
        let is_popup =
            attributes.override_redirect && !self.words(window, self.atoms._NET_WM_WINDOW_TYPE).is_empty();
        Some(TopLevel { bounds, is_popup })
    }

    fn frame_of(&self, mut window: Window) -> Option<Window> {
        loop {
            match self.connection.query_tree(window).ok()?.reply().ok()?.parent {
                parent if parent == self.root => return Some(window),
                parent => window = parent,
            }
        }
    }

    fn active_window(&self) -> Option<Window> {
        self.words(self.root, self.atoms._NET_ACTIVE_WINDOW)
            .first()
            .copied()
            .filter(|window| *window != x11rb::NONE)
    }

    fn title(&self, window: Window) -> String {
        self.text(window, self.atoms._NET_WM_NAME)
            .or_else(|| self.text(window, AtomEnum::WM_NAME.into()))
            .unwrap_or_default()
    }

    fn property(&self, window: Window, name: Atom) -> Option<GetPropertyReply> {
        self.connection.get_property(false, window, name, AtomEnum::ANY, 0, 1024).ok()?.reply().ok()
    }

    fn words(&self, window: Window, name: Atom) -> Vec<u32> {
        self.property(window, name).and_then(|reply| Some(reply.value32()?.collect())).unwrap_or_default()
    }

    fn text(&self, window: Window, name: Atom) -> Option<String> {
        let reply = self.property(window, name).filter(|reply| !reply.value.is_empty())?;
        Some(String::from_utf8_lossy(&reply.value).into_owned())
    }
}
