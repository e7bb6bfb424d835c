-- No mode and no function is a way around a permission.
CREATE EXTENSION remote_wal;
CREATE ROLE regress_drawer;
CREATE SEQUENCE s;
CREATE TABLE with_identity (id int GENERATED ALWAYS AS IDENTITY);
CREATE TABLE with_serial (id serial);
GRANT ALL ON with_identity, with_serial TO regress_drawer;
\set VERBOSITY terse

SET ROLE regress_drawer;
SET remote_wal.sequence_sync = immediate;

-- An identity column needs no privilege on its sequence; nothing else does without.
INSERT INTO with_identity DEFAULT VALUES RETURNING id;
INSERT INTO with_serial DEFAULT VALUES;
SELECT nextval('with_identity_id_seq');
SELECT remote_wal.nextval('with_identity_id_seq');

-- durable() neither draws nor writes for a relation that the caller has not used.
SELECT sequence_records AS before FROM remote_wal.stats \gset
SELECT remote_wal.durable(7, 's'), remote_wal.durable('x'::text, 'with_serial'),
       remote_wal.durable(7, 0), remote_wal.durable(7, 4000000000);
SELECT sequence_records - :before AS records FROM remote_wal.stats;

-- The view hides what pg_sequences hides.
SELECT * FROM remote_wal.sequences WHERE sequence = 'with_identity_id_seq'::regclass;
SELECT * FROM remote_wal.get_sequence('with_identity');
SELECT * FROM remote_wal.get_sequence(0);

-- These affect other users.
SET remote_wal.sequence_log_ahead = 0;
SELECT remote_wal.stats_reset();

RESET ROLE;
GRANT USAGE ON s TO regress_drawer;
SET ROLE regress_drawer;
SELECT nextval('s'), remote_wal.nextval('s');
SELECT last_value, restart_value, page_lsn IS NOT NULL AS has_lsn, flushed, replicated, log_ahead
FROM remote_wal.sequences WHERE sequence = 's'::regclass;

-- A revoked EXECUTE holds on both routes, and not for identity columns.
RESET ROLE;
REVOKE EXECUTE ON FUNCTION pg_catalog.nextval FROM PUBLIC;
SET ROLE regress_drawer;
SELECT nextval('s');
SELECT remote_wal.nextval('s');
INSERT INTO with_identity DEFAULT VALUES RETURNING id;
SET remote_wal.sequence_sync = off;
SELECT remote_wal.nextval('s');
RESET ROLE;
GRANT EXECUTE ON FUNCTION pg_catalog.nextval TO PUBLIC;

-- The redirect works for a user who cannot see the extension's schema.
REVOKE USAGE ON SCHEMA remote_wal FROM PUBLIC;
SET ROLE regress_drawer;
SET remote_wal.sequence_sync = immediate;
EXPLAIN (VERBOSE, COSTS OFF) INSERT INTO with_identity DEFAULT VALUES;
SELECT nextval('s');
RESET ROLE;
GRANT USAGE ON SCHEMA remote_wal TO PUBLIC;

-- A user's function of the same name does not get into a plan.
BEGIN;
ALTER SCHEMA remote_wal RENAME TO renamed;
CREATE SCHEMA remote_wal AUTHORIZATION regress_drawer;
SET LOCAL ROLE regress_drawer;
CREATE FUNCTION remote_wal.durable(anyelement, regclass) RETURNS anyelement
LANGUAGE sql AS 'SELECT -$1';
RESET ROLE;
SELECT nextval('s');
ROLLBACK;

RESET ALL;
DROP TABLE with_identity, with_serial;
DROP SEQUENCE s;
DROP ROLE regress_drawer;
DROP EXTENSION remote_wal;
