//! From text and chords to the keys of the guest's layout.

use std::time::Duration;

use super::plan::{Plan, keys};
use super::{Input, Intent};
use crate::keys::{Chord, Key};
use crate::layout::{Layout, Level};

const MAX_TEXT_CHARACTERS: usize = 10_000;

/// A chord as the changes that make it, and those that undo it.
struct Stroke {
    intent: Intent,
    modifiers: Vec<Key>,
    press: Option<Input>,
    release: Option<Input>,
}

impl Stroke {
    fn around(&self, while_down: &[Input], while_modifiers_are_down: &[Input]) -> Vec<Input> {
        let (down, up) = (keys(&self.modifiers, true), keys(self.modifiers.iter().rev(), false));
        [&down, self.press.as_slice(), while_down, self.release.as_slice(), while_modifiers_are_down, &up]
            .concat()
    }
}

fn toggle(lock: Key) -> Vec<Input> {
    [keys([&lock], true), keys([&lock], false)].concat()
}

impl Plan {
    /// Also releases the chord's key if it is down, so that it can be pressed.
    fn stroke(&mut self, chord: &Chord) -> Result<Stroke, String> {
        let layout = self.devices.hardware.layout;
        // These give another key than they name, which the rules would not know.
        if chord.modifiers.contains(&Key::ALT_GR) && layout != Layout::Us {
            return Err("the right Alt is AltGr on this keyboard; use alt, or name the character".into());
        } else if chord.key.is_some_and(Key::needs_num_lock)
            && chord.modifiers.iter().chain(&self.devices.keys).any(|key| key.twin() == Key::SHIFT)
        {
            return Err("with Shift a keypad digit is another key, such as Insert; name that key".into());
        }
        let mut modifiers = chord.modifiers.clone();
        let (mut intent, mut press, mut release) = (Intent::Inert, None, None);
        if let Some(wanted) = chord.key {
            let held = self.devices.keys.iter().filter(|key| key.is_modifier());
            let whole = Chord { modifiers: held.chain(&modifiers).copied().collect(), key: chord.key };
            intent = Intent::Keys(layout.canonical(&whole));
            if let Some((key, level)) = self.devices.hardware.find(wanted) {
                modifiers.extend(match level {
                    Level::Plain => None,
                    Level::Shift => Some(Key::SHIFT),
                    Level::AltGr => Some(Key::ALT_GR),
                });
                self.inert(keys(self.devices.keys.get(&key), false));
                [press, release] = [true, false].map(|down| Some(Input::Key { key, down }));
            } else {
                self.need_helper(format_args!("{:?}, which the keyboard lacks", wanted.to_string()))?;
                press = Some(Input::Tap(wanted));
            }
        }
        Ok(Stroke { intent, modifiers: self.not_down(&modifiers), press, release })
    }

    /// Sets the locks so that `wanted` give what they name, and gives the input that sets them back.
    fn set_locks_for(&mut self, mut wanted: impl Iterator<Item = Key> + Clone) -> Vec<Input> {
        let locks = self.devices.locks;
        let caps = locks.caps && wanted.clone().any(|key| key.is_printable() && key != Key::SPACE);
        let num = !locks.num && wanted.any(Key::needs_num_lock);
        let toggles = [caps.then(|| toggle(Key::CAPS_LOCK)), num.then(|| toggle(Key::NUM_LOCK))];
        let toggles: Vec<_> = toggles.into_iter().flatten().flatten().collect();
        self.inert(toggles.clone());
        toggles
    }

    pub(super) fn type_text(&mut self, text: &str) -> Result<(), String> {
        if text.chars().count() > MAX_TEXT_CHARACTERS {
            return Err(format!("text is limited to {MAX_TEXT_CHARACTERS} characters"));
        }
        let key_of =
            |c| Key::of(c).ok_or_else(|| format!("{c:?} is a control character, so nothing was typed"));
        let text = text.replace("\r\n", "\n");
        let wanted = text.chars().map(key_of).collect::<Result<Vec<_>, _>>()?;
        let restore = self.set_locks_for(wanted.iter().copied());
        let mut wanted = wanted.into_iter();
        for (index, run) in crate::typing::runs(&text).enumerate() {
            let mut later_run = (index > 0).then(|| run.to_owned());
            for key in wanted.by_ref().take(run.chars().count()) {
                let stroke = self.stroke(&Chord { key: Some(key), ..Chord::default() })?;
                self.push(stroke.intent.clone(), stroke.around(&[], &[]));
                self.steps.back_mut().into_iter().for_each(|step| step.text = later_run.take());
            }
        }
        self.inert(restore);
        Ok(())
    }

