//! Finding the one control that a selector names, and bringing it into view.

use std::time::Duration;

use deskgate_api::{Action, Alternatives, Point, Rect, Selector};
use deskgate_gate::locale::Locale;
use deskgate_gate::names::{Patterns, folded};
use deskgate_gate::profile::bounds;
use deskgate_gate::rect;
use deskgate_helper_protocol::{FrontWindow, Table, Value, role};
use tokio::time::{Instant, sleep};

use crate::desk::{Desk, Failure, Result};
use crate::layout::{Item, Layout, MAX_TABLES, Source, point_on_cell};
use crate::miss;

const LOOK_AGAIN: Duration = Duration::from_millis(150);
/// Scrolling would end an approval's pass, so a target first gets this long to appear by itself.
const BEFORE_SCROLLING: Duration = Duration::from_secs(2);
const MAX_SCROLLS: usize = 40;
/// No toolkit scrolls further with one click of the wheel.
const PIXELS_A_CLICK: i32 = 80;
const ALL_THE_WAY: i32 = 100;
/// These only go with another control, which usually has their name too.
const CAPTIONS: [&str; 6] =
    [role::LABEL, role::COLUMN_HEADER, role::ICON, role::TABLE, role::TAB_LIST, role::WINDOW];
/// A toolkit may name one of these for a point on a control inside it.
const HOLDERS: [&str; 5] = [role::TABLE, role::TAB_LIST, role::PANEL, role::OTHER, role::WINDOW];

#[derive(Clone, Copy)]
pub struct Rules {
    /// How long a target gets to appear, unless the step says otherwise.
    pub patience: Duration,
    /// For the profile's own steps: a target may be in any window, and several may be waited for.
    pub is_profile_step: bool,
    pub locale: Locale,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Point,
    Set,
    Read,
    Wait,
}

pub struct Found {
    pub item: Item,
    pub point: Point,
    pub layout: Layout,
}

pub struct Finder<'a, D> {
    pub desk: &'a D,
    pub rules: Rules,
}

/// What one look came to.
enum Sight {
    One(Item),
    /// With the words for them.
    Several(String),
    Nothing {
        unseen_cells: Vec<String>,
    },
    Scrolled,
}

/// In reading order.
fn matches(selector: &Selector, layout: &Layout, purpose: Purpose) -> Vec<Item> {
    let (roles, names) = (Patterns::new(&selector.role), Patterns::new(&selector.name));
    if let Some(text) = selector.row.as_deref().map(folded) {
        let cell_of = |row: Vec<&Item>| {
            let marker = *row.iter().find(|cell| cell.shows(&text))?;
            let cell = if selector.name.is_empty() {
                Some(&marker)
            } else {
                row.iter().find(|cell| names.admit(&cell.column))
            };
            cell.map(|cell| (*cell).clone())
        };
        return layout
            .rows()
            .into_iter()
            .filter_map(cell_of)
            .filter(|cell| roles.admit(&cell.role))
            .collect();
    }
    let window = Some(layout.window()).filter(|window| !window.name.is_empty());
    let items = layout.items.iter().chain(&window).filter(|item| roles.admit(&item.role));
    let inner = selector.name.0.iter().map(|name| name.trim_matches('*').to_owned());
    let inner = Patterns::new(&Alternatives(inner.collect()));
    let mut found: Vec<_> = items
        .filter(|item| names.admit(&item.name))
        .map(|item| words_in(item, &inner).unwrap_or_else(|| item.clone()))
        .collect();
    let rank = |item: &Item| match purpose {
        _ if item.is_field() || item.source == Source::CurrentRow => 0,
        _ if item.is(&CAPTIONS) => 2,
        Purpose::Set | Purpose::Read => 1,
        Purpose::Point | Purpose::Wait => 0,
    };
    let best = found.iter().map(rank).min();
    found.retain(|item| Some(rank(item)) == best);
    found.sort_by_key(|item| (item.bounds.y, item.bounds.x));
    found
}

