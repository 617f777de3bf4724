//! A window handle, and the plain questions to it.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use deskgate_helper_protocol::Bounds;
use deskgate_windows::TopLevel;
use windows::Win32::Foundation::{HWND, LPARAM, POINT, RECT, WPARAM};
use windows::Win32::UI::WindowsAndMessaging::*;

const MESSAGE_LIMIT: Duration = Duration::from_secs(5);
const MAX_CHILDREN: usize = 2000;
pub const MAX_TEXT_UNITS: usize = 8192;

#[derive(Clone, Copy, PartialEq)]
pub struct Window(pub HWND);

pub fn bounds(area: RECT) -> Bounds {
    Bounds {
        x: area.left,
        y: area.top,
        width: area.right.saturating_sub(area.left),
        height: area.bottom.saturating_sub(area.top),
    }
}

pub fn until_nul(units: &[u16]) -> String {
    String::from_utf16_lossy(units.split(|unit| *unit == 0).next().unwrap_or_default())
}

impl Window {
    pub fn new(handle: HWND) -> Option<Self> {
        (!handle.is_invalid()).then_some(Self(handle))
    }

    pub fn front() -> Option<Self> {
        Self::new(unsafe { GetForegroundWindow() }).filter(|window| window.0 != unsafe { GetDesktopWindow() })
    }

    pub fn at(x: i32, y: i32) -> Option<Self> {
        Self::new(unsafe { WindowFromPoint(POINT { x, y }) })
    }

    /// Those that show, the frontmost first, without the shell's.
    pub fn top_levels() -> Vec<Self> {
        let all = Self(unsafe { GetDesktopWindow() }).children().into_iter();
        all.filter(|window| {
            window.shows()
                && window.bounds().width > 1
                && !unsafe { IsIconic(window.0) }.as_bool()
                && !window.kind().is_shell()
        })
        .collect()
    }

    pub fn kind(self) -> TopLevel {
        let extended_style = unsafe { GetWindowLongW(self.0, GWL_EXSTYLE) } as u32;
        TopLevel {
            classes: self.classes(),
            style: self.style() as u32,
            extended_style,
            process: self.owners().1,
        }
    }

    /// False for the shell, and for the picture that stands in for a window that hangs.
    pub fn is_of_application(self) -> bool {
        let kind = self.top().kind();
        !kind.is_ghost() && !kind.is_shell()
    }

    pub fn children(self) -> Vec<Self> {
        let related = |window: Self, how| unsafe { GetWindow(window.0, how) }.ok().and_then(Self::new);
        std::iter::successors(related(self, GW_CHILD), |child| related(*child, GW_HWNDNEXT))
            .take(MAX_CHILDREN)
            .collect()
    }

    pub fn parent(self) -> Option<Self> {
        Self::new(unsafe { GetAncestor(self.0, GA_PARENT) }).filter(|_| self.top() != self)
    }

    pub fn top(self) -> Self {
        Self::new(unsafe { GetAncestor(self.0, GA_ROOT) }).unwrap_or(self)
    }

    /// Its thread and its process.
    pub fn owners(self) -> (u32, u32) {
        let mut process = 0;
        (unsafe { GetWindowThreadProcessId(self.0, Some(&mut process)) }, process)
    }

    pub fn shows(self) -> bool {
        unsafe { IsWindowVisible(self.0) }.as_bool()
    }

    pub fn style(self) -> i32 {
        unsafe { GetWindowLongW(self.0, GWL_STYLE) }
    }

    pub fn bounds(self) -> Bounds {
        let mut area = RECT::default();
        let _ = unsafe { GetWindowRect(self.0, &mut area) };
        bounds(area)
    }

    /// Its own class and the one that it builds on, in small letters.
    pub fn classes(self) -> String {
        let [mut own, mut base] = [[0; 256]; 2];
        unsafe { (GetClassNameW(self.0, &mut own), RealGetWindowClassW(self.0, &mut base)) };
        format!("{} {}", until_nul(&own), until_nul(&base)).to_lowercase()
    }

    /// It needs no answer from the application.
    pub fn title(self) -> String {
        let mut units = [0; 512];
        unsafe { InternalGetWindowText(self.0, &mut units) };
        until_nul(&units)
    }

    pub fn text(self) -> Result<String> {
        let mut units = vec![0; (self.send(WM_GETTEXTLENGTH, 0, 0)? as usize).min(MAX_TEXT_UNITS) + 1];
        self.send(WM_GETTEXT, units.len(), units.as_mut_ptr() as isize)?;
        Ok(until_nul(&units))
    }

    pub fn send(self, message: u32, first: usize, second: isize) -> Result<isize> {
        self.send_within(MESSAGE_LIMIT, message, first, second)
    }

    pub fn answers_by(self, deadline: Instant) -> bool {
        self.send_within(deadline.saturating_duration_since(Instant::now()), WM_NULL, 0, 0).is_ok()
    }

    fn send_within(self, limit: Duration, message: u32, first: usize, second: isize) -> Result<isize> {
        let (limit, mut answer) = (limit.as_millis().max(1) as u32, 0);
        let sent = unsafe {
            SendMessageTimeoutW(
                self.0,
                message,
                WPARAM(first),
                LPARAM(second),
                SMTO_NORMAL,
                limit,
                Some(&mut answer),
            )
        };
        ensure!(sent.0 != 0, "the application does not answer");
        Ok(answer as isize)
    }
}

/// How much of a window is read.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    /// The window alone, without the windows or rows inside it.
    Itself,
    Showing,
    /// Also hidden windows, as tabs use them, and rows that are scrolled away.
    Everything,
}
