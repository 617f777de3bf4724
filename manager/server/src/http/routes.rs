//! The table of routes. `docs/api.md` says who may call each.

use std::sync::Arc;

use aide::axum::ApiRouter;
use aide::axum::routing::{delete_with as delete, get_with as get, post_with as post, put_with as put};
use axum::Router;
use serde_json::{Value, json};

use super::{
    access, approvals, desktop, job_queues, jobs, openapi, postings, presence, procedures, profiles,
    recordings, sessions, streams, takeover, tokens, tool_calls,
};
use crate::manager::Manager;

/// A route's comment is its summary, and its handler `module::name` gives the operation id `module_name`.
macro_rules! router {
    ($(#[doc = $summary:literal] $method:ident $path:literal $module:ident::$name:ident;)*) => {
        ApiRouter::new()$(.api_route($path, $method($module::$name, |operation| {
            let id = concat!(stringify!($module), "_", stringify!($name));
            openapi::describe(operation, $path).id(id).summary($summary.trim())
        })))*
    };
}

/// The router, and the OpenAPI document that describes it.
pub fn routes() -> (Router<Arc<Manager>>, Value) {
    let mut document = openapi::new_document();
    let router = router! {
        /// Begin to sign in through the identity provider
        post "/v1/auth/device" tokens::begin_sign_in;
        /// Ask whether the person has signed in, and get their token
        post "/v1/auth/token" tokens::finish_sign_in;
        /// List the team's valid tokens
        get "/v1/tokens" tokens::list;
        /// Revoke a token, and close its streams
        delete "/v1/tokens/{id}" tokens::revoke;
        /// The token's principal, team and role
        get "/v1/me" access::me;
        /// A WebSocket with a message at each change of a session or an approval
        get "/v1/changes" streams::changes;
        /// Start a session; answers once it is ready
        post "/v1/sessions" sessions::start;
        /// List or search sessions, newest first
        get "/v1/sessions" sessions::list;
        /// Get a session
        get "/v1/sessions/{id}" sessions::one;
        /// End a session; answers once its recording is sealed
        delete "/v1/sessions/{id}" sessions::end;
        /// Pause a session's VM, and withdraw its approvals
        post "/v1/sessions/{id}/freeze" sessions::freeze;
        /// Let a frozen session go on
        post "/v1/sessions/{id}/resume" sessions::resume;
        /// Lock the agent out, and withdraw its approvals
        post "/v1/sessions/{id}/takeover" takeover::take;
        /// Send a person's input through the gates
        post "/v1/sessions/{id}/takeover/actions" takeover::act;
        /// Give the session back, with a note for the agent
        delete "/v1/sessions/{id}/takeover" takeover::hand_back;
        /// Say which approval is on view, and learn the same of others
        put "/v1/presence" presence::announce;
        /// Ask a person, or hand the task to one
        post "/v1/sessions/{id}/questions" approvals::ask;
        /// Download the source document
        get "/v1/sessions/{id}/document" postings::document;
        /// Get a page of the source document
        get "/v1/sessions/{id}/document/{page}" postings::page;
        /// Record what the ERP holds, which can free the key
        post "/v1/sessions/{id}/resolution" postings::resolve;
        /// Make a signed report on a period
        post "/v1/reports" postings::report;
        /// Make a ZIP file of a period's report, recordings, ledgers and public keys
        post "/v1/bundles" postings::bundle;
        /// List the token's profiles
        get "/v1/profiles" profiles::list;
        /// Let a stopped profile start sessions
        post "/v1/profiles/{name}/reopen" profiles::reopen;
        /// List alerts, newest first
        get "/v1/alerts" sessions::alerts;
        /// Take a screenshot
        get "/v1/sessions/{id}/screenshot" desktop::screenshot;
        /// Run actions, and wait for the desktop to settle
        post "/v1/sessions/{id}/actions" desktop::act;
        /// List the showing controls, as the guest reports them
        get "/v1/sessions/{id}/elements" desktop::elements;
        /// Give the front window in a few lines, or what has changed
        get "/v1/sessions/{id}/outline" desktop::outline;
        /// List the procedures of the session's profile
        get "/v1/sessions/{id}/procedures" procedures::list;
        /// Start a procedure
        post "/v1/sessions/{id}/procedure" procedures::start;
        /// Get how the procedure stands, or wait for it
        get "/v1/sessions/{id}/procedure" procedures::one;
        /// Let a procedure that has stopped go on
        post "/v1/sessions/{id}/procedure/resume" procedures::resume;
        /// Run a model's own calls, and answer in its vendor's shape
        post "/v1/sessions/{id}/tool-calls/{vendor}" tool_calls::run;
        /// List the inputs with their hashes, and the results
        get "/v1/sessions/{id}/files" sessions::list_files;
        /// Copy a file into the guest's inbox
        put "/v1/sessions/{id}/files/{name}" sessions::put_file;
        /// Copy a file out of the guest's outbox
        get "/v1/sessions/{id}/files/{name}" sessions::get_file;
        /// List the recorded events
        get "/v1/sessions/{id}/events" recordings::events;
        /// Download the recording
        get "/v1/sessions/{id}/recording" recordings::download;
        /// Get the key that opens this recording, and no other
        get "/v1/sessions/{id}/recording/key" recordings::key;
        /// Download the recording's RFC 3161 timestamp
        get "/v1/sessions/{id}/recording/timestamp" recordings::timestamp;
        /// Delete the recording, leaving a signed entry
        delete "/v1/sessions/{id}/recording" recordings::delete;
        /// Export the recording
        get "/v1/sessions/{id}/export/{format}" recordings::export;
        /// List the session's ledger entries, with who read it
        get "/v1/sessions/{id}/ledger" recordings::ledger;
        /// Keep the recording from being deleted
        put "/v1/sessions/{id}/legal-hold" recordings::hold;
        /// Release the legal hold
        delete "/v1/sessions/{id}/legal-hold" recordings::release;
        /// A WebSocket of the screen's changes
        get "/v1/sessions/{id}/live" streams::live;
        /// Add a job to its profile's queue
        post "/v1/jobs" jobs::add;
        /// List jobs, oldest first
        get "/v1/jobs" jobs::list;
        /// Get a job, or wait until it is neither queued nor running
        get "/v1/jobs/{id}" jobs::one;
        /// Cancel a job that does not run
        delete "/v1/jobs/{id}" jobs::cancel;
        /// Send a job round again, with corrected values or the same
        post "/v1/jobs/{id}/retry" jobs::retry;
        /// Check one job of a batch, and keep it until the batch is added
        put "/v1/batches/{id}/{number}" jobs::stage;
        /// Add all jobs of a batch, or none
        post "/v1/batches/{id}" jobs::add_batch;
        /// Say how each queue stands
        get "/v1/queues" job_queues::list;
        /// Start no more of a queue's jobs
        put "/v1/queues/{name}/pause" job_queues::pause;
        /// Let a queue go on
        delete "/v1/queues/{name}/pause" job_queues::resume;
        /// Start a session for the next job that waits for an agent
        post "/v1/queues/{name}/claim" job_queues::claim;
        /// List approvals, oldest first
        get "/v1/approvals" approvals::list;
        /// Get an approval, or wait for its decision
        get "/v1/approvals/{id}" approvals::one;
        /// Get a screenshot of the evidence
        get "/v1/approvals/{id}/screenshots/{moment}" approvals::screenshot;
        /// Download the file that waits for this approval
        get "/v1/approvals/{id}/file" approvals::file;
        /// Approve or reject; answers once the step has run
        post "/v1/approvals/{id}/decision" approvals::decide;
    };
    (router.finish_api(&mut document), json!(document))
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_route_that_takes_a_body_says_who_may_send_it() {
        for (path, methods) in super::routes().1["paths"].as_object().unwrap() {
            for (method, operation) in methods.as_object().unwrap() {
                let is_listed = crate::http::intake::body_of(&method.to_uppercase(), path).is_some();
                assert_eq!(is_listed, operation.get("requestBody").is_some(), "{method} {path}");
            }
        }
    }

    #[test]
    fn every_route_but_those_for_signing_in_is_described_as_needing_a_token() {
        for (path, methods) in super::routes().1["paths"].as_object().unwrap() {
            for (method, operation) in methods.as_object().unwrap() {
                let is_open = path.starts_with(super::access::OPEN_ROUTES);
                assert_eq!(operation.get("security").is_none(), is_open, "{method} {path}");
            }
        }
    }

    #[test]
    fn the_reference_lists_every_route() {
        let (reference, (_, document)) = (include_str!("../../../../docs/api.md"), super::routes());
        for (path, methods) in document["paths"].as_object().unwrap() {
            for method in methods.as_object().unwrap().keys() {
                let route = format!("`{} {path}`", method.to_uppercase());
                assert!(reference.contains(&route), "docs/api.md lacks {route}");
            }
        }
    }
}