    pub(super) fn keys_in_turn(&mut self, chords: &[Chord]) -> Result<(), String> {
        for (index, run) in crate::typing::key_runs(chords).enumerate() {
            let (start, text) = (self.steps.len(), run.iter().filter_map(Chord::character).collect());
            run.iter().try_for_each(|chord| self.one_step(chord, |stroke| stroke.around(&[], &[])))?;
            let first_press = self.steps.iter_mut().skip(start).find(|step| step.intent != Intent::Inert);
            if let Some(step) = first_press.filter(|_| index > 0) {
                step.text = Some(text);
            }
        }
        Ok(())
    }

    /// One step, so that nothing can come between the press and the release.
    pub(super) fn hold_key(&mut self, chord: &Chord, time: Duration, guarded: bool) -> Result<(), String> {
        let (pause, repeats) = ([Input::Pause(time)], self.devices.repeats);
        let may_stay_down = self.may_stay_down(chord, guarded);
        self.one_step(chord, |stroke| match may_stay_down {
            true => {
                [vec![Input::Repeat(true)], stroke.around(&pause, &[]), vec![Input::Repeat(repeats)]].concat()
            }
            false => stroke.around(&[], &pause),
        })
    }

    fn one_step(&mut self, chord: &Chord, inputs: impl FnOnce(&Stroke) -> Vec<Input>) -> Result<(), String> {
        let restore = self.set_locks_for(chord.key.into_iter());
        let stroke = self.stroke(chord)?;
        self.push(stroke.intent.clone(), inputs(&stroke));
        self.inert(restore);
        Ok(())
    }

    /// Under rules no key may: it would repeat into whatever has the focus later, unjudged.
    fn may_stay_down(&self, chord: &Chord, guarded: bool) -> bool {
        !guarded && chord.key.is_some_and(|key| !key.is_lock() && self.devices.hardware.find(key).is_some())
    }

    pub(super) fn key_down(&mut self, chord: &Chord, guarded: bool) -> Result<(), String> {
        if self.place_of(chord).is_some_and(|(key, _)| self.devices.keys.contains(&key)) {
            let modifiers = self.stroke(&Chord { key: None, ..chord.clone() })?.modifiers;
            self.inert(keys(&modifiers, true));
            return Ok(());
        }
        let may_stay_down = self.may_stay_down(chord, guarded);
        self.one_step(chord, |Stroke { modifiers, press, release, .. }| {
            let down = [keys(modifiers, true), press.iter().copied().collect()].concat();
            let unasked = modifiers.iter().filter(|key| !chord.modifiers.contains(key));
            match may_stay_down {
                true => [vec![Input::Repeat(true)], down].concat(),
                false => [down, release.iter().copied().collect(), keys(unasked, false)].concat(),
            }
        })
    }

    /// Either side's name releases a modifier.
    pub(super) fn key_up(&mut self, chord: &Chord) {
        let place = self.place_of(chord);
        let is_named = |held: &&Key| {
            chord.modifiers.iter().any(|modifier| modifier.twin() == held.twin())
                || place.is_some_and(|(key, level)| {
                    **held == key
                        || [(Level::Shift, Key::SHIFT), (Level::AltGr, Key::ALT_GR)]
                            .contains(&(level, **held))
                })
        };
        self.inert(keys(self.devices.keys.iter().filter(is_named), false));
        if self.devices.repeats && self.devices.keys.iter().all(|key| key.is_modifier()) {
            self.inert([Input::Repeat(false)]);
        }
    }

    fn place_of(&self, chord: &Chord) -> Option<(Key, Level)> {
        self.devices.hardware.find(chord.key?)
    }
}
