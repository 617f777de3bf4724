//! Which jobs are set apart.

use deskgate_api::*;
use deskgate_queue::review::{self, Usual};

fn changing(label: &str, before: &str, after: &str) -> Approval {
    let fields = vec![FieldChange::new(label, Some(before.into()), Some(after.into()), Source::Guest)];
    Approval::preparing(
        "a".into(),
        "s".into(),
        Evidence { fields, ..Evidence::default() },
        Default::default(),
    )
}

#[test]
fn mismatches_warnings_and_unusual_values_have_to_be_opened() {
    let peers: Vec<_> =
        (90..110).map(|amount| review::of(&changing("Amount", "", &amount.to_string()))).collect();
    let concerns = |approval: &Approval| {
        let mut review = review::of(approval);
        Usual::of(peers.iter().chain([&review])).compare(&mut review);
        review.concerns.join("; ")
    };
    let mut usual = changing("Amount", "100", "96");
    assert_eq!(concerns(&usual), "");
    assert_eq!(concerns(&changing("Amount", "", "€ 9,600.00")), "Amount is unusually large; 100 is usual");
    assert_eq!(concerns(&changing("Amount", "100", "-96")), "Amount is far from what it was");
    assert_eq!(concerns(&changing("IBAN", "DE1", "LT2")), "Few documents change IBAN");
    for (before, after) in
        [("1", "100"), ("0.50", "50"), ("12 kg", "-12 kg"), ("$96.00", "-$96.00"), ("EUR 9", "EUR 96")]
    {
        assert_eq!(concerns(&changing("Amount", before, after)), "Amount is far from what it was", "{after}");
    }
    assert_eq!(concerns(&changing("Amount", "", "9,600.00 EUR")), "Amount is unusually large; 100 is usual");
    let mut with_other_row = usual.clone();
    let limit = FieldChange::new("credit", Some("5".into()), Some("500".into()), Source::Database);
    with_other_row.evidence.fields.push(FieldChange { section: "vendors".into(), unlabelled: true, ..limit });
    assert_eq!(
        concerns(&with_other_row),
        "credit is far from what it was; Few documents change credit in vendors"
    );
    usual.evidence.warnings.push("A tab was not read".into());
    usual.evidence.fields[0].check =
        serde_json::from_value(serde_json::json!({"expected": "69", "matches": false})).ok();
    assert_eq!(concerns(&usual), "Amount is 96, and 69 is expected; A tab was not read");
}
