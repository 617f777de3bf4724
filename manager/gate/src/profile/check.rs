//! Reading a profile, and finding its mistakes by line.

use std::collections::HashSet;
use std::ops::Range;

use deskgate_api::Verdict;

use super::text::{Mistake, decode_text, line_at, parse_toml};
use super::{
    Accounts, Credential, Egress, FollowUp, Instruction, KnownScreen, OutcomeRule, Pattern, Place, Profile,
    Protocol, Put, RequestPattern, Reviewers, RowVerdict, ScreenRule, ScreenRules, SqlRule, SqlRules,
    WireRule, all_steps,
};

impl Profile {
    pub fn parse(bytes: &[u8]) -> Result<Self, Vec<Mistake>> {
        let source = decode_text(bytes).map_err(|mistake| vec![mistake])?;
        let mistake =
            |span: Range<usize>, message| Mistake { line: line_at(source.as_bytes(), span.start), message };
        let mut profile: Self = parse_toml(&source).map_err(|mistake| vec![mistake])?;

        let mut mistakes = Vec::new();
        let mut report = |span: Range<usize>, found: Vec<String>| {
            mistakes.extend(found.into_iter().map(|message| mistake(span.clone(), message)))
        };
        if let Some(egress) = &profile.egress {
            report(egress.span(), egress_mistakes(egress.get_ref(), &profile));
        }
        if let Some(accounts) = &profile.accounts {
            report(accounts.span(), account_mistakes(accounts.get_ref(), &profile));
        }
        let leased = profile.pool().first().map(|account| profile.for_account(account));
        let with_secrets = leased.as_ref().unwrap_or(&profile);
        let refresh = profile.logged_in().map(|logged_in| &logged_in.refresh);
        for step in
            [&profile.setup, &profile.teardown].into_iter().chain(refresh).flat_map(|steps| all_steps(steps))
        {
            report(step.span(), setup_mistake(step.get_ref(), with_secrets).into_iter().collect());
        }
        if let Some((warm, refresh)) = profile.warm.as_ref().zip(refresh) {
            let types_secret = all_steps(refresh)
                .into_iter()
                .any(|step| matches!(step.get_ref(), Instruction::TypeSecret(_)));
            let mistakes = [
                (types_secret, "`refresh` types no secret"),
                (
                    profile.sql.is_some(),
                    "behind the database gate no clone can be `logged_in`, since its transaction would stay open while it waits",
                ),
                (
                    !warm.get_ref().keys.0.is_empty(),
                    "a clone that is `logged_in` presses no `keys`; put them into `setup`",
                ),
            ];
            report(warm.span(), messages(mistakes));
        }
        for step in all_steps(&profile.teardown) {
            let is_secret = matches!(step.get_ref(), Instruction::TypeSecret(_));
            report(step.span(), messages([(is_secret, "a tear-down types no secret")]));
        }
        for put in &profile.broker.put {
            report(put.span(), put_mistakes(put.get_ref(), with_secrets));
        }
        for (name, credential) in &profile.broker.credentials {
            report(credential.span(), credential_mistakes(name, credential.get_ref(), &profile));
        }
        for (name, screen) in profile.screen.iter().flat_map(|screen| &screen.known) {
            let KnownScreen { anchors, fields, .. } = screen.get_ref();
            report(
                screen.span(),
                messages([
                    (name.trim().is_empty(), "a known screen needs a name"),
                    (!(1..=10).contains(&anchors.len()), "a known screen has from 1 to 10 anchors"),
                    (fields.len() > 50, "a known screen has at most 50 fields"),
                ]),
            );
        }
        profile.routes.iter().for_each(|rule| report(rule.span(), rule.get_ref().mistakes(&profile.groups)));
        let mut names = HashSet::new();
        let mut repeated = |name: &str| {
            Vec::from_iter(
                (!names.insert(name.to_owned())).then(|| format!("another rule is already named {name:?}")),
            )
        };
        for rule in profile.screen.iter().flat_map(ScreenRules::all_rules) {
            report(
                rule.span(),
                [repeated(&rule.get_ref().name), screen_rule_mistakes(rule.get_ref(), &profile)].concat(),
            );
        }
        for rule in profile.wire.iter().flat_map(|wire| &wire.rules) {
            report(
                rule.span(),
                [repeated(&rule.get_ref().name), wire_rule_mistakes(rule.get_ref(), &profile)].concat(),
            );
        }
        if let Some(sql) = &profile.sql {
            report(sql.span(), sql_mistakes(sql.get_ref(), with_secrets));
            for rule in &sql.get_ref().rules {
                let SqlRule { name, verdict, reviewers, .. } = rule.get_ref();
                let as_verdict = if *verdict == RowVerdict::Hold { Verdict::Hold } else { Verdict::Allow };
                report(
                    rule.span(),
                    [repeated(name), reviewer_mistakes(reviewers.as_ref(), as_verdict)].concat(),
                );
            }
        }
        if !mistakes.is_empty() {
            mistakes.sort_by_key(|mistake| mistake.line);
            return Err(mistakes);
        }
        profile.source = source;
        Ok(profile)
    }
}

