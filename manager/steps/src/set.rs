//! Putting a value into a control as a person would, and reading it back.

use std::ops::Range;
use std::time::Duration;

use deskgate_api::{Action, Alternatives, Point, Rect, Selector};
use deskgate_gate::names::{folded, literal};
use deskgate_gate::profile::seen;
use deskgate_gate::rect;
use deskgate_helper_protocol::{Control, Target, role};

use crate::desk::{Desk, Failure, Result};
use crate::find::{Finder, Found, Purpose};
use crate::layout::{Item, Layout, Source};
use crate::miss::{front_window, quote};

const CHECKED: &str = "checked";
const UNCHECKED: &str = "unchecked";
/// For a window or a list that the last input should have opened or closed.
const BRIEF: Duration = Duration::from_secs(2);
const MAX_TABS: usize = 40;

fn as_tick(value: &str) -> Option<&'static str> {
    match folded(value).as_str() {
        CHECKED | "true" | "yes" | "on" | "1" => Some(CHECKED),
        UNCHECKED | "false" | "no" | "off" | "0" => Some(UNCHECKED),
        _ => None,
    }
}

fn is_tick_box(item: &Item) -> bool {
    item.is(&[role::CHECK_BOX, role::RADIO_BUTTON])
        || (item.is(&[role::CELL]) && [CHECKED, UNCHECKED].contains(&item.text()))
}

/// Whether the keys go into an editor that lies on this place.
fn edits(focus: &Target, title: &str, place: Rect) -> bool {
    let own = rect(focus.control.bounds);
    focus.window == title
        && [role::TEXT, role::CELL].contains(&focus.control.role.as_str())
        && place.contains(own.centre())
        && own.height <= 2 * place.height
}

fn text_of(focus: &Target) -> &str {
    focus.control.value.as_deref().unwrap_or_default()
}

fn mismatch(target: &Selector, shown: &str, value: &str) -> Failure {
    Failure::new(format!("{target} reads back as {}, and not as {}", quote(shown), quote(value)))
}

