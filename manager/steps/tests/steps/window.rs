//! A simulated window, whose fields take clicks and typing.

use std::sync::Mutex;
use std::time::Duration;

use deskgate_api::{Action, Point};
use deskgate_helper_protocol::{Bounds, Control, Form, FrontWindow, Target};
use deskgate_steps::{Desk, Failure, Finder, Layout, Performed, Rules, Source, perform};

pub const TITLE: &str = "Order";

/// On a grid of 100 by 20 pixels.
pub fn control(role: &str, name: &str, value: Option<&str>, (column, row): (i32, i32)) -> Control {
    let bounds = Bounds { x: column * 100, y: row * 20, width: 100, height: 20 };
    Control { role: role.into(), name: name.into(), value: value.map(Into::into), bounds }
}

/// Its first row has the columns' titles.
pub fn table(rows: &[[&str; 2]]) -> Vec<Control> {
    let mut whole = control("table", "", None, (0, 10));
    (whole.bounds.width, whole.bounds.height) = (200, 200);
    let cells = (10..).zip(rows).flat_map(|(row, texts)| {
        let role = if row == 10 { "column header" } else { "cell" };
        (0..).zip(texts).map(move |(column, text)| control(role, text, None, (column, row)))
    });
    [whole].into_iter().chain(cells).collect()
}

pub fn layout(controls: Vec<Control>) -> Layout {
    let bounds = Bounds { x: 0, y: 0, width: 800, height: 600 };
    Layout::new(FrontWindow { title: TITLE.into(), bounds, controls, drawn_parts: Vec::new() })
}

#[derive(Default)]
pub struct State {
    pub controls: Vec<Control>,
    /// In a window that is not in front.
    pub behind: Vec<Control>,
    /// Lies over the window, and is not among its controls.
    pub popup: Option<Control>,
    /// What only OCR finds.
    pub drawn: Vec<Control>,
    /// A field drops what is typed past this length.
    pub max_length: Option<usize>,
    pub sent: Vec<Action>,
    pub focus: Option<usize>,
}

pub struct Window(pub Mutex<State>);

impl Window {
    pub fn with(controls: Vec<Control>) -> Self {
        Self(State { controls, ..State::default() }.into())
    }

    pub fn state(&self) -> std::sync::MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    pub async fn perform(&self, action: serde_json::Value) -> Result<Option<String>, Failure> {
        let rules =
            Rules { patience: Duration::from_secs(5), is_profile_step: false, locale: Default::default() };
        match perform(&Finder { desk: self, rules }, serde_json::from_value(action).unwrap()).await? {
            Performed::LastInput(action) => self.send(action).await,
            Performed::Done(value) => return Ok(value),
        }
        Ok(None)
    }
}

fn target(control: &Control) -> Target {
    Target { window: TITLE.into(), control: control.clone(), ..Target::default() }
}

impl Desk for Window {
    async fn front(&self) -> Result<Layout, Failure> {
        Ok(layout(self.state().controls.clone()))
    }

    async fn read_pixels(&self, layout: &mut Layout, _: bool) -> Result<(), Failure> {
        layout.add(self.state().drawn.clone(), Source::Pixels);
        Ok(())
    }

    async fn all_controls(&self) -> Result<Vec<Control>, Failure> {
        let state = self.state();
        Ok([&state.controls[..], &state.behind].concat())
    }

    async fn form(&self) -> Result<Form, Failure> {
        Ok(Form::default())
    }

    async fn focus(&self) -> Option<Target> {
        let state = self.state();
        state.focus.map(|index| target(&state.controls[index]))
    }

    async fn point_at(&self, Point { x, y }: Point) -> Option<Target> {
        let state = self.state();
        state.controls.iter().chain(&state.popup).rfind(|control| control.bounds.contains(x, y)).map(target)
    }

    async fn send(&self, action: Action) {
        let state = &mut *self.state();
        if let Action::Click { x: Some(x), y: Some(y), .. } = action {
            state.focus = state.controls.iter().rposition(|control| control.bounds.contains(x, y));
        }
        let field = state.focus.and_then(|index| state.controls[index].value.as_mut());
        match (&action, field) {
            (Action::Click { .. }, Some(tick)) if tick == "unchecked" => *tick = "checked".into(),
            (Action::Key { keys }, Some(text)) if keys == "End shift+Home" => text.clear(),
            (Action::Type { text: typed }, Some(text)) => {
                *text += typed;
                text.truncate(state.max_length.unwrap_or(usize::MAX));
            }
            _ => {}
        }
        state.sent.push(action);
    }
}
