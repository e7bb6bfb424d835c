\echo Use "ALTER EXTENSION remote_wal UPDATE TO '0.3.0'" to load this file. \quit

-- Users' views and grants depend on our objects, so none is dropped.

SET LOCAL search_path = pg_catalog, pg_temp;

--
-- Reading WAL
--

CREATE FUNCTION remote_wal.lsn_at(timestamptz) RETURNS pg_lsn
AS 'MODULE_PATHNAME', 'remote_wal_lsn_at'
LANGUAGE C STRICT PARALLEL RESTRICTED SUPPORT remote_wal.reader_support;

REVOKE EXECUTE ON FUNCTION remote_wal.lsn_at FROM PUBLIC;
GRANT EXECUTE ON FUNCTION remote_wal.lsn_at TO pg_read_server_files;

--
-- Sequences on logical subscribers
--

-- None of the objects in this text belongs to the extension, so that a dump takes them to a
-- server that has no library.  The text may be run again.  It is one statement, so that no row
-- arrives while the trigger is being replaced, and nothing is created after a check has failed.
CREATE FUNCTION remote_wal.subscriber_sql() RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN $ddl$DO $setup$
DECLARE
    grantee pg_catalog.oid;
BEGIN

CREATE SCHEMA IF NOT EXISTS remote_wal;

-- The schema's owner could replace the trigger's code.  A hosted subscriber may have no superuser.
IF NOT (SELECT r.rolsuper OR r.rolname = CURRENT_USER
        FROM pg_catalog.pg_namespace n, pg_catalog.pg_roles r
        WHERE r.oid = n.nspowner AND n.nspname = 'remote_wal') THEN
    RAISE insufficient_privilege USING
        MESSAGE = 'schema "remote_wal" is not owned by a superuser or by the current user',
        HINT = 'Run this as the owner of the schema, give the schema to a superuser, or drop it.';
END IF;

IF pg_catalog.to_regclass('remote_wal.sequence_positions') IS NULL THEN
    -- A unique key would stop the initial copy at rows that a dump has restored.  VACUUM would
    -- lock the table to truncate it.
    CREATE TABLE remote_wal.sequence_positions (
        schema_name pg_catalog.name NOT NULL,
        sequence_name pg_catalog.name NOT NULL,
        last_value bigint NOT NULL,
        file pg_catalog.oid NOT NULL
    ) USING heap WITH (vacuum_truncate = false);

    -- Default privileges must not let others read the positions, or lock the table.
    FOR grantee IN
        SELECT DISTINCT a.grantee FROM pg_catalog.pg_class c, pg_catalog.aclexplode(c.relacl) a
        WHERE c.oid = 'remote_wal.sequence_positions'::pg_catalog.regclass::pg_catalog.oid
            AND a.grantee <> c.relowner
    LOOP
        EXECUTE pg_catalog.format('REVOKE ALL ON remote_wal.sequence_positions FROM %s CASCADE',
            CASE grantee WHEN '0' THEN 'PUBLIC' ELSE grantee::pg_catalog.regrole::pg_catalog.text END);
    END LOOP;
END IF;
ALTER TABLE remote_wal.sequence_positions REPLICA IDENTITY FULL;
CREATE INDEX IF NOT EXISTS sequence_positions_name_idx
    ON remote_wal.sequence_positions (schema_name, sequence_name);

-- Moves a sequence forward, to a position or beyond it.  Returns NULL, or why it cannot.
CREATE OR REPLACE FUNCTION remote_wal.follow_position(
    schema_name pg_catalog.name, sequence_name pg_catalog.name, last_value bigint)
RETURNS pg_catalog.text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    lock_class CONSTANT integer := 'remote_wal.sequence_positions'::regclass::oid::integer;
    params record;
    locked boolean := false;
    used numeric;
    steps numeric;
BEGIN
    SELECT s.seqrelid, s.seqincrement::numeric AS step, s.seqmin, s.seqmax INTO params
    FROM pg_sequence s
    JOIN pg_class c ON c.oid = s.seqrelid
    JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE n.nspname = schema_name AND c.relname = sequence_name;
    IF NOT FOUND THEN
        RETURN 'the sequence does not exist';
    END IF;

    BEGIN
        -- Take the sequence's lock first, so that we wait for nothing under the advisory lock.
        PERFORM pg_sequence_last_value(params.seqrelid);

        -- Two apply workers must not both read the sequence and then both set it.  A lock that
        -- lasted for the transaction could deadlock them.  A cancel can come between any two
        -- statements, so the flag is set first.
        locked := true;
        PERFORM pg_advisory_lock(lock_class, params.seqrelid::integer);

        EXECUTE format('SELECT s.last_value - CASE WHEN s.is_called THEN 0 ELSE $1 END FROM %s s',
                       params.seqrelid::regclass)
            INTO used USING params.step;

        -- Go by whole steps of this server's sequence, and stay within its bounds.
        steps := div(last_value - used + params.step - sign(params.step), params.step);
        IF steps > 0 THEN
            PERFORM setval(params.seqrelid,
                least(greatest(used + steps * params.step, params.seqmin), params.seqmax)::bigint);
        END IF;

        PERFORM pg_advisory_unlock(lock_class, params.seqrelid::integer);
        RETURN NULL;
    EXCEPTION WHEN OTHERS OR query_canceled THEN
        IF locked THEN
            PERFORM pg_advisory_unlock(lock_class, params.seqrelid::integer);
        END IF;

        -- The sequence is denied or was just dropped, or the transaction is read-only.  A retry
        -- would not help, and the subscription would stop.
        IF SQLSTATE IN ('42501', '42P01', '25006') OR NOT EXISTS (
            SELECT FROM pg_sequence WHERE seqrelid = params.seqrelid) THEN
            RETURN SQLERRM;
        END IF;
        RAISE;
    END;
