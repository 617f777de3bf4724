//! `xev` in the workbench: what a program in the guest really receives.

use deskgate_api::Action;

use crate::{Desktop, eventually};

const END_KEY: &str = "Pause";

pub struct Listener<'a> {
    desktop: &'a Desktop,
    lines_read: usize,
}

impl<'a> Listener<'a> {
    /// Its window covers the screen, but for a title bar.
    pub async fn start(desktop: &'a Desktop) -> Self {
        desktop
            .start_script("stdbuf -oL xev -geometry 1280x800+0+0 -event keyboard -event mouse >~/outbox/xev")
            .await;
        desktop.click("window", "Event Tester", 1).await;
        let mut listener = Self { desktop, lines_read: 0 };
        listener.heard().await;
        listener
    }

    /// Since the last call: `+KEYSYM` and `-KEYSYM`, `+BUTTON@X,Y` and `-BUTTON@X,Y`, and `@X,Y` for a move.
    pub async fn heard(&mut self) -> Vec<String> {
        self.desktop.run(vec![Action::key(END_KEY)]).await;
        let mut events = eventually("xev", async || {
            let log = self.desktop.try_output("xev").await?;
            let events: Vec<_> = log.split("\n\n").filter_map(describe).skip(self.lines_read).collect();
            events.contains(&format!("-{END_KEY}")).then_some(events)
        })
        .await;
        self.lines_read += events.len();
        events.retain(|event| &event[1..] != END_KEY);
        events
    }

    /// Runs the actions first, and leaves out the moves.
    pub async fn presses(&mut self, actions: serde_json::Value) -> String {
        self.desktop.run(crate::actions(actions)).await;
        self.heard().await.into_iter().filter(|event| !event.starts_with('@')).collect::<Vec<_>>().join(" ")
    }
}

fn describe(event: &str) -> Option<String> {
    let between = |start, end| Some(event.split_once(start)?.1.split_once(end)?.0);
    let (place, kind) = (between("root:(", ")")?, event.split_whitespace().next()?);
    let sign = if kind.ends_with("Press") { '+' } else { '-' };
    match kind {
        "KeyPress" | "KeyRelease" => Some(format!("{sign}{}", between("keysym ", ")")?.split_once(", ")?.1)),
        "ButtonPress" | "ButtonRelease" => Some(format!("{sign}{}@{place}", between("button ", ",")?)),
        "MotionNotify" => Some(format!("@{place}")),
        _ => None,
    }
}
