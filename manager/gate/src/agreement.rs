//! Whether two texts are the same value, where one was read from the pixels or typed, and so is spelled loosely.

/// Without spaces and signs, and with the characters that OCR confuses made alike.
fn skeleton(text: &str) -> String {
    let fold = |c: char| match c {
        'o' => Some('0'),
        'i' | 'l' | '|' => Some('1'),
        ',' => Some('.'),
        _ => Some(c).filter(|c| c.is_alphanumeric() || ['.', '-'].contains(c)),
    };
    text.to_lowercase().chars().filter_map(fold).collect::<String>().trim_matches('.').to_owned()
}

fn digits(text: &str) -> String {
    text.chars().filter(char::is_ascii_digit).collect()
}

/// An icon in front of a whole name may be read as a short word with half a bracket, such as `[4,`.
/// In front of a number, that may be its digits.
fn without_icon<'a>(read: &'a str, value: &str) -> &'a str {
    let is_icon = |word: &str| word.chars().count() <= 3 && word.matches(['[', ']']).count() == 1;
    let is_name = value.starts_with(char::is_alphabetic);
    match read.split_once(' ') {
        Some((word, rest)) if is_name && is_icon(word) && skeleton(rest).starts_with(&skeleton(value)) => {
            rest
        }
        _ => read,
    }
}

/// The picture shows the value.
pub fn shows(read: &str, value: &str) -> bool {
    is_reading_of(read, value) || is_reading_of(without_icon(read, value), value)
}

/// An icon may add a letter or two, and a narrow field may cut off text, but not a number.
fn is_reading_of(read: &str, value: &str) -> bool {
    let is_number = !value.contains(char::is_alphabetic);
    let (seen, whole) = (skeleton(read), skeleton(value));
    match seen.split_once(&whole) {
        Some((before, after)) => before.len() + after.len() <= 2 && digits(read).len() <= digits(value).len(),
        None => !is_number && seen.len() >= 6 && whole.contains(&seen),
    }
}

/// The picture shows something else, beyond what a misreading would explain.
pub fn contradicts(read: &str, value: &str) -> bool {
    let (seen, whole) = (skeleton(read), skeleton(value));
    let in_common = seen.chars().filter(|c| whole.contains(*c)).count();
    let is_other_number = !digits(read).is_empty() && !digits(&whole).contains(&digits(read));
    let is_shorter_number = !value.contains(char::is_alphabetic) && digits(&seen).len() < digits(value).len();
    !shows(read, value)
        && seen.len() > 1
        && (is_other_number || is_shorter_number || in_common * 2 < seen.chars().count())
}

/// Applications complete and reformat what is typed: `4.5` becomes `4.50`, and `1200` becomes `1,200.00`.
pub fn holds_typed(value: &str, typed: &str) -> bool {
    let plain = |text: &str| skeleton(text).replace(['.', '-'], "");
    plain(value).contains(&plain(typed))
}

pub fn is_as_typed(value: &str, typed: &str) -> bool {
    skeleton(value) == skeleton(typed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_misreading_is_told_from_another_value() {
        for (read, value) in
            [("1OO u", "100 u"), ("Hex bolt M8...", "Hex bolt M8x40"), ("Cash v", "Cash"), ("", "")]
        {
            assert!(shows(read, value) && !contradicts(read, value), "{read} for {value}");
        }
        for (read, value) in [("96", "100"), ("960", "96"), ("96", "960"), ("Toner", "Bulbs"), ("96 u", "")] {
            assert!(!shows(read, value) && contradicts(read, value), "{read} for {value}");
        }
        assert!(!shows("45.0", "4.50") && !shows("Pager", "Paper") && !contradicts("Pager", "Paper"));
    }

    #[test]
    fn an_icon_in_front_of_a_name_is_no_part_of_it() {
        let (read, value) = ("[4, Demo Machine Works x", "Demo Machine Works");
        assert!(shows(read, value) && !contradicts(read, value));
        for (read, value) in [("[4, 100 u", "100 u"), ("4 Bolts", "Bolts"), ("[4, Toner", "Bulbs")] {
            assert!(!shows(read, value) && contradicts(read, value), "{read} for {value}");
        }
        for (read, value) in
            [("[7] Bolts", "Bolts"), ("<5 Bolts", "Bolts"), ("[4, Warehouse", "Old Warehouse")]
        {
            assert!(!shows(read, value), "{read} for {value}");
        }
    }
}
