//! Answers about the desktop: from UI Automation where it knows, and otherwise from the older interfaces.

use anyhow::{Result, ensure};
use deskgate_helper_protocol::{Control, Form, FrontWindow, Target, role};
use deskgate_windows::{Node, contains};
use windows::Win32::System::Com::{COINIT_MULTITHREADED, CoInitializeEx};
use windows::Win32::UI::WindowsAndMessaging::*;

use crate::uia::Automation;
use crate::win32::{self, POPUP_MENU};
use crate::window::{Reach, Window};

pub struct Observer {
    automation: Option<Automation>,
}

fn is_telling(node: &Node) -> bool {
    !node.is(&[role::OPAQUE])
}

/// The frontmost first. It fails while something else stands in their place.
fn application_windows() -> Result<Vec<Window>> {
    crate::system::check_desktop()?;
    let windows = Window::top_levels();
    ensure!(windows.iter().all(|window| window.is_of_application()), "the application hangs");
    Ok(windows)
}

impl Observer {
    pub fn new(uses_automation: bool) -> Self {
        let _ = unsafe { CoInitializeEx(None, COINIT_MULTITHREADED) };
        Self { automation: uses_automation.then(Automation::connect).and_then(Result::ok) }
    }

    fn tree(&self, window: Window, reach: Reach) -> Result<Node> {
        let automated = self.automation.as_ref().and_then(|automation| automation.window(window).ok());
        let mut tree = match automated {
            Some(mut tree) if tree.has_content() => {
                // UI Automation leaves out the windows of tabs that do not show.
                if reach == Reach::Everything {
                    tree.children.extend(win32::hidden_windows(window)?);
                }
                tree
            }
            automated => {
                let mut tree = win32::read(window, reach)?;
                tree.children.extend(win32::menu_items(window)?);
                automated
                    .filter(|automated| !tree.has_content() && !automated.children.is_empty())
                    .unwrap_or(tree)
            }
        };
        tree.control =
            Control { role: role::WINDOW.into(), name: window.title(), value: None, bounds: window.bounds() };
        Ok(tree)
    }

    pub fn elements(&self) -> Result<Vec<Control>> {
        let trees = application_windows()?
            .into_iter()
            .map(|window| Ok(self.tree(window, Reach::Showing)?.controls()));
        Ok(trees.collect::<Result<Vec<_>>>()?.concat())
    }

    pub fn front_window(&self) -> Result<FrontWindow> {
        let windows = application_windows()?;
        let Some(front) = Window::front().filter(|front| windows.contains(front)) else {
            return Ok(FrontWindow::default());
        };
        let above = windows.iter().copied().take_while(|window| *window != front);
        let menus = above.filter(|window| {
            window.classes().contains(POPUP_MENU) || window.kind().may_be_menu_of(&front.kind())
        });
        let mut controls = Vec::new();
        for window in [front].into_iter().chain(menus) {
            controls.extend(self.tree(window, Reach::Showing)?.controls().into_iter().skip(1));
        }
        Ok(FrontWindow { title: front.title(), bounds: front.bounds(), controls, drawn_parts: Vec::new() })
    }

    pub fn hit_test(&self) -> Result<Option<Target>> {
        let (x, y) = crate::input::aimed_at()?;
        crate::system::check_desktop()?;
        let window = Window::at(x, y).filter(|window| window.is_of_application());
        let Some(window) = window.map(win32::whole_of) else { return Ok(None) };
        let is_menu = window.classes().contains(POPUP_MENU);
        let title = Window::front().filter(|_| is_menu).unwrap_or(window.top()).title();
        let automated =
            self.automation.as_ref().and_then(|automation| automation.at(x, y).ok()).filter(is_telling);
        let part = if window == window.top() {
            window.send(WM_NCHITTEST, 0, (y as isize) << 16 | x as isize)? as u32
        } else {
            HTCLIENT
        };
        let frame = |role: &str, name: &str| {
            Some(Control { role: role.into(), name: name.into(), value: None, bounds: window.bounds() })
        };
        let control = match (automated, part) {
            (Some(node), _) => Some(node.at(x, y)),
            _ if is_menu || part == HTMENU => win32::menu_items(window)?
                .into_iter()
                .map(|item| item.control)
                .find(|item| contains(item.bounds, x, y)),
            (_, HTCLOSE | HTSYSMENU) => frame(role::BUTTON, "Close"),
            (_, HTCAPTION | HTMINBUTTON | HTMAXBUTTON | HTLEFT..=HTBORDER) => frame(role::WINDOW, &title),
            _ => Some(win32::read(window, Reach::Showing)?.at(x, y)),
        };
        if control.as_ref().is_some_and(|control| control.role == role::TAB)
            && self.loses_tabs(window.top())?
        {
            return Ok(None);
        }
        Ok(control.map(|control| Target { window: title, control, ..Target::default() }))
    }