fn messages<const N: usize>(checks: [(bool, &str); N]) -> Vec<String> {
    checks.into_iter().filter(|(is_wrong, _)| *is_wrong).map(|(_, message)| message.to_owned()).collect()
}

fn egress_mistakes(egress: &Egress, profile: &Profile) -> Vec<String> {
    let ports: HashSet<_> = egress.ports.iter().map(|port| port.port).collect();
    let has_port =
        |protocols: &[Protocol]| egress.ports.iter().any(|port| protocols.contains(&port.protocol));
    messages([
        (egress.ports.is_empty(), "no port is listed; leave out [egress] for a guest with no network"),
        (ports.len() < egress.ports.len(), "a port is listed twice"),
        (
            egress.ports.iter().any(|port| port.upstream_tls && port.protocol == Protocol::Tls),
            "a `tls` port is encrypted by the guest already; leave out `upstream_tls`",
        ),
        (
            profile.wire.is_some() && has_port(&[Protocol::Tcp, Protocol::Tls]),
            "wire rules cannot see into a `tcp` or `tls` port; make every port `http` or `https`",
        ),
        (
            profile.sql.is_some() && has_port(&[Protocol::Tcp, Protocol::Tls]),
            "[sql] cannot see into a `tcp` or `tls` port; make that port `postgres`",
        ),
        (
            profile.sql.is_none() && has_port(&[Protocol::Postgres]),
            "a `postgres` port needs rules; add the line `[sql]` at the end to hold every write",
        ),
        (
            egress.ports.iter().filter(|port| port.protocol == Protocol::Postgres).count() > 1,
            "only one port can be `postgres`",
        ),
        (
            profile.screen.is_none()
                && profile.wire.is_none()
                && !profile.ungated
                && egress.ports.iter().any(|port| port.protocol != Protocol::Postgres),
            "this profile reaches a host and has no gate, so nothing would ever be held. Add the line `[screen]` \
             at the end to hold whatever may commit or, if that is meant, `ungated = true` at the top",
        ),
    ])
}

fn sql_mistakes(sql: &SqlRules, profile: &Profile) -> Vec<String> {
    let mut ports = profile.egress().into_iter().flat_map(|egress| &egress.ports);
    let tables: HashSet<_> = sql.tables.iter().map(|table| &table.get_ref().name.0).collect();
    messages([
        (!ports.any(|port| port.protocol == Protocol::Postgres), "[sql] needs a `postgres` port in [egress]"),
        (
            sql.password.as_ref().is_some_and(|name| !profile.secrets.contains_key(&name.0)),
            "`password` is the name of a secret, and [secrets] has no such name",
        ),
        (
            sql.password.is_some() && (sql.user.is_none() || sql.database.is_none()),
            "with a `password`, give the `user` and the `database` that it is for",
        ),
        (tables.len() < sql.tables.len(), "[[sql.tables]] has a table twice"),
    ])
}

fn account_mistakes(Accounts { secret, pool }: &Accounts, profile: &Profile) -> Vec<String> {
    let users: HashSet<_> = pool.iter().map(|account| account.user.0.to_lowercase()).collect();
    let is_odd =
        |user: &String| user.is_empty() || user.contains(|c: char| c.is_control() || "*?${}\"".contains(c));
    messages([
        (!(1..=1000).contains(&pool.len()), "a pool has from 1 to 1,000 accounts"),
        (users.len() < pool.len(), "a user is listed twice"),
        (users.iter().any(is_odd), "a user needs a name, with none of * ? $ { } \" in it"),
        (profile.secrets.contains_key(&secret.0), "[secrets] has this name already"),
    ])
}

