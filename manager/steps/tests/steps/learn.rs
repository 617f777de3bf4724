use deskgate_api::Event;
use deskgate_helper_protocol::MASK;
use deskgate_steps::learn::{Examples, Lesson};
use serde_json::{Value, json};

/// The events of a session, built an action at a time.
#[derive(Default)]
struct Session {
    events: Vec<Event>,
    focus: Value,
}

impl Session {
    fn record(mut self, mut event: Value) -> Self {
        (event["seq"], event["time"]) = (self.events.len().into(), "2026-01-01T00:00:00Z".into());
        self.events.push(serde_json::from_value(event).unwrap());
        self
    }

    /// Moves the focus, as the last input would have. Each name has a place of its own.
    fn at(self, window: &str, role: &str, name: &str) -> Self {
        let x = i32::from(name.bytes().next().unwrap_or(0)) * 10;
        let bounds = json!({"x": x, "y": 0, "width": 8, "height": 8});
        Self { focus: json!({"window": window, "role": role, "name": name, "bounds": bounds}), ..self }
    }

    fn with(mut self, key: &str, value: Value) -> Self {
        self.focus[key] = value;
        self
    }

    fn act(self, action: Value) -> Self {
        let focus = if action["type"] == "click" { Value::Null } else { self.focus.clone() };
        self.record(json!({"kind": "action", "actor": "anna", "action": action, "focus": focus}))
    }

    fn clicks(self, count: u8) -> Self {
        let mut target = self.focus.clone();
        target["point"] = json!({"x": 1, "y": 1});
        self.act(json!({"type": "click", "x": 1, "y": 1, "count": count}))
            .record(json!({"kind": "verdict", "verdict": "allow", "rule": "", "target": target}))
    }

    fn key(self, keys: &str) -> Self {
        self.act(json!({"type": "key", "keys": keys}))
    }

    fn text(self, text: &str) -> Self {
        self.act(json!({"type": "type", "text": text}))
    }

    fn fill(self, field: &str, text: &str) -> Self {
        self.at("Order", "text", field).clicks(1).text(text)
    }

    fn press(self, button: &str) -> Self {
        self.at("Order", "button", button).clicks(1)
    }

    /// The steps of the file, without their punctuation. Without examples, the suggested ones are used.
    fn learn(&self, values: &[&str], line_values: &[&str]) -> Result<Vec<String>, String> {
        let pairs = |given: &[&str]| {
            given
                .iter()
                .filter_map(|pair| pair.split_once('='))
                .map(|(name, text)| (name.into(), text.into()))
                .collect()
        };
        let lesson = Lesson::of(&self.events)?;
        let examples = match values.len() + line_values.len() {
            0 => Examples::suggested_by(&lesson.steps),
            _ => Examples { values: pairs(values), line_values: pairs(line_values) },
        };
        let file = lesson.write(&examples)?.0.replace(", window = \"Order\"", "");
        let plain = |line: &str| {
            let is_word = |word: &&str| !["{", "}", "},", "=", "role", "name", "value"].contains(word);
            line.split_whitespace().filter(is_word).collect::<Vec<_>>().join(" ").replace(['"', ','], "")
        };
        Ok(file.lines().filter(|line| line.starts_with(' ')).map(plain).collect())
    }
}

fn session() -> Session {
    Session::default()
}

#[test]
fn all_that_went_into_a_field_becomes_one_step() {
    let typed = session().fill("Customer", "Acn").key("BackSpace").text("m").text("e").key("Tab");
    let steps =
        typed.at("Order", "text", "Note").text("for Acme").press("Save").learn(&["customer=Acme"], &[]);
    let expected =
        ["set text Customer ${customer} leave true", "set text Note for ${customer}", "click button Save"];
    assert_eq!(steps.unwrap(), expected);
}

#[test]
fn input_that_was_denied_is_not_learned() {
    let denied = session().press("Delete").record(json!({"kind": "action_result", "status": "denied"}));
    assert_eq!(denied.press("Save").learn(&[], &[]).unwrap(), ["click button Save"]);
}

#[test]
fn each_key_that_may_open_a_window_is_followed_by_a_look() {
    let keys = session().at("Order", "button", "Save").key("Tab").key("Down").key("F2").key("Enter");
    let look = "wait_for window Order";
    assert_eq!(keys.learn(&[], &[]).unwrap(), [look, "key Tab Down", look, "key F2", look, "key Enter"]);
}

#[test]
fn a_change_to_a_part_of_a_text_is_refused() {
    let filled = || session().at("Order", "text", "Date").with("has_text", true.into()).clicks(1);
    for partly in
        [filled().key("BackSpace").text("9"), session().fill("Date", "19").key("Left").key("BackSpace")]
    {
        assert!(partly.learn(&[], &[]).unwrap_err().contains("a part of a field's text"));
    }
    assert_eq!(filled().key("ctrl+a").text("9").learn(&[], &[]).unwrap(), ["set text Date ${date}"]);
}

#[test]
fn the_same_text_in_two_fields_makes_two_values() {
    let both = session().fill("Quantity", "10").fill("Price", "10");
    assert_eq!(both.learn(&[], &[]).unwrap(), ["set text Quantity ${quantity}", "set text Price ${price}"]);
    assert!(both.learn(&["quantity=10"], &[]).unwrap_err().ends_with("as price=10 and quantity=10"));
}

#[test]
fn the_login_is_left_out_and_a_later_password_is_refused() {
    let password = |session: Session| {
        session.at("Login", "password", "Password").text(MASK).key("BackSpace").text(MASK).key("Enter")
    };
    let task = password(session().fill("User", "anna")).press("Save");
    assert_eq!(task.learn(&[], &[]).unwrap(), ["click button Save"]);
    assert!(password(task).learn(&[], &[]).unwrap_err().contains("a password was typed after the login"));
}

#[test]
fn repeated_lines_become_a_loop_whose_rows_go_by_a_cell_that_stays() {
    let line = |session: Session, product: &str, old: &str, new: &str| {
        let cell = session
            .at("Order", "cell", old)
            .with("column", "Quantity".into())
            .with("row", json!([old, product]));
        cell.clicks(2).text(new).key("Enter")
    };
    let lines = line(line(session(), "Nut", "5", "7"), "Bolt", "7", "8").press("Save");
    let looped = |row: &str| {
        [
            "for_each_line [",
            &format!("set cell Quantity row ${{{row}}} ${{quantity}}"),
            "]",
            "click button Save",
        ]
        .map(String::from)
    };
    assert_eq!(
        lines.learn(&[], &["product=Nut", "quantity=7", "product=Bolt", "quantity=8"]).unwrap(),
        looped("product")
    );
    assert_eq!(lines.learn(&[], &[]).unwrap(), looped("quantity_row"));
}

#[test]
fn one_line_that_shows_no_way_to_the_next_makes_no_loop() {
    let one = session().fill("Item", "Nut").press("Save");
    assert!(one.learn(&[], &["item=Nut"]).unwrap_err().ends_with("show the task with two lines"));
}
