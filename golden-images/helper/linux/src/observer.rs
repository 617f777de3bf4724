//! Answers about the desktop, from the X server and the accessibility tree together.

use std::time::Duration;

use anyhow::Result;
use async_io::Timer;
use atspi_common::State;
use deskgate_helper_protocol::{Bounds, Control, Form, Target, role};
use futures_util::future::{join, join_all, try_join_all};
use nix::unistd::Uid;

use crate::accessible::{Bus, Node, common_role};
use crate::form::{self, Found};
use crate::x11::{Display, TopLevel};

/// Focus signals travel through the bus daemon, so they can trail the application's own answers.
const HINT_DELAY: Duration = Duration::from_millis(20);
const MAX_DEPTH: usize = 100;

pub struct Observer {
    pub display: Display,
    user: Uid,
    bus: Option<Bus>,
    searches: Vec<Search>,
    /// The controls that the last hit test went through, and their window.
    last_descent: Option<(Node, Vec<Node>)>,
}

/// The last search of one window for the fields that identify a record.
struct Search {
    labels: Vec<String>,
    window: Node,
    version: u64,
    fields: Option<Vec<Found>>,
}

/// What the accessibility tree has for an X window.
enum Match {
    Window(Node),
    /// Its application exposes nothing.
    Opaque,
    /// An accessible window overlaps it, and the two may be one that failed to match.
    Unknown,
}

impl Observer {
    pub fn new(user: Uid) -> Result<Self> {
        Ok(Self { display: Display::connect()?, user, bus: None, searches: Vec::new(), last_descent: None })
    }

    async fn bus(&mut self) -> Result<&mut Bus> {
        let bus = match self.bus.take() {
            Some(bus) => bus,
            None => Bus::connect(self.user, &self.display.accessibility_bus()?).await?,
        };
        Ok(self.bus.insert(bus))
    }

    pub async fn elements(&mut self) -> Result<Vec<Control>> {
        let titled = self.display.titled_windows().into_iter();
        let mut controls: Vec<_> = titled
            .map(|(name, bounds)| Control { role: role::WINDOW.into(), name, value: None, bounds })
            .collect();
        for window in self.bus().await?.windows().await? {
            controls.extend(form::showing_controls(&window).await?);
        }
        Ok(controls)
    }

    /// The accessible window that is this X window. Two in one place cannot be told apart.
    async fn window_of(&mut self, top: &TopLevel) -> Result<Match> {
        let windows = self.bus().await?.windows().await?;
        let bounds = join_all(windows.iter().map(Node::bounds)).await;
        let (x, y) = (top.bounds.x + top.bounds.width / 2, top.bounds.y + top.bounds.height / 2);
        if !bounds.iter().flatten().any(|bounds| contains(*bounds, x, y)) {
            return Ok(Match::Opaque);
        }
        let mut same: Vec<_> = windows
            .into_iter()
            .zip(bounds)
            .filter(|(_, bounds)| *bounds == Some(top.bounds))
            .map(|(window, _)| window)
            .collect();
        if same.len() > 1 && !top.is_popup {
            let is_active = self.display.active_top_level().is_some_and(|active| active.bounds == top.bounds);
            same = if is_active { Node::with_state(same, State::Active).await } else { Vec::new() };
        }
        Ok(same.pop().filter(|_| same.is_empty()).map_or(Match::Unknown, Match::Window))
    }

    pub async fn hit_test(&mut self) -> Result<Option<Target>> {
        let (x, y) = self.display.pointer()?;
        let Some(top) = self.display.top_level_at(x, y) else { return Ok(None) };
        let window = match self.window_of(&top).await? {
            Match::Window(window) => window,
            // A menu that hangs off a button is listed under no window, but the pointer selects its item.
            _ if top.is_popup => {
                let item = self.selected_menu_item().await?.filter(|item| contains(item.bounds, x, y));
                return Ok(item.map(|item| self.in_active_window(item)));
            }
            Match::Opaque => {
                let titled =
                    self.display.titled_windows().into_iter().rfind(|(_, bounds)| *bounds == top.bounds);
                return Ok(titled.map(|(window, _)| Target {
                    window,
                    control: opaque(&top),
                    default_button: None,
                }));
            }
            Match::Unknown => return Ok(None),
        };
        let mut path = self
            .last_descent
            .take()
            .filter(|(last, _)| *last == window)
            .map(|(_, path)| path)
            .unwrap_or_default();
        let (node, role) = descend(&window, (x, y), &mut path).await?;
        self.last_descent = Some((window.clone(), path));
        let control = node.control(role).await?;
        Ok(Some(match top.is_popup {
            true => self.in_active_window(control),
            false => Target { window: window.name().await?, control, default_button: None },
        }))
    }

