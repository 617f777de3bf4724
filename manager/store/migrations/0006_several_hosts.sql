-- Tokens from before this step never expire.
ALTER TABLE tokens ADD COLUMN expires BIGINT;

CREATE TABLE hosts (
    name TEXT PRIMARY KEY,
    url TEXT NOT NULL,
    max_sessions BIGINT NOT NULL,
    -- It counts up while the host lives, so no two clocks are compared.
    beat BIGINT NOT NULL,
    is_lost BIGINT NOT NULL,
    is_draining BIGINT NOT NULL
);
CREATE INDEX sessions_unended ON sessions (host) WHERE state <> 'ended';

-- Webhook calls that have not succeeded yet.
CREATE TABLE deliveries (
    id TEXT PRIMARY KEY,
    url TEXT NOT NULL,
    body TEXT NOT NULL,
    attempts BIGINT NOT NULL,
    due BIGINT NOT NULL
);
CREATE INDEX deliveries_by_time ON deliveries (due);
