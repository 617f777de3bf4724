//! The screen gate. An action is planned into [`Step`]s; each step is judged against what it would
//! activate; and only the gate turns a step into the [`Permit`] that the input driver takes.

mod basis;
mod blind_spots;
mod commits;
mod edits;
mod judge;
mod keyboard;
mod plan;
mod step;
mod typed;

use std::collections::VecDeque;

pub use self::blind_spots::{Ability, BlindSpots};
pub use basis::{basis, recall, shown, shown_in_full};
use deskgate_api::{Action, Point, Size, Verdict};
use deskgate_helper_protocol::{Control, Locks, Target};
pub(crate) use edits::Edits;
pub use judge::Judgement;
pub(crate) use judge::UNLISTED_CONTROL;
pub use plan::{check_action, check_batch};
pub use step::{Hardware, Input, Intent, Step, Touch};
pub use typed::TypedText;

use self::step::Devices;
use self::typed::TypedTexts;
use crate::approval::Claim;
use crate::keys::Chord;
use crate::pass::Pass;
use crate::profile::ScreenRules;

/// Input that the gate has let through.
#[must_use]
pub struct Permit(Vec<Input>);

impl Permit {
    pub fn inputs(&self) -> &[Input] {
        &self.0
    }
}

pub enum Ruling {
    Allow(Permit),
    Hold(Step),
    Deny,
}

pub struct ScreenGate {
    rules: Option<ScreenRules>,
    devices: Devices,
    in_setup: bool,
    /// Where the button that is down was pressed, and the control if a person approved that.
    press: Option<(Point, Option<Control>)>,
    edits: Edits,
    typed: TypedTexts,
}

impl ScreenGate {
    pub fn new(rules: Option<ScreenRules>) -> Self {
        Self {
            rules,
            devices: Devices::default(),
            in_setup: true,
            press: None,
            edits: Edits::default(),
            typed: TypedTexts::default(),
        }
    }

    pub fn with_hardware(mut self, hardware: Hardware) -> Self {
        self.devices.hardware = hardware;
        self
    }

    /// A program in the guest can change the locks too.
    pub fn learn_locks(&mut self, locks: Locks) {
        self.devices.locks = locks;
    }

    pub fn has_rules(&self) -> bool {
        self.rules.is_some()
    }

    /// The profile's own steps are not judged. There are none after [`Self::hand_over`].
    pub fn permit_setup(&mut self, step: Step) -> Option<Permit> {
        self.in_setup.then(|| self.permit(step, None))
    }

    pub fn hand_over(&mut self) {
        self.in_setup = false;
    }

    pub fn plan(&self, action: &Action, screen: Size) -> Result<VecDeque<Step>, String> {
        plan::plan(action, screen, &self.devices, self.has_rules())
    }

    /// Whether the verdict on `step` turns on whether the edited field lies in a table. If so, call
    /// [`Self::place_edit`] first.
    pub fn needs_place_of_edit(&self, step: &Step) -> bool {
        self.rules.as_ref().is_some_and(|rules| self.edits.needs_place(rules, &step.intent))
    }

    /// `showing` is `None` if the guest cannot list its controls.
    pub fn place_edit(&mut self, showing: Option<&[Control]>) {
        self.edits.place(showing);
    }

