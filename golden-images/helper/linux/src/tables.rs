//! Reading tables. A spreadsheet has billions of cells, so of one only what shows or has shown is read.

use std::collections::BTreeSet;
use std::ops::Range;

use anyhow::Result;
use deskgate_helper_protocol::{Bounds, Control, Field, Table, Value, role};
use futures_util::future::{join, try_join, try_join_all};

use crate::accessible::{Memo, Node, Toolkit};

/// Rows past these are counted, and read only while they show.
const MAX_ROWS: i32 = 500;
/// A table with more is a spreadsheet.
const MAX_COLUMNS: i32 = 200;
const MAX_REMEMBERED_CELLS: usize = 1000;
/// No screen shows more rows or columns.
const MAX_IN_VIEW: i32 = 150;
const GREYED_OUT: &str = "greyed out";

// The cells of each spreadsheet that have held something or had the focus. An edit may have scrolled out of view.
thread_local!(static REMEMBERED: Memo<BTreeSet<(i32, i32)>> = Memo::new());

pub struct Grid<'a> {
    node: &'a Node,
    rows: i32,
    columns: i32,
    area: Option<Bounds>,
}

struct Column {
    index: i32,
    title: String,
    bounds: Option<Bounds>,
}

/// "B3" is row 2 and column 1.
fn position_in_address(address: &str) -> Option<(i32, i32)> {
    let (letters, row) = address.split_at(address.find(|c: char| !c.is_ascii_uppercase())?);
    let letters = Some(letters).filter(|letters| (1..=3).contains(&letters.len()))?;
    let column = letters.bytes().fold(0, |column, letter| column * 26 + i32::from(letter - b'A') + 1);
    Some((row.parse::<i32>().ok()?.checked_sub(1)?, column - 1))
}

impl<'a> Grid<'a> {
    pub async fn open(node: &'a Node, is_showing: bool) -> Self {
        let (size, area) = join(node.table_size(), node.bounds()).await;
        // Java's trees are no tables.
        let (rows, columns) = size.unwrap_or_default();
        Self { node, rows, columns, area: area.filter(|_| is_showing) }
    }

    pub fn is_spreadsheet(&self) -> bool {
        self.columns > MAX_COLUMNS
    }

    async fn headers(&self) -> Result<Vec<Column>> {
        let column = async |index| {
            let Some(header) = self.node.column_header(index).await? else {
                return Ok(Column { index, title: String::new(), bounds: None });
            };
            let (title, bounds) = join(header.name(), header.bounds()).await;
            anyhow::Ok(Column { index, title: title?, bounds })
        };
        if self.node.toolkit != Toolkit::Swing {
            return try_join_all((0..self.columns).map(column)).await;
        }
        // Swing has one label for all headers, which it fills anew for each.
        let mut columns = Vec::new();
        for index in 0..self.columns {
            columns.push(column(index).await?);
        }
        Ok(columns)
    }

    /// A spreadsheet's cell is placed by its address, since its index overflows past row 131,072.
    async fn position_of(&self, cell: &Node) -> Result<(i32, i32)> {
        if self.is_spreadsheet()
            && let Some(position) = position_in_address(&cell.name().await?)
        {
            return Ok(position);
        }
        self.node.position_of(cell).await
    }

    /// The row and column of the first cell in view. Headers may lie above it and on its left.
    async fn first_in_view(&self, area: Bounds) -> Result<(i32, i32)> {
        for (right, down) in [(2, 2), (2, 30), (40, 30), (40, 44), (area.width / 2, 44)] {
            if let Some(cell) = self.node.child_at(area.x + right, area.y + down).await?
                && let Ok((row @ 0.., column @ 0..)) = self.position_of(&cell).await
            {
                return Ok((row, column));
            }
        }
        Ok((0, 0))
    }