fn outcome_mistakes(outcome: Option<&OutcomeRule>, verdict: Verdict, has_answer: bool) -> Vec<String> {
    let signs = || outcome.into_iter().flat_map(OutcomeRule::signs);
    messages([
        (outcome.is_some() && verdict != Verdict::Hold, "only a rule that holds has an `outcome`"),
        (
            signs().any(|sign| sign.at.is_none() && !sign.text.is_given()),
            "give each sign an `at` or a `text`",
        ),
        (
            signs().any(|sign| sign.at.is_some() && !has_answer),
            "`at` is for a wire rule; on the screen, give a `text`",
        ),
        (
            signs().flat_map(|sign| &sign.at).any(|at| !at.0.starts_with('/')),
            "`at` is a JSON pointer, such as \"/result\"",
        ),
    ])
}

fn setup_mistake(step: &Instruction, profile: &Profile) -> Option<String> {
    match step {
        Instruction::TypeSecret(secret) if !profile.secrets.contains_key(secret.name()) => {
            Some(format!("[secrets] has no {:?}", secret.name()))
        }
        Instruction::ForEachLine(_) | Instruction::Read(_) => {
            Some("only a procedure has lines and results".into())
        }
        _ => step.mistake(),
    }
}

fn brokering_mistakes(name: &str, request: &RequestPattern, at: &Place, profile: &Profile) -> Vec<String> {
    let ports = profile.egress().into_iter().flat_map(|egress| &egress.ports);
    let ports: Vec<_> =
        ports.filter(|port| request.port.is_none_or(|named| named == port.port.get())).collect();
    let is_word = |text: &str| {
        !text.is_empty() && text.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b))
    };
    let pointers =
        request.when.keys().chain(if let Place::Json(pointer) = at { Some(&pointer.0) } else { None });
    messages([
        (!is_word(name), "a brokered name has only letters, digits, - and _"),
        (ports.is_empty(), "the broker needs an [egress] host with the request's `port`"),
        (
            ports.iter().any(|port| !port.protocol.is_http()),
            "the broker cannot see into a `tcp` or `tls` port; give the request an `http` or `https` `port`",
        ),
        (
            pointers.clone().any(|pointer| !pointer.starts_with('/')),
            "a JSON pointer starts with /, as in \"/params/0\"",
        ),
        (
            matches!(at, Place::Header(name) | Place::Base64Header(name) if !is_word(&name.0)),
            "that is not a header's name",
        ),
    ])
}

fn put_mistakes(Put { name, request, at }: &Put, profile: &Profile) -> Vec<String> {
    let is_known = profile.secrets.contains_key(&name.0) || profile.broker.credentials.contains_key(&name.0);
    let unknown = messages([(!is_known, "`name` is in neither [secrets] nor [broker.credentials]")]);
    [unknown, brokering_mistakes(&name.0, request, at, profile)].concat()
}

fn credential_mistakes(
    name: &str,
    Credential { request, at, logout }: &Credential,
    profile: &Profile,
) -> Vec<String> {
    let own = messages([
        (profile.secrets.contains_key(name), "a secret has this name already"),
        (
            matches!(at, Place::Form(_) | Place::Base64Header(_)),
            "a credential is taken from `json`, a `header` or a `cookie`",
        ),
        (
            logout.as_ref().is_some_and(|logout| !logout.path.starts_with('/')),
            "the logout's `path` starts with /",
        ),
    ]);
    [own, brokering_mistakes(name, request, at, profile)].concat()
}

fn reviewer_mistakes(reviewers: Option<&Reviewers>, verdict: Verdict) -> Vec<String> {
    messages([
        (reviewers.is_some() && verdict != Verdict::Hold, "only a rule that holds has `reviewers`"),
        (
            reviewers.is_some_and(|reviewers| reviewers.field.is_some() != reviewers.above.is_some()),
            "`field` and `above` go together",
        ),
    ])
}

