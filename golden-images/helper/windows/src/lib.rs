//! What the manager's questions mean for a tree of controls. Nothing here calls Windows.

mod form;
mod grid;
mod node;
mod top_level;

pub use crate::node::{MAX_TABLE_ROWS, Node, ROW, contains, label_for, plain_name};
pub use crate::top_level::TopLevel;

#[cfg(test)]
mod tests {
    use deskgate_helper_protocol::{Bounds, Form, Value, role};

    use super::*;

    fn node(role: &str, name: &str, [x, y, width, height]: [i32; 4], children: Vec<Node>) -> Node {
        Node { children, ..Node::new(role, name.into(), None, Bounds { x, y, width, height }) }
    }

    #[test]
    fn a_field_takes_the_label_beside_it_before_the_one_above() {
        let [above, beside, further] =
            [("Above", [100, 30, 80, 16]), ("&Qty && unit:", [40, 52, 50, 16]), ("Further", [0, 52, 30, 16])]
                .map(|(name, bounds)| node(role::LABEL, name, bounds, vec![]).control);
        let field = Bounds { x: 100, y: 50, width: 80, height: 20 };
        assert_eq!(label_for(field, [&above, &further, &beside].into_iter()), "Qty & unit");
        assert_eq!(label_for(field, [&above].into_iter()), "Above");
        assert_eq!(label_for(Bounds { y: 200, ..field }, [&above, &beside].into_iter()), "");
    }

    #[test]
    fn a_click_passes_a_frame_and_stops_at_a_button() {
        let button = node(
            role::BUTTON,
            "Post",
            [10, 10, 20, 20],
            vec![node(role::LABEL, "its text", [10, 10, 20, 20], vec![])],
        );
        let hidden = Node { is_hidden: true, ..node(role::BUTTON, "Other tab", [10, 10, 20, 20], vec![]) };
        let window = node(
            role::WINDOW,
            "",
            [0, 0, 99, 99],
            vec![node(role::PANEL, "Frame", [0, 0, 50, 50], vec![]), hidden, button],
        );
        assert_eq!([15, 40].map(|at| window.at(at, at).name), ["Post", "Frame"]);
    }

    #[test]
    fn a_chosen_menu_item_and_missing_tabs_are_noticed() {
        let part = |role, name| node(role, name, [0, 0, 9, 9], vec![]);
        let field = Node { is_focused: true, ..part(role::TEXT, "Quantity") };
        let tabs = Node {
            children: vec![part(role::TAB, "Lines"), part(role::TAB, "Notes")],
            ..part(role::TAB_LIST, "")
        };
        let mut window =
            Node { children: vec![part(role::MENU_ITEM, "Post"), field, tabs], ..part(role::WINDOW, "") };
        assert!(!window.has_chosen_menu_item());
        window.children[0].is_focused = true;
        assert!(window.has_chosen_menu_item());

        window.children.push(Node { is_hidden: true, ..part(role::TEXT, "Scrolled away") });
        let page = Node { children: vec![part(role::TEXT, "Note")], ..part(role::PANEL, "") };
        assert!(
            window.lacks_other_tabs(&[part(role::BUTTON, "Hidden")]) && !window.lacks_other_tabs(&[page])
        );
    }

    #[test]
    fn a_form_has_its_hidden_fields_and_a_column_for_every_cell() {
        let place = [0, 0, 9, 9];
        let row = |role, cells: &[&str]| {
            node(ROW, "", place, cells.iter().map(|cell| node(role, cell, place, vec![])).collect())
        };
        let table = node(
            role::TABLE,
            "",
            place,
            vec![row(role::COLUMN_HEADER, &["Item"]), row(role::CELL, &["Bolt", "7"])],
        );
        let tab = Node {
            is_hidden: true,
            ..node(role::PANEL, "", place, vec![node(role::TEXT, "Note", place, vec![])])
        };
        let (window, mut form) = (node(role::WINDOW, "", place, vec![tab, table]), Form::default());
        window.read_into(&mut form, "");
        assert_eq!((form.fields[0].label.as_str(), &form.fields[0].value), ("Note", &Value::default()));
        assert_eq!(form.tables[0].columns, ["Item", "Column 2"]);
        assert_eq!(
            form.tables[0].rows.concat().iter().map(|cell| &cell.text).collect::<Vec<_>>(),
            ["Bolt", "7"]
        );
        assert_eq!(window.identity(&["Note".into()]), None);
    }
}
