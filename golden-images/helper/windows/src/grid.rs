//! A grid's rows and columns. Each toolkit builds its own tree around them: a row may begin with a header
//! of its own, and rows and cells that are out of view may be missing.

use deskgate_helper_protocol::{Table, Value, role};

use crate::node::{MAX_TABLE_ROWS, Node, ROW};

/// UI Automation makes a header an item in WPF, and an empty group in Windows Forms.
fn is_header(node: &Node) -> bool {
    node.is(&[role::COLUMN_HEADER]) || (node.is(&[role::PANEL]) && node.children.is_empty())
}

fn is_row_of_headers(row: &Node) -> bool {
    let is_corner = |(index, cell): (usize, &Node)| index == 0 && cell.is(&[role::CELL]);
    row.children.iter().any(is_header)
        && row.children.iter().enumerate().all(|(index, cell)| is_header(cell) || is_corner((index, cell)))
}

fn is_under(cell: &Node, header: &Node) -> bool {
    let (cell, header) = (cell.control.bounds, header.control.bounds);
    cell.width > 0 && crate::node::contains(header, cell.x.saturating_add(cell.width / 2), header.y)
}

pub fn read(grid: &Node, section: &str, shows: bool) -> Table {
    let header_row = grid.children.iter().find(|row| is_row_of_headers(row));
    let mut headers: Vec<_> = match header_row {
        Some(row) => row.children.iter().collect(),
        None => grid.children.iter().filter(|node| node.is(&[role::COLUMN_HEADER])).collect(),
    };
    let rows: Vec<_> = grid.children.iter().filter(|row| row.is(&[ROW]) && !is_row_of_headers(row)).collect();
    // Above the rows' own headers stands a corner, which heads no column.
    let row_header = rows.first().and_then(|row| row.children.first()).filter(|cell| is_header(cell));
    if let Some((corner, row_header)) = headers.first().zip(row_header)
        && corner.control.bounds.x == row_header.control.bounds.x
        && row_header.control.bounds.width > 0
    {
        headers.remove(0);
    }

    let read_row = |row: &&Node| {
        let cells: Vec<_> = row.children.iter().filter(|cell| !is_header(cell)).collect();
        let mut values = vec![Value::default(); if cells.is_empty() { 0 } else { headers.len() }];
        let mut is_taken = vec![false; values.len()];
        for (index, cell) in cells.iter().enumerate() {
            let value = cell.value(shows && !row.is_hidden);
            // With some cells or headers missing, only its place says which column a cell is in.
            let column = match cells.len() == headers.len() {
                true => Some(index),
                false => headers.iter().position(|header| is_under(cell, header)),
            };
            // No cell may take the place of another.
            match column.filter(|column| !std::mem::replace(&mut is_taken[*column], true)) {
                Some(column) => values[column] = value,
                None => values.push(value),
            }
        }
        if values.is_empty() { vec![row.value(shows)] } else { values }
    };
    let read: Vec<_> = rows.iter().take(MAX_TABLE_ROWS).map(read_row).collect();
    let all = (grid.unread_rows as usize + rows.len()).max(grid.row_count);
    let widest = read.iter().map(Vec::len).max().unwrap_or(0);
    let mut columns: Vec<_> = headers.iter().map(|header| header.control.name.clone()).collect();
    columns.extend((columns.len()..widest).map(|index| format!("Column {}", index + 1)));
    Table { section: section.into(), columns, unread_rows: (all - read.len()) as u32, rows: read, id: 0 }
}

#[cfg(test)]
mod tests {
    use deskgate_helper_protocol::Bounds;

    use super::*;

    fn node(role: &str, name: &str, x: i32, children: Vec<Node>) -> Node {
        Node { children, ..Node::new(role, name.into(), None, Bounds { x, y: 0, width: 40, height: 20 }) }
    }

    fn cell(name: &str, text: &str, column: i32) -> Node {
        let mut cell = node(role::CELL, name, 40 + 40 * column, vec![]);
        cell.control.value = Some(text.into());
        cell
    }

    fn texts(table: &Table) -> Vec<Vec<&str>> {
        table.rows.iter().map(|row| row.iter().map(|value| value.text.as_str()).collect()).collect()
    }

    #[test]
    fn a_data_grid_view_keeps_its_column_names_and_loses_its_row_headers() {
        let header = |name, x| node(role::PANEL, name, x, vec![]);
        let top = node(
            ROW,
            "Top Row",
            0,
            vec![header("Top Left Header Cell", 0), header("Item", 40), header("Quantity", 80)],
        );
        let row = node(
            ROW,
            "Row 0",
            0,
            vec![header("Row 0", 0), cell("Item Row 0", "Bolt", 0), cell("Quantity Row 0", "96", 1)],
        );
        let table = read(&node(role::TABLE, "DataGridView", 0, vec![top, row]), "", true);
        assert_eq!(
            (table.columns.join(" "), texts(&table)),
            ("Item Quantity".into(), vec![vec!["Bolt", "96"]])
        );
    }

    #[test]
    fn a_wpf_grid_counts_the_rows_that_it_has_not_made_and_keeps_cells_in_their_columns() {
        let header = |name, x| node(role::COLUMN_HEADER, name, x, vec![]);
        let grid = |headers| {
            let row = node(ROW, "Erp.Line", 0, vec![header("", 0), cell("", "96", 1)]);
            let parts =
                vec![node(role::BUTTON, "Select All", 0, vec![]), node(role::PANEL, "", 40, headers), row];
            read(&Node { row_count: 100_000, ..node(role::TABLE, "", 0, parts) }, "", true)
        };
        let table = grid(vec![header("Item", 40), header("Quantity", 80)]);
        assert_eq!((table.columns.join(" "), table.unread_rows), ("Item Quantity".into(), 99_999));
        assert_eq!(texts(&table), [["", "96"]]);
        assert_eq!(grid(vec![header("Item", 40), header("Unit", 120)]).columns, ["Item", "Unit", "Column 3"]);
    }
}
