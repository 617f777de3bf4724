//! The one table of key names. Rules and actions both go through it, so they cannot disagree.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

/// A physical key of a US keyboard, named by the X keysym that it gives without Shift.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(u32);

/// A key's first name is the one shown. Names are matched without case, `_`, `-` and spaces.
const NAMES: &[(u32, &str)] = &[
    (0xffe3, "ctrl control control_l ctrlleft controlleft control_r ctrlright controlright controlormeta"),
    (0xffe9, "alt alt_l altleft option alt_r altright"),
    (0xffe1, "shift shift_l shiftleft shift_r shiftright"),
    (0xffeb, "super super_l super_r meta meta_l metaleft metaright cmd command win winleft winright"),
    (0xff0d, "Enter return kp_enter numpadenter"),
    (0xff1b, "Escape esc"),
    (0xff09, "Tab"),
    (0x0020, "Space"),
    (0xff08, "Backspace"),
    (0xffff, "Delete del"),
    (0xff63, "Insert ins"),
    (0xff50, "Home"),
    (0xff57, "End"),
    (0xff55, "PageUp prior pgup"),
    (0xff56, "PageDown next pgdn"),
    (0xff51, "Left arrowleft"),
    (0xff52, "Up arrowup"),
    (0xff53, "Right arrowright"),
    (0xff54, "Down arrowdown"),
    (0xffe5, "CapsLock"),
    (0xff7f, "NumLock"),
    (0xff14, "ScrollLock"),
    (0xff61, "Print printscreen prtsc prtscr prntscrn"),
    (0xff13, "Pause"),
    (0xff67, "Menu apps contextmenu"),
];

const PUNCTUATION: &str = r##"!"#$%&'()*+,-./:;<=>?@[\]^_`{|}~"##;
const PUNCTUATION_NAMES: &str = "exclam quotedbl numbersign dollar percent ampersand apostrophe parenleft \
    parenright asterisk plus comma minus period slash colon semicolon less equal greater question at \
    bracketleft backslash bracketright asciicircum underscore grave braceleft bar braceright asciitilde";
const PUNCTUATION_ALIASES: &[(&str, char)] = &[
    ("quote", '\''),
    ("backquote", '`'),
    ("equals", '='),
    ("multiply", '*'),
    ("add", '+'),
    ("separator", ','),
    ("subtract", '-'),
    ("decimal", '.'),
    ("divide", '/'),
];
const SHIFTED: &str = r#"~!@#$%^&*()_+{}|:"<>?"#;
const UNSHIFTED: &str = r"`1234567890-=[]\;',./";
const F1: u32 = 0xffbe;

impl Key {
    pub const CTRL: Self = Self(0xffe3);
    pub const ALT: Self = Self(0xffe9);
    pub const SHIFT: Self = Self(0xffe1);
    pub const SUPER: Self = Self(0xffeb);
    pub const ENTER: Self = Self(0xff0d);
    pub const ESCAPE: Self = Self(0xff1b);
    pub const TAB: Self = Self(0xff09);
    pub const SPACE: Self = Self(0x20);
    pub const CAPS_LOCK: Self = Self(0xffe5);
    /// Never left down, so the screen driver may send releases of it freely.
    pub const SCROLL_LOCK: Self = Self(0xff14);
    const MODIFIERS: [Self; 4] = [Self::CTRL, Self::ALT, Self::SHIFT, Self::SUPER];

    pub fn keysym(self) -> u32 {
        self.0
    }

    pub fn is_modifier(self) -> bool {
        Self::MODIFIERS.contains(&self)
    }

    pub fn is_lock(self) -> bool {
        matches!(self.0, 0xffe5 | 0xff7f | 0xff14)
    }

    pub fn is_printable(self) -> bool {
        self.0 < 0x7f
    }

    pub fn is_letter(self) -> bool {
        (0x61..=0x7a).contains(&self.0)
    }

    /// Arrows, Home, End, the page keys, Backspace, Delete and Insert.
    pub fn moves_or_edits(self) -> bool {
        matches!(self.0, 0xff50..=0xff57 | 0xff08 | 0xffff | 0xff63)
    }

    /// The key that types `c`, and whether it needs Shift.
    pub fn typing(c: char) -> Option<(Self, bool)> {
        Some(match c {
            '\n' | '\r' => (Self::ENTER, false),
            '\t' => (Self::TAB, false),
            ' '..='~' => match SHIFTED.find(c) {
                Some(index) => (Self(UNSHIFTED.as_bytes()[index].into()), true),
                None => (Self(c.to_ascii_lowercase().into()), c.is_ascii_uppercase()),
            },
            _ => return None,
        })
    }

