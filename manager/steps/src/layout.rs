//! What a window shows, with each cell tied to its row and its column.

use std::collections::{BTreeMap, HashSet};

use deskgate_api::{Point, Rect};
use deskgate_gate::names::folded;
use deskgate_gate::rect;
use deskgate_helper_protocol::{Control, DrawnPart, FrontWindow, role};

/// A scroll bar lies this near to what it scrolls.
const BAR_REACH: i32 = 6;
/// A guest may report any number of controls. These limits keep a look cheap, and are far above a real window.
const MAX_ITEMS: usize = 5000;
const MAX_COLUMNS: usize = 200;
pub const MAX_TABLES: usize = 50;
const MAX_SCROLL_BARS: usize = 50;
const MAX_NAME_CHARACTERS: usize = 1000;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Item {
    pub role: String,
    pub name: String,
    pub value: Option<String>,
    pub bounds: Rect,
    /// Of a cell or a header: the index of its table among the items.
    pub table: Option<usize>,
    pub column: String,
    pub source: Source,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Source {
    #[default]
    Guest,
    /// Read by OCR.
    Pixels,
    /// A cell in the row that a drawn grid is editing. It goes by its column.
    CurrentRow,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Layout {
    pub title: String,
    pub bounds: Rect,
    pub items: Vec<Item>,
    pub drawn_parts: Vec<DrawnPart>,
}

impl From<Control> for Item {
    fn from(Control { role, name, value, bounds }: Control) -> Self {
        let name = format!("{name:.MAX_NAME_CHARACTERS$}");
        Self { role, name, value, bounds: rect(bounds), ..Self::default() }
    }
}

impl Item {
    pub fn is(&self, roles: &[&str]) -> bool {
        roles.contains(&self.role.as_str())
    }

    pub fn is_field(&self) -> bool {
        self.is(&[role::TEXT, role::PASSWORD, role::CHOICE, role::CHECK_BOX, role::RADIO_BUTTON])
    }

    /// What `read` gives.
    pub fn text(&self) -> &str {
        self.value.as_ref().unwrap_or(&self.name)
    }

    /// A cell's value lacks its unit, and its name has it.
    pub fn shows(&self, folded_text: &str) -> bool {
        folded(self.text()) == folded_text
            || (self.source != Source::CurrentRow && folded(&self.name) == folded_text)
    }

    pub fn is_upright(&self) -> bool {
        self.bounds.height >= self.bounds.width
    }
}

pub fn overlap(a: Rect, b: Rect) -> Option<Rect> {
    let (x, y) = (a.x.max(b.x), a.y.max(b.y));
    let (width, height) =
        (a.right().min(b.right()).saturating_sub(x), a.bottom().min(b.bottom()).saturating_sub(y));
    (width > 0 && height > 0).then_some(Rect { x, y, width, height })
}

/// The middle of the part that shows in its table's body, if enough of it does.
pub fn point_on_cell(cell: Rect, body: Rect) -> Option<Point> {
    let shown = overlap(cell, body).filter(|_| is_plausible(cell))?;
    (shown.height * 4 >= cell.height * 3 && shown.width * 2 >= cell.width.min(80)).then(|| shown.centre())
}

/// A guest may report any numbers, and no screen is larger.
fn is_plausible(Rect { x, y, width, height }: Rect) -> bool {
    [x, y, width, height].iter().all(|number| number.unsigned_abs() < 1 << 24)
}

impl Layout {
    pub fn new(FrontWindow { title, bounds, controls, drawn_parts }: FrontWindow) -> Self {
        let bounds = Some(rect(bounds)).filter(|bounds| is_plausible(*bounds)).unwrap_or_default();
        let mut layout = Self { title, bounds, items: Vec::new(), drawn_parts };
        layout.add(controls, Source::Guest);
        layout
    }

    /// Headers and cells follow their table.
    pub fn add(&mut self, controls: Vec<Control>, source: Source) {
        let (mut table, mut headers, mut listed) = (None, Vec::new(), HashSet::new());
        let room = MAX_ITEMS.saturating_sub(self.items.len());
        for mut item in
            controls.into_iter().map(Item::from).filter(|item| is_plausible(item.bounds)).take(room)
        {
            let Rect { x, y, width, height } = item.bounds;
            if !listed.insert((item.role.clone(), item.name.clone(), [x, y, width, height])) {
                continue;
            } else if item.is(&[role::TABLE]) {
                (table, headers) = (Some(self.items.len()), Vec::new());
            } else if item.is(&[role::COLUMN_HEADER]) && headers.len() < MAX_COLUMNS {
                headers.push((item.bounds, item.name.clone()));
            } else if item.is(&[role::CELL]) {
                let above = headers
                    .iter()
                    .find(|(place, _)| (place.x..place.right()).contains(&item.bounds.centre().x));
                item.column = above.map(|(_, title)| title.clone()).unwrap_or_default();
            }
            let table = table.filter(|_| item.is(&[role::CELL, role::COLUMN_HEADER]));
            self.items.push(Item { table, source, ..item });
        }
    }

    /// A title may change, and an old helper gives no bounds.
    pub fn is_same_window(&self, other: &Self) -> bool {
        self.bounds == other.bounds && (self.bounds.width > 0 || self.title == other.title)
    }

    pub fn window(&self) -> Item {
        Item { role: role::WINDOW.into(), name: self.title.clone(), bounds: self.bounds, ..Item::default() }
    }

    /// The cells of each row, in reading order.
    pub fn rows(&self) -> Vec<Vec<&Item>> {
        let mut cells: Vec<_> = self.items.iter().filter(|item| item.is(&[role::CELL])).collect();
        cells.retain(|cell| cell.source != Source::CurrentRow);
        cells.sort_by_key(|cell| (cell.table, cell.bounds.centre().y));
        let mut rows: BTreeMap<_, Vec<_>> = BTreeMap::new();
        let mut first = None::<&Item>;
        for cell in cells {
            let is_beside =
                |first: &&Item| first.table == cell.table && cell.bounds.centre().y < first.bounds.bottom();
            let start = *first.insert(first.filter(is_beside).unwrap_or(cell));
            rows.entry((start.table, start.bounds.centre().y)).or_default().push(cell);
        }
        rows.values_mut().for_each(|row| row.sort_by_key(|cell| cell.bounds.x));
        rows.into_values().collect()
    }

    pub fn tables(&self) -> impl Iterator<Item = (usize, &Item)> {
        self.items
            .iter()
            .enumerate()
            .filter(|(_, item)| item.is(&[role::TABLE]) && item.source == Source::Guest)
            .take(MAX_TABLES)
    }

    /// The part of a table below its headers.
    pub fn body_of(&self, table: usize) -> Rect {
        let whole = self.items[table].bounds;
        let header =
            self.items.iter().find(|item| item.table == Some(table) && item.is(&[role::COLUMN_HEADER]));
        let top = header
            .map_or(whole.y, |header| header.bounds.bottom().clamp(whole.y, whole.bottom().max(whole.y)));
        Rect { y: top, height: whole.bottom() - top, ..whole }
    }

    fn scroll_bars(&self) -> impl Iterator<Item = &Item> {
        self.items.iter().filter(|item| item.is(&[role::SCROLL_BAR])).take(MAX_SCROLL_BARS)
    }

    fn scrolls(bar: &Item, table: &Item) -> bool {
        table.bounds.grown(BAR_REACH + bar.bounds.width.min(bar.bounds.height)).contains(bar.bounds.centre())
    }

    /// Whether it may have rows or columns that are out of view.
    pub fn may_hide_cells(&self, table: usize) -> bool {
        let (own, body) = (&self.items[table], self.body_of(table));
        let is_last = |cell: &Item| {
            cell.table == Some(table) && cell.bounds.bottom() + cell.bounds.height > body.bottom()
        };
        self.scroll_bars().any(|bar| Self::scrolls(bar, own)) || self.items.iter().any(is_last)
    }

    /// The scroll bars of anything but a table.
    fn pane_bars(&self) -> Vec<Item> {
        let tables: Vec<_> = self.tables().collect();
        let is_of_pane = |bar: &&Item| !tables.iter().any(|(_, table)| Self::scrolls(bar, table));
        self.scroll_bars().filter(is_of_pane).cloned().collect()
    }

    /// Where to turn the wheel to scroll each pane. A browser reports no bar for its page, which has it on the right.
    pub fn panes(&self) -> Vec<Item> {
        let is_page = |item: &&Item| {
            item.is(&[role::OTHER])
                && item.bounds.width * 2 > self.bounds.width
                && item.bounds.height * 2 > self.bounds.height
        };
        let page = self.items.iter().rfind(is_page).and_then(|page| overlap(page.bounds, self.bounds));
        let edge = page.map(|page| Item {
            bounds: Rect { x: page.right() - BAR_REACH, width: BAR_REACH, ..page },
            ..Item::default()
        });
        Some(self.pane_bars()).filter(|bars| !bars.is_empty()).unwrap_or(Vec::from_iter(edge))
    }

    /// The middle of the part that shows, if enough of it does.
    pub fn point_on(&self, item: &Item) -> Option<Point> {
        let mut shown = item.bounds;
        // A menu or a list may reach out of its window.
        if !item.is(&[role::MENU, role::MENU_ITEM, role::CELL]) && self.bounds.width > 0 {
            shown = overlap(shown, self.bounds)?;
        }
        if let Some(table) = item.table.filter(|_| item.is(&[role::CELL])) {
            return point_on_cell(shown, self.body_of(table));
        }
        // A scroll bar is as long as its pane's view, which may cut the control off.
        for bar in self.pane_bars() {
            let view = match bar.is_upright() {
                true => Rect { y: bar.bounds.y, height: bar.bounds.height, ..shown },
                false => Rect { x: bar.bounds.x, width: bar.bounds.width, ..shown },
            };
            shown = overlap(shown, view).unwrap_or(shown);
        }
        (shown.width > 0 && shown.height > 0).then(|| shown.centre())
    }
}
