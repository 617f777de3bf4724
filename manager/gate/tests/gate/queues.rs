//! A queue's hours, and the routes to its reviewers.

use deskgate_api::{FieldChange, Source};
use deskgate_gate::profile::Profile;

use crate::parse;

#[test]
fn hours_follow_their_time_zone_and_may_pass_midnight() {
    let hours = "hours = ['Mon-Thu 07:00-19:00', 'friday 22:00 – 2:00']";
    let queue = parse(&format!("image = 'a'\n[queue]\ntime_zone = 'Europe/Berlin'\n{hours}")).queue;
    // The second of March is a Monday, and summer time begins on the 29th.
    for (time, is_open) in [
        ("02T05:59", false),
        ("02T06:00", true),
        ("02T18:00", false),
        ("06T12:00", false),
        ("07T00:30", true),
        ("08T00:30", false),
        ("30T05:00", true),
    ] {
        assert_eq!(queue.is_open(format!("2026-03-{time}Z").parse().unwrap()), is_open, "{time}");
    }
    assert!(parse("image = 'a'").queue.is_open(deskgate_api::Timestamp::now()));
}

#[test]
fn the_first_route_that_matches_decides_and_a_missing_field_matches() {
    let source = "image = 'a'\ngroups = { finance = 'Fay', steel = ['sam'], rest = 'ray' }\nroutes = [
        { field = 'Total', above = 5000, group = 'finance' },
        { field = 'Supplier', is = 'Nordic*', group = 'steel', escalate_seconds = 60, escalate_to = 'finance' },
        { group = 'rest' },\n]";
    let route = |values: &[(&str, &str)]| {
        let field = |(label, value): &(&str, &str)| {
            FieldChange::new(label, None, Some((*value).into()), Source::Guest)
        };
        parse(source).route(&Vec::from_iter(values.iter().map(field))).unwrap()
    };
    assert_eq!(route(&[("Total", "5,000.01"), ("Supplier", "Nordic Fasteners")]).group.name, "finance");
    assert_eq!(route(&[("Supplier", "Paper Mill")]).group.name, "finance");
    assert_eq!(route(&[("Total", "12"), ("Supplier", "Paper Mill")]).group.name, "rest");
    let steel = route(&[("Total", "12"), ("Supplier", "Nordic Fasteners")]);
    assert_eq!(
        [steel.admits("sam", false), steel.admits("fay", false), steel.admits("fay", true)],
        [true, false, true]
    );
    let mistakes =
        Profile::parse(source.replace("group = 'rest'", "group = 'others'").as_bytes()).unwrap_err();
    assert!(format!("{mistakes:?}").contains("[groups] has no"));
}