impl<D: Desk> Finder<'_, D> {
    /// An application may write a number or a date in its own way.
    fn is_same(&self, shown: &str, value: &str) -> bool {
        let locale = self.rules.locale;
        // 010 is a code, and not the number 10.
        let is_code = |text: &str| matches!(text.trim().as_bytes(), [b'0', b'0'..=b'9', ..]);
        let number = |text: &str| locale.number(text).filter(|_| !is_code(text));
        shown.trim() == value.trim()
            || number(shown).is_some_and(|shown| number(value) == Some(shown))
            || locale.date(shown).is_some_and(|shown| locale.date(value) == Some(shown))
    }

    /// It may change the letter case too.
    fn reads_as(&self, shown: &str, value: &str) -> bool {
        self.is_same(shown, value) || folded(shown) == folded(value)
    }

    pub(crate) fn holds(&self, item: &Item, value: &str) -> bool {
        let value = as_tick(value).filter(|_| is_tick_box(item)).unwrap_or(value);
        self.reads_as(item.text(), value) || (item.is(&[role::CELL]) && item.shows(&folded(value)))
    }

    /// Gives the value as it reads back.
    pub(crate) async fn set(&self, target: &Selector, value: &str, leave: bool) -> Result<String> {
        let found = self.find(target, Purpose::Set, self.rules.patience).await?;
        let item = &found.item;
        let is_on_password_screen = found.layout.items.iter().any(|other| other.is(&[seen::PASSWORD_SCREEN]));
        match item.role.as_str() {
            _ if item.is(&[role::PASSWORD]) || is_on_password_screen => {
                Err(Failure::new("a password cannot be read back; click its field, and type".into()))
            }
            _ if is_tick_box(item) => self.tick(target, &found, value).await,
            role::TEXT if item.source == Source::Pixels => self.fill_by_sight(target, &found, value).await,
            role::CELL if item.source != Source::Guest => self.fill_drawn_cell(target, &found, value).await,
            role::CELL if self.is_same(item.text(), value) => Ok(item.text().to_owned()),
            role::CELL => self.fill_cell(target, &found, value).await,
            role::TEXT | role::CHOICE => self.fill_field(target, &found, value, leave).await,
            other => Err(Failure::new(format!("{target} is a {other:.20}, which takes no value"))),
        }
    }

    /// From the window in front, whatever its title has become.
    async fn read_back(&self, target: &Selector, value: &str) -> Result<String> {
        let in_front = Selector { window: "*".into(), ..target.clone() };
        let item = self.find(&in_front, Purpose::Read, BRIEF).await?.item;
        if self.holds(&item, value) {
            Ok(item.text().to_owned())
        } else {
            Err(mismatch(target, item.text(), value))
        }
    }

    async fn click(&self, point: Point, count: u8) {
        self.desk.send(Action::click(point, count)).await
    }

    async fn editor_on(&self, found: &Found) -> Option<Target> {
        self.desk.focus().await.filter(|focus| edits(focus, &found.layout.title, found.item.bounds))
    }

    /// The window's title may follow what is typed.
    async fn same_editor(&self, editor: &Target) -> Option<Target> {
        let is_same = |focus: &Target| match focus.window == editor.window {
            true => edits(focus, &editor.window, rect(editor.control.bounds)),
            false => {
                (&focus.control.name, focus.control.bounds) == (&editor.control.name, editor.control.bounds)
            }
        };
        self.desk.focus().await.filter(is_same)
    }

    async fn no_editor(&self, target: &Selector) -> Failure {
        let front = self.desk.front().await.map(|layout| format!("; {}", front_window(&layout)));
        Failure::new(format!("{target} does not take typing{}", front.unwrap_or_default()))
    }

    async fn tick(&self, target: &Selector, found: &Found, value: &str) -> Result<String> {
        let wanted = as_tick(value)
            .ok_or_else(|| Failure::new(format!("{target} takes `{CHECKED}` or `{UNCHECKED}`")))?;
        if found.item.text() == wanted {
            return Ok(wanted.to_owned());
        }
        self.click(found.point, 1).await;
        self.read_back(target, wanted).await
    }

    /// Replaces the text of the editor that has the focus, with keys that no rule need list.
    async fn replace_text(&self, old: &str, value: &str) {
        if !old.is_empty() {
            let keys = if old.contains('\n') { "ctrl+End ctrl+shift+Home" } else { "End shift+Home" };
            self.desk.send(Action::key(keys)).await;
        }
        self.desk
            .send(if value.is_empty() { Action::key("BackSpace") } else { Action::type_text(value) })
            .await
    }

    /// Types the value unless it is there, and reads it from the editor.
    async fn type_into(&self, target: &Selector, editor: Target, value: &str) -> Result<String> {
        if text_of(&editor) == value {
            return Ok(text_of(&editor).to_owned());
        }
        self.replace_text(text_of(&editor), value).await;
        let mut now = self.same_editor(&editor).await;
        let is_completed =
            |shown: &str| !self.reads_as(shown, value) && folded(shown).starts_with(&folded(value));
        // What an application adds by itself is left selected.
        if now.as_ref().is_some_and(|now| is_completed(text_of(now))) {
            self.desk.send(Action::key("Delete")).await;
            now = self.same_editor(&editor).await;
        }
        match now.as_ref().map(text_of) {
            Some(shown) if self.reads_as(shown, value) => Ok(shown.to_owned()),
            Some(shown) => Err(mismatch(target, shown, value)),
            // A full field may pass the focus on.
            None => self.read_back(target, value).await,
        }
    }

    async fn fill_field(&self, target: &Selector, found: &Found, value: &str, leave: bool) -> Result<String> {
        let (mut editor, item) = (self.editor_on(found).await, &found.item);
        if editor.is_none() {
            // Any other field gets the focus, since keys may follow.
            if item.text() == value && (leave || item.is(&[role::CHOICE])) {
                return Ok(item.text().to_owned());
            }
            self.click(found.point, 1).await;
            editor = self.editor_on(found).await;
        }
        let shown = match editor {
            Some(editor) => self.type_into(target, editor, value).await?,
            None if item.is(&[role::CHOICE]) => self.choose(target, &found.layout, value).await?,
            None => return Err(self.no_editor(target).await),
        };
        if !leave {
            return Ok(shown);
        }
        self.desk.send(Action::key("Tab")).await;
        self.read_back(target, value).await
    }

    /// From the list that the click has opened.
    async fn choose(&self, target: &Selector, before: &Layout, value: &str) -> Result<String> {
        // Each toolkit has its own role for an entry, and the form may show the same text.
        let is_entry =
            |item: &Item| !item.is_field() && item.shows(&folded(value)) && !before.items.contains(item);
        let role = match self.desk.front().await.ok().and_then(|now| now.items.into_iter().find(is_entry)) {
            Some(entry) => entry.role.into(),
            None => Alternatives([role::MENU_ITEM, role::CELL].map(String::from).into()),
        };
        let entry = Selector { role, name: literal(value).into(), ..Selector::default() };
        match self.find(&entry, Purpose::Point, BRIEF).await {
            Ok(entry) => self.click(entry.point, 1).await,
            Err(why) => {
                let is_list =
                    |Control { role, .. }: &Control| [role::MENU, role::MENU_ITEM].contains(&role.as_str());
                if self.desk.focus().await.is_some_and(|focus| is_list(&focus.control)) {
                    self.desk.send(Action::key("Escape")).await;
                }
                return Err(Failure::new(format!("{target} has no such entry: {why}")));
            }
        }
        self.read_back(target, value).await
    }

    /// A table edits a cell in its place, or opens a dialog for the row.
    async fn fill_cell(&self, target: &Selector, found: &Found, value: &str) -> Result<String> {
        self.click(found.point, 1).await;
        let (title, focus) = (&found.layout.title, self.desk.focus().await);
        if focus.as_ref().is_some_and(|focus| focus.window != *title)
            && !self.desk.front().await?.is_same_window(&found.layout)
        {
            return Err(self.no_editor(target).await);
        }
        let mut editor =
            focus.filter(|focus| edits(focus, title, found.item.bounds) && focus.control.role == role::TEXT);
        if editor.is_none() {
            self.click(found.point, 2).await;
            let now = self.desk.front().await?;
            if !now.is_same_window(&found.layout) {
                let field = Selector {
                    window: literal(&now.title).into(),
                    ..Selector::new("", &literal(&found.item.column))
                };
                let in_dialog = self.find(&field, Purpose::Set, BRIEF).await?;
                if !in_dialog.item.is(&[role::TEXT, role::CHOICE]) {
                    return Err(self.no_editor(target).await);
                }
                self.fill_field(&field, &in_dialog, value, false).await?;
                return self.enter(target, found, value).await;
            }
            // A list may have opened the row's record in its own place.
            let is_still_there = now.tables().any(|(_, table)| table.bounds.contains(found.point));
            editor = self.editor_on(found).await.filter(|_| is_still_there);
        }
        let Some(editor) = editor else { return Err(self.no_editor(target).await) };
        self.replace_text(
            if editor.control.role == role::TEXT { text_of(&editor) } else { found.item.text() },
            value,
        )
        .await;
        // Enter must not answer a dialog that the typing has opened.
        if self.desk.focus().await.is_none_or(|focus| focus.window != editor.window)
            && !self.desk.front().await?.is_same_window(&found.layout)
        {
            return Err(self.no_editor(target).await);
        }
        self.enter(target, found, value).await
    }

    async fn enter(&self, target: &Selector, found: &Found, value: &str) -> Result<String> {
        self.desk.send(Action::key("Enter")).await;
        // The cell may have been the one by which its row was named.
        let is_renamed = target
            .row
            .as_ref()
            .map_or(found.item.name == found.item.text(), |row| found.item.shows(&folded(row)));
        let cell =
            if is_renamed { Selector::cell(&literal(&found.item.column), value) } else { target.clone() };
        self.read_back(&cell, value).await
    }

    /// Its row stays open, since leaving it may commit it.
    async fn fill_drawn_cell(&self, target: &Selector, found: &Found, value: &str) -> Result<String> {
        let (place, title) = (found.item.bounds, &found.layout.title);
        let lies_in = |focus: &Target, side: &Range<i32>| {
            let own = rect(focus.control.bounds).centre();
            focus.window == *title
                && focus.control.role == role::CELL
                && (place.y..place.bottom()).contains(&own.y)
                && side.contains(&own.x)
        };
        // Rules can let Tab move along a row, but cannot tell a click there from one that leaves it.
        // An application that fills in a line by itself may jump past the cell.
        let (mut focus, mut has_tabbed) = (self.desk.focus().await, false);
        for (key, side) in [("Tab", i32::MIN..place.x), ("shift+Tab", place.right()..i32::MAX)] {
            for _ in 0..MAX_TABS {
                if !focus.as_ref().is_some_and(|focus| lies_in(focus, &side)) {
                    break;
                }
                self.desk.send(Action::key(key)).await;
                (focus, has_tabbed) = (self.desk.focus().await, true);
            }
        }
        if focus.as_ref().is_some_and(|focus| focus.window == *title && !edits(focus, title, place)) {
            self.click(found.point, 1).await;
            (focus, has_tabbed) = (self.desk.focus().await, false);
        }
        let mut editor = focus.filter(|focus| edits(focus, title, place));
        // Tab usually leaves the text selected, and the gate holds End and Home here, as they may leave the row.
        if let Some(mut selected) =
            editor.clone().filter(|editor| has_tabbed && text_of(editor) != value && !value.is_empty())
        {
            selected.control.value = None;
            match self.type_into(target, selected.clone(), value).await {
                Ok(shown) => return Ok(shown),
                Err(_) => editor = self.same_editor(&selected).await,
            }
        }
        match editor {
            Some(editor) => self.type_into(target, editor, value).await,
            None => Err(self.no_editor(target).await),
        }
    }

    /// A field of a known screen is clicked only if a region lies on it. Otherwise the cursor must be there.
    async fn fill_by_sight(&self, target: &Selector, found: &Found, value: &str) -> Result<String> {
        let old = found.item.text();
        if old == value {
            return Ok(old.to_owned());
        } else if found
            .layout
            .items
            .iter()
            .any(|region| region.is(&[seen::REGION]) && region.bounds.contains(found.point))
        {
            self.click(found.point, 1).await;
            self.desk.send(Action::key("End")).await;
        }
        if !old.is_empty() {
            self.desk.send(Action::key(&vec!["BackSpace"; old.chars().count().min(100)].join(" "))).await;
        }
        self.desk.send(Action::type_text(value)).await;
        self.read_back(target, value).await
    }
}
