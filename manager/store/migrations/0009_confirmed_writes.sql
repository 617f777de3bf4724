-- A write is sent first and answered later. The rows of one request get their answer together.
ALTER TABLE free_writes ADD COLUMN request TEXT;
ALTER TABLE free_writes ADD COLUMN outcome TEXT;
ALTER TABLE free_writes ADD COLUMN answered BIGINT;
-- When a posting that was approved with it in view went through. Sessions that began earlier still need it.
ALTER TABLE free_writes ADD COLUMN reviewed BIGINT;
CREATE INDEX free_writes_by_request ON free_writes (request);
CREATE INDEX free_writes_by_review ON free_writes (reviewed) WHERE reviewed IS NOT NULL;
DROP INDEX free_writes_by_record;
CREATE INDEX free_writes_by_record ON free_writes (erp, record, created);

-- The records and lines whose approved request is on its way. Nothing else is sent to them meanwhile.
CREATE TABLE posting_locks (
    erp TEXT NOT NULL,
    record TEXT NOT NULL,
    request TEXT NOT NULL,
    expires BIGINT NOT NULL
);