    fn named(name: &str) -> Option<(Self, bool)> {
        if let Ok(c) = name.parse::<char>() {
            return Self::typing(c.to_ascii_lowercase());
        }
        let plain = |name: &str| name.to_lowercase().replace(['_', '-', ' '], "");
        let name = plain(name);
        if let Some((keysym, _)) =
            NAMES.iter().find(|(_, names)| names.split(' ').any(|known| plain(known) == name))
        {
            return Some((Self(*keysym), false));
        }
        if let Some(number @ 1..=12) = name.strip_prefix('f').and_then(|number| number.parse::<u32>().ok()) {
            return Some((Self(F1 + number - 1), false));
        }
        // Keypad keys go to the main block, so that Num Lock cannot change what they do.
        let prefixes = ["kp", "numpad", "num", "key", "digit"];
        let rest = prefixes
            .iter()
            .find_map(|prefix| name.strip_prefix(prefix))
            .filter(|_| name != "numbersign")
            .unwrap_or(&name);
        let mut names =
            PUNCTUATION_NAMES.split(' ').zip(PUNCTUATION.chars()).chain(PUNCTUATION_ALIASES.iter().copied());
        Self::typing(rest.parse().ok().or_else(|| names.find(|(known, _)| *known == rest).map(|(_, c)| c))?)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match NAMES.iter().find(|(keysym, _)| *keysym == self.0) {
            Some((_, names)) => f.write_str(names.split(' ').next().unwrap_or_default()),
            None if self.0 >= F1 => write!(f, "F{}", self.0 - F1 + 1),
            None => write!(f, "{}", char::from(self.0 as u8)),
        }
    }
}

/// Modifiers, and at most one other key.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Chord {
    pub modifiers: BTreeSet<Key>,
    pub key: Option<Key>,
}

impl Chord {
    /// Whether Ctrl, Alt or Super is part of it.
    pub fn has_command_modifier(&self) -> bool {
        self.modifiers.iter().any(|modifier| *modifier != Key::SHIFT)
    }
}

impl FromStr for Chord {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.len() > 100 {
            return Err("a key chord is limited to 100 bytes".into());
        }
        // The last `+` of `ctrl++` is a key.
        let spelled = match text.trim_end().strip_suffix('+') {
            Some(rest) if rest.trim().is_empty() || rest.trim_end().ends_with('+') => format!("{rest}plus"),
            _ => text.to_owned(),
        };
        let mut chord = Self::default();
        for name in spelled.split('+').map(|name| if name.chars().count() == 1 { name } else { name.trim() })
        {
            let (key, shifted) =
                Key::named(name).ok_or_else(|| format!("{name:?} in {text:?} is not a known key name"))?;
            chord.modifiers.extend(shifted.then_some(Key::SHIFT));
            if key.is_modifier() {
                chord.modifiers.insert(key);
            } else if chord.key.replace(key).is_some() {
                return Err(format!("{text:?} has two keys that are not modifiers; send them one by one"));
            }
        }
        Ok(chord)
    }
}

impl fmt::Display for Chord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let keys = Key::MODIFIERS.into_iter().filter(|key| self.modifiers.contains(key)).chain(self.key);
        f.write_str(&keys.map(|key| key.to_string()).collect::<Vec<_>>().join("+"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(text: &str) -> String {
        text.parse::<Chord>().unwrap().to_string()
    }

    #[test]
    fn every_spelling_of_a_chord_is_the_same_chord() {
        for (spellings, expected) in [
            (&["return", "Enter", "KP_Enter", "NumpadEnter", "\n"][..], "Enter"),
            (&["ESC", "Escape"], "Escape"),
            (&["CTRL+A", "a+Control_R", " control + KeyA "], "ctrl+a"),
            (&["ctrl++", "ctrl+plus", "shift+ctrl+=", "ctrl+KP_Add"], "ctrl+shift+="),
            (&["Page_Down", "pgdn", "page down"], "PageDown"),
            (&[" ", "space"], "Space"),
            (&["#", "numbersign"], "shift+3"),
            (&["meta+F12", "WIN+f12"], "super+F12"),
        ] {
            spellings.iter().for_each(|spelling| assert_eq!(shown(spelling), expected, "{spelling:?}"));
        }
    }

    #[test]
    fn unknown_names_are_errors() {
        for text in ["bogus", "", "ctrl+", "F0", "é", "a+b", "\u{ff0d}"] {
            assert!(text.parse::<Chord>().is_err(), "{text:?}");
        }
    }

    #[test]
    fn each_printable_character_has_its_own_stroke() {
        let strokes: BTreeSet<_> = (' '..='~').map(|c| Key::typing(c).unwrap()).collect();
        assert_eq!(strokes.len(), 95);
        assert_eq!(PUNCTUATION_NAMES.split(' ').count(), PUNCTUATION.len());
    }
}
