-- GnuCash's lock is a row, which outlives a VM that is destroyed. This makes it last only as long as its connection.
CREATE TABLE IF NOT EXISTS gnclock (hostname varchar(255), pid int);
ALTER TABLE gnclock ADD connection int DEFAULT pg_backend_pid(), ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
CREATE POLICY while_connected ON gnclock USING (connection IN (SELECT pid FROM pg_stat_activity));
