//! Waiting until input has arrived, and until the application has dealt with it.

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use deskgate_helper_protocol::Activity;
use x11rb::connection::Connection;
use x11rb::protocol::Event;
use x11rb::protocol::xproto::{ClientMessageEvent, ConnectionExt, EventMask};

use super::Display;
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
}