fn screen_rule_mistakes(rule: &ScreenRule, profile: &Profile) -> Vec<String> {
    let matches_something = rule.window.is_given()
        || rule.control.is_given()
        || rule.keys.is_given()
        || rule.typing
        || rule.region.is_some();
    let mut mistakes = messages([
        (!matches_something, "give the rule a `window`, `control`, `keys`, `typing` or `region`"),
        (rule.typing && rule.keys.is_given(), "`typing` and `keys` go into two rules"),
        (rule.keys.0.iter().any(|chord| chord.key.is_none()), "a chord of modifiers alone activates nothing"),
        (!rule.then.is_empty() && rule.verdict != Verdict::Hold, "only a rule that holds has `then`"),
        (
            matches!(rule.then.last(), Some(FollowUp::Dialog(_))),
            "after a dialog, name the click or key that answers it",
        ),
    ]);
    mistakes.extend(outcome_mistakes(rule.outcome.as_ref(), rule.verdict, false));
    mistakes.extend(reviewer_mistakes(rule.reviewers.as_ref(), rule.verdict));
    mistakes.extend(rule.then.iter().filter_map(|follow_up| {
        match follow_up {
            FollowUp::Click(control) => {
                (!control.is_given()).then(|| "give the follow-up's `role` or `name`".to_owned())
            }
            FollowUp::Press(_) => None,
            FollowUp::Dialog(dialog) => (!dialog.window.is_given() && !dialog.text.is_given())
                .then(|| "give the dialog's `window` or `text`".to_owned()),
            FollowUp::Request(name) => granted_request_mistake(&name.0, profile),
        }
    }));
    mistakes
}

fn granted_request_mistake(name: &str, profile: &Profile) -> Option<String> {
    let mut rules = profile.wire.iter().flat_map(|wire| &wire.rules).map(toml::Spanned::get_ref);
    match rules.find(|rule| rule.name == name) {
        None => Some(format!("no wire rule is named {name:?}")),
        Some(rule) if rule.verdict != Verdict::Hold => {
            Some(format!("the wire rule {name:?} does not hold, so it needs no pass"))
        }
        Some(rule) if rule.record.is_none() => {
            Some(format!("the wire rule {name:?} needs a `record`: a pass is for one record"))
        }
        Some(_) => None,
    }
}

fn wire_rule_mistakes(rule: &WireRule, profile: &Profile) -> Vec<String> {
    let reaches_writes = |method: &Pattern| {
        let Ok(last) = method.as_str().rsplit('.').next().unwrap_or_default().parse::<Pattern>();
        last.matches("write") || last.matches("create")
    };
    let allows = rule.verdict == Verdict::Allow;
    let kind = rule.record.as_ref().and_then(|kind| profile.wire.as_ref()?.records.get(&kind.0));
    let can_read_back = kind.is_some_and(|kind| kind.read_back.is_some());
    let kinds = profile.wire.iter().flat_map(|wire| wire.records.keys());
    let mut mistakes = messages([
        (
            !(rule.names_calls()
                || rule.path.is_given()
                || rule.http_method.is_given()
                || rule.sets.is_given()),
            "give the rule a `method`, `element`, `action`, `path`, `http_method` or `sets`",
        ),
        (rule.method.is_given() && rule.element.is_given(), "`method` and `element` go into two rules"),
        (rule.websocket && !allows, "only a rule that allows has `websocket`; without one, it is refused"),
        (
            rule.outcome.as_ref().is_some_and(|outcome| outcome.read_back.is_some()) && !can_read_back,
            "`outcome.read_back` needs a `record` whose kind has a `read_back`",
        ),
        (profile.egress.is_none(), "wire rules need an [egress] host"),
        (
            allows && rule.only_sets.is_none() && rule.method.0.iter().any(reaches_writes),
            "a write that passes freely must list its fields in `only_sets`",
        ),
        (
            allows && rule.sets.is_given(),
            "`sets` says nothing of the other fields; a rule that allows needs `only_sets`",
        ),
        (
            rule.when.keys().any(|pointer| !pointer.starts_with('/')),
            "the keys of `when` are JSON pointers, such as \"/0\"",
        ),
        (
            rule.record.as_ref().is_some_and(|kind| !kinds.clone().any(|known| *known == kind.0)),
            "`record` names no entry of [wire.records]",
        ),
    ]);
    mistakes.extend(outcome_mistakes(rule.outcome.as_ref(), rule.verdict, true));
    mistakes.extend(reviewer_mistakes(rule.reviewers.as_ref(), rule.verdict));
    mistakes
}
