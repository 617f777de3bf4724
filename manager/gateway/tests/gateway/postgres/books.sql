CREATE EXTENSION dblink;
CREATE EXTENSION postgres_fdw;
CREATE TABLE vendors (id int PRIMARY KEY, name text, seen int);
CREATE TABLE ledger (id int PRIMARY KEY, vendor int REFERENCES vendors DEFERRABLE INITIALLY DEFERRED, amount numeric, note text);
CREATE TABLE drafts (id int PRIMARY KEY, note text);
CREATE TABLE locks (owner text, since timestamptz DEFAULT '2026-01-01', tags text[]);
CREATE TABLE log (note text);
CREATE TABLE years (year int PRIMARY KEY, total int) PARTITION BY RANGE (year);
CREATE TABLE early_years PARTITION OF years FOR VALUES FROM (0) TO (2000);
CREATE TABLE late_years (total int, year int NOT NULL);
ALTER TABLE years ATTACH PARTITION late_years DEFAULT;
CREATE TABLE odd (id int PRIMARY KEY, tree jsonb, source json, list int[]);
INSERT INTO odd VALUES (1, NULL, '{"n":1}', '{1,2}');
CREATE SEQUENCE numbers;
INSERT INTO vendors VALUES (1, 'Bolt Works', 0), (2, 'Müller', 0);
INSERT INTO ledger VALUES (1, 1, 10.50, 'first');
INSERT INTO years VALUES (1999, 1);
INSERT INTO locks VALUES ('stale');
CREATE VIEW entries AS SELECT id, amount FROM ledger;
CREATE MATERIALIZED VIEW totals AS SELECT 1 AS id, count(*) FROM ledger WITH NO DATA;

CREATE FUNCTION post() RETURNS int LANGUAGE sql AS 'INSERT INTO ledger (id) VALUES (7) RETURNING id';
CREATE FUNCTION post_in_code() RETURNS int LANGUAGE plpgsql AS 'BEGIN INSERT INTO ledger (id) VALUES (7); RETURN 7; END';
CREATE FUNCTION looks_stable() RETURNS int STABLE LANGUAGE plpgsql AS 'BEGIN RETURN post(); END';
CREATE FUNCTION renumber() RETURNS bigint LANGUAGE sql AS $$ SELECT setval('numbers', 9) $$;
CREATE PROCEDURE post_and_commit() LANGUAGE plpgsql AS 'BEGIN PERFORM post(); COMMIT; END';
CREATE PROCEDURE just_post() LANGUAGE sql AS 'SELECT post()';
CREATE VIEW posting AS SELECT post();
CREATE FUNCTION post_trigger() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM post(); RETURN NULL; END';
CREATE TRIGGER at_once AFTER INSERT ON log FOR EACH ROW WHEN (NEW.note = 'at once') EXECUTE FUNCTION post_trigger();
CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON log DEFERRABLE INITIALLY DEFERRED
    FOR EACH ROW WHEN (NEW.note = 'at commit') EXECUTE FUNCTION post_trigger();
CREATE FUNCTION put_off() RETURNS trigger LANGUAGE plpgsql
    AS $$ BEGIN SET CONSTRAINTS ALL DEFERRED; INSERT INTO log VALUES ('at commit'); RETURN NULL; END $$;
CREATE CONSTRAINT TRIGGER later_still AFTER INSERT ON log DEFERRABLE INITIALLY DEFERRED
    FOR EACH ROW WHEN (NEW.note = 'later still') EXECUTE FUNCTION put_off();
CREATE RULE redirect AS ON INSERT TO log WHERE NEW.note = 'by rule' DO INSTEAD INSERT INTO ledger (id) VALUES (7);

GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO clerk;