/// OCR gives whole lines, of which a name such as `*Save*` means a few words.
fn words_in(line: &Item, names: &Patterns) -> Option<Item> {
    const MAX_WORDS: usize = 30;
    if line.source != Source::Pixels || !line.is(&[role::LABEL]) || names.admit(&line.name) {
        return None;
    }
    let words: Vec<_> = line.name.split(' ').take(MAX_WORDS).collect();
    let mut runs = (0..words.len()).flat_map(|start| (start + 1..=words.len()).map(move |end| (start, end)));
    let (start, end) = runs.find(|(start, end)| names.admit(&words[*start..*end].join(" ")))?;
    let x_of = |count: usize| {
        let letters: usize = words[..count].iter().map(|word| word.chars().count() + 1).sum();
        line.bounds.x + (line.bounds.width as usize * letters / (line.name.chars().count() + 1)) as i32
    };
    let bounds = Rect { x: x_of(start), width: x_of(end) - x_of(start), ..line.bounds };
    Some(Item { bounds, ..line.clone() })
}

fn pick<T>(
    selector: &Selector,
    mut found: Vec<T>,
    in_words: impl Fn(&T) -> String,
) -> std::result::Result<Option<T>, String> {
    match selector.nth.map(|nth| nth as usize) {
        Some(nth) if (1..=found.len()).contains(&nth) => Ok(Some(found.swap_remove(nth - 1))),
        None if found.len() <= 1 => Ok(found.pop()),
        _ if found.is_empty() => Ok(None),
        _ => Err(miss::several(selector, found.len(), found.iter().map(in_words))),
    }
}

fn whole_text(cell: &Value) -> String {
    format!("{} {}", cell.text, cell.unit).trim().to_owned()
}

