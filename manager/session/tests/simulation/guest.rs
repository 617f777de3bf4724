//! A fake desktop: one form with a field and a row of buttons. Its client ignores the ERP's errors.

use std::sync::Mutex;

use deskgate_api::{Action, Evidence, FieldChange, Point, Size, Source};
use deskgate_gate::screen::{Input, Permit};
use deskgate_helper_protocol::{Bounds, Control, Target, role};
use deskgate_session::guest::{Guest, Observation, Report, Sight, Task};
use deskgate_session::{Ending, Error};

use crate::erp::send;
use crate::world::{Call, World, take};

pub const SCREEN: Size = Size { width: 500, height: 100 };
/// From left to right. No rule names Book, which posts too. Delete acts without a request.
pub const CONTROLS: [&str; 5] = ["Quantity", "Save", "Post", "Delete", "Book"];

pub struct FakeGuest {
    pub world: World,
    pub session: usize,
    pub pointer: Mutex<Option<Point>>,
    pub observed_quantity: Mutex<u8>,
}

pub fn click(control: usize) -> Action {
    Action::click(Point { x: control as i32 * 100 + 50, y: 50 }, 1)
}

impl FakeGuest {
    /// The field always has the focus.
    fn control(&self, point: Option<Point>) -> Control {
        let place = point.map_or(0, |point| point.x / 100);
        let is_swapped =
            self.world.facts().desktops[self.session].has_swapped_buttons && [2, 3].contains(&place);
        let name = CONTROLS[if is_swapped { 5 - place } else { place } as usize].into();
        let bounds = Bounds { x: place * 100, y: 0, width: 100, height: 100 };
        Control { role: if place == 0 { role::TEXT } else { role::BUTTON }.into(), name, value: None, bounds }
    }

    fn target(&self, point: Option<Point>) -> Target {
        Target { window: "Order".into(), control: self.control(point), ..Target::default() }
    }

    fn quantity(&self) -> u8 {
        self.world.facts().desktops[self.session].quantity
    }

    fn rely_on_form(&self, is_relied_on: bool) {
        self.world.facts().desktops[self.session].is_being_relied_on = is_relied_on;
    }

    fn deliver(&self, permit: &Permit) {
        let (mut pointer, session) = (self.pointer.lock().unwrap(), self.session);
        for input in permit.inputs() {
            match input {
                Input::Move(to) => *pointer = Some(*to),
                Input::Key { key, down: true } => {
                    let mut facts = self.world.facts();
                    facts.check_press(session, "Quantity");
                    facts.desktops[session].quantity = key.to_string().parse().unwrap();
                }
                Input::Button { down: true, .. } => {
                    let (name, write) = (self.control(*pointer).name, Call::Write(self.quantity()));
                    self.world.facts().check_press(session, &name);
                    let calls = match &*name {
                        "Save" => vec![write],
                        "Post" | "Book" => vec![write, Call::Post],
                        _ => Vec::new(),
                    };
                    let world = self.world.clone();
                    tokio::spawn(async move {
                        for call in calls {
                            send(world.clone(), session, call).await;
                        }
                    });
                }
                _ => {}
            }
        }
    }

    fn observe(&self) -> Observation {
        let quantity = self.quantity();
        *self.observed_quantity.lock().unwrap() = quantity;
        let field = |(label, before, after): (&str, &str, String)| {
            FieldChange::new(label, Some(before.into()), Some(after), Source::Guest)
        };
        let fields =
            [("Number", "PO-1", "PO-1".into()), ("Quantity", "0", quantity.to_string())].map(field).into();
        Observation {
            evidence: Evidence { fields, ..Evidence::default() },
            is_record_open: true,
            ..Observation::default()
        }
    }
}

impl Guest for FakeGuest {
    async fn run(&self, task: Task) -> Result<Report, Ending> {
        if let Task::Deliver(permit) | Task::DeliverApproved(_, permit) = &task {
            self.deliver(permit);
        }
        self.rely_on_form(false);
        let is_silent = {
            let left = &mut self.world.facts().desktops[self.session].silent_tasks;
            std::mem::replace(left, left.saturating_sub(1)) > 0
        };
        let is_slow = self.world.facts().desktops[self.session].has_slow_input;
        let time = match task {
            _ if is_silent => 2000,
            Task::Deliver(_) if is_slow => 500,
            Task::Settle(_) | Task::SettleBriefly(_) => 40,
            _ => 3,
        };
        take(time).await;
        Ok(match task {
            _ if is_silent => Report::Failed(Error::Guest("the guest helper does not answer".into())),
            Task::Perform(_) => Report::Input { action: click(0), is_last: true },
            Task::Look(look) => {
                self.rely_on_form(true);
                Report::Sight(
                    Sight { target: Some(self.target(look.point)), controls: Some(Vec::new()) }.into(),
                )
            }
            Task::Settle(_) | Task::SettleBriefly(_) => Report::Settled(Ok(())),
            Task::Observe { .. } => Report::Observation(self.observe().into()),
            Task::Recheck { point, .. } => {
                self.rely_on_form(true);
                let has_same_fields = self.quantity() == *self.observed_quantity.lock().unwrap();
                Report::Recheck { has_same_fields, target: Some(self.target(point).into()) }
            }
            _ => Report::Done,
        })
    }

    fn set_person_waiting(&self, _: bool) {}

    async fn resized(&self, _: Size) -> Size {
        std::future::pending().await
    }
}
