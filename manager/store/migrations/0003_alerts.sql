CREATE TABLE alerts (
    session TEXT NOT NULL REFERENCES sessions (id),
    created BIGINT NOT NULL,
    -- The alert as the API gives it, in JSON.
    body TEXT NOT NULL
);
CREATE INDEX alerts_by_time ON alerts (created);
