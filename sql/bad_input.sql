CREATE EXTENSION remote_wal;

-- Settings
ALTER SYSTEM SET remote_wal.level = 'most';
SET remote_wal.sequence_sync = 'sometimes';
\set VERBOSITY sqlstate
SET remote_wal.batch_pages = 1025;
SET remote_wal.sequence_log_ahead = -1;
SET remote_wal.levle = 'off';
\set VERBOSITY default

-- A session that opted out could erase the command ids of another.
SET remote_wal.level = 'off';
ALTER ROLE CURRENT_USER SET remote_wal.level = 'off';

-- Ranges
SELECT * FROM remote_wal.sidecars('2/0', '1/0');
SELECT * FROM remote_wal.overhead('2/0', '1/0');
SELECT * FROM remote_wal.commands('2/0', '1/0');
SELECT * FROM remote_wal.relation_overhead('2/0', '1/0');

-- Relations
SELECT * FROM remote_wal.sidecars(rel => 'pg_class_oid_index');
SELECT * FROM remote_wal.sidecars(rel => 1);

-- Privileges
CREATE ROLE regress_reader;
PREPARE planned AS SELECT count(*) FROM remote_wal.overhead();
EXECUTE planned;
SET ROLE regress_reader;
SELECT * FROM remote_wal.sidecars();
SELECT * FROM remote_wal.overhead();
SELECT * FROM remote_wal.commands();
SELECT * FROM remote_wal.relation_overhead();
SET remote_wal.archive_directory = '/';
EXECUTE planned;
SELECT remote_wal.stats_reset();
SET remote_wal.batch_pages = 0;
RESET ROLE;

GRANT EXECUTE ON FUNCTION remote_wal.overhead TO regress_reader;
SET ROLE regress_reader;
SELECT count(*) FROM remote_wal.overhead();
RESET ROLE;

GRANT pg_read_server_files TO regress_reader;
SET ROLE regress_reader;
SELECT count(*) FROM remote_wal.sidecars(pg_current_wal_insert_lsn());
SELECT count(*) FROM remote_wal.commands(pg_current_wal_insert_lsn());
SELECT count(*) FROM remote_wal.relation_overhead('FFFF/0');
RESET ROLE;

DROP EXTENSION remote_wal;

-- A schema that somebody else controls
ALTER SCHEMA remote_wal OWNER TO regress_reader;
CREATE TABLE remote_wal.theirs ();
\set VERBOSITY terse
CREATE EXTENSION remote_wal;
DROP TABLE remote_wal.theirs;
DROP SCHEMA remote_wal;
DROP ROLE regress_reader;