END $$;

CREATE OR REPLACE FUNCTION remote_wal.follow_row() RETURNS pg_catalog.trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    problem text := remote_wal.follow_position(NEW.schema_name, NEW.sequence_name, NEW.last_value);
BEGIN
    IF problem IS NOT NULL THEN
        RAISE WARNING 'could not move sequence %.% to %: %',
            quote_ident(NEW.schema_name), quote_ident(NEW.sequence_name), NEW.last_value, problem
            USING HINT = 'Remove the cause, then run SELECT * FROM remote_wal.follow_sequences().';
    END IF;
    RETURN NULL;
END $$;

DROP TRIGGER IF EXISTS follow ON remote_wal.sequence_positions;
CREATE TRIGGER follow AFTER INSERT ON remote_wal.sequence_positions
    FOR EACH ROW EXECUTE FUNCTION remote_wal.follow_row();
ALTER TABLE remote_wal.sequence_positions ENABLE REPLICA TRIGGER follow;

-- Applies the stored positions again, and lists those that it cannot.
CREATE OR REPLACE FUNCTION remote_wal.follow_sequences()
RETURNS TABLE (schema_name pg_catalog.name, sequence_name pg_catalog.name, last_value bigint,
               problem pg_catalog.text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT p.schema_name, p.sequence_name, p.last_value, problem
    FROM remote_wal.sequence_positions p,
        remote_wal.follow_position(p.schema_name, p.sequence_name, p.last_value) problem
    WHERE problem IS NOT NULL
    ORDER BY 1, 2, 3
$$;

END $setup$;
$ddl$;

-- The procedure itself refuses a caller who is not a superuser, with a clearer error.
CREATE PROCEDURE remote_wal.publish_sequences(subscribers_ready boolean DEFAULT false)
AS 'MODULE_PATHNAME', 'remote_wal_publish_sequences' LANGUAGE C;

GRANT EXECUTE ON ROUTINE remote_wal.subscriber_sql, remote_wal.publish_sequences TO PUBLIC;

--
-- Are ids safe?
--

CREATE FUNCTION remote_wal.get_safety(
    sequence regclass,
    is_logged boolean,
    cycles boolean,
    OUT survives text,
    OUT reasons text[],
    OUT enforced boolean,
    OUT published boolean)
AS 'MODULE_PATHNAME', 'remote_wal_get_safety' LANGUAGE C STABLE STRICT;

CREATE VIEW remote_wal.safety AS
SELECT c.oid::regclass AS sequence, s.*
FROM pg_sequence q
JOIN pg_class c ON c.oid = q.seqrelid
CROSS JOIN remote_wal.get_safety(c.oid::regclass, c.relpersistence = 'p', q.seqcycle) s
WHERE c.relpersistence <> 't';

REVOKE EXECUTE ON FUNCTION remote_wal.get_safety FROM PUBLIC;
GRANT EXECUTE ON FUNCTION remote_wal.get_safety TO pg_monitor;
GRANT SELECT ON remote_wal.safety TO pg_monitor;

--
-- Who made a change
--

CREATE FUNCTION remote_wal.changes(
    start_lsn pg_lsn DEFAULT NULL,
    end_lsn pg_lsn DEFAULT NULL,
    rel regclass DEFAULT NULL,
    OUT start_lsn pg_lsn,
    OUT xid xid8,
    OUT top_xid xid8,
    OUT outcome text,
    OUT ended_at timestamptz,
    OUT relation regclass,
    OUT relation_name text,
    OUT reldatabase oid,
    OUT relfilenode oid,
    OUT inserted bigint,
    OUT updated bigint,
    OUT deleted bigint,
    OUT emptied_by text,
    OUT statement bigint,
    OUT depth integer,
    OUT command_id bigint,
    OUT query_id bigint,
    OUT client_query_id bigint,
    OUT login text,
    OUT role text,
    OUT application text,
    OUT context text)
RETURNS SETOF record
AS 'MODULE_PATHNAME', 'remote_wal_changes'
LANGUAGE C PARALLEL RESTRICTED SUPPORT remote_wal.reader_support;

REVOKE EXECUTE ON FUNCTION remote_wal.changes FROM PUBLIC;
GRANT EXECUTE ON FUNCTION remote_wal.changes TO pg_read_server_files;

-- A function's columns cannot change, so the view status gets a new one.
CREATE FUNCTION remote_wal.get_mode_v2(
    OUT level_is_off boolean,
    OUT log_commands boolean,
    OUT dry_run boolean,
    OUT worker_pid integer,
    OUT log_users boolean)
AS 'MODULE_PATHNAME', 'remote_wal_get_mode' LANGUAGE C STABLE;

GRANT EXECUTE ON FUNCTION remote_wal.get_mode_v2 TO PUBLIC;

-- A position that the user may not see, or that is not known yet, holds it back.
CREATE OR REPLACE VIEW remote_wal.status AS
SELECT current_setting('remote_wal.level') AS level,
       s.rmgr_id,
       s.last_sidecar_lsn,
       cardinality(h.held_by) = 0 AS removable,
       h.held_by,
       m.log_commands,
       m.dry_run,
       m.worker_pid,
       m.log_users
FROM remote_wal.get_status() s
CROSS JOIN remote_wal.get_mode_v2() m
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
