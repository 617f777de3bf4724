//! A tree of controls as the fields and tables of a form.

use deskgate_helper_protocol::{Field, Form, Value, role};

use crate::grid;
use crate::node::Node;

impl Node {
    pub fn read_into(&self, form: &mut Form, section: &str) {
        let first = form.fields.len();
        self.gather(form, section, true);
        // Programs list controls in any order; people read by rows.
        form.fields[first..]
            .sort_by_key(|field| field.value.bounds.map_or((i32::MAX, 0), |bounds| (bounds.y, bounds.x)));
    }

    fn gather(&self, form: &mut Form, section: &str, shows: bool) {
        let shows = shows && !self.is_hidden;
        if self.is_field() {
            let value = Value { text: self.control.value.clone().unwrap_or_default(), ..self.value(shows) };
            form.fields.push(Field { section: section.into(), label: self.control.name.clone(), value });
        } else if self.is(&[role::TABLE]) {
            form.tables.push(grid::read(self, section, shows));
        } else {
            self.children.iter().for_each(|child| child.gather(form, section, shows));
        }
    }
}
