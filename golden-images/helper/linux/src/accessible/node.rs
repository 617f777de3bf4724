//! The plain questions that an accessible object answers, over whichever line its application has.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::{Context, Result, bail};
use atspi_common::{Role, State, StateSet};
use futures_util::future::{join, try_join};

use super::atspi::{self, Reference};
use super::gtk::{self, ask, bit_of};

const SCREEN_COORDINATES: u32 = 0;

/// Those that need more than the protocol says.
#[derive(Clone, Copy, PartialEq)]
pub enum Toolkit {
    Qt,
    Swing,
    LibreOffice,
    Other,
}

#[derive(Clone)]
enum Object {
    Atspi(atspi::Object),
    Gtk(gtk::Object),
}

#[derive(Clone)]
pub struct Node {
    object: Object,
    /// Stands for the application's name on the bus.
    application: u64,
    pub toolkit: Toolkit,
}

fn hash_of(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        self.id() == other.id()
    }
}

/// Asks a question whose answer is other objects. Boxing the calls over D-Bus keeps every caller's future small.
macro_rules! nodes {
    ($node:expr, $asked:ident $arguments:expr, |$object:ident| $call:expr) => {
        match &$node.object {
            Object::Gtk(object) => $node.others(object.objects(ask::$asked, $arguments)?, Object::Gtk),
            Object::Atspi($object) => $node.others(Box::pin($call).await?, Object::Atspi),
        }
    };
}

impl Node {
    pub async fn application(root: atspi::Object, name: &str) -> Result<Self> {
        let (program, toolkit) = join(
            root.property::<String>("Accessible", "Name"),
            root.property::<String>("Application", "ToolkitName"),
        )
        .await;
        let toolkit = match (program?.as_str(), toolkit.as_deref()) {
            ("soffice", _) => Toolkit::LibreOffice,
            (_, Ok("J2SE-access-bridge")) => Toolkit::Swing,
            (_, Ok("Qt")) => Toolkit::Qt,
            _ => Toolkit::Other,
        };
        Ok(Self { object: Object::Atspi(root), application: hash_of(name), toolkit })
    }

    /// `None` unless the process has our module, and leaves its controls to GTK. Browsers and Java only borrow GTK's look.
    pub fn gtk_application(process: u32, name: &str) -> Result<Option<Self>> {
        let program = std::fs::read_to_string(format!("/proc/{process}/comm")).unwrap_or_default();
        let maps = std::fs::read_to_string(format!("/proc/{process}/maps")).unwrap_or_default();
        // Swing runs no loop of GTK's, and would never answer.
        let is_other = program.starts_with("soffice") || maps.contains("libatk-wrapper");
        let Some(application) = gtk::Object::application(process).filter(|_| !is_other) else {
            return Ok(None);
        };
        if application.text(ask::TOOLKIT)? != "gtk" {
            return Ok(None);
        }
        // The first of these starts the module's watch.
        application.objects(ask::HINTS, [0, 0])?;
        let root = application.objects(ask::ROOT, [0, 0])?.pop().context("the application has no root")?;
        Ok(Some(Self { object: Object::Gtk(root), application: hash_of(name), toolkit: Toolkit::Other }))
    }

    pub fn id(&self) -> u64 {
        match &self.object {
            Object::Atspi(object) => hash_of((self.application, &object.path)),
            Object::Gtk(object) => self.application ^ object.number as u64,
        }
    }

    fn others<T>(&self, objects: impl IntoIterator<Item = T>, kind: fn(T) -> Object) -> Vec<Self> {
        let node =
            |object| Self { object: kind(object), application: self.application, toolkit: self.toolkit };
        objects.into_iter().map(node).collect()
    }

    pub fn uses_bus(&self) -> bool {
        matches!(self.object, Object::Atspi(_))
    }

    /// What a signal on the bus names.
    pub fn sibling(&self, reference: Reference) -> Option<Self> {
        let Object::Atspi(object) = &self.object else { return None };
        self.others(object.sibling(reference), Object::Atspi).pop()
    }

    /// Of an application on the bus: one child, however many there are.
    pub async fn nth_child(&self, index: i32) -> Result<Option<Self>> {
        let Object::Atspi(object) = &self.object else { return Ok(None) };
        let child = object.related("Accessible", "GetChildAtIndex", &(index,)).await?;
        Ok(self.others(child, Object::Atspi).pop())
    }

    /// Of an application with our module: what last said that it had come to this state, newest first.
    pub fn own_hints(&self, state: State) -> Result<Vec<Self>> {
        let Object::Gtk(root) = &self.object else { return Ok(Vec::new()) };
        let hints = root.of_application().objects(ask::HINTS, [(state == State::Selected).into(), 0])?;
        Ok(self.others(hints, Object::Gtk))
    }

    /// Of the same: how often something has appeared or disappeared.
    pub fn own_layout_changes(&self) -> Result<u32> {
        let Object::Gtk(root) = &self.object else { return Ok(0) };
        Ok(root.of_application().numbers::<1>(ask::LAYOUT_CHANGES, [0, 0])?[0] as u32)
    }

    /// Our module can tell all that a walk will ask in one reply.
    pub fn prepare_walk(&self, state: State) -> Result<()> {
        let Object::Gtk(object) = &self.object else { return Ok(()) };
        object.numbers::<0>(ask::TREE, [bit_of(state), 0]).map(drop)
    }

