use deskgate_api::Verdict::Hold;
use deskgate_api::{Event, EventKind};
use deskgate_gate::screen::ScreenGate;
use deskgate_gate::suggest::suggest;

use crate::parse;
use crate::screen::{click, run, target};

#[test]
fn a_draft_keeps_the_rules_of_its_profile_even_if_the_session_met_none() {
    let source = "image = 'x'\n[screen]\ndefault = 'allow'\n[[screen.rules]]\nname = 'post'\nverdict = 'hold'\n\
                  control = { role = 'tab', name = 'Post' }\nreviewers = { count = 2 }";
    let kind = EventKind::SessionStarted {
        profile: "p".into(),
        task: String::new(),
        key: None,
        started_by: "bot".into(),
        image: "x".into(),
        image_digest: String::new(),
        accelerator: String::new(),
        profile_source: source.into(),
        labels: Default::default(),
        ledger: None,
        keyboard: None,
    };
    let draft = parse(&suggest(&[Event { seq: 0, time: Default::default(), kind }]).unwrap()).screen;
    assert!(draft.as_ref().unwrap().rules[0].get_ref().reviewers.is_some());
    for control in [target("tab", "Post"), target("button", "OK")] {
        assert_eq!(run(&mut ScreenGate::new(draft.clone()), click(), Some(&control)).0, Hold);
    }
}
