\echo Use "ALTER EXTENSION remote_wal UPDATE TO '0.2.0'" to load this file. \quit

-- Users' views and grants depend on our objects, so none is dropped.  A view
-- that gains columns gets a new function, since a function's columns cannot change.

SET LOCAL search_path = pg_catalog, pg_temp;

--
-- Reading WAL
--

CREATE FUNCTION remote_wal.commands(
    start_lsn pg_lsn DEFAULT NULL,
    end_lsn pg_lsn DEFAULT NULL,
    OUT start_lsn pg_lsn,
    OUT end_lsn pg_lsn,
    OUT xid xid8,
    OUT top_xid xid8,
    OUT database oid,
    OUT command_id bigint,
    OUT statement bigint,
    OUT depth integer,
    OUT query_id bigint)
RETURNS SETOF record
AS 'MODULE_PATHNAME', 'remote_wal_commands'
LANGUAGE C PARALLEL RESTRICTED SUPPORT remote_wal.reader_support;

CREATE FUNCTION remote_wal.relation_overhead(
    start_lsn pg_lsn DEFAULT NULL,
    end_lsn pg_lsn DEFAULT NULL,
    OUT relation regclass,
    OUT reltablespace oid,
    OUT reldatabase oid,
    OUT relfilenode oid,
    OUT heap_tuples bigint,
    OUT sidecar_tuples bigint,
    OUT heap_bytes bigint,
    OUT sidecar_bytes bigint)
RETURNS SETOF record
AS 'MODULE_PATHNAME', 'remote_wal_relation_overhead'
LANGUAGE C PARALLEL RESTRICTED SUPPORT remote_wal.reader_support;

REVOKE EXECUTE ON FUNCTION remote_wal.commands, remote_wal.relation_overhead FROM PUBLIC;
GRANT EXECUTE ON FUNCTION remote_wal.commands, remote_wal.relation_overhead TO pg_read_server_files;

--
-- Sequences
--

CREATE FUNCTION remote_wal.get_sequence_v2(
    regclass,
    OUT last_value bigint,
    OUT restart_value bigint,
    OUT page_lsn pg_lsn,
    OUT flushed boolean,
    OUT replicated boolean,
    OUT log_ahead integer,
    OUT failover_value bigint,
    OUT sync text,
    OUT log_ahead_limit integer)
AS 'MODULE_PATHNAME', 'remote_wal_get_sequence' LANGUAGE C STABLE STRICT;

GRANT EXECUTE ON FUNCTION remote_wal.get_sequence_v2 TO PUBLIC;

CREATE OR REPLACE VIEW remote_wal.sequences AS
SELECT c.oid::regclass AS sequence, s.*
FROM pg_class c, remote_wal.get_sequence_v2(c.oid::regclass) s
WHERE c.relkind = 'S' AND c.relpersistence <> 't';

--
-- Monitoring
--

CREATE FUNCTION remote_wal.get_stats_v2(
    OUT sidecar_records bigint,
    OUT sidecar_bytes bigint,
    OUT sidecar_tuples bigint,
    OUT sequence_records bigint,
    OUT sequence_waits bigint,
    OUT sequence_wait_time double precision,
    OUT sequence_cancelled_waits bigint,
    OUT stats_reset timestamptz,
    OUT command_records bigint,
    OUT command_bytes bigint,
    OUT dry_run_bytes bigint,
    OUT deadlocks_broken bigint)
AS 'MODULE_PATHNAME', 'remote_wal_get_stats' LANGUAGE C STABLE PARALLEL SAFE;

GRANT EXECUTE ON FUNCTION remote_wal.get_stats_v2 TO PUBLIC;

CREATE OR REPLACE VIEW remote_wal.stats AS SELECT * FROM remote_wal.get_stats_v2();

CREATE FUNCTION remote_wal.get_mode(
    OUT level_is_off boolean,
    OUT log_commands boolean,
    OUT dry_run boolean,
    OUT worker_pid integer)
AS 'MODULE_PATHNAME', 'remote_wal_get_mode' LANGUAGE C STABLE;

-- Whoever was given status and get_status() can go on reading the view.
GRANT EXECUTE ON FUNCTION remote_wal.get_mode TO PUBLIC;

-- A position that the user may not see, or that is not known yet, holds it back.
CREATE OR REPLACE VIEW remote_wal.status AS
SELECT current_setting('remote_wal.level') AS level,
       s.rmgr_id,
       s.last_sidecar_lsn,
       cardinality(h.held_by) = 0 AS removable,
       h.held_by,
       m.log_commands,
       m.dry_run,
       m.worker_pid
FROM remote_wal.get_status() s
CROSS JOIN remote_wal.get_mode() m
LEFT JOIN LATERAL (
    SELECT ARRAY(
        -- Only s was read in step with the transactions.  It is off if both settings are.
        SELECT 'level' WHERE NOT m.level_is_off OR NOT (s.level_is_off OR m.log_commands)
        UNION ALL
        SELECT 'log_commands' WHERE m.log_commands
        UNION ALL
        SELECT 'labels' WHERE EXISTS (SELECT FROM pg_seclabel WHERE provider = 'remote_wal')
        UNION ALL
        SELECT 'transactions' WHERE s.capturing > 0
        UNION ALL
        SELECT 'checkpoint' FROM pg_control_checkpoint()
        WHERE redo_lsn < s.last_sidecar_lsn
        UNION ALL
        SELECT 'slot ' || slot_name FROM pg_replication_slots
        WHERE restart_lsn < s.last_sidecar_lsn
        UNION ALL
        -- pg_receivewal and pg_recvlogical never report a replay position.
        SELECT 'standby ' || application_name FROM pg_stat_replication
        WHERE (coalesce(replay_lsn, write_lsn) >= s.last_sidecar_lsn) IS NOT TRUE
        ORDER BY 1
    ) AS held_by
) h ON s.last_sidecar_lsn IS NOT NULL;
