//! Reading real screens. Beside each picture of a grid, a list has each cell's place and its true text.

use std::collections::BTreeMap;

use deskgate_api::Rect;
use deskgate_desktop::drawn;
use deskgate_desktop::ink::{look_alike, pieces};
use deskgate_desktop::ocr::Reader;
use deskgate_helper_protocol::{Bounds, DrawnPart};
use deskgate_recordings::Frame;

const SCREENS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/screens");

fn screen(name: &str) -> Frame {
    Frame::from_png(&std::fs::read(format!("{SCREENS}/{name}.png")).unwrap()).unwrap()
}

fn kind_of(text: &str) -> &'static str {
    match text {
        _ if text.contains(char::is_alphabetic) => "texts",
        _ if text.split(['/', '-', '.']).count() == 3 && !text.starts_with('-') => "dates",
        _ => "amounts",
    }
}

#[tokio::test]
async fn the_cells_of_four_toolkits_are_read_as_exactly_as_the_manual_says() {
    let (reader, mut counts) = (Reader::default(), BTreeMap::<_, (u32, u32)>::new());
    for name in ["gnucash", "qt", "swing", "calc"] {
        let (frame, list) = (screen(name), std::fs::read_to_string(format!("{SCREENS}/{name}.tsv")).unwrap());
        let cell = |line| {
            let parts: Vec<_> = str::split(line, '\t').collect();
            let [x, y, width, height] = [0, 1, 2, 3].map(|index| parts[index].parse().unwrap());
            (pieces(&frame, Rect { x, y, width, height }), parts[4])
        };
        let cells: Vec<_> = list.lines().map(cell).collect();
        reader.read(&cells.iter().flat_map(|(pieces, _)| pieces.clone()).collect::<Vec<_>>()).await.unwrap();
        for (pieces, truth) in cells {
            let (read, (exact, all)) =
                (reader.text(&pieces).await.unwrap(), counts.entry(kind_of(truth)).or_default());
            (*exact, *all) = (*exact + u32::from(read == truth), *all + 1);
            if read != truth {
                println!("{name}: {truth:?} was read as {read:?}");
            }
        }
    }
    println!("{counts:?}");
    for (kind, percent) in [("amounts", 95), ("dates", 95), ("texts", 90)] {
        assert!(counts[kind].0 * 100 >= counts[kind].1 * percent, "{kind}: {:?}", counts[kind]);
    }
}

#[tokio::test]
async fn a_register_that_draws_itself_becomes_a_table_without_its_hints_and_its_caret() {
    let at = |y, height| Bounds { x: 5, y, width: 1256, height };
    let part = DrawnPart { bounds: at(432, 313), headings: Some(at(408, 24)), ..DrawnPart::default() };
    let table = drawn::read(&Reader::default(), &screen("bill"), &part).await.unwrap().tables.remove(0);
    let [row] = &table.rows[..] else { panic!("{table:?}") };
    let cells = table.columns.iter().zip(row).filter(|(_, cell)| !cell.text.is_empty());
    assert_eq!(
        cells.map(|(column, cell)| format!("{column}={}", cell.text)).collect::<Vec<_>>().join("|"),
        "Date=12/30/26|Description=Printer paper|Expense Account=Supplies|Quantity=10.00|Unit Price=4.5|Subtotal=0.00"
    );
}

#[tokio::test]
async fn the_button_in_a_cell_is_no_text() {
    let at = |y, height| Bounds { x: 5, y, width: 1256, height };
    let part = DrawnPart { bounds: at(432, 313), headings: Some(at(408, 24)), ..DrawnPart::default() };
    let table = drawn::read(&Reader::default(), &screen("new-line"), &part).await.unwrap().tables.remove(0);
    assert_eq!(table.rows.iter().map(|row| &row[0].text).collect::<Vec<_>>(), ["01/02/27"; 2], "{table:?}");
}

#[tokio::test]
async fn a_field_is_read_without_its_border_its_arrow_and_its_highlight() {
    let (frame, reader) = (screen("post"), Reader::default());
    let date = |y| pieces(&frame, Rect { x: 553, y, width: 276, height: 34 });
    let (selected, plain) = (date(339), date(376));
    assert_eq!([reader.text(&selected).await.unwrap(), reader.text(&plain).await.unwrap()], ["12/30/26"; 2]);
    assert!(look_alike(&selected, &plain) && !look_alike(&plain, &date(450)));
}

#[tokio::test]
async fn the_outline_of_the_focused_row_is_no_text() {
    let product = pieces(&screen("focused-row"), Rect { x: 217, y: 461, width: 837, height: 19 });
    assert_eq!(Reader::default().text(&product).await.unwrap(), "Hex bolt M8x40");
    let quantity = pieces(&screen("focused-row"), Rect { x: 1058, y: 461, width: 115, height: 19 });
    assert_eq!(Reader::default().text(&quantity).await.unwrap().replace(' ', ""), "96u");
}

#[test]
fn a_covered_part_is_read_from_an_earlier_screen_only_if_its_cover_came_later() {
    let (bare, covered) = (screen("bill"), screen("post"));
    let dialog = Bounds { x: 449, y: 287, width: 383, height: 270 };
    let was_in_sight = |covers: &[Bounds], then| {
        drawn::was_in_sight(&DrawnPart { covers: covers.into(), ..DrawnPart::default() }, then, &covered)
    };
    assert!(was_in_sight(&[dialog], &bare));
    assert!(
        !was_in_sight(&[dialog], &covered) && !was_in_sight(&[dialog; 2], &bare) && !was_in_sight(&[], &bare)
    );
}
