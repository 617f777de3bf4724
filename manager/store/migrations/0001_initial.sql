-- One dialect for SQLite and PostgreSQL. Times are microseconds since 1970.

CREATE TABLE tokens (
    hash TEXT PRIMARY KEY,
    role TEXT NOT NULL,
    principal TEXT NOT NULL,
    team TEXT NOT NULL,
    -- A JSON list; "*" stands for every profile.
    profiles TEXT NOT NULL,
    -- The one session that an agent's token drives.
    session TEXT,
    created BIGINT NOT NULL
);

CREATE TABLE sessions (
    id TEXT PRIMARY KEY,
    team TEXT NOT NULL,
    host TEXT NOT NULL,
    profile TEXT NOT NULL,
    state TEXT NOT NULL,
    created BIGINT NOT NULL,
    -- The session as the API gives it, in JSON.
    body TEXT NOT NULL
);
CREATE INDEX sessions_by_team ON sessions (team, created);

CREATE TABLE business_keys (
    team TEXT NOT NULL,
    business_key TEXT NOT NULL,
    session TEXT NOT NULL REFERENCES sessions (id),
    PRIMARY KEY (team, business_key)
);

CREATE TABLE approvals (
    id TEXT PRIMARY KEY,
    session TEXT NOT NULL REFERENCES sessions (id),
    state TEXT NOT NULL,
    created BIGINT NOT NULL,
    -- The approval as the API gives it, in JSON.
    body TEXT NOT NULL
);
CREATE INDEX approvals_by_session ON approvals (session);
CREATE INDEX approvals_by_state ON approvals (state, created);

-- Writes that passed freely, until an approved step on their record covers them.
CREATE TABLE free_writes (
    erp TEXT NOT NULL,
    record TEXT NOT NULL,
    session TEXT NOT NULL REFERENCES sessions (id),
    created BIGINT NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX free_writes_by_record ON free_writes (erp, record);
CREATE INDEX free_writes_by_session ON free_writes (session);
