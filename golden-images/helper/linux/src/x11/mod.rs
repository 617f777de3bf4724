//! The connection to the X server, and what only it knows: which window is on top.

mod input;
mod waiting;

use anyhow::{Context, Result};
use deskgate_helper_protocol::Bounds;
use x11rb::connection::Connection;
use x11rb::cookie::Cookie;
use x11rb::protocol::xinput::{self, ConnectionExt as _, XIEventMask};
use x11rb::protocol::xproto::{
    Atom, AtomEnum, ChangeWindowAttributesAux, ConnectionExt, CreateWindowAux, EventMask, GetPropertyReply,
    MapState, Window, WindowClass,
};
use x11rb::rust_connection::RustConnection;

use crate::processes::process_named;

/// X numbers a key this much higher than the kernel does.
pub const X_KEYCODE_OFFSET: u8 = 8;

x11rb::atom_manager! {
    Atoms: AtomsCookie {
        AT_SPI_BUS, WM_PROTOCOLS, _NET_ACTIVE_WINDOW, _NET_CLIENT_LIST_STACKING,
        _NET_WM_NAME, _NET_WM_PID, _NET_WM_PING, _NET_WM_WINDOW_TYPE,
        _NET_WM_WINDOW_TYPE_TOOLTIP, _NET_WM_WINDOW_TYPE_DND,
    }
}

/// A child of the root window: a decorated window, or a popup.
pub struct TopLevel {
    pub bounds: Bounds,
    pub is_popup: bool,
}

impl TopLevel {
    /// GTK gives a window's bounds with its decoration, and Qt and Java without.
    pub fn is_at(&self, window: Bounds) -> bool {
        const MAX_BORDER: i32 = 4;
        const MAX_BARS: i32 = 32;
        let frame = self.bounds;
        frame.encloses(window)
            && frame.width - window.width <= 2 * MAX_BORDER
            && frame.height - window.height <= MAX_BARS
    }
}

/// The active window, and what it says of its program.
struct Application {
    window: Window,
    takes_pings: bool,
    process: Option<u32>,
}

/// How long each thread of a sleeping application has run, if its process is known.
type Sleep = Option<Vec<String>>;

type AskedProperty<'a> = Cookie<'a, RustConnection, GetPropertyReply>;

pub struct Display {
    connection: RustConnection,
    root: Window,
    /// Never shown: the window manager answers by resizing it.
    own_window: Window,
    atoms: Atoms,
    /// Its process.
    server: Option<u32>,
    unclaimed_input: u32,
    own_width: u16,
    pings: u32,
    last_active: Window,
    last_takes_pings: bool,
    /// How the application was last left at rest. Any input, and any change among the windows, clears it.
    rested: Option<Sleep>,
}

impl Display {
    pub fn connect() -> Result<Self> {
        let (connection, screen) = x11rb::connect(None)?;
        let root = connection.setup().roots[screen].root;
        let atoms = Atoms::new(&connection)?.reply()?;

        // From XInput 2.1 on, raw events arrive even while a menu holds a grab.
        connection.xinput_xi_query_version(2, 2)?.reply()?;
        watch_input(&connection, root, true)?;
        // GTK answers a ping to those who listen for the first, and Qt to those who listen for the second.
        let ping_replies = ChangeWindowAttributesAux::new()
            .event_mask(EventMask::SUBSTRUCTURE_NOTIFY | EventMask::STRUCTURE_NOTIFY);
        connection.change_window_attributes(root, &ping_replies)?;
        let own_window = connection.generate_id()?;
        let properties = CreateWindowAux::new();
        connection
            .create_window(0, own_window, root, 0, 0, 1, 1, 0, WindowClass::INPUT_OUTPUT, 0, &properties)?
            .check()?;

        let display = Self {
            connection,
            root,
            own_window,
            atoms,
            server: process_named("Xorg"),
            unclaimed_input: 0,
            own_width: 1,
            pings: 0,
            last_active: root,
            last_takes_pings: true,
            rested: None,
        };
        // Or a release that a busy host delays would type its character again and again.
        display.set_repeat(false)?;
        Ok(display)
    }

    pub fn pointer(&self) -> Result<(i32, i32)> {
        let pointer = self.connection.query_pointer(self.root)?.reply()?;
        Ok((pointer.root_x.into(), pointer.root_y.into()))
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

    /// All that is on the screen, from the bottom up.
    pub fn stack(&self) -> Result<Vec<TopLevel>> {
        let windows = self.connection.query_tree(self.root)?.reply()?.children;
        let attributes: Vec<_> =
            windows.iter().map(|window| self.connection.get_window_attributes(*window)).collect();
        let shown = windows.into_iter().zip(attributes).filter_map(|(window, attributes)| {
            let attributes = attributes.ok()?.reply().ok()?;
            (attributes.map_state == MapState::VIEWABLE && attributes.class == WindowClass::INPUT_OUTPUT)
                .then_some(window)
        });
        Ok(shown.filter_map(|window| self.top_level(window)).collect())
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

    /// The last one's properties are asked for in the same round trip, since it is most often still active.
    fn application(&mut self) -> Option<Application> {
        let (window, [protocols, mut process]) = {
            let ask =
                |window| [self.atoms.WM_PROTOCOLS, self.atoms._NET_WM_PID].map(|name| self.ask(window, name));
            let (likely, window) = (ask(self.last_active), self.active_window()?);
            (window, if window == self.last_active { likely } else { ask(window) }.map(words))
        };
        self.last_active = window;
        let takes_pings = protocols.contains(&self.atoms._NET_WM_PING);
        self.last_takes_pings = takes_pings;
        Some(Application { window, takes_pings, process: process.pop() })
    }

    fn title(&self, window: Window) -> String {
        self.text(window, self.atoms._NET_WM_NAME)
            .or_else(|| self.text(window, AtomEnum::WM_NAME.into()))
            .unwrap_or_default()
    }

    fn ask(&self, window: Window, name: Atom) -> Option<AskedProperty<'_>> {
        self.connection.get_property(false, window, name, AtomEnum::ANY, 0, 1024).ok()
    }

    fn words(&self, window: Window, name: Atom) -> Vec<u32> {
        words(self.ask(window, name))
    }

    fn text(&self, window: Window, name: Atom) -> Option<String> {
        let reply = self.ask(window, name)?.reply().ok().filter(|reply| !reply.value.is_empty())?;
        Some(String::from_utf8_lossy(&reply.value).into_owned())
    }
}

fn words(asked: Option<AskedProperty>) -> Vec<u32> {
    asked.and_then(|asked| Some(asked.reply().ok()?.value32()?.collect())).unwrap_or_default()
}

/// Whether each key and button change is reported, so that it can be counted.
fn watch_input(connection: &RustConnection, root: Window, on: bool) -> Result<()> {
    let all = XIEventMask::RAW_KEY_PRESS
        | XIEventMask::RAW_KEY_RELEASE
        | XIEventMask::RAW_BUTTON_PRESS
        | XIEventMask::RAW_BUTTON_RELEASE;
    let mask = vec![if on { all } else { XIEventMask::default() }];
    connection.xinput_xi_select_events(
        root,
        &[xinput::EventMask { deviceid: xinput::Device::ALL_MASTER.into(), mask }],
    )?;
    Ok(())
}
