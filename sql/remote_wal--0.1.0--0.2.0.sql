\echo Use "ALTER EXTENSION remote_wal UPDATE TO '0.2.0'" to load this file. \quit

-- Users' views and grants depend on our objects, so none is dropped.  A view
-- that gains columns gets a new function, since a function's columns cannot change.

SET LOCAL search_path = pg_catalog, pg_temp;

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

-- A position that the user may not see, or that is not known yet, holds it back.
CREATE OR REPLACE VIEW remote_wal.status AS
SELECT current_setting('remote_wal.level') AS level,
       s.rmgr_id,
       s.last_sidecar_lsn,
       cardinality(h.held_by) = 0 AS removable,
       h.held_by
FROM remote_wal.get_status() s
LEFT JOIN LATERAL (
    SELECT ARRAY(
        SELECT 'level' WHERE NOT s.level_is_off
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