impl<D: Desk> Finder<'_, D> {
    /// Nothing but the wheel is used on the way.
    pub(crate) async fn find(
        &self,
        selector: &Selector,
        purpose: Purpose,
        patience: Duration,
    ) -> Result<Found> {
        let (start, mut scrolls, mut may_sweep) = (Instant::now(), 0, purpose != Purpose::Wait);
        loop {
            let is_overdue = start.elapsed() >= patience;
            let failure = match self.look(selector, purpose).await {
                Ok((layout, Sight::One(item))) => match self.reach(&item, &layout, purpose).await {
                    Ok(point) => return Ok(Found { item, point, layout }),
                    Err(_)
                        if std::mem::take(&mut may_sweep)
                            && self.sweep(selector, purpose, &layout).await? =>
                    {
                        continue;
                    }
                    Err(place) => Failure::new(format!("{selector} is {place}, and scrolling did not help")),
                },
                Ok((_, Sight::Several(all))) => return Err(Failure::new(all)),
                Ok((_, Sight::Scrolled)) if scrolls < MAX_SCROLLS => {
                    scrolls += 1;
                    continue;
                }
                Ok((_, Sight::Scrolled)) => {
                    return Err(Failure::new(format!("scrolling did not bring {selector} into view")));
                }
                Ok((layout, Sight::Nothing { unseen_cells })) => {
                    let is_due = start.elapsed() >= BEFORE_SCROLLING.min(patience)
                        && Patterns::new(&selector.window).admit(&layout.title);
                    if is_due
                        && std::mem::take(&mut may_sweep)
                        && self.sweep(selector, purpose, &layout).await?
                    {
                        continue;
                    }
                    Failure::missing(miss::no_match(selector, &layout, unseen_cells))
                }
                // The guest's report fails while a window is being built or torn down.
                Err(failure) => failure,
            };
            if is_overdue {
                return Err(failure);
            }
            sleep(LOOK_AGAIN).await;
        }
    }

    async fn look(&self, selector: &Selector, purpose: Purpose) -> Result<(Layout, Sight)> {
        let mut layout = self.desk.front().await?;
        if !Patterns::new(&selector.window).admit(&layout.title) {
            return Ok((layout, Sight::Nothing { unseen_cells: Vec::new() }));
        }
        let (reported, mut found) = (layout.clone(), matches(selector, &layout, purpose));
        // In a drawn grid, a name is more likely a column than a label or a cell's text.
        let may_be_drawn = !layout.drawn_parts.is_empty()
            && found.iter().all(|item| item.is(&CAPTIONS) || item.is(&[role::CELL]));
        for all in [false, true] {
            let lacks_value = purpose == Purpose::Read
                && found.iter().any(|cell| cell.source == Source::CurrentRow && cell.value.is_none());
            if if all { found.is_empty() || lacks_value } else { may_be_drawn && selector.row.is_none() } {
                layout = reported.clone();
                self.desk.read_pixels(&mut layout, all).await?;
                found = matches(selector, &layout, purpose);
            }
        }
        let is_whole = |cell: &Item| {
            cell.source != Source::Guest || cell.table.is_none_or(|table| !layout.may_hide_cells(table))
        };
        let may_be_hidden = found
            .first()
            .map_or(layout.tables().any(|(table, _)| layout.may_hide_cells(table)), |cell| !is_whole(cell));
        if selector.row.is_some()
            && may_be_hidden
            && let Some(sight) = self.look_at_all_rows(selector, &layout, found.is_empty()).await?
        {
            return Ok((layout, sight));
        }
        let is_passive =
            [Purpose::Read, Purpose::Wait].contains(&purpose) && selector.role.0 != [role::WINDOW];
        if found.is_empty() && selector.window.is_empty() && (is_passive || self.rules.is_profile_step) {
            let everything =
                Layout::new(FrontWindow { controls: self.desk.all_controls().await?, ..Default::default() });
            found = matches(selector, &everything, purpose);
            layout = if found.is_empty() { layout } else { everything };
        }
        if self.rules.is_profile_step && purpose == Purpose::Wait && selector.nth.is_none() {
            found.truncate(1);
        }
        let sight = match pick(selector, found, |item| miss::in_words(item, &layout)) {
            Ok(Some(item)) => Sight::One(item),
            Ok(None) => Sight::Nothing { unseen_cells: Vec::new() },
            Err(all) => Sight::Several(all),
        };
        Ok((layout, sight))
    }

    /// A row must be the only one in its whole table, and may have to be scrolled to. `None` if the form cannot tell.
    async fn look_at_all_rows(
        &self,
        selector: &Selector,
        layout: &Layout,
        is_missing: bool,
    ) -> Result<Option<Sight>> {
        let (form, names) = (self.desk.form().await?, Patterns::new(&selector.name));
        let text = folded(selector.row.as_deref().unwrap_or_default());
        let place_of = |table: &Table| {
            let cell = rect(table.rows.iter().flatten().find_map(|cell| cell.bounds)?);
            let has_columns = |index: usize| {
                let mut headers = layout
                    .items
                    .iter()
                    .filter(|item| item.table == Some(index) && item.is(&[role::COLUMN_HEADER]));
                headers.all(|header| table.columns.contains(&header.name))
            };
            layout
                .tables()
                .find(|(index, own)| own.bounds.intersects(cell) && has_columns(*index))
                .map(|(index, _)| index)
        };
        let showing: Vec<_> =
            form.tables.iter().take(MAX_TABLES).filter_map(|table| Some((table, place_of(table)?))).collect();
        let mut found = Vec::new();
        for (table, place) in &showing {
            let wanted =
                table.columns.iter().position(|title| !selector.name.is_empty() && names.admit(title));
            for (row, cells) in table.rows.iter().enumerate() {
                let marker = cells
                    .iter()
                    .position(|cell| folded(&cell.text) == text || folded(&whole_text(cell)) == text);
                let column = if selector.name.is_empty() { marker } else { marker.and(wanted) };
                found.extend(
                    column.filter(|column| *column < cells.len()).map(|column| (*table, *place, row, column)),
                );
            }
        }
        let in_words = |(table, _, row, _): &(&Table, usize, usize, usize)| {
            miss::row_in_words(table.rows[*row].iter().map(|cell| cell.text.as_str()))
        };
        let (table, place, row, column) = match pick(selector, found, in_words) {
            Ok(Some(one)) => one,
            Err(all) => return Ok(Some(Sight::Several(all))),
            Ok(None) => {
                let cells = showing.iter().flat_map(|(table, _)| table.rows.iter().flatten());
                let unseen_cells = cells.filter(|cell| cell.bounds.is_none()).map(whole_text).collect();
                return Ok(is_missing.then_some(Sight::Nothing { unseen_cells }));
            }
        };
        let item_of = |cell: &Value| Item {
            role: role::CELL.into(),
            name: whole_text(cell),
            value: Some(cell.text.clone()),
            bounds: cell.bounds.map(rect).unwrap_or_default(),
            table: Some(place),
            column: table.columns.get(column).cloned().unwrap_or_default(),
            source: Source::Guest,
        };
        let body = layout.body_of(place);
        let shows = |cell: &Value| point_on_cell(item_of(cell).bounds, body).is_some();
        if shows(&table.rows[row][column]) {
            return Ok(Some(Sight::One(item_of(&table.rows[row][column]))));
        }
        let distance = |wanted: usize, shown: Vec<usize>| match (shown.first(), shown.last()) {
            (Some(first), _) if wanted < *first => wanted as i32 - *first as i32,
            (_, Some(last)) if wanted > *last => wanted as i32 - *last as i32,
            _ => 0,
        };
        let down =
            distance(row, (0..table.rows.len()).filter(|row| table.rows[*row].iter().any(shows)).collect());
        let right = distance(
            column,
            (0..table.rows[row].len()).filter(|column| shows(&table.rows[row][*column])).collect(),
        );
        // A click of the wheel moves two or three rows.
        let clicks = |count: i32| (count / 2 + count.signum()).clamp(-ALL_THE_WAY, ALL_THE_WAY);
        let (dx, dy) = if down == 0 { (clicks(right * 4), 0) } else { (0, clicks(down)) };
        if (dx, dy) == (0, 0) {
            return Err(Failure::new(format!("{selector} has no place on the screen")));
        }
        self.desk.send(Action::scroll(body.centre(), dx, dy, Vec::new())).await;
        Ok(Some(Sight::Scrolled))
    }

    /// The pointer checks, since a list may lie over the control, and some toolkits report one that is scrolled
    /// away as if it showed. The error says where it is.
    async fn reach(
        &self,
        item: &Item,
        layout: &Layout,
        purpose: Purpose,
    ) -> std::result::Result<Point, String> {
        if [Purpose::Read, Purpose::Wait].contains(&purpose) {
            return Ok(item.bounds.centre());
        }
        let point = layout.point_on(item).ok_or("out of view")?;
        if item.source != Source::Guest || item.is(&[role::MENU, role::MENU_ITEM, role::WINDOW]) {
            return Ok(point);
        }
        let Some(under) = self.desk.point_at(point).await.map(|target| Item::from(target.control)) else {
            return Ok(point);
        };
        let encloses =
            |outer: &Item, inner: &Item| bounds(outer.bounds.grown(2)).encloses(bounds(inner.bounds));
        let is_its_holder = item.is(&CAPTIONS)
            || (under.is(&HOLDERS) && (item.is(&[role::CELL]) || layout.panes().is_empty()));
        let is_it = encloses(item, &under)
            || under.is(&[role::OPAQUE])
            || (is_its_holder && encloses(&under, item))
            || (under.role == item.role && under.name == item.name);
        if is_it { Ok(point) } else { Err(format!("hidden by {}", miss::named(&under))) }
    }

    /// Goes through each pane until the target shows. The wheel is turned on the scroll bar, where it changes no choice.
    async fn sweep(&self, selector: &Selector, purpose: Purpose, layout: &Layout) -> Result<bool> {
        for bar in layout.panes().into_iter().take(4) {
            let page = (bar.bounds.width.max(bar.bounds.height) / PIXELS_A_CLICK).clamp(1, ALL_THE_WAY);
            let mut earlier = None;
            for clicks in [-ALL_THE_WAY].into_iter().chain([page; MAX_SCROLLS]) {
                let (dx, dy) = if bar.is_upright() { (0, clicks) } else { (clicks, 0) };
                self.desk.send(Action::scroll(bar.bounds.centre(), dx, dy, Vec::new())).await;
                let now = self.desk.front().await?;
                if !now.is_same_window(layout) {
                    return Ok(false);
                }
                for item in matches(selector, &now, purpose).iter().take(1) {
                    if self.reach(item, &now, purpose).await.is_ok() {
                        return Ok(true);
                    }
                }
                if earlier.replace(now.clone()) == Some(now) {
                    break;
                }
            }
        }
        Ok(false)
    }
}
