-- Each listing reads only the rows that it gives, however long the history is.
CREATE INDEX sessions_live ON sessions (team, created, id) WHERE state <> 'ended';
CREATE INDEX sessions_by_profile ON sessions (team, profile, created);
CREATE INDEX tokens_of_people ON tokens (team, principal, created) WHERE session IS NULL;

DROP INDEX approvals_by_session;
CREATE INDEX approvals_by_session ON approvals (session, state, created);

DROP INDEX deliveries_by_time;
CREATE INDEX deliveries_by_url ON deliveries (url, due);
