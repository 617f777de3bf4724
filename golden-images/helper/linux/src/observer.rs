//! Answers about the desktop, from the X server and the accessibility tree together.

use std::time::Duration;

use anyhow::Result;
use async_io::Timer;
use atspi_common::State;
use deskgate_helper_protocol::{Bounds, Control, Form, FrontWindow, Target, role};
use futures_util::future::{OptionFuture, join_all, try_join_all};
use nix::unistd::Uid;

use crate::accessible::{Node, Toolkit, common_role};
use crate::bus::Bus;
use crate::focus::{describe_focus, search};
use crate::form::{self, Surface};
use crate::labels::labelled_control;
use crate::pointing::descend;
use crate::tables::Grid;
use crate::walk::{Found, Reach, walk};
use crate::x11::{Display, TopLevel};

/// Focus signals travel through the bus daemon, so they can trail the application's own answers.
const HINT_DELAY: Duration = Duration::from_millis(20);
const RESIZE_CHECKS: u32 = 10;
const RESIZE_CHECK_DELAY: Duration = Duration::from_millis(50);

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
            controls.extend(form::showing_controls(&walk(&window, Reach::Showing).await?).await?);
        }
        Ok(controls)
    }

    pub async fn front_window(&mut self) -> Result<FrontWindow> {
        let Some((top, found)) = self.steady_window(Display::active_top_level).await? else {
            return Ok(FrontWindow::default());
        };
        let mut front =
            FrontWindow { title: self.display.active_title(), bounds: top.bounds, ..Default::default() };
        let window = match found {
            Match::Window(window) => window,
            Match::Opaque => return Ok(front),
            Match::Unknown => anyhow::bail!("the active window is changing"),
        };
        let (mut found, surface) = (walk(&window, Reach::Showing).await?, self.surface(&window).await?);
        let popups: Vec<_> = self.display.stack()?.into_iter().filter(|top| top.is_popup).collect();
        for popup in popups {
            if let Match::Window(popup) = self.window_of(&popup).await? {
                found.extend(walk(&popup, Reach::Showing).await?);
            }
        }
        front.controls = form::showing_controls(&found).await?;
        front.drawn_parts = form::drawn_parts(&found, &front.controls, "", &surface).await?;
        // Hit tests give this title, which a toolkit may spell otherwise than the window manager.
        Ok(FrontWindow { title: surface.title, ..front })
    }

    /// The accessible window that is this X window. Two in one place cannot be told apart.
    async fn window_of(&mut self, top: &TopLevel) -> Result<Match> {
        let windows = self.bus().await?.windows().await?;
        let bounds = join_all(windows.iter().map(Node::window_bounds)).await;
        let (x, y) = (top.bounds.x + top.bounds.width / 2, top.bounds.y + top.bounds.height / 2);
        if !bounds.iter().flatten().any(|bounds| bounds.contains(x, y)) {
            return Ok(Match::Opaque);
        }
        let mut same: Vec<_> = windows
            .into_iter()
            .zip(bounds)
            .filter(|(_, bounds)| bounds.is_some_and(|bounds| top.is_at(bounds)))
            .map(|(window, _)| window)
            .collect();
        if same.len() > 1 && !top.is_popup {
            let is_active = self.display.active_top_level().is_some_and(|active| active.bounds == top.bounds);
            same = if is_active { Node::with_state(same, State::Active).await } else { Vec::new() };
        }
        Ok(same.pop().filter(|_| same.is_empty()).map_or(Match::Unknown, Match::Window))
    }

    /// While a window changes its size, the X server and the application give it different ones.
    async fn steady_window(
        &mut self,
        find: impl Fn(&Display) -> Option<TopLevel>,
    ) -> Result<Option<(TopLevel, Match)>> {
        let mut checks_left = RESIZE_CHECKS;
        while let Some(top) = find(&self.display) {
            let found = self.window_of(&top).await?;
            if !matches!(found, Match::Unknown) || top.is_popup || checks_left == 0 {
                return Ok(Some((top, found)));
            }
            checks_left -= 1;
            Timer::after(RESIZE_CHECK_DELAY).await;
            self.display.settle()?;
            crate::accessible::forget_answers();
        }
        Ok(None)
    }

    pub async fn hit_test(&mut self) -> Result<Option<Target>> {
        let (x, y) = self.display.pointer()?;
        let Some((top, found)) = self.steady_window(|display| display.top_level_at(x, y)).await? else {
            return Ok(None);
        };
        let window = match found {
            Match::Window(window) => window,
            // A menu that hangs off a button is listed under no window, but the pointer selects its item.
            _ if top.is_popup => {
                let item = self.selected_menu_item().await?.filter(|item| item.bounds.contains(x, y));
                return Ok(item.map(|item| self.in_active_window(item)));
            }
            Match::Opaque => {
                let titled =
                    self.display.titled_windows().into_iter().rfind(|(_, bounds)| *bounds == top.bounds);
                return Ok(titled.map(|(window, _)| Target {
                    window,
                    control: opaque(&top),
                    ..Target::default()
                }));
            }
            Match::Unknown => return Ok(None),
        };
        self.display.wait_unless_pinged()?;
        let mut path = self
            .last_descent
            .take()
            .filter(|(last, _)| *last == window)
            .map(|(_, path)| path)
            .unwrap_or_default();
        let mut tab = None;
        let (node, role) = descend(&window, (x, y), &mut path, &mut tab).await?;
        let (column, row) =
            match path.iter().rev().find(|above| **above != node).filter(|_| role == role::CELL) {
                Some(table) => Grid::open(table, true).await.column_and_row(&node).await.unwrap_or_default(),
                None => Default::default(),
            };
        self.last_descent = Some((window.clone(), path));
        let control = labelled_control(&node, role).await?;
        Ok(Some(match top.is_popup {
            true => self.in_active_window(control),
            false => {
                let tab =
                    OptionFuture::from(tab.as_ref().map(Node::name)).await.transpose()?.unwrap_or_default();
                Target {
                    window: self.title_of(&window).await?,
                    control,
                    column,
                    row,
                    tab,
                    ..Target::default()
                }
            }
        }))
    }

    pub async fn focus(&mut self) -> Result<Option<Target>> {
        if let Some(popup) = self.display.open_popup()? {
            if let Some(item) = self.selected_menu_item().await? {
                return Ok(Some(self.in_active_window(item)));
            }
            // A list of completions pops up too, but leaves the keys with its field.
            let Match::Window(window) = self.window_of(&popup).await? else {
                return self.completed_field(&popup).await;
            };
            let content = walk(&window, Reach::Showing).await?;
            let menu = content.iter().find(|found| found.role == role::MENU).map(|found| &found.node);
            // In Qt the window itself is the menu.
            let is_menu = common_role(window.role().await?) == role::MENU;
            if let Some(menu) = is_menu.then_some(&window).or(menu) {
                let control = Control { name: String::new(), ..menu.control(role::MENU).await? };
                return Ok(Some(self.in_active_window(control)));
            }
        }
        let Some((top, found)) = self.steady_window(Display::active_top_level).await? else {
            return Ok(None);
        };
        let window = match found {
            Match::Window(window) => window,
            Match::Opaque => return Ok(Some(self.in_active_window(opaque(&top)))),
            Match::Unknown => return Ok(None),
        };
        self.display.wait_unless_pinged()?;
        let focused = match self.hinted(State::Focused).await? {
            Some(pane)
                if pane.toolkit == Toolkit::LibreOffice
                    && pane.known_role().await? == atspi_common::Role::RootPane =>
            {
                search(&pane, State::Focused).await?.or(Some(pane))
            }
            Some(node) if !node.has_focus_in_name_only().await? => Some(node),
            _ => search(&window, State::Focused).await?,
        };
        let Some(node) = focused else { return Ok(None) };
        // While a menu of Swing is open, this pane has the focus.
        if node.toolkit == Toolkit::Swing && node.known_role().await? == atspi_common::Role::RootPane {
            let menu = Control { role: role::MENU.into(), ..Control::default() };
            let control = self.selected_menu_item().await?.filter(|item| item.role == role::MENU_ITEM);
            return Ok(Some(self.in_active_window(control.unwrap_or(menu))));
        }
        let node = self.current_cell(&node).await?.unwrap_or(node);
        let (control, mut headings) = describe_focus(&node).await?;
        if let Some(strip) = headings
            && !self.surface(&window).await?.shows(strip)
        {
            headings = None;
        }
        let is_dialog = window.role().await? != atspi_common::Role::Frame;
        let default_button = match is_dialog && control.role != role::BUTTON {
            true => search(&window, State::IsDefault).await?,
            false => None,
        };
        let default_button = match default_button {
            Some(button) => Some(button.control(role::BUTTON).await?),
            None => None,
        };
        Ok(Some(Target {
            window: self.title_of(&window).await?,
            control,
            default_button,
            headings,
            ..Target::default()
        }))
    }

    /// Qt lists no popup. One that hangs from the corner of the focused field holds completions.
    async fn completed_field(&mut self, popup: &TopLevel) -> Result<Option<Target>> {
        let Some(node) = self.hinted(State::Focused).await? else { return Ok(None) };
        let (field, _) = describe_focus(&node).await?;
        let (place, list) = (field.bounds, popup.bounds);
        let touches =
            (list.y - place.y - place.height).abs().min((list.y + list.height - place.y).abs()) <= 4;
        let is_attached = field.role == role::TEXT && (list.x - place.x).abs() <= 4 && touches;
        let Some(top) = self.display.active_top_level().filter(|_| is_attached) else { return Ok(None) };
        let Match::Window(window) = self.window_of(&top).await? else { return Ok(None) };
        Ok(Some(Target { window: self.title_of(&window).await?, control: field, ..Target::default() }))
    }

    /// In a spreadsheet the focus is on the whole sheet, or on a paragraph that is being typed into its current cell.
    async fn current_cell(&mut self, focus: &Node) -> Result<Option<Node>> {
        use atspi_common::Role::{Paragraph, Table};
        if focus.toolkit != Toolkit::LibreOffice || ![Table, Paragraph].contains(&focus.role().await?) {
            return Ok(None);
        }
        let bus = self.bus().await?;
        bus.layout_version().await?;
        let Some(cell) = bus.hinted_cell().await else { return Ok(None) };
        let places = cell.bounds().await.zip(focus.bounds().await);
        Ok(places.is_some_and(|(cell, focus)| cell.overlaps(Bounds { x: cell.x, ..focus })).then_some(cell))
    }

    /// Qt's dialogs may have no name, though they have a title.
    async fn title_of(&self, window: &Node) -> Result<String> {
        let name = window.name().await?;
        let bounds = if name.is_empty() { window.window_bounds().await } else { None };
        let titled = bounds.iter().flat_map(|_| self.display.titled_windows());
        let title = titled.rev().find(|(_, frame)| bounds.is_some_and(|bounds| frame.encloses(bounds)));
        Ok(title.map_or(name, |(title, _)| title))
    }

    async fn surface(&self, window: &Node) -> Result<Surface> {
        let (stack, bounds) = (self.display.stack()?, window.window_bounds().await);
        let own = stack.iter().position(|top| bounds.is_some_and(|bounds| top.is_at(bounds)));
        let covers = own.map(|own| stack[own + 1..].iter().map(|top| top.bounds).collect());
        Ok(Surface { title: self.title_of(window).await?, covers })
    }

    async fn hinted(&mut self, state: State) -> Result<Option<Node>> {
        for delay in [Duration::ZERO, HINT_DELAY] {
            if !delay.is_zero() {
                Timer::after(delay).await;
                crate::accessible::forget_answers();
            }
            let hints = self.bus().await?.hinted_with(state);
            if let Some(node) = Node::with_state(hints, state).await.into_iter().next() {
                return Ok(Some(node));
            }
        }
        Ok(None)
    }

    async fn selected_menu_item(&mut self) -> Result<Option<Control>> {
        // GTK selects the item, and Qt focuses it.
        for state in [State::Selected, State::Focused] {
            let Some(node) = self.hinted(state).await? else { continue };
            let role = match node.role().await? {
                atspi_common::Role::ListItem => role::MENU_ITEM,
                native => node.shown_role(native).await?,
            };
            if [role::MENU_ITEM, role::MENU].contains(&role) {
                return Ok(Some(node.control(role).await?));
            }
        }
        Ok(None)
    }

    fn in_active_window(&self, control: Control) -> Target {
        Target { window: self.display.active_title(), control, ..Target::default() }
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
            let (scope, window) = (fields[0].tab.as_ref().unwrap_or(window).clone(), window.clone());
            form::read_into(&mut form, &scope, "", &self.surface(&window).await?).await?;
            form_window = Some(window);
        }
        for window in self.bus().await?.windows().await? {
            let role = window.role().await?;
            if Some(&window) != form_window.as_ref()
                && role != atspi_common::Role::Window
                && common_role(role) == role::WINDOW
            {
                let surface = self.surface(&window).await?;
                form::read_into(&mut form, &window, &surface.title, &surface).await?;
            }
        }
        Ok(form)
    }

    pub async fn active_form(&mut self) -> Result<Form> {
        let mut form = Form::default();
        if let Some(top) = self.display.active_top_level()
            && let Match::Window(window) = self.window_of(&top).await?
        {
            let surface = self.surface(&window).await?;
            form::read_into(&mut form, &window, &surface.title, &surface).await?;
        }
        Ok(form)
    }
}

fn opaque(top: &TopLevel) -> Control {
    Control { role: role::OPAQUE.into(), bounds: top.bounds, ..Control::default() }
}
