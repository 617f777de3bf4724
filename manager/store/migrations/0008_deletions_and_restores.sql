-- An agent's token ends with its session.
CREATE INDEX tokens_by_session ON tokens (session);
DELETE FROM tokens WHERE session IN (SELECT id FROM sessions WHERE state = 'ended');

-- NULL while a session runs, and for one that ended before this step.
ALTER TABLE sessions ADD COLUMN ended BIGINT;
-- What reports need of a deleted recording's approvals, as a JSON list.
ALTER TABLE sessions ADD COLUMN kept_approvals TEXT;

-- It has a row while the database's file may hold remains of deleted data.
CREATE TABLE compaction_due (id BIGINT PRIMARY KEY);
INSERT INTO compaction_due (id) SELECT 1 WHERE EXISTS (SELECT 1 FROM sessions);

-- Each restore from a backup. What happened between its two times is not in this database.
CREATE TABLE restores (
    number BIGINT PRIMARY KEY,
    known_until BIGINT NOT NULL,
    restored BIGINT NOT NULL
);

-- The latest restore for which a team has said what was posted in between.
CREATE TABLE caught_up (
    team TEXT PRIMARY KEY,
    restore_number BIGINT NOT NULL
);