    /// Asks for no row past the view, since that can make the application fetch it.
    async fn in_view(&self) -> Result<(Range<i32>, Range<i32>)> {
        let Some(area) = self.area.filter(|_| self.rows > 0) else { return Ok((0..0, 0..0)) };
        let (top, left) = self.first_in_view(area).await?;
        let place = async |row, column| self.node.cell(row, column).await.ok()??.bounds().await;
        // A spreadsheet's hidden rows have no place, and nor have GTK's rows past the view.
        let is_last_row = |cell: Option<Bounds>| {
            cell.map_or(!self.is_spreadsheet(), |cell| cell.y + cell.height >= area.y + area.height)
        };
        let is_last_column = |cell: Bounds| cell.x + cell.width >= area.x + area.width;
        let (mut bottom, mut right) = (top, left);
        while bottom + 1 < self.rows.min(top + MAX_IN_VIEW) && !is_last_row(place(bottom, left).await) {
            bottom += 1;
        }
        if !self.is_spreadsheet() {
            return Ok((top..bottom + 1, 0..self.columns));
        }
        while right + 1 < self.columns.min(left + MAX_IN_VIEW)
            && !place(top, right).await.is_some_and(is_last_column)
        {
            right += 1;
        }
        Ok((top..bottom + 1, left..right + 1))
    }

    async fn value(&self, cell: &Node) -> Result<Value> {
        let (parts, bounds) = join(cell.cell_parts(), cell.bounds()).await;
        let (text, unit) = match parts?.as_slice() {
            [number, unit] if !number.contains(char::is_alphabetic) => (number.clone(), unit.clone()),
            parts => (parts.join(" "), String::new()),
        };
        let bounds = bounds.filter(|bounds| self.area.is_some_and(|area| area.overlaps(*bounds)));
        let is_in_sight = self.area.zip(bounds).is_some_and(|(area, bounds)| area.encloses(bounds));
        Ok(Value { text, unit, bounds, is_in_sight, id: self.node.id() })
    }

    async fn row(&self, row: i32, columns: &[Column]) -> Result<Vec<Value>> {
        let read = async |column: &Column| match self.node.cell(row, column.index).await? {
            Some(cell) => self.value(&cell).await,
            None => Ok(Value::default()),
        };
        try_join_all(columns.iter().map(read)).await
    }

    /// Some applications show that a row is to be removed only by greying it out. Our GTK module tells.
    async fn marked_row(&self, row: i32, columns: &[Column]) -> Result<Vec<Value>> {
        let mut values = self.row(row, columns).await?;
        if self.node.toolkit == Toolkit::Other
            && let Some(first) = values.iter().position(|value| !value.text.is_empty())
            && let Some(cell) = self.node.cell(row, columns[first].index).await?
            && cell.description().await.is_ok_and(|description| description == GREYED_OUT)
        {
            values[first].text.insert_str(0, &format!("({GREYED_OUT}) "));
        }
        Ok(values)
    }

    pub async fn showing_controls(&self) -> Result<Vec<Control>> {
        let control =
            |role: &str, name, value, bounds| Control { role: role.to_owned(), name, value, bounds };
        if self.is_spreadsheet() {
            let cells = self.filled_cells().await?.into_iter();
            let cell = |Field { label, value, .. }| {
                Some(control(role::CELL, label, Some(value.text), value.bounds?))
            };
            return Ok(cells.filter_map(cell).collect());
        }
        let ((rows, _), columns) = try_join(self.in_view(), self.headers()).await?;
        // The search for the first row in view may have passed over some.
        let rows = (rows.start - 3).max(0)..rows.end;
        let cells = try_join_all(rows.map(|row| self.row(row, &columns))).await?.into_iter().flatten();
        let cells = cells.filter_map(|cell| {
            let name = format!("{} {}", cell.text, cell.unit).trim().to_owned();
            Some(control(role::CELL, name, Some(cell.text), cell.bounds?))
        });
        let headers = columns.iter().filter_map(|column| {
            Some(control(role::COLUMN_HEADER, column.title.clone(), None, column.bounds?))
        });
        Ok(headers.chain(cells).collect())
    }