    pub async fn focus(&mut self) -> Result<Option<Target>> {
        if let Some(popup) = self.display.open_popup()? {
            if let Some(item) = self.selected_menu_item().await? {
                return Ok(Some(self.in_active_window(item)));
            }
            // A list of completions pops up too, but leaves the keys with its field.
            let Match::Window(window) = self.window_of(&popup).await? else { return Ok(None) };
            let content = form::walk(&window, form::Reach::Showing).await?;
            if let Some(menu) = content.iter().find(|found| found.role == role::MENU) {
                return Ok(Some(self.in_active_window(menu.node.control(role::MENU).await?)));
            }
        }
        let Some(top) = self.display.active_top_level() else { return Ok(None) };
        let window = match self.window_of(&top).await? {
            Match::Window(window) => window,
            Match::Opaque => return Ok(Some(self.in_active_window(opaque(&top)))),
            Match::Unknown => return Ok(None),
        };
        let focused = match self.hinted(State::Focused).await? {
            Some(node) => Some(node),
            None => window.descendant_with(State::Focused).await?,
        };
        let Some(node) = focused else { return Ok(None) };
        let control = node.control(common_role(node.role().await?)).await?;
        let is_dialog = window.role().await? != atspi_common::Role::Frame;
        let default_button = match is_dialog && control.role != role::BUTTON {
            true => window.descendant_with(State::IsDefault).await?,
            false => None,
        };
        let default_button = match default_button {
            Some(button) => Some(button.control(role::BUTTON).await?),
            None => None,
        };
        Ok(Some(Target { window: window.name().await?, control, default_button }))
    }

    async fn hinted(&mut self, state: State) -> Result<Option<Node>> {
        for delay in [Duration::ZERO, HINT_DELAY] {
            Timer::after(delay).await;
            let hints = self
                .bus()
                .await?
                .hinted(|hints| if state == State::Focused { &hints.focused } else { &hints.selected });
            if let Some(node) = Node::with_state(hints, state).await.into_iter().next() {
                return Ok(Some(node));
            }
        }
        Ok(None)
    }

    async fn selected_menu_item(&mut self) -> Result<Option<Control>> {
        let Some(node) = self.hinted(State::Selected).await? else { return Ok(None) };
        match common_role(node.role().await?) {
            role @ (role::MENU_ITEM | role::MENU) => Ok(Some(node.control(role).await?)),
            _ => Ok(None),
        }
    }

    fn in_active_window(&self, control: Control) -> Target {
        Target { window: self.display.active_title(), control, default_button: None }
    }

    /// Asking is slow, since it goes through the bus daemon.
    async fn layout_version(&mut self, known: &mut Option<u64>) -> Result<u64> {
        match *known {
            Some(version) => Ok(version),
            None => Ok(*known.insert(self.bus().await?.layout_version().await?)),
        }
    }

    /// The frontmost window that shows fields with these labels, and those fields. A window is
    /// walked again only when its key fields have gone or, if it had none, when anything has appeared.
    async fn key_fields(&mut self, labels: &[String]) -> Result<Option<(&Node, &[Found])>> {
        if labels.is_empty() {
            return Ok(None);
        }
        let mut windows = self.bus().await?.windows().await?;
        let mut version = None;
        let active = Node::with_state(windows.clone(), State::Active).await;
        windows.sort_by_key(|window| !active.contains(window));
        self.searches.retain(|search| search.labels == labels && windows.contains(&search.window));

        for window in windows {
            let earlier = self
                .searches
                .iter()
                .position(|search| search.window == window)
                .map(|index| self.searches.swap_remove(index));
            let still_holds = match &earlier {
                Some(Search { fields: Some(fields), .. }) => {
                    Node::with_state(fields.iter().map(|field| field.node.clone()).collect(), State::Showing)
                        .await
                        .len()
                        == fields.len()
                }
                Some(search) => search.version == self.layout_version(&mut version).await?,
                None => false,
            };
            let search = match earlier.filter(|_| still_holds) {
                Some(search) => search,
                None => Search {
                    version: self.layout_version(&mut version).await?,
                    fields: form::labelled_fields(&window, labels).await?,
                    labels: labels.to_vec(),
                    window,
                },
            };
            let is_found = search.fields.is_some();
            self.searches.push(search);
            if is_found {
                return Ok(self
                    .searches
                    .last()
                    .and_then(|search| Some((&search.window, search.fields.as_deref()?))));
            }
        }
        Ok(None)
    }

