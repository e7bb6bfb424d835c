\echo Use "ALTER EXTENSION remote_wal UPDATE TO '0.2.0'" to load this file. \quit

-- Users' views and grants depend on our objects, so none is dropped.

SET LOCAL search_path = pg_catalog, pg_temp;

-- A change to any function makes open connections look at the version again.
ALTER FUNCTION remote_wal.get_status STABLE;
