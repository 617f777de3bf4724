//! Letting go of what is left down, so that it cannot change what the next input does.
//!
//! A button is released in a corner of the screen. That is judged too, since a release can activate a menu item.

use std::collections::VecDeque;
use std::ops::ControlFlow::{Break, Continue};

use deskgate_gate::screen::{Intent, Ruling, Step};

use super::verdict::judge;
use super::wait::{Progress, Wait, Wake};
use crate::guest::{Look, Purpose, Task};
use crate::state::State;

/// Each way is a move and a release. The first that the gate allows is taken.
type Ways = VecDeque<VecDeque<Step>>;

pub enum Release {
    Keys,
    Buttons,
    Moving(Ways),
    Looking(Ways, Box<Step>),
    Confirming,
}

impl Release {
    pub fn advance(&mut self, state: &mut State, wake: Wake) -> Progress<()> {
        let (next, wait) = match std::mem::replace(self, Self::Confirming) {
            // Resuming begins the release again.
            _ if state.phase.is_frozen() => return Continue(()),
            Self::Keys => (Self::Buttons, Wait::guest(Task::Deliver(state.gate.release_keys()))),
            Self::Buttons => (Self::Moving(state.gate.ways_to_let_go(state.screen).into()), Wait::NOTHING),
            Self::Moving(mut ways) => match ways.front_mut().and_then(VecDeque::pop_front) {
                Some(step) => {
                    let look = Look {
                        point: step.intent().point(),
                        purpose: Purpose::Verdict,
                        lists_controls: false,
                    };
                    let wait = Wait::guest(Task::Look(look)).only_if(*step.intent() != Intent::Inert);
                    (Self::Looking(ways, step.into()), wait)
                }
                None => (Self::Confirming, Wait::guest(Task::Confirm)),
            },
            Self::Looking(mut ways, step) => {
                let has_looked = *step.intent() != Intent::Inert;
                if let (Ruling::Allow(permit), _) = judge(state, *step, &wake.sight(), false, has_looked) {
                    (Self::Moving(ways), Wait::guest(Task::Deliver(permit)))
                } else {
                    ways.pop_front();
                    (Self::Moving(ways), Wait::NOTHING)
                }
            }
            Self::Confirming => return Continue(()),
        };
        *self = next;
        Break(wait)
    }
}
