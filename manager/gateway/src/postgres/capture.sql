CREATE SCHEMA IF NOT EXISTS deskgate;
CREATE UNLOGGED TABLE IF NOT EXISTS deskgate.captured (
    transaction xid8 NOT NULL, number bigint GENERATED ALWAYS AS IDENTITY, relation oid NOT NULL,
    part oid NOT NULL, before text, after text, PRIMARY KEY (transaction, number)
);

-- The settings keep a row's spelling from depending on the client's.
CREATE OR REPLACE FUNCTION deskgate.capture() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
    SET search_path = pg_catalog, pg_temp SET TimeZone = UTC SET DateStyle = ISO SET IntervalStyle = postgres
    SET extra_float_digits = 1 SET bytea_output = hex SET lc_monetary = 'C' AS $$
BEGIN
    INSERT INTO deskgate.captured (transaction, relation, part, before, after)
    VALUES (pg_current_xact_id(), coalesce(pg_partition_root(TG_RELID), TG_RELID), TG_RELID,
        CASE WHEN TG_OP <> 'INSERT' THEN OLD::text END, CASE WHEN TG_OP <> 'DELETE' THEN NEW::text END);
    RETURN NULL;
END $$;

-- A transaction sees only its own changes.
CREATE OR REPLACE FUNCTION deskgate.changes(of_table oid) RETURNS TABLE (part oid, before text, after text)
    LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT part, before, after FROM deskgate.captured
    WHERE transaction = pg_current_xact_id_if_assigned() AND relation = of_table ORDER BY number
$$;

-- And it removes only those of transactions that have ended.
CREATE OR REPLACE FUNCTION deskgate.tidy() RETURNS void
    LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    DELETE FROM deskgate.captured WHERE ctid = ANY (array(
        SELECT ctid FROM deskgate.captured WHERE transaction <> pg_current_xact_id() FOR UPDATE SKIP LOCKED))
$$;

REVOKE ALL ON FUNCTION deskgate.capture, deskgate.changes, deskgate.tidy FROM PUBLIC;
