-- 0 for an approval that only lets a file leave, and so does not use up a business key.
ALTER TABLE approvals ADD COLUMN may_post BIGINT NOT NULL DEFAULT 1;
