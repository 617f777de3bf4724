//! The one table of key names. Rules and actions both go through it, so they cannot disagree.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

/// A key or a character, named by its X keysym.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(u32);

/// A key's first name is the one shown. Names are matched without case, `_`, `-` and spaces.
const NAMES: &[(u32, &str)] = &[
    (0xffe3, "ctrl control control_l ctrlleft controlleft controlormeta"),
    (0xffe9, "alt alt_l altleft option"),
    (0xffe1, "shift shift_l shiftleft"),
    (0xffeb, "super super_l meta meta_l metaleft cmd command win winleft"),
    (0xffe4, "Control_R ctrlright controlright"),
    (0xffea, "Alt_R altright altgr altgraph iso_level3_shift"),
    (0xffe2, "Shift_R shiftright"),
    (0xffec, "Super_R meta_r metaright winright"),
    (0xff0d, "Enter return"),
    (0xff8d, "KP_Enter numpadenter"),
    (0xffaa, "KP_Multiply multiply numpadmultiply"),
    (0xffab, "KP_Add add numpadadd"),
    (0xffac, "KP_Separator separator numpadseparator"),
    (0xffad, "KP_Subtract subtract numpadsubtract"),
    (0xffae, "KP_Decimal decimal numpaddecimal"),
    (0xffaf, "KP_Divide divide numpaddivide"),
    (0x1008_ff11, "XF86AudioLowerVolume volumedown audiovolumedown"),
    (0x1008_ff12, "XF86AudioMute volumemute audiovolumemute"),
    (0x1008_ff13, "XF86AudioRaiseVolume volumeup audiovolumeup"),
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
const PUNCTUATION_ALIASES: [(&str, char); 3] = [("quote", '\''), ("backquote", '`'), ("equals", '=')];
const MAX_SEQUENCE_BYTES: usize = 1000;
const F1: u32 = 0xffbe;
const F13: u32 = F1 + 12;
const F24: u32 = F1 + 23;
const KP_0: u32 = 0xffb0;
const KP_9: u32 = KP_0 + 9;
/// A keypad key's keysym is this much above that of its character.
const KEYPAD_OFFSET: u32 = 0xff80;
/// Past Latin-1, a character's keysym is this plus its code point.
const UNICODE: u32 = 0x0100_0000;

impl Key {
    pub const CTRL: Self = Self(0xffe3);
    pub const ALT: Self = Self(0xffe9);
    pub const SHIFT: Self = Self(0xffe1);
    pub const SUPER: Self = Self(0xffeb);
    pub const ENTER: Self = Self(0xff0d);
    pub const ESCAPE: Self = Self(0xff1b);
    pub const BACKSPACE: Self = Self(0xff08);
    pub const TAB: Self = Self(0xff09);
    pub const SPACE: Self = Self(0x20);
    pub const ALT_GR: Self = Self(0xffea);
    pub const CAPS_LOCK: Self = Self(0xffe5);
    pub const NUM_LOCK: Self = Self(0xff7f);
    /// Never left down, so the screen driver may send releases of it freely.
    pub const SCROLL_LOCK: Self = Self(0xff14);
    const MODIFIERS: [Self; 4] = [Self::CTRL, Self::ALT, Self::SHIFT, Self::SUPER];

    pub fn keysym(self) -> u32 {
        self.0
    }

    pub fn is_modifier(self) -> bool {
        Self::MODIFIERS.contains(&self.twin())
    }

    pub fn is_lock(self) -> bool {
        matches!(self.0, 0xffe5 | 0xff7f | 0xff14)
    }

    pub fn is_printable(self) -> bool {
        self.character().is_some()
    }

    pub fn character(self) -> Option<char> {
        match self.0 {
            0..=0xff => char::from_u32(self.0),
            UNICODE..=0x0110_ffff => char::from_u32(self.0 - UNICODE),
            _ => None,
        }
    }

    /// The left-hand modifier or the main block's key that applications take it for.
    pub fn twin(self) -> Self {
        Self(match self.0 {
            0xffe2 | 0xffe4 | 0xffea | 0xffec => self.0 - 1,
            0xff8d => Self::ENTER.0,
            0xffaa..=KP_9 => self.0 - KEYPAD_OFFSET,
            other => other,
        })
    }

    /// With Num Lock off, it would move the caret or delete.
    pub fn needs_num_lock(self) -> bool {
        matches!(self.0, KP_0..=KP_9 | 0xffae)
    }

    pub(crate) fn is_on_every_keyboard(self) -> bool {
        !matches!(self.0, F13..=F24 | 0xffac | UNICODE..)
    }

    pub fn is_page_key(self) -> bool {
        matches!(self.0, 0xff55 | 0xff56)
    }

    /// Arrows, Home, End, the page keys, Backspace, Delete and Insert.
    pub fn moves_or_edits(self) -> bool {
        matches!(self.0, 0xff50..=0xff57 | 0xff08 | 0xffff | 0xff63)
    }

    /// Backspace, Delete and Insert.
    pub fn deletes_or_inserts(self) -> bool {
        matches!(self.0, 0xff08 | 0xffff | 0xff63)
    }

    /// Left, Right, Home and End.
    pub fn moves_along_a_line(self) -> bool {
        matches!(self.0, 0xff50 | 0xff51 | 0xff53 | 0xff57)
    }

    /// `None` for a control character other than a newline or a tab.
    pub fn of(c: char) -> Option<Self> {
        Some(match c {
            '\n' | '\r' => Self::ENTER,
            '\t' => Self::TAB,
            _ if c.is_control() => return None,
            ..='\u{ff}' => Self(c.into()),
            _ => Self(UNICODE + u32::from(c)),
        })
    }

    fn named(name: &str) -> Option<Self> {
        if let Ok(c) = name.parse::<char>() {
            return Self::of(c.to_lowercase().to_string().parse().unwrap_or(c));
        }
        let plain = |name: &str| name.to_lowercase().replace(['_', '-', ' '], "");
        let name = plain(name);
        let listed =
            |name: &str| NAMES.iter().find(|(_, names)| names.split(' ').any(|known| plain(known) == name));
        let after = |prefixes: &[&str]| prefixes.iter().find_map(|prefix| name.strip_prefix(prefix));
        let keypad = after(&["kp", "numpad", "num"]);
        if let Some((keysym, _)) = listed(&name) {
            return Some(Self(*keysym));
        } else if let Some(number @ 1..=24) = after(&["f"]).and_then(|number| number.parse::<u32>().ok()) {
            return Some(Self(F1 + number - 1));
        } else if let Some(digit) = keypad.and_then(|digit| digit.parse::<char>().ok()?.to_digit(10)) {
            return Some(Self(KP_0 + digit));
        } else if let Some(key) =
            keypad.and_then(listed).map(|(keysym, _)| Self(*keysym)).filter(|key| key.moves_or_edits())
        {
            return Some(key);
        }
        let rest = after(&["key", "digit"]).or(keypad.filter(|_| name != "numbersign")).unwrap_or(&name);
        let mut names = PUNCTUATION_NAMES.split(' ').zip(PUNCTUATION.chars()).chain(PUNCTUATION_ALIASES);
        Self::of(rest.parse().ok().or_else(|| names.find(|(known, _)| *known == rest).map(|(_, c)| c))?)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (NAMES.iter().find(|(keysym, _)| *keysym == self.0), self.character()) {
            (Some((_, names)), _) => f.write_str(names.split(' ').next().unwrap_or_default()),
            (None, Some(c)) => write!(f, "{c}"),
            (None, None) if self.0 <= KP_9 => write!(f, "KP_{}", self.0 - KP_0),
            (None, None) => write!(f, "F{}", self.0 - F1 + 1),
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
    /// Reads `Down Down ctrl+s` as three chords. `page down` and `ctrl + a` are one each.
    pub fn sequence(text: &str) -> Result<Vec<Self>, String> {
        if text.len() > MAX_SEQUENCE_BYTES {
            return Err(format!("a row of keys is limited to {MAX_SEQUENCE_BYTES} bytes"));
        }
        let joined = text.split('+').map(str::trim).collect::<Vec<_>>().join("+");
        let words: Vec<_> = joined.split_whitespace().collect();
        if words.len() < 2 {
            return Ok(vec![text.parse()?]);
        }
        let read = |word: &str| {
            word.parse::<Self>().or_else(|error| word.trim_end_matches(',').parse().or(Err(error)))
        };
        let (mut chords, mut rest) = (Vec::new(), words.as_slice());
        while let [word, later @ ..] = rest {
            let is_half_a_name = |next: &&&str| read(word).is_err() || read(next).is_err();
            let pair =
                later.first().filter(is_half_a_name).and_then(|next| read(&format!("{word} {next}")).ok());
            rest = &later[usize::from(pair.is_some())..];
            match pair.map_or_else(|| read(word), Ok) {
                Ok(chord) if chord.key.is_some() || (rest.is_empty() && chords.is_empty()) => {
                    chords.push(chord)
                }
                Ok(_) => return Err(format!("{text:?} has a modifier by itself; join it to its key with +")),
                Err(error) => return text.parse().map(|whole| vec![whole]).or(Err(error)),
            }
        }
        Ok(chords)
    }

    /// The character that it enters into a field.
    pub fn character(&self) -> Option<char> {
        self.key.filter(|_| self.is_character())?.twin().character()
    }

    /// Whether it enters a character into a field.
    pub fn is_character(&self) -> bool {
        self.key.is_some_and(|key| key.is_printable() || key.twin().is_printable())
            && !self.has_command_modifier()
    }

    /// Whether Ctrl, Alt or Super is part of it.
    pub fn has_command_modifier(&self) -> bool {
        self.modifiers.iter().any(|modifier| modifier.twin() != Key::SHIFT)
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
            let key =
                Key::named(name).ok_or_else(|| format!("{name:?} in {text:?} is not a known key name"))?;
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
        let sides = |twin| self.modifiers.iter().copied().filter(move |key| key.twin() == twin);
        let keys = Key::MODIFIERS.into_iter().flat_map(sides).chain(self.key);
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
            (&["return", "Enter", "\n"][..], "Enter"),
            (&["ESC", "Escape"], "Escape"),
            (&["CTRL+A", "a+Control_L", " control + KeyA "], "ctrl+a"),
            (&["ctrl++", "ctrl+plus"], "ctrl++"),
            (&["KP_7", "Numpad7", "num7"], "KP_7"),
            (&["ctrlright+add", "Control_R+NumpadAdd"], "Control_R+KP_Add"),
            (&["alt+É", "alt+é"], "alt+é"),
            (&["f24"], "F24"),
            (&["Page_Down", "pgdn", "page down"], "PageDown"),
            (&[" ", "space"], "Space"),
            (&["#", "numbersign"], "#"),
            (&["meta+F12", "WIN+f12"], "super+F12"),
        ] {
            spellings.iter().for_each(|spelling| assert_eq!(shown(spelling), expected, "{spelling:?}"));
        }
    }

    #[test]
    fn keys_with_spaces_between_them_are_pressed_in_turn() {
        let row = |text| {
            Chord::sequence(text).map(|row| row.iter().map(Chord::to_string).collect::<Vec<_>>().join(" "))
        };
        for (text, expected) in [
            ("Down Down Return", "Down Down Enter"),
            ("Down, Down, ctrl + s", "Down Down ctrl+s"),
            ("page down", "PageDown"),
            ("ctrl+page down page down Down", "ctrl+PageDown PageDown Down"),
            ("print screen", "Print"),
            ("num pad enter", "KP_Enter"),
            ("ctrl + a", "ctrl+a"),
            ("u p", "u p"),
            (" ", "Space"),
        ] {
            assert_eq!(row(text).as_deref(), Ok(expected));
        }
        assert!(row("Down bogus Enter").unwrap_err().contains("\"bogus\""));
        assert!(row("ctrl a").unwrap_err().contains("join it"));
    }

    #[test]
    fn unknown_names_are_errors() {
        for text in ["bogus", "", "ctrl+", "F0", "F25", "a+b", "\u{8}"] {
            assert!(text.parse::<Chord>().is_err(), "{text:?}");
        }
    }

    #[test]
    fn no_character_is_taken_for_a_function_key() {
        for c in ['\u{ff0d}', '\u{ff08}', '\u{ffe3}', '😀'] {
            let key = Key::of(c).unwrap();
            assert!(key.character() == Some(c) && key.twin() == key && !key.is_on_every_keyboard());
        }
        assert_eq!(PUNCTUATION_NAMES.split(' ').count(), PUNCTUATION.len());
    }
}
