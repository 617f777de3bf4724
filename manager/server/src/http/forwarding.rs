//! Passing a request on to the host that has its session, or has room for a new one.

use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use axum::http::request::Parts;
use axum::http::{Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;

use super::bodies::bytes_of;
use super::{Problem, Shared};
use crate::cluster::Cluster;
use crate::manager::Manager;

/// A request is passed on once at most.
const FORWARDED: &str = "deskgate-forwarded";
const LOOK_FOR_LOSS: Duration = Duration::from_secs(2);

pub async fn forward(manager: Shared, request: Request, next: Next) -> Result<Response, Problem> {
    let Some(cluster) = manager.cluster.as_ref().filter(|_| !request.headers().contains_key(FORWARDED))
    else {
        return Ok(next.run(request).await);
    };
    let (path, is_reading) = (request.uri().path().to_owned(), request.method() == Method::GET);
    let id = match path.split('/').skip(2).collect::<Vec<_>>()[..] {
        ["sessions"] if request.method() == Method::POST => {
            return place(&manager, cluster, request, next).await;
        }
        // Any host can answer these from the database.
        ["sessions" | "approvals", _] if is_reading => None,
        ["approvals", id, "decision"]
            if super::access::is_id(id) && manager.store.waits_parked(id).await? =>
        {
            None
        }
        ["sessions" | "approvals", id, ..] => {
            Some(id).filter(|id| super::access::is_id(id) && manager.live_session(id).is_none())
        }
        _ => None,
    };
    let host = if let Some(id) = id { manager.store.host_of(id).await? } else { None };
    let Some((name, url)) = host.filter(|(name, _)| *name != cluster.name) else {
        return Ok(next.run(request).await);
    };
    let (parts, body) = request.into_parts();
    let body = if is_reading { None } else { Some(bytes_of(body).await?.into()) };
    match send(&manager, cluster, (&name, &url), &parts, body).await {
        Ok(answer) => Ok(answer),
        // A finished recording is in the store.
        Err(_) if is_reading => Ok(next.run(Request::from_parts(parts, Body::empty())).await),
        Err(_) => {
            Err(Problem::unavailable("the session's host does not answer, and may or may not have done this"))
        }
    }
}

/// The host with the most room goes first, and this one before its equals.
async fn place(
    manager: &Manager,
    cluster: &Cluster,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let (parts, body) = request.into_parts();
    let (body, mut hosts) = (bytes_of(body).await?, manager.store.hosts().await?);
    hosts.retain(|host| !host.is_lost && !host.is_draining);
    hosts.sort_by_key(|host| (host.sessions - host.max_sessions, host.name != cluster.name));
    let mut answer = Problem::unavailable("no host takes sessions").into_response();
    for host in hosts {
        answer = match host.name == cluster.name {
            true => next.clone().run(Request::from_parts(parts.clone(), body.clone().into())).await,
            false => match send(manager, cluster, (&host.name, &host.url), &parts, Some(body.clone().into()))
                .await
            {
                Ok(answer) => answer,
                Err(Unanswered::NotSent) => continue,
                // A session whose caller has gone ends by itself.
                Err(Unanswered::Sent) => {
                    return Err(Problem::unavailable("the host was lost while it started the session"));
                }
            },
        };
        if answer.status() != StatusCode::SERVICE_UNAVAILABLE {
            break;
        }
    }
    Ok(answer)
}

enum Unanswered {
    NotSent,
    Sent,
}

async fn send(
    manager: &Manager,
    cluster: &Cluster,
    (name, url): (&str, &str),
    parts: &Parts,
    body: Option<reqwest::Body>,
) -> Result<Response, Unanswered> {
    let (target, mut headers) =
        (parts.uri.path_and_query().map_or("", |target| target.as_str()), parts.headers.clone());
    for own in [header::HOST, header::TRANSFER_ENCODING, header::EXPECT] {
        headers.remove(own);
    }
    let request = cluster
        .http
        .request(parts.method.clone(), format!("{url}{target}"))
        .headers(headers)
        .header(FORWARDED, "1");
    let is_lost = async {
        loop {
            tokio::time::sleep(LOOK_FOR_LOSS).await;
            if manager
                .store
                .hosts()
                .await
                .is_ok_and(|hosts| hosts.iter().any(|host| host.name == name && host.is_lost))
            {
                break;
            }
        }
    };
    let answer = tokio::select! {
        answer = request.body(body.unwrap_or_default()).send() => answer,
        () = is_lost => return Err(Unanswered::Sent),
    };
    let answer = answer.map_err(|error| {
        let unanswered = if error.is_connect() { Unanswered::NotSent } else { Unanswered::Sent };
        tracing::warn!(
            host = name,
            "cannot pass a request on: {:#}",
            anyhow::Error::from(error.without_url())
        );
        unanswered
    })?;
    let (status, mut headers) = (answer.status(), answer.headers().clone());
    headers.remove(header::TRANSFER_ENCODING);
    let Some(caller) =
        parts.extensions.get::<OnUpgrade>().cloned().filter(|_| status == StatusCode::SWITCHING_PROTOCOLS)
    else {
        return Ok((status, headers, Body::from_stream(answer.bytes_stream())).into_response());
    };
    tokio::spawn(async move {
        if let (Ok(caller), Ok(mut host)) = tokio::join!(caller, answer.upgrade()) {
            let _ = tokio::io::copy_bidirectional(&mut TokioIo::new(caller), &mut host).await;
        }
    });
    Ok((status, headers).into_response())
}
