CREATE TABLE jobs (
    id TEXT PRIMARY KEY,
    team TEXT NOT NULL,
    profile TEXT NOT NULL,
    business_key TEXT NOT NULL,
    -- Of all that it was added with, so that the same file adds nothing twice.
    fingerprint TEXT NOT NULL,
    state TEXT NOT NULL,
    version BIGINT NOT NULL,
    -- When a manager has to look at it again.
    wake BIGINT,
    waits_for_agent BIGINT NOT NULL,
    -- These five are the order in which queued jobs run.
    is_approved BIGINT NOT NULL,
    priority BIGINT NOT NULL,
    tries BIGINT NOT NULL,
    due BIGINT NOT NULL,
    created BIGINT NOT NULL,
    finished BIGINT,
    is_forgotten BIGINT NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX jobs_in_order ON jobs (team, profile, waits_for_agent, is_approved DESC, priority DESC, tries, due, created)
    WHERE state = 'queued';
CREATE INDEX jobs_by_state ON jobs (team, profile, state, finished, due);
CREATE INDEX jobs_by_time ON jobs (team, created, id);
CREATE INDEX jobs_by_key ON jobs (team, business_key);
CREATE INDEX jobs_by_wake ON jobs (wake) WHERE wake IS NOT NULL;
CREATE INDEX jobs_unfinished ON jobs (team, state, created) WHERE finished IS NULL;
CREATE INDEX jobs_by_finish ON jobs (team, finished) WHERE finished IS NOT NULL;

-- The jobs of a file, until all of them have arrived.
CREATE TABLE staged_jobs (
    -- With the team and the principal that it belongs to.
    batch TEXT NOT NULL,
    number BIGINT NOT NULL,
    job TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    created BIGINT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (batch, number)
);

CREATE TABLE job_documents (
    job TEXT PRIMARY KEY,
    base64 TEXT NOT NULL
);

CREATE TABLE queues (
    team TEXT NOT NULL,
    profile TEXT NOT NULL,
    paused_by TEXT,
    -- Why its last run did not start or was cut off, how often in a row, and when to try again.
    trouble TEXT,
    failures BIGINT NOT NULL DEFAULT 0,
    retry_at BIGINT NOT NULL DEFAULT 0,
    -- A moving average.
    run_ms BIGINT,
    PRIMARY KEY (team, profile)
);

ALTER TABLE sessions ADD COLUMN job TEXT;
ALTER TABLE approvals ADD COLUMN parked BIGINT NOT NULL DEFAULT 0;

-- A job holds its key throughout. A session has it while it runs, and keeps it if it may have posted.
CREATE TABLE key_holders (
    team TEXT NOT NULL,
    business_key TEXT NOT NULL,
    session TEXT REFERENCES sessions (id),
    job TEXT,
    PRIMARY KEY (team, business_key)
);
INSERT INTO key_holders (team, business_key, session) SELECT team, business_key, session FROM business_keys;
DROP TABLE business_keys;
ALTER TABLE key_holders RENAME TO business_keys;
CREATE INDEX business_keys_by_session ON business_keys (session);
