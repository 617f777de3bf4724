//! Waiting until the application has dealt with its input.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use deskgate_helper_protocol::Activity;
use windows::Win32::Foundation::{FILETIME, RECT};
use windows::Win32::Graphics::Gdi::{GetUpdateRect, RDW_INVALIDATE, RDW_NOCHILDREN, RedrawWindow};
use windows::Win32::System::Threading::{GetThreadTimes, OpenThread, THREAD_QUERY_INFORMATION};
use windows::core::Owned;

use crate::window::Window;

const APPLICATION_LIMIT: Duration = Duration::from_secs(20);
const CHECK: Duration = Duration::from_millis(3);
/// A thread's time is counted in ticks of about this length.
const TICK: Duration = Duration::from_millis(16);

pub fn settle() -> Result<()> {
    ensure!(rest(APPLICATION_LIMIT) != Activity::Busy, "the application is busy");
    Ok(())
}

pub fn rest(limit: Duration) -> Activity {
    let (deadline, mut activity) = (Instant::now() + limit, Activity::Idle);
    while Instant::now() < deadline {
        let front = Window::front();
        let is_at_rest = front.is_none_or(|window| {
            !window.kind().is_ghost()
                && has_read_its_input(window, deadline)
                && window.answers_by(deadline)
                && {
                    let before = running_time(window);
                    std::thread::sleep(TICK);
                    running_time(window) == before
                }
        });
        // Between a dialog and its owner, no window is in front for a moment.
        if front.is_none() {
            std::thread::sleep(TICK * 4);
        }
        if is_at_rest && Window::front() == front {
            return activity;
        }
        activity = Activity::Finished;
    }
    Activity::Busy
}

/// A message that is sent or posted overtakes input, but a window is painted only once none is left.
fn has_read_its_input(window: Window, deadline: Instant) -> bool {
    let pixel = RECT { left: 0, top: 0, right: 1, bottom: 1 };
    let _ = unsafe { RedrawWindow(Some(window.0), Some(&pixel), None, RDW_INVALIDATE | RDW_NOCHILDREN) };
    while unsafe { GetUpdateRect(window.0, None, false) }.as_bool() {
        if Instant::now() >= deadline || Window::front() != Some(window) {
            return false;
        }
        std::thread::sleep(CHECK);
    }
    true
}

fn running_time(window: Window) -> Option<[FILETIME; 2]> {
    let [mut created, mut ended, mut kernel, mut user] = [FILETIME::default(); 4];
    unsafe {
        let thread = Owned::new(OpenThread(THREAD_QUERY_INFORMATION, false, window.owners().0).ok()?);
        GetThreadTimes(*thread, &mut created, &mut ended, &mut kernel, &mut user).ok()?;
    }
    Some([kernel, user])
}
