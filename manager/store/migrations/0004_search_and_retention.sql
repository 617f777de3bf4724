-- What a session can be found by, in lower case. `kind` is task, label, reviewer, field or denied.
CREATE TABLE terms (
    session TEXT NOT NULL REFERENCES sessions (id),
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    value TEXT NOT NULL,
    -- Of the three above, which can be too long for a key.
    hash TEXT NOT NULL,
    PRIMARY KEY (session, kind, hash)
);
CREATE INDEX terms_by_label ON terms (value) WHERE kind = 'label';

-- 0 until the terms of a session from before this step have been filled in.
ALTER TABLE sessions ADD COLUMN has_terms BIGINT NOT NULL DEFAULT 0;
CREATE INDEX sessions_without_terms ON sessions (id) WHERE has_terms = 0;
CREATE INDEX alerts_by_session ON alerts (session);

-- The reason for a legal hold.
ALTER TABLE sessions ADD COLUMN legal_hold TEXT;
-- kept, deleting or deleted.
ALTER TABLE sessions ADD COLUMN recording TEXT NOT NULL DEFAULT 'kept';
-- Who asked for a deletion and why, as a JSON pair.
ALTER TABLE sessions ADD COLUMN deletion TEXT;
CREATE INDEX sessions_by_recording ON sessions (host, recording, created);
