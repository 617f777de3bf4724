//! Waiting until input has arrived, and until the application has dealt with it.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use deskgate_helper_protocol::Activity;
use rustix::event::{PollFd, PollFlags, poll};
use x11rb::connection::Connection;
use x11rb::protocol::Event;
use x11rb::protocol::xproto::{ClientMessageEvent, ConfigureWindowAux, ConnectionExt, EventMask};

use super::{Application, Display, Sleep};
use crate::processes::sleeping_times;

const INPUT_LIMIT: Duration = Duration::from_secs(10);
const APPLICATION_LIMIT: Duration = Duration::from_secs(20);
/// How often to look whether the window that was pinged is still there.
const PING_CHECK: Duration = Duration::from_millis(100);
const BUSY_CHECK: Duration = Duration::from_millis(10);
const SERVER_CHECKS: u64 = 5;
/// The server's own pointer and keyboard, through which programs in the guest send input.
const XTEST_DEVICES: [u16; 2] = [4, 5];

impl Display {
    pub fn wait_for_input(&mut self, events: u32, pointer: Option<(i32, i32)>) -> Result<()> {
        self.rested = None;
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

    /// Returns once the application has handled all input that has arrived.
    pub fn settle(&mut self) -> Result<()> {
        // With no input since it came to rest, it has only to show that it has opened or closed nothing.
        if self.is_rested() {
            self.wait_until_answered()?;
            self.wait_for_window_manager()?;
            if self.is_rested() {
                return Ok(());
            }
        }
        // The first round delivers the input. The second lets a window that it opened take the focus.
        for _ in 0..2 {
            self.wait_for_window_manager()?;
            self.wait_until_answered()?;
        }
        Ok(())
    }

    fn wait_until_answered(&mut self) -> Result<()> {
        let answered = self.wait_for_application(Instant::now() + APPLICATION_LIMIT)?;
        answered.map(drop).context("the application is busy")
    }

    /// Java takes no ping, so only its sleep shows that it has handled all input.
    pub fn wait_unless_pinged(&mut self) -> Result<()> {
        if !self.last_takes_pings {
            self.wait_for_sleep(Instant::now() + APPLICATION_LIMIT).context("the application is busy")?;
        }
        Ok(())
    }

    fn is_rested(&mut self) -> bool {
        while self.rested.is_some() && self.next_event(Instant::now()).is_some() {}
        self.rested.is_some()
    }

    pub fn wait_until_keys_are_read(&mut self) -> Result<()> {
        let deadline = Instant::now() + APPLICATION_LIMIT;
        let has_read = match self.wait_for_application(deadline)? {
            Some(answered) => answered || self.wait_for_sleep(deadline).is_some(),
            None => false,
        };
        ensure!(has_read, "the application does not read its keys");
        Ok(())
    }

    /// A toolkit answers a ping before it draws, and some programs take no ping, so this also
    /// waits until the application's threads sleep.
    pub fn rest(&mut self, limit: Duration) -> Result<Activity> {
        let deadline = Instant::now() + limit;
        let before = self.rested.is_some().then(|| self.sleep()).flatten();
        // A program that has not run since it came to rest needs no asking.
        if matches!(before, Some(Some(_))) && self.is_rested() && self.rested == before {
            return Ok(Activity::Idle);
        }
        self.wait_for_window_manager()?;
        self.rested = self.wait_for_application(deadline)?.and_then(|_| self.wait_for_sleep(deadline));
        Ok(match (before, &self.rested) {
            (_, None) => Activity::Busy,
            (Some(_), Some(_)) => Activity::Idle,
            (None, Some(_)) => Activity::Finished,
        })
    }

    fn wait_for_sleep(&mut self, deadline: Instant) -> Option<Sleep> {
        loop {
            let sleep = self.sleep();
            if sleep.is_some() || Instant::now() >= deadline {
                return sleep;
            }
            std::thread::sleep(BUSY_CHECK);
        }
    }

    /// `None` while the application works. One that sleeps while the server works may only be waiting for its answer.
    fn sleep(&mut self) -> Option<Sleep> {
        let Some(process) = self.application().and_then(|active| active.process) else { return Some(None) };
        let before = sleeping_times(process)?;
        // It may still be finishing our own request.
        let server_sleeps = (0..SERVER_CHECKS).any(|check| {
            std::thread::sleep(Duration::from_millis(check.min(1)));
            self.server.is_none_or(|server| sleeping_times(server).is_some())
        });
        (server_sleeps && sleeping_times(process)? == before).then_some(Some(before))
    }

    /// A thread that read ahead would cost each round trip two more switches.
    fn next_event(&mut self, deadline: Instant) -> Option<Event> {
        let event = loop {
            if let Some(event) = self.connection.poll_for_event().ok()? {
                break event;
            }
            let left = deadline.checked_duration_since(Instant::now())?.try_into().ok()?;
            let _ = poll(&mut [PollFd::new(self.connection.stream(), PollFlags::IN)], Some(&left));
        };
        let is_answer = match &event {
            Event::ConfigureNotify(change) => change.window == self.own_window,
            other => matches!(other, Event::ClientMessage(_)),
        };
        if !is_answer {
            self.rested = None;
        }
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
        self.own_width = self.own_width % 100 + 1;
        let (window, width) = (self.own_window, self.own_width);
        self.connection.configure_window(window, &ConfigureWindowAux::new().width(u32::from(width)))?;
        self.connection.flush()?;
        let is_answer = |event: &Event| matches!(event, Event::ConfigureNotify(change) if (change.window, change.width) == (window, width));
        if !self.wait_for(INPUT_LIMIT, is_answer) {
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
            let Some(Application { window, takes_pings: true, .. }) = self.application() else {
                return Ok(Some(false));
            };
            if pinged.replace(window) != Some(window) {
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
}
