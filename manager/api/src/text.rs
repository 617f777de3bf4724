//! Showing untrusted text to a person.

use std::fmt::Write;

use icu_properties::props::{DefaultIgnorableCodePoint, GeneralCategory};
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
    use super::visible;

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
