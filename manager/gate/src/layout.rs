//! Which key of the guest's keyboard gives which character.

use deskgate_api::named_enum;

use crate::keys::{Chord, Key};

named_enum! {
    /// By its XKB name.
    #[derive(Default)]
    Layout {
        #[default]
        Us = "us",
        Uk = "gb",
        German = "de",
        French = "fr",
    }
}

/// The keys, named as on a US keyboard. The last is the extra one beside the left Shift: under
/// its usual name, `<`, QEMU would press the comma whenever Shift is down.
const POSITIONS: &str = r"`1234567890-=qwertyuiop[]asdfghjkl;'\zxcvbnm,./¦";
/// A key that gives nothing of use, or is dead: it only changes the next.
const NONE: char = ' ';

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Plain,
    Shift,
    AltGr,
}

impl Layout {
    /// In the order of [`POSITIONS`].
    fn levels(self) -> [&'static str; 3] {
        match self {
            Self::Us => [
                r"`1234567890-=qwertyuiop[]asdfghjkl;'\zxcvbnm,./ ",
                r#"~!@#$%^&*()_+QWERTYUIOP{}ASDFGHJKL:"|ZXCVBNM<>? "#,
                r"                                                ",
            ],
            Self::Uk => [
                r"`1234567890-=qwertyuiop[]asdfghjkl;'#zxcvbnm,./\",
                r#"¬!"£$%^&*()_+QWERTYUIOP{}ASDFGHJKL:@~ZXCVBNM<>?|"#,
                r"    €                                           ",
            ],
            Self::German => [
                r" 1234567890ß qwertzuiopü+asdfghjklöä#yxcvbnm,.-<",
                r#"°!"§$%&/()=? QWERTZUIOPÜ*ASDFGHJKLÖÄ'YXCVBNM;:_>"#,
                r"  ²³   {[]}\ @ €        ~                  µ   |",
            ],
            Self::French => [
                r#"²&é"'(-è_çà)=azertyuiop $qsdfghjklmù*wxcvbn,;:!<"#,
                r" 1234567890°+AZERTYUIOP £QSDFGHJKLM%µWXCVBN?./§>",
                r"  ~#{[|`\^@]}  €        ¤                       ",
            ],
        }
    }

    /// The key that gives `key`, as QEMU names it, and with which modifier. `None` if there is none.
    pub fn find(self, key: Key) -> Option<(Key, Level)> {
        let Some(c) = key.character().filter(|c| *c != NONE) else {
            return key.is_on_every_keyboard().then_some((key, Level::Plain));
        };
        let (index, level) = self.place(c)?;
        Some((Key::of(POSITIONS.chars().nth(index)?)?, level))
    }

    fn place(self, c: char) -> Option<(usize, Level)> {
        let mut levels = self.levels().into_iter().zip([Level::Plain, Level::Shift, Level::AltGr]);
        levels.find_map(|(row, level)| Some((row.chars().position(|other| other == c)?, level)))
    }

    /// The one spelling of everything that presses the same keys, which is what rules compare:
    /// on a German keyboard `/` is `shift+7`. Keypad keys and right-hand modifiers become their twins.
    pub fn canonical(self, chord: &Chord) -> Chord {
        let mut chord = Chord {
            modifiers: chord.modifiers.iter().map(|key| key.twin()).collect(),
            key: chord.key.map(Key::twin),
        };
        if let Some((index, Level::Shift)) =
            chord.key.and_then(|key| self.place(key.character().filter(|c| *c != NONE)?))
            && let Some(plain) = self.levels()[0].chars().nth(index).filter(|c| *c != NONE)
        {
            chord.modifiers.insert(Key::SHIFT);
            chord.key = Key::of(plain);
        }
        chord
    }

    /// The character that a [canonical](Self::canonical) chord enters.
    pub fn character(self, chord: &Chord) -> Option<char> {
        let plain = chord.character()?;
        let place = self.place(plain).filter(|_| chord.modifiers.contains(&Key::SHIFT));
        place.and_then(|(index, _)| self.levels()[1].chars().nth(index)).or(Some(plain))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ALL: [Layout; 4] = [Layout::Us, Layout::Uk, Layout::German, Layout::French];

    #[test]
    fn each_layout_fills_every_key_and_names_no_character_twice() {
        for layout in ALL {
            assert!(
                layout.levels().iter().all(|row| row.chars().count() == POSITIONS.chars().count()),
                "{layout}"
            );
            let all: Vec<_> = layout.levels().concat().chars().filter(|c| *c != NONE).collect();
            assert_eq!(all.iter().collect::<std::collections::BTreeSet<_>>().len(), all.len(), "{layout}");
        }
    }

    #[test]
    fn chords_that_press_the_same_keys_are_the_same_chord() {
        for (layout, spellings, expected) in [
            (Layout::Us, &["ctrl++", "ctrl+plus", "shift+ctrl+=", "Control_R+KP_Add"][..], "ctrl+shift+="),
            (Layout::Us, &["return", "KP_Enter", "NumpadEnter", "\n"], "Enter"),
            (Layout::German, &["ctrl+/", "ctrl+shift+7"], "ctrl+shift+7"),
            (Layout::French, &["alt+1", "alt+shift+&", "altgr+KP_1"], "alt+shift+&"),
        ] {
            for spelling in spellings {
                assert_eq!(layout.canonical(&spelling.parse().unwrap()).to_string(), expected, "{spelling}");
            }
        }
    }
}