    pub async fn read(&self, section: String) -> Result<Table> {
        let columns = self.headers().await?;
        let further = if self.rows > MAX_ROWS { self.in_view().await?.0 } else { 0..0 };
        let wanted = (0..self.rows.min(MAX_ROWS)).chain(further.filter(|row| *row >= MAX_ROWS));
        let rows = try_join_all(wanted.map(|row| self.marked_row(row, &columns))).await?;
        let unread_rows = self.rows.unsigned_abs() - rows.len() as u32;
        Ok(Table {
            section,
            rows,
            columns: columns.into_iter().map(|column| column.title).collect(),
            unread_rows,
            id: self.node.id(),
        })
    }

    /// The title of a cell's column, and the texts of its row.
    pub async fn column_and_row(&self, cell: &Node) -> Result<(String, Vec<String>)> {
        anyhow::ensure!(!self.is_spreadsheet(), "a spreadsheet's cell goes by its address");
        let ((row, column), columns) = try_join(self.node.position_of(cell), self.headers()).await?;
        let text = async |column: &Column| match self.node.cell(row, column.index).await? {
            Some(cell) => anyhow::Ok(cell.cell_parts().await?.join(" ").trim().to_owned()),
            None => Ok(String::new()),
        };
        let texts = try_join_all(columns.iter().map(text)).await?;
        Ok((
            columns.into_iter().find(|own| own.index == column).map(|own| own.title).unwrap_or_default(),
            texts,
        ))
    }

    /// Where its rows are, and its headers if they show.
    pub async fn body_and_headings(&self) -> Result<Option<(Bounds, Option<Bounds>)>> {
        let Some(area) = self.area else { return Ok(None) };
        let header = self.headers().await?.into_iter().find_map(|column| column.bounds);
        let headings = header.filter(|header| area.encloses(*header)).map(|header| Bounds {
            y: header.y,
            height: header.height,
            ..area
        });
        let top = headings.map_or(area.y, |strip| strip.y + strip.height);
        Ok(Some((Bounds { y: top, height: area.y + area.height - top, ..area }, headings)))
    }

    /// A spreadsheet's cells that hold something, or have held something, each under its address.
    pub async fn filled_cells(&self) -> Result<Vec<Field>> {
        let (rows, columns) = self.in_view().await?;
        let mut remembered = REMEMBERED.with(|all| all.get(self.node)).unwrap_or_default();
        let in_view = rows.flat_map(|row| columns.clone().map(move |column| (row, column)));
        let wanted: BTreeSet<_> = in_view.chain(remembered.iter().copied()).collect();
        let read = async |&(row, column): &(i32, i32)| {
            let Some(cell) = self.node.cell(row, column).await? else { return Ok(None) };
            if cell.cell_parts().await?.concat().is_empty() {
                return Ok(None);
            }
            let (label, value) = try_join(cell.name(), self.value(&cell)).await?;
            anyhow::Ok(Some((
                (row, column),
                Field { section: String::new(), label, value: Value { id: 0, ..value } },
            )))
        };
        let (places, fields): (Vec<_>, _) =
            try_join_all(wanted.iter().map(read)).await?.into_iter().flatten().unzip();
        remembered.extend(places.into_iter().take(MAX_REMEMBERED_CELLS.saturating_sub(remembered.len())));
        REMEMBERED.with(|all| all.set(self.node, remembered));
        Ok(fields)
    }

    pub async fn note_focus(&self, cell: &Node) -> Result<()> {
        let mut remembered = REMEMBERED.with(|all| all.get(self.node)).unwrap_or_default();
        if self.is_spreadsheet() && remembered.len() < 2 * MAX_REMEMBERED_CELLS {
            remembered.insert(self.position_of(cell).await?);
            REMEMBERED.with(|all| all.set(self.node, remembered));
        }
        Ok(())
    }
}
