-- What a label may say, who may set it, and where it shows.
CREATE EXTENSION remote_wal;
CREATE SEQUENCE s;
CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY);
CREATE ROLE regress_owner;
CREATE ROLE regress_monitor IN ROLE pg_monitor;

CREATE FUNCTION try(label text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    detail text;
BEGIN
    EXECUTE format('SECURITY LABEL FOR remote_wal ON SEQUENCE s IS %L', label);
    RETURN (SELECT format('%s/%s', sync, log_ahead_limit) FROM remote_wal.sequences
            WHERE sequence = 's'::regclass);
EXCEPTION WHEN invalid_parameter_value THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
    RETURN detail;
END $$;

\pset format unaligned
SELECT label, try(label) FROM unnest(ARRAY[
    'sync=on, log_ahead=0', '  LOG_AHEAD = 007 ,Sync =  Immediate ', 'sync=on', 'log_ahead=2147483647',
    NULL, ' ', 'on', 'sync', 'sync=', '=on', 'sync=off', 'sync=on,', 'sync=on log_ahead=0',
    'sync=on, sync=immediate', 'log_ahead=1, log_ahead=1', 'speed=%s', 'log_ahead=-1', 'log_ahead=1.5',
    'log_ahead=1 0', 'log_ahead=2147483648', 'log_ahead=99999999999999999999999']) label;
SELECT label, try(label) FROM unnest(ARRAY[
    'commit=on', 'sync=on, commit=remote_write, log_ahead=3', ' Commit = Remote_Write ,SYNC=on',
    'commit', 'commit=', 'commit=off', 'commit=local', 'commit=inherit', 'commit=remote_apply',
    'commit=true', 'commit=on, commit=on', 'commit=remote_write, sync=on, COMMIT=on']) label;
SELECT try(E'sync\t=\ton,\nlog_ahead=5');

SECURITY LABEL FOR remote_wal ON SEQUENCE s IS 'sync=sometimes';
SECURITY LABEL FOR remote_wal ON TABLE t IS 'sync=on';
\set VERBOSITY terse
SECURITY LABEL FOR remote_wal ON COLUMN t.id IS 'sync=on';
SECURITY LABEL FOR remote_wal ON ROLE regress_owner IS 'sync=on';
SECURITY LABEL FOR remote_wal ON SCHEMA public IS 'sync=on';

-- Only the owner sets a label.  pg_monitor sees every column; others only the name.
SET ROLE regress_owner;
SECURITY LABEL FOR remote_wal ON SEQUENCE s IS NULL;
SELECT * FROM remote_wal.sequences WHERE sequence::text = 's';
RESET ROLE;
ALTER SEQUENCE s OWNER TO regress_owner;
SET ROLE regress_owner;
SECURITY LABEL FOR remote_wal ON SEQUENCE s IS 'sync=on, log_ahead=10';
SELECT nextval('s');
SET ROLE regress_monitor;
SELECT last_value, restart_value, flushed, log_ahead, failover_value, sync, log_ahead_limit
FROM remote_wal.sequences WHERE sequence::text = 's';
SELECT 'labels' = ANY (held_by) AS held FROM remote_wal.status;
RESET ROLE;

-- A cached plan follows the label.
PREPARE draw AS INSERT INTO t DEFAULT VALUES;
EXPLAIN (VERBOSE, COSTS OFF) EXECUTE draw;
SECURITY LABEL FOR remote_wal ON SEQUENCE t_id_seq IS 'sync=immediate';
EXPLAIN (VERBOSE, COSTS OFF) EXECUTE draw;
BEGIN;
SECURITY LABEL FOR remote_wal ON SEQUENCE t_id_seq IS NULL;
EXPLAIN (VERBOSE, COSTS OFF) EXECUTE draw;
ROLLBACK;
EXPLAIN (VERBOSE, COSTS OFF) EXECUTE draw;

DROP TABLE t;
DROP SEQUENCE s;
SELECT 'labels' = ANY (held_by) AS held FROM remote_wal.status;

DROP FUNCTION try;
DROP ROLE regress_owner, regress_monitor;
DROP EXTENSION remote_wal;