    pub async fn identify(&mut self, labels: &[String]) -> Result<Option<Vec<String>>> {
        let Some((_, fields)) = self.key_fields(labels).await? else { return Ok(None) };
        let values = try_join_all(fields.iter().map(|field| field.node.value(field.role))).await?;
        Ok(Some(values.into_iter().map(Option::unwrap_or_default).collect()))
    }

    /// The tab that holds the key fields, plus any dialog over it; without key fields, every window.
    pub async fn form(&mut self, labels: &[String]) -> Result<Form> {
        let mut form = Form::default();
        let mut form_window = None;
        if let Some((window, fields)) = self.key_fields(labels).await? {
            form::read_into(&mut form, fields[0].tab.as_ref().unwrap_or(window), "").await?;
            form_window = Some(window.clone());
        }
        for window in self.bus().await?.windows().await? {
            let role = window.role().await?;
            if Some(&window) != form_window.as_ref()
                && role != atspi_common::Role::Window
                && common_role(role) == role::WINDOW
            {
                form::read_into(&mut form, &window, &window.name().await?).await?;
            }
        }
        Ok(form)
    }
}

/// The control at a point: the outermost one that acts on a click, or else the innermost.
///
/// Most of the way is the same as last time, so the controls of that `path` are all asked at once, which saves
/// a round trip for each. No answer is kept from one test to the next.
async fn descend(window: &Node, (x, y): (i32, i32), path: &mut Vec<Node>) -> Result<(Node, &'static str)> {
    let (likely, ask) =
        (std::mem::take(path), async |node: &Node| join(node.role(), node.child_at(x, y)).await);
    let (children, answers) = join(window.children(), join_all(likely.iter().map(&ask))).await;
    let mut answers: Vec<_> = likely.iter().zip(answers).collect();
    // A popover is a later child of the window and covers the earlier ones.
    let children = children?;
    let bounds = join_all(children.iter().map(Node::bounds)).await;
    let covering = children
        .into_iter()
        .zip(bounds)
        .rev()
        .find(|(_, bounds)| bounds.is_some_and(|bounds| contains(bounds, x, y)));
    let Some((mut node, _)) = covering else { return Ok((window.clone(), role::WINDOW)) };

    for _ in 0..MAX_DEPTH {
        let (native_role, child) = match answers.iter().position(|(asked, _)| **asked == node) {
            Some(index) => answers.swap_remove(index).1,
            None => ask(&node).await,
        };
        path.push(node.clone());
        let role = common_role(native_role?);
        let child = match (role, child?) {
            (role::PANEL | role::TABLE | role::MENU | role::OTHER, child) => child,
            // An expander is a button with controls inside.
            (role::BUTTON, Some(child)) if node.states().await?.contains(State::Expandable) => Some(child),
            (role::TAB_LIST, Some(tab)) => return Ok((tab, role::TAB)),
            // A tab's bounds are those of its label, so its content has to be entered by hand.
            (role::TAB_LIST, None) => match node.selected_child().await? {
                Some(tab) => {
                    let content = tab.children().await?.pop();
                    let inside = match &content {
                        Some(content) => content.bounds().await.is_some_and(|bounds| contains(bounds, x, y)),
                        None => false,
                    };
                    content.filter(|_| inside)
                }
                None => None,
            },
            _ => None,
        };
        match child {
            Some(child) => node = child,
            None => return Ok((node, role)),
        }
    }
    anyhow::bail!("the controls nest too deeply")
}

fn opaque(top: &TopLevel) -> Control {
    Control { role: role::OPAQUE.into(), bounds: top.bounds, ..Control::default() }
}

fn contains(bounds: Bounds, x: i32, y: i32) -> bool {
    (bounds.x..bounds.x + bounds.width).contains(&x) && (bounds.y..bounds.y + bounds.height).contains(&y)
}
