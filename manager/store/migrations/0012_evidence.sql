-- The identities that open recordings, shared between hosts. The bucket must not have them.
CREATE TABLE recording_keys (identity TEXT PRIMARY KEY);
-- has_terms becomes 2 once what a session's recording shows can be searched.
CREATE INDEX sessions_without_recorded_terms ON sessions (id) WHERE has_terms = 1;
