\echo Use "ALTER EXTENSION remote_wal UPDATE TO '0.3.0'" to load this file. \quit

-- Users' views and grants depend on our objects, so none is dropped.

SET LOCAL search_path = pg_catalog, pg_temp;