    /// The evidence could not show what was edited on a tab that has been left.
    fn loses_tabs(&self, window: Window) -> Result<bool> {
        Ok(self.automation.is_some()
            && self.tree(window, Reach::Showing)?.lacks_other_tabs(&win32::hidden_windows(window)?))
    }

    pub fn focus(&self) -> Result<Option<Target>> {
        let mut keys = GUITHREADINFO { cbSize: size_of::<GUITHREADINFO>() as u32, ..Default::default() };
        let windows = application_windows()?;
        let Some(front) = Window::front().filter(|front| front.is_of_application()) else { return Ok(None) };
        unsafe { GetGUIThreadInfo(front.owners().0, &mut keys) }?;
        let target = |control, default_button| Target {
            window: front.title(),
            control,
            default_button,
            ..Target::default()
        };
        let menu = windows.iter().copied().find(|window| window.classes().contains(POPUP_MENU));
        if menu.is_some() || keys.flags.contains(GUI_INMENUMODE) {
            let chosen = win32::menu_items(menu.unwrap_or(front))?.into_iter().find(|item| item.is_focused);
            return Ok(chosen.map(|item| target(item.control, None)));
        }
        let mut in_front = windows.iter().take_while(|window| **window != front);
        if in_front.any(|window| window.kind().may_be_menu_of(&front.kind())) {
            return Ok(None);
        }
        let Some(window) = Window::new(keys.hwndFocus).map(win32::whole_of) else { return Ok(None) };
        let automated =
            self.automation.as_ref().and_then(|automation| automation.focus().ok()).filter(is_telling);
        let is_automated = automated.is_some();
        let node = automated.map_or_else(|| win32::read(window, Reach::Itself), Ok)?;
        let control = node.focused().unwrap_or_else(|| node.control.clone());
        let needs_tree = is_automated || front.classes().contains("windowsforms");
        let tree = needs_tree.then(|| self.tree(front, Reach::Showing)).transpose()?.unwrap_or_default();
        let is_in_menu = [role::MENU_ITEM, role::MENU].contains(&control.role.as_str());
        if (!is_in_menu && tree.has_chosen_menu_item())
            || (control.role == role::TAB && self.loses_tabs(front)?)
        {
            return Ok(None);
        }
        let default_button =
            win32::default_button(front)?.or(tree.default_button()).or(node.default_button());
        let default_button = default_button.filter(|_| control.role != role::BUTTON);
        Ok(Some(target(control, default_button)))
    }

    pub fn identify(&self, labels: &[String]) -> Result<Option<Vec<String>>> {
        for window in application_windows()? {
            if let Some(values) = self.tree(window, Reach::Showing)?.identity(labels) {
                return Ok(Some(values));
            }
        }
        Ok(None)
    }

    /// The form itself is the frontmost window with these fields or, without any, the rearmost that has a title.
    pub fn form(&self, labels: &[String]) -> Result<Form> {
        let trees = application_windows()?.into_iter().map(|window| self.tree(window, Reach::Everything));
        let (trees, mut form) = (trees.collect::<Result<Vec<_>>>()?, Form::default());
        let main = trees.iter().position(|tree| tree.identity(labels).is_some());
        let main = main.or(trees.iter().rposition(|tree| !tree.control.name.is_empty()));
        for (index, tree) in trees.iter().enumerate().rev() {
            tree.read_into(&mut form, if main == Some(index) { "" } else { &tree.control.name });
        }
        Ok(form)
    }
}
