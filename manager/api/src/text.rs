//! Showing untrusted text to a person.

use std::fmt::Write;

use icu_properties::props::{BidiClass, DefaultIgnorableCodePoint, GeneralCategory};
use icu_properties::{CodePointMapData, CodePointSetData};

/// Spells out characters that are invisible, change the text's direction or drive a terminal,
/// as `<U+202E>`. Applying it twice changes nothing more.
pub fn visible(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if is_hidden(c) {
            let _ = write!(shown, "<U+{:04X}>", u32::from(c));
        } else {
            shown.push(c);
        }
    }
    shown
}

/// Drops the marks that applications put around an amount, unless the text has anything that they could reorder.
pub fn drop_idle_marks(text: &mut String) {
    let is_mark = |c| matches!(c, '\u{2066}' | '\u{2068}' | '\u{2069}' | '\u{200e}');
    let runs_backwards = |c| {
        let class = CodePointMapData::<BidiClass>::new().get(c);
        [BidiClass::RightToLeft, BidiClass::ArabicLetter, BidiClass::ArabicNumber].contains(&class)
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2067}')
    };
    if text.contains(is_mark) && !text.contains(runs_backwards) {
        text.retain(|c| !is_mark(c));
    }
}

fn is_hidden(c: char) -> bool {
    const BRAILLE_BLANK: char = '\u{2800}';
    c.is_control()
        || (c.is_whitespace() && c != ' ')
        || c == BRAILLE_BLANK
        || CodePointMapData::<GeneralCategory>::new().get(c) == GeneralCategory::Format
        || CodePointSetData::new::<DefaultIgnorableCodePoint>().contains(c)
}

#[cfg(test)]
mod tests {
    use super::{drop_idle_marks, visible};

    #[test]
    fn marks_around_an_amount_go_unless_they_could_reorder_it() {
        for (text, shown) in [
            ("\u{2066}$4,100.00\u{2069}", "$4,100.00"),
            ("\u{2066}1\u{202e}23\u{2069}", "<U+2066>1<U+202E>23<U+2069>"),
            ("\u{2067}1 2\u{2069}", "<U+2067>1 2<U+2069>"),
            ("ש \u{2066}1 2\u{2069}", "ש <U+2066>1 2<U+2069>"),
        ] {
            let mut text = text.to_owned();
            drop_idle_marks(&mut text);
            assert_eq!(visible(&text), shown);
        }
    }

    #[test]
    fn hidden_characters_are_spelled_out() {
        assert_eq!(
            visible("9\u{202e}6\u{200b}\u{3164}\x1b[2J\n"),
            "9<U+202E>6<U+200B><U+3164><U+001B>[2J<U+000A>"
        );
    }

    #[test]
    fn ordinary_text_in_any_script_is_kept() {
        let text = "Müller & 株式会社 שלום €96";
        assert_eq!(visible(text), text);
    }
}
