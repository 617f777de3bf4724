use deskgate_gate::profile::{Planned, Procedure};
use serde_json::{Value, json};

const RECEIVE: &str = include_str!("../../../../golden-images/goods-receipt/procedures/receive.toml");
const BILL: &str = include_str!("../../../../golden-images/gnucash/procedures/bill.toml");

fn plan(source: &str, values: Value) -> Result<Vec<Planned>, String> {
    Procedure::parse(source.as_bytes()).unwrap().plan(&serde_json::from_value(values).unwrap())
}

fn receipt(reference: &str, products: &[&str]) -> Result<Vec<Planned>, String> {
    let lines: Vec<_> = products.iter().map(|product| json!({"product": product, "quantity": 5})).collect();
    plan(RECEIVE, json!({"shipment": "IN-1", "reference": reference, "lines": lines}))
}

#[test]
fn each_mistake_comes_with_its_line() {
    let source = r#"steps = [
        { key = "Enter" },
        { set = { name = "Number", value = "${numbr}" } },
        { set = { name = "Quantity", value = "${quantity}" } },
        { click = { role = "button", name = "OK", value = "x" } },
        { type_secret = "password" },
    ]
    values = { number = "" }
    line_values = { quantity = "" }"#;
    let mistakes = Procedure::parse(source.as_bytes()).unwrap_err();
    let expected = [
        "whatever is in front",
        "has `numbr`",
        "`for_each_line`",
        "need a `value`",
        "no secret",
        "no step uses ${number}",
    ];
    assert_eq!(Vec::from_iter(mistakes.iter().map(|mistake| mistake.line)), [2, 3, 4, 5, 6, 8]);
    for (mistake, words) in mistakes.iter().zip(expected) {
        assert!(mistake.message.contains(words), "{mistake}");
    }
}

#[test]
fn a_file_from_notepad_is_the_same_procedure() {
    let saved = format!("\u{feff}{}", BILL.replace('\n', "\r\n"));
    let [clean, saved] =
        [BILL, &saved].map(|source| Procedure::parse(source.as_bytes()).unwrap().info("bill"));
    assert_eq!(clean, saved);
}

#[test]
fn a_value_is_neither_a_key_nor_a_pattern_nor_a_variable() {
    for key in ["\t", "\n", "\r", "\u{1b}", "\u{2028}"] {
        assert!(
            receipt(&format!("a{key}b"), &["Nut"]).unwrap_err().contains("`reference`: a value cannot hold")
        );
    }
    let source =
        "values = { a = '', b = '' }\nsteps = [{ set = { name = '${a}*', value = '${a}${b}${$}{b}' } }]";
    let steps = plan(source, json!({"a": "*${b}", "b": 7})).unwrap();
    let aim = steps[0].instruction.aim().unwrap();
    assert_eq!((&*aim.target.name.0[0], aim.value.as_deref()), ("[*]${b}*", Some("*${b}7${b}")));
}

#[test]
fn values_that_are_wrong_are_refused_before_the_first_step() {
    assert_eq!(receipt("", &["Nut", "Bolt", "nut"]).unwrap_err(), "lines 1 and 3 both name the row \"nut\"");
    assert!(receipt("", &[]).unwrap_err().contains("1 to 1000"));
    assert_eq!(plan(RECEIVE, json!({"shipment": "IN-1"})).unwrap_err(), "the value `reference` is missing");
    assert!(
        plan(RECEIVE, json!({"shipmnt": "IN-1"})).unwrap_err().starts_with("there is no value `shipmnt`")
    );
    assert!(plan(RECEIVE, json!({"quantity": 1.5})).unwrap_err().contains("in quotes"));
}

#[test]
fn a_loop_repeats_for_each_line_and_every_step_looks_only_in_front() {
    let steps = receipt("DN-1", &["Nut", "Bolt"]).unwrap();
    assert_eq!(Vec::from_iter(steps.iter().filter_map(|step| step.document_line)), [1, 2]);
    assert!(steps.iter().all(|step| step.instruction.aim().unwrap().target.window == "*".into()));
}

#[test]
fn optional_steps_follow_a_look_that_presses_nothing() {
    let source = "steps = [{ optional = [{ click = { name = 'Later' } }, { click = { name = 'OK' } }] }, { click = { name = 'Post' } }]";
    let steps = plan(source, json!({})).unwrap();
    let outline = steps.iter().map(|step| (step.instruction.is_input(), step.guards));
    assert_eq!(Vec::from_iter(outline), [(false, Some(2)), (true, None), (true, None), (true, None)]);
}