    pub async fn role(&self) -> Result<Role> {
        match &self.object {
            Object::Gtk(object) => object.role(),
            Object::Atspi(object) => {
                Ok(Role::try_from(Box::pin(object.call::<u32>("Accessible", "GetRole", &())).await?)
                    .unwrap_or(Role::Unknown))
            }
        }
    }

    pub async fn states(&self) -> Result<StateSet> {
        match &self.object {
            Object::Gtk(object) => object.states(),
            Object::Atspi(object) => Box::pin(object.call("Accessible", "GetState", &())).await,
        }
    }

    pub(super) async fn plain_children(&self) -> Result<Vec<Self>> {
        Ok(nodes!(self, CHILDREN [0, 0], |object| object.children()))
    }

    pub(super) async fn child_count(&self) -> Result<i32> {
        match &self.object {
            Object::Gtk(object) => Ok(object.objects(ask::CHILDREN, [0, 0])?.len() as i32),
            Object::Atspi(object) => Box::pin(object.property("Accessible", "ChildCount")).await,
        }
    }

    pub async fn parent(&self) -> Result<Option<Self>> {
        Ok(nodes!(self, PARENT [0, 0], |object| object.parent()).pop())
    }

    /// The label that the application ties to it.
    pub(super) async fn label(&self) -> Result<Option<Self>> {
        Ok(nodes!(self, LABEL [0, 0], |object| object.label()).pop())
    }

    pub async fn selected_child(&self) -> Result<Option<Self>> {
        Ok(nodes!(self, SELECTED_CHILD [0, 0], |object| object.related("Selection", "GetSelectedChild", &(0,))).pop())
    }

    /// The application searches for it in one call, which Qt refuses.
    pub async fn descendant_with(&self, state: State) -> Result<Option<Self>> {
        Ok(nodes!(self, DESCENDANT_WITH [bit_of(state), 0], |object| object.descendant_with(state)).pop())
    }

    pub(super) async fn plain_child_at(&self, x: i32, y: i32) -> Result<Option<Self>> {
        let point = (x, y, SCREEN_COORDINATES);
        Ok(nodes!(self, CHILD_AT [x, y], |object| object.related("Component", "GetAccessibleAtPoint", &point)).pop())
    }

    pub async fn column_header(&self, column: i32) -> Result<Option<Self>> {
        let place = (column,);
        Ok(nodes!(self, COLUMN_HEADER [column, 0], |object| object.related("Table", "GetColumnHeader", &place)).pop())
    }

    pub async fn cell(&self, row: i32, column: i32) -> Result<Option<Self>> {
        let place = (row, column);
        Ok(nodes!(self, CELL [row, column], |object| object.related("Table", "GetAccessibleAt", &place))
            .pop())
    }

    pub async fn name(&self) -> Result<String> {
        match &self.object {
            Object::Gtk(object) => object.text(ask::NAME),
            Object::Atspi(object) => Box::pin(object.property("Accessible", "Name")).await,
        }
    }

    pub async fn description(&self) -> Result<String> {
        match &self.object {
            Object::Gtk(object) => object.text(ask::DESCRIPTION),
            Object::Atspi(object) => Box::pin(object.property("Accessible", "Description")).await,
        }
    }

    pub async fn text(&self) -> Result<String> {
        match &self.object {
            Object::Gtk(object) => object.text(ask::TEXT),
            Object::Atspi(object) => Box::pin(object.call("Text", "GetText", &(0, -1))).await,
        }
    }

    pub(super) async fn first_action(&self) -> Result<String> {
        match &self.object {
            Object::Gtk(object) => object.text(ask::FIRST_ACTION),
            Object::Atspi(object) => Box::pin(object.call("Action", "GetName", &(0,))).await,
        }
    }

    pub(super) async fn attributes(&self) -> Result<HashMap<String, String>> {
        match &self.object {
            Object::Gtk(_) => Ok(HashMap::new()),
            Object::Atspi(object) => Box::pin(object.call("Accessible", "GetAttributes", &())).await,
        }
    }

    pub(super) async fn extents(&self) -> Result<(i32, i32, i32, i32)> {
        match &self.object {
            Object::Gtk(object) => Ok(object.numbers::<4>(ask::EXTENTS, [0, 0])?.into()),
            Object::Atspi(object) => {
                Box::pin(object.call("Component", "GetExtents", &(SCREEN_COORDINATES,))).await
            }
        }
    }

    /// Rows and columns.
    pub async fn table_size(&self) -> Result<(i32, i32)> {
        match &self.object {
            Object::Gtk(object) => Ok(object.numbers::<2>(ask::TABLE_SIZE, [0, 0])?.into()),
            Object::Atspi(object) => {
                Box::pin(try_join(object.property("Table", "NRows"), object.property("Table", "NColumns")))
                    .await
            }
        }
    }

    /// The row and column of one of this table's cells.
    pub async fn position_of(&self, cell: &Self) -> Result<(i32, i32)> {
        match (&self.object, &cell.object) {
            (Object::Gtk(table), Object::Gtk(cell)) => {
                Ok(table.numbers::<2>(ask::POSITION, [cell.number, 0])?.into())
            }
            (Object::Atspi(table), Object::Atspi(cell)) => Box::pin(table.position_of(cell)).await,
            _ => bail!("the cell is another application's"),
        }
    }
}
