//! The commands that talk to a manager, as a script uses them.

use deskgate_tests::*;
use serde_json::Value;

use crate::OFFLINE;

#[tokio::test]
async fn a_script_runs_a_session_and_tells_each_outcome_by_its_exit_code() {
    let (manager, folder) = (Manager::serve(&[("test.toml", OFFLINE)]), tempfile::tempdir().unwrap());
    let run = |role: &str, arguments: &[&str]| {
        let mut command = deskgate(arguments);
        command.current_dir(&folder).env("DESKGATE_URL", &manager.url);
        let output = command
            .env("DESKGATE_TOKEN", manager.tokens[role].as_str().unwrap_or("unknown"))
            .output()
            .unwrap();
        (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap().trim().to_owned())
    };
    let json = |role, arguments: &[&str], expected| {
        let (code, text) = run(role, &[arguments, &["--json"]].concat());
        assert_eq!(code, expected, "{arguments:?}: {text}");
        serde_json::from_str::<Value>(&text).unwrap()
    };

    let (_, id) = run("operator", &["start", "test", "--task", "a\x1b[2J", "--max-width", "640"]);
    assert!(run("auditor", &["list"]).1.ends_with("a<U+001B>[2J"));
    assert_eq!(json("auditor", &["list"], 0)[0]["id"], id);
    std::fs::write(folder.path().join("in.txt"), "-5 é").unwrap();
    assert_eq!(run("operator", &["put", &id, "in.txt"]).0, 0);
    let copy = [
        "act",
        &id,
        "click",
        "9",
        "9",
        "type",
        "cp inbox/in.txt outbox",
        "key",
        "Enter",
        "--screenshot",
        "a.jpg",
    ];
    assert_eq!(json("operator", &copy, 0)["settled"], true);
    assert_eq!(run("operator", &["get", &id, "in.txt", "-o", "-"]), (0, "-5 é".to_owned()));
    assert_eq!(
        run("operator", &["screenshot", &id, "--zoom", "0,0,100,100"]),
        (0, "screenshot.png".to_owned())
    );
    let sizes =
        ["a.jpg", "screenshot.png"].map(|name| image::image_dimensions(folder.path().join(name)).unwrap());
    assert_eq!(sizes, [(640, 400), (400, 400)]);

    let hold = || {
        let held = json(
            "operator",
            &["act", &id, r#"{"actions": [{"type": "key", "keys": "a"}], "review": true}"#],
            3,
        );
        held["results"][0]["approval"].as_str().unwrap().to_owned()
    };
    let approval = hold();
    let digest =
        json("reviewer", &["approval", &approval], 0)["evidence_digest"].as_str().unwrap().to_owned();
    assert!(run("reviewer", &["approvals"]).1.contains("Press a"));
    for (role, arguments, code) in [
        ("operator", &["approval", &approval, "--wait", "0"][..], 3),
        ("reviewer", &["approve", &approval], 2),
        ("operator", &["approve", &approval, "--digest", &digest], 6),
        ("reviewer", &["approve", &approval, "--digest", "other"], 8),
        ("reviewer", &["approve", &approval, "--digest", &digest], 0),
        ("operator", &["approval", &approval, "--wait", "60"], 0),
        ("operator", &["act", &id, "key", "bogus"], 2),
        ("operator", &["get", &id, "in.txt"], 2),
        ("operator", &["end", "none"], 7),
        ("nobody", &["list"], 6),
    ] {
        assert_eq!(run(role, arguments).0, code, "{arguments:?}");
    }
    let approval = hold();
    assert_eq!(run("reviewer", &["reject", &approval, "--reason", "no"]).0, 0);
    assert_eq!(json("operator", &["approval", &approval, "--wait", "60"], 4)["reason"], "no");
    assert_eq!(json("operator", &["end", &id], 0)["state"], "ended");
    assert_eq!(json("operator", &["screenshot", &id], 8)["status"], 409);
    assert!(run("nobody", &["completions", "bash"]).1.contains("--max-width"));

    let url = manager.url.clone();
    drop(manager);
    assert_eq!(deskgate(&["list", "--url", &url, "--token", "t"]).output().unwrap().status.code(), Some(5));
}
