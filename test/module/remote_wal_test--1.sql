-- Flush all WAL, and return where it ends.
CREATE FUNCTION flush_wal() RETURNS pg_lsn
AS 'MODULE_PATHNAME' LANGUAGE C;

-- Replace a page that nobody has pinned with an image of the same LSN.
CREATE FUNCTION replace_page(rel regclass, block bigint, image bytea) RETURNS boolean
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

-- How many of the relation's pages are pinned, by anybody.
CREATE FUNCTION pinned_pages(rel regclass) RETURNS integer
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

-- Raise an error with the relation's last page locked.  The batch must have that page pinned.
CREATE FUNCTION fail_without_pin(rel regclass) RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

-- Keep the relation's last page locked until advisory lock 1 is free.
CREATE FUNCTION hold_last_page(rel regclass) RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

-- Write a sidecar record with any bytes, on the first blocks of a relation or on no block.
CREATE FUNCTION forge_sidecar(rel regclass, opcode integer, payloads bytea[], images boolean = false)
RETURNS pg_lsn AS 'MODULE_PATHNAME' LANGUAGE C;

-- Draw from C, where no hook sees it.
CREATE FUNCTION nextval_from_c(regclass) RETURNS bigint
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

-- The same from a trigger, whose argument names the sequence.
CREATE FUNCTION nextval_in_trigger() RETURNS trigger
AS 'MODULE_PATHNAME' LANGUAGE C;

-- From now on, run this session's COPY without calling earlier utility hooks.
CREATE FUNCTION take_over_copy() RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C;

-- Run SQL from a transaction callback, before this transaction commits.
CREATE FUNCTION run_at_commit(sql text) RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

-- Register the label provider "other" in this session.
CREATE FUNCTION provide_labels() RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C;

-- Delete a row past the table access method.
CREATE FUNCTION delete_directly(rel regclass, row_id tid) RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

-- Run SQL in a background worker that never reloads.  After its commit, the server's log has
-- "job committed: " and the first value that the SQL returned.
CREATE FUNCTION run_job(sql text) RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

-- Write an abort record with any time, in a transaction that the caller then rolls back.
CREATE FUNCTION forge_abort(timestamptz) RETURNS pg_lsn
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

-- Put a process id into a PGPROC that is not in use, as an exit does before PostgreSQL 17.
CREATE FUNCTION leave_pid_in_free_slot(pid integer) RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

-- Until the next reload, act as if the checkpointer had not yet said whether a standby is named.
CREATE FUNCTION forget_standby_status() RETURNS boolean
AS 'MODULE_PATHNAME' LANGUAGE C;
