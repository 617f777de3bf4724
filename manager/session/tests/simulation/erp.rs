//! A fake ERP with one order, behind a fake gateway.

use deskgate_api::Evidence;
use deskgate_gate::wire::{RawRequest, decode};
use deskgate_session::gateway::{Gateway, Ruling, Ticket, Traffic};
use serde_json::json;
use tokio::sync::{mpsc, oneshot};

use crate::world::{Call, Fate, World, take};

pub struct FakeGateway {
    pub world: World,
    pub session: usize,
    pub traffic: mpsc::UnboundedReceiver<Traffic>,
}

pub fn report(world: &World, session: usize, traffic: Traffic) {
    if let Some(wire) = &world.facts().desktops[session].traffic {
        let _ = wire.send(traffic);
    }
}

/// The guest's side. It returns once the request is answered or refused.
pub async fn send(world: World, session: usize, call: Call) {
    let (method, params) = match call {
        Call::Read => ("order.read", json!([[1]])),
        Call::Write(quantity) => ("order.write", json!([[1], {"quantity": quantity}])),
        Call::Post => ("order.post", json!([[1]])),
    };
    let body = json!({"id": 1, "method": method, "params": params}).to_string().into_bytes();
    let request = decode(RawRequest {
        method: "POST",
        target: "/",
        headers: vec![("content-type", b"application/json")],
        body,
    });
    let (client, is_over) = oneshot::channel();
    let ticket = {
        let desktop = &mut world.facts().desktops[session];
        desktop.last_ticket += 1;
        desktop.waiting.insert(desktop.last_ticket, (call, client));
        desktop.last_ticket
    };
    report(&world, session, Traffic::Request(ticket, request.into()));
    let _ = is_over.await;
}

/// Gives the answer's body.
fn carry_out(world: &World, call: Call, approval: Option<(String, Evidence)>) -> String {
    let mut facts = world.facts();
    match call {
        Call::Read => {
            return json!({"result": [{"id": 1, "number": "PO-1", "quantity": facts.stored_quantity, "supplier": facts.supplier}]})
                .to_string();
        }
        Call::Write(quantity) => facts.stored_quantity = quantity,
        Call::Post => approval.into_iter().for_each(|approval| facts.check_posting(approval)),
    }
    json!({"result": true}).to_string()
}

impl Gateway for FakeGateway {
    async fn next(&mut self) -> Option<Traffic> {
        self.traffic.recv().await
    }

    fn order(&mut self, order: deskgate_gate::sql::Order) {
        panic!("{order:?}, though this ERP has no database gate");
    }

    fn rule(&mut self, ticket: Ticket, ruling: Ruling) {
        let (world, session, mut facts) = (self.world.clone(), self.session, self.world.facts());
        if let Ruling::ReadBack(_) = ruling {
            facts.stored_quantity = facts.outside_write.take().unwrap_or(facts.stored_quantity);
            let is_lost = facts.fates.front() == Some(&Fate::Lost);
            tokio::spawn(async move {
                take(5).await;
                let answer = (!is_lost).then(|| (200, carry_out(&world, Call::Read, None).into()));
                take(5).await;
                report(&world, session, Traffic::ReadBack(ticket, answer));
            });
            return;
        }
        let waiting = (!matches!(ruling, Ruling::Hold))
            .then(|| facts.desktops[session].waiting.remove(&ticket))
            .flatten();
        let (Ruling::Forward { reports_answer, read_back, .. }, Some((call, client))) = (ruling, waiting)
        else {
            return;
        };
        let approval = facts.check_forward((session, ticket), call);
        let fate = facts.fates.pop_front_if(|_| call != Call::Read).unwrap_or(Fate::Done);
        tokio::spawn(async move {
            take(if fate == Fate::Slow { 3000 } else { 5 }).await;
            let answer = match fate {
                Fate::Done | Fate::Slow => Some((200, carry_out(&world, call, approval.clone()))),
                Fate::Refused => Some((200, json!({"error": ["UserError"]}).to_string())),
                Fate::Lost => None,
                Fate::AnswerLost => Some(carry_out(&world, call, approval.clone())).and(None),
                Fate::GatewayTimeout => Some((504, String::new())),
            };
            take(5).await;
            // Now and then the record cannot be read either.
            let can_be_read = read_back.is_some() && ticket.is_multiple_of(2);
            let is_posted =
                approval.as_ref().filter(|_| can_be_read).map(|(id, _)| world.facts().posted.contains(id));
            if reports_answer {
                report(
                    &world,
                    session,
                    Traffic::Answer(ticket, answer.map(|(status, body)| (status, body.into())), is_posted),
                );
            }
            drop(client);
            if fate == Fate::GatewayTimeout {
                take(300).await;
                carry_out(&world, call, approval);
            }
        });
    }

    fn has_client_gone(&self, ticket: Ticket) -> bool {
        self.world.facts().desktops[self.session].hung_up.contains(&ticket)
    }

    /// This wire stays whole, so the session must refuse for itself.
    fn set_cut(&mut self, _: bool) {}
}
