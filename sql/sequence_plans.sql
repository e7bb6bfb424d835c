-- Plans follow the setting and the extension; nothing stored does.
CREATE EXTENSION remote_wal;
CREATE SEQUENCE s;
CREATE TABLE numbered (id int GENERATED ALWAYS AS IDENTITY);

CREATE FUNCTION redirected(statement text) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    plan text;
BEGIN
    EXECUTE 'EXPLAIN (VERBOSE, FORMAT JSON) ' || statement INTO plan;
    RETURN plan LIKE '%remote_wal.durable(%';
END $$;

PREPARE draw AS INSERT INTO numbered DEFAULT VALUES RETURNING id;
SELECT redirected('EXECUTE draw');
SET remote_wal.sequence_sync = immediate;
SELECT redirected('EXECUTE draw');
SET remote_wal.sequence_sync = on;
SELECT redirected('EXECUTE draw');

BEGIN;
SET LOCAL remote_wal.sequence_sync = immediate;
SELECT redirected('EXECUTE draw');
ROLLBACK;
SELECT redirected('EXECUTE draw');

-- nextval() needs no plan, and what is created under "immediate" does not depend on the extension.
SET remote_wal.sequence_sync = immediate;
CREATE TABLE t (id serial);
CREATE VIEW v AS SELECT nextval('s');
CREATE MATERIALIZED VIEW m AS SELECT nextval('s');
SELECT redirected('EXECUTE draw'), redirected('INSERT INTO t DEFAULT VALUES'), redirected('TABLE v');
DROP EXTENSION remote_wal;
SELECT redirected('EXECUTE draw'), redirected('INSERT INTO t DEFAULT VALUES'), redirected('TABLE v');
EXECUTE draw;

-- The plan is made again although the schema was there all along.
CREATE EXTENSION remote_wal;
SELECT redirected('EXECUTE draw');

-- A SQL function is inlined as ever, whatever it or its arguments do.
CREATE FUNCTION either(boolean, bigint, bigint) RETURNS bigint LANGUAGE sql
AS 'SELECT CASE WHEN $1 THEN $2 ELSE $3 END';
CREATE FUNCTION same(bigint) RETURNS bigint RETURN $1;
SELECT either(n = 0, 0, 10 / n) FROM generate_series(0, 1) n;
EXPLAIN (VERBOSE, COSTS OFF) SELECT same(1), same(nextval('s'));
CREATE FUNCTION old_or_next(have boolean, old bigint) RETURNS bigint LANGUAGE sql
AS $$ SELECT CASE WHEN have THEN old ELSE nextval('s') END $$;
SELECT old_or_next(x ~ '^[0-9]+$', x::bigint) FROM unnest('{70,none}'::text[]) x;
CREATE FUNCTION code(n int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT n + 1 -- not nextval';
CREATE TABLE coded (n int);
CREATE UNIQUE INDEX ON coded (code(n));
INSERT INTO coded VALUES (1), (1) ON CONFLICT (code(n)) DO NOTHING RETURNING n;

-- Boolean spellings, and bad values
SELECT spelling, set_config('remote_wal.sequence_sync', spelling, true) AS setting
FROM unnest('{true,yes,1,false,no,0}'::text[]) spelling;
SET remote_wal.sequence_sync = sometimes;
\set VERBOSITY sqlstate
SET remote_wal.sequence_log_ahead = -1;

RESET ALL;
DROP MATERIALIZED VIEW m;
DROP VIEW v;
DROP TABLE t, numbered, coded;
DROP SEQUENCE s;
DROP FUNCTION redirected, either, same, old_or_next, code;
DROP EXTENSION remote_wal;