    /// `target` is what the helper reports under the pointer or in focus, and `None` if it is
    /// silent or cannot tell. `pass` is used or lapsed by any step that is not inert.
    pub fn judge(
        &mut self,
        step: Step,
        target: Option<&Target>,
        pass: &mut Option<Pass>,
        review: bool,
    ) -> (Ruling, Judgement) {
        let mut judgement =
            self.edits.judge(self.rules.as_ref(), self.devices.hardware.layout, &step.intent, target);
        let mut approved = false;
        if step.intent != Intent::Inert {
            let (layout, control) = (self.devices.hardware.layout, judgement.control.as_ref());
            let covered = judgement.verdict != Verdict::Deny
                && (control.is_some_and(|control| self.ends_approved_press(&step, control))
                    || pass.as_mut().zip(target).is_some_and(|(pass, target)| {
                        pass.take_if(|next| next.is_step(layout, &step.intent, target, control))
                    }));
            if covered {
                (judgement.verdict, judgement.reason, approved) =
                    (Verdict::Allow, "covered by an approval".into(), true);
            } else if step.intent != Intent::Checkpoint {
                *pass = None;
            }
            if review && judgement.verdict == Verdict::Allow {
                (judgement.verdict, judgement.reason, judgement.rule) =
                    (Verdict::Hold, "the agent, or its model's vendor, asked for a review".into(), None);
            }
        }
        if judgement.verdict != Verdict::Allow {
            self.edits.note_stopped(&step.intent);
        }
        let ruling = match judgement.verdict {
            Verdict::Allow => {
                self.edits.note_delivered(self.rules.as_ref(), &step.intent, target, approved);
                self.typed.note(self.devices.hardware.layout, &step.intent, target);
                Ruling::Allow(self.permit(step, judgement.control.as_ref().filter(|_| approved)))
            }
            Verdict::Hold => Ruling::Hold(step),
            Verdict::Deny => Ruling::Deny,
        };
        (ruling, judgement)
    }

    /// The last texts that were let through, oldest first.
    pub fn typed(&self) -> Vec<TypedText> {
        self.typed.all()
    }

    fn ends_approved_press(&self, step: &Step, control: &Control) -> bool {
        matches!(step.intent, Intent::Pointer { touch: Touch::Release, .. })
            && self.press.as_ref().is_some_and(|(_, approved)| approved.as_ref() == Some(control))
    }

    /// Lets a held step through. A claim exists once per approval, and only after enough reviewers agreed.
    pub fn permit_approved(
        &mut self,
        step: Step,
        target: Option<&Target>,
        judgement: &Judgement,
        _: Claim,
    ) -> Permit {
        self.edits.note_delivered(self.rules.as_ref(), &step.intent, target, true);
        self.typed.note_approval();
        self.typed.note(self.devices.hardware.layout, &step.intent, target);
        self.permit(step, judgement.control.as_ref())
    }

    /// After a refused step, ways to let go of the buttons that are still down: each is a move and
    /// a release, and must be judged like any other, since a release can activate a menu item.
    /// They are in the corners across from the press: a release where it began would be a click.
    pub fn ways_to_let_go(&mut self, screen: Size) -> Vec<VecDeque<Step>> {
        let Some((pressed_at, approved)) = &mut self.press else { return Vec::new() };
        *approved = None;
        self.edits.abandon_drag();
        let (right, bottom) = (screen.width as i32 - 1, screen.height as i32 - 1);
        let x = if pressed_at.x > right / 2 { 0 } else { right };
        [0, bottom].map(|y| plan::let_go(Point { x, y }, &self.devices)).into()
    }

    /// For a change of hands: a key that is left down would change what the next person does.
    pub fn release_keys(&mut self) -> Permit {
        let mut inputs = plan::keys(&self.devices.keys, false);
        inputs.extend(self.devices.repeats.then_some(Input::Repeat(false)));
        self.permit(Step { inputs, intent: Intent::Inert, text: None }, None)
    }

    /// The modifiers that earlier calls left down.
    pub fn held_modifiers(&self) -> Chord {
        Chord {
            modifiers: self.devices.keys.iter().copied().filter(|key| key.is_modifier()).collect(),
            key: None,
        }
    }

    fn permit(&mut self, step: Step, approved: Option<&Control>) -> Permit {
        step.inputs.iter().for_each(|input| self.devices.apply(*input));
        match step.intent {
            _ if self.devices.buttons.is_empty() => self.press = None,
            Intent::Pointer { at, touch: Touch::Press } => self.press = Some((at, approved.cloned())),
            Intent::Inert => {}
            // Other input ends what the approval of the press covered.
            _ => self.press = self.press.take().map(|(at, _)| (at, None)),
        }
        Permit(step.inputs)
    }
}
