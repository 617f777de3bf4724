use deskgate_gate::profile::{Anchor, Profile};

use crate::{DEMO_PROFILE, parse};

fn mistakes(source: &str) -> Vec<String> {
    Profile::parse(source.as_bytes()).unwrap_err().iter().map(ToString::to_string).collect()
}

#[test]
fn an_unknown_key_or_value_is_refused_with_its_line() {
    let rule = "image = 'x'\n[screen]\ndefault = 'allow'\n[[screen.rules]]\nname = 'r'\nverdict = 'hold'\n";
    for (line, expected) in [
        ("controll = { name = 'Post' }", "unknown field `controll`"),
        ("control = { role = 'buton' }", "\"buton\" is not a role"),
        ("keys = ['ctrl+s', 'ctrl+bogus']", "\"bogus\""),
        ("keys = []", "an empty list"),
        ("reviewers = { count = 9 }", "9 is not from 1 to 5"),
    ] {
        let found = mistakes(&format!("{rule}{line}"));
        assert!(found[0].starts_with("line 7: ") && found[0].contains(expected), "{found:?}");
    }
    for name in ["erp.", "", "../erp"] {
        let found = mistakes(&format!("\nimage = '{name}'"));
        assert!(found[0].starts_with("line 2: ") && found[0].contains("not an image name"), "{found:?}");
    }
}

#[test]
fn rules_that_could_not_do_their_job_are_all_reported() {
    let found = mistakes(
        "image = 'x'
        setup = [{ type_secret = 'missing' }]
        [egress]
        host = 'erp.test'
        ports = [{ port = 1, protocol = 'tcp' }]
        [screen]
        default = 'allow'
        [[screen.rules]]
        name = 'a'
        verdict = 'hold'
        control = { name = 'Post' }
        then = [{ request = 'nothing' }]
        [wire]
        default = 'hold'
        [[wire.rules]]
        name = 'b'
        verdict = 'allow'
        method = 'model.*'",
    );
    let expected = [
        "line 2: [secrets] has no",
        "line 3: wire rules cannot see",
        "line 8: no wire rule",
        "line 15: a write that passes",
    ];
    assert_eq!(found.len(), expected.len(), "{found:?}");
    assert!(found.iter().zip(expected).all(|(found, expected)| found.starts_with(expected)), "{found:?}");
}

#[test]
fn a_profile_reads_the_same_however_it_was_saved() {
    let windows = format!("\u{feff}{}", DEMO_PROFILE.replace('\n', "\r\n"));
    let utf16: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let big_endian: Vec<_> = windows.encode_utf16().flat_map(u16::to_be_bytes).collect();
    for bytes in [windows.as_bytes(), &utf16, &big_endian] {
        assert_eq!(Profile::parse(bytes).unwrap().source, DEMO_PROFILE);
    }
    let loose = parse(
        &DEMO_PROFILE
            .replace("\"hold\"", "\" Hold \"")
            .replace("erp.test", " ERP.test.")
            .replace("\"button\"", "\"Button\""),
    );
    assert_eq!(loose.egress().unwrap().host, "erp.test");
    assert_eq!(loose.wire.unwrap().default, deskgate_api::Verdict::Hold);
}

#[test]
fn an_oversized_or_binary_file_is_refused() {
    assert_eq!(mistakes(&"#".repeat(2 << 20)), ["line 1: the file is limited to 1 MiB"]);
    assert_eq!(Profile::parse(b"image = 'x'\n# \xe4\n").unwrap_err()[0].line, 2);
    assert!(Profile::parse(b"\xff\xfe#\0\0\xd8").unwrap_err()[0].message.contains("save the file as UTF-8"));
}

#[test]
fn both_demo_profiles_have_the_same_wire_rules() {
    let workbench = include_str!("../../../../golden-images/workbench/profiles/workbench.toml");
    assert_eq!(workbench.split_once("[egress]").unwrap().1, DEMO_PROFILE.split_once("[egress]").unwrap().1);
}

#[test]
fn a_rule_needs_a_name_and_a_host_needs_a_gate_or_the_word_for_none() {
    for name in ["", " "] {
        let found = mistakes(&format!(
            "image = 'x'\n[screen]\n[[screen.rules]]\nname = '{name}'\nverdict = 'hold'\nkeys = 'F9'"
        ));
        assert!(found[0].starts_with("line 4: "), "{found:?}");
    }
    let reaching = "image = 'x'\n[egress]\nhost = 'a'\nports = [{ port = 1, protocol = 'tcp' }]\n";
    let found = mistakes(reaching);
    assert!(found[0].contains("`[screen]`") && found[0].contains("`ungated = true`"), "{found:?}");
    assert!(parse(&format!("{reaching}[screen]")).screen.is_some());
    assert!(parse(&format!("ungated = true\n{reaching}")).ungated);
}

#[test]
fn a_profiles_hash_covers_its_anchor_pictures() {
    let source = "image = 'x'\n[screen.known.entry]\nanchors = [{ picture = 'a.png', x = 0, y = 0 }]";
    let hash = |picture: &[u8]| {
        let mut profile = parse(source);
        let screen = profile.screen.as_mut().unwrap().known.get_mut("entry").unwrap().get_mut();
        let Anchor::Picture { png, .. } = &mut screen.anchors[0] else { panic!("it is a picture") };
        *png = picture.into();
        profile.blake3()
    };
    assert_ne!(hash(b"one"), hash(b"other"));
}

#[test]
fn a_logged_in_pool_says_how_it_refreshes_and_stops_after_two_failed_logins() {
    let parse = |warm: &str| {
        deskgate_gate::profile::Profile::parse(format!("image = 'x'\n[warm]\nclones = 1\n{warm}").as_bytes())
    };
    let pool = parse("logged_in.refresh = []").unwrap();
    assert_eq!((pool.failed_logins(), pool.logged_in().unwrap().lasts().as_secs()), (Some(2), 240));
    for (warm, mistake) in [
        ("logged_in = {}", "`refresh`"),
        ("logged_in.refresh = []\n[sql]\ndefault = 'hold'", "would stay open"),
        ("logged_in.refresh = []\nkeys = ['a']", "presses no `keys`"),
        ("logged_in.refresh = [{ type_secret = 'password' }]", "types no secret"),
    ] {
        let found = parse(warm).unwrap_err();
        assert!(found.iter().any(|found| found.message.contains(mistake)), "{found:?}");
    }
}
