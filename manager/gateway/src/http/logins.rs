//! Windows and curl open a login with an empty copy of their request, which no reviewer could judge.
//! Unless rules allow that copy, the gateway gets the host's challenge by a request that does nothing.

use deskgate_api::{EventKind, Verdict};
use deskgate_gate::profile::WireRules;
use deskgate_gate::wire::{self, Decoded, RawRequest};
use hyper::header::{AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, COOKIE, HOST, HeaderMap};
use hyper::http::request::Builder;
use hyper::{Method, Request, StatusCode};

use super::answers::{self, Answer};
use super::{Outgoing, Proxy};
use crate::challenges::{asks_for, asks_for_ntlm, opens_ntlm};

impl Proxy {
    /// The host's challenge, if this request only opens a login.
    pub(super) async fn clear_way_for(&self, request: &Decoded, outgoing: &Outgoing) -> Option<Answer> {
        let (headers, challenges) = (&outgoing.brokered.headers, &self.upstream.challenges);
        let rules = self.upstream.route.wire_rules.as_ref()?;
        let is_ntlm = request.body.is_empty() && opens_ntlm(&outgoing.head.headers);
        let may_be_digest = request.body.is_empty()
            && headers.contains_key(CONTENT_TYPE)
            && !(headers.contains_key(AUTHORIZATION) || headers.contains_key(COOKIE));
        if !(is_ntlm || may_be_digest || challenges.awaits_any()) || is_allowed(rules, request) {
            return None;
        }
        if !is_ntlm {
            // The client has gone on to something else, so the challenge was the answer.
            while let Some(mut leave) =
                challenges.take(|waiting| waiting.address == outgoing.identity.address)
            {
                let challenge = leave.ticket.last_answer.take();
                leave.ticket.report(challenge, None).await;
            }
        }
        if !(is_ntlm || may_be_digest) || wire::denies_every_body(rules, request) {
            None
        } else if is_ntlm {
            self.ntlm_challenge(outgoing).await
        } else {
            self.digest_challenge(rules, outgoing).await
        }
    }

    async fn ntlm_challenge(&self, outgoing: &Outgoing) -> Option<Answer> {
        let Outgoing { head, identity, .. } = outgoing;
        let is_protected =
            self.upstream.challenges.is_protected(identity.address) && head.method != Method::HEAD;
        let (method, target) =
            if is_protected { (head.method.clone(), head.uri.clone()) } else { Default::default() };
        let line = if is_protected { outgoing.headline() } else { "GET /".into() };
        let bare = Request::builder().method(method).uri(target).header(HOST, &head.headers[HOST]);
        let bare = bare.header(AUTHORIZATION, &head.headers[AUTHORIZATION]).header(CONTENT_LENGTH, 0);
        self.challenge_to(bare, line, asks_for_ntlm, outgoing).await
    }

    /// Nothing marks the copy as an opening, so the host gets only what the guest could have sent itself.
    async fn digest_challenge(&self, rules: &WireRules, outgoing: &Outgoing) -> Option<Answer> {
        let target = outgoing.head.uri.to_string();
        let read = RawRequest { method: "GET", target: &target, headers: Vec::new(), body: Vec::new() };
        let judgement = wire::judge(Some(rules), &wire::decode(read));
        // An allowed write must pass the session, which files it and checks it against locks and passes.
        if judgement.verdict != Verdict::Allow
            || judgement.effects.iter().any(|effect| effect.is_listed_write)
        {
            return None;
        }
        let (bare, line) = (
            Request::get(target).header(HOST, &outgoing.head.headers[HOST]),
            format!("GET {}", outgoing.path),
        );
        self.challenge_to(bare, line, |offers| asks_for("digest", offers), outgoing).await
    }

    async fn challenge_to(
        &self,
        bare: Builder,
        line: String,
        is_wanted: fn(&HeaderMap) -> bool,
        outgoing: &Outgoing,
    ) -> Option<Answer> {
        let event = EventKind::GatewayRequest { request: line, why: "empty, to begin a login".into() };
        self.upstream.record(event).await.ok()?;
        // The old connection may be logged in.
        self.host.close().await;
        let answer = self.host.send(bare.body(Default::default()).ok()?, false).await.ok()?;
        if answer.status() != StatusCode::UNAUTHORIZED || !is_wanted(answer.headers()) {
            self.host.close().await;
            return None;
        }
        let passed =
            answers::pass_on(&self.upstream, answer, Default::default(), true, outgoing.flight.clone());
        passed.await.ok().map(|passed| passed.answer)
    }
}

fn is_allowed(rules: &WireRules, request: &Decoded) -> bool {
    wire::judge(Some(rules), request).verdict == Verdict::Allow
}
