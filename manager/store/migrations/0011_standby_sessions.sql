-- 1 for a session that has logged in ahead of any task, and 2 once another session wants what it has leased.
ALTER TABLE sessions ADD COLUMN standby BIGINT NOT NULL DEFAULT 0;
