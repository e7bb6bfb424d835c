# changes() and the file records that it reads, at level off.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use RemoteWal qw(new_primary new_standby session sql set_config catch_up crash major_version);
use Test::More;

my $node = new_primary('primary', conf => <<'EOF');
shared_preload_libraries = 'remote_wal_test, remote_wal'
remote_wal.level = off
remote_wal.log_commands = on
remote_wal.log_users = on
compute_query_id = on
max_prepared_transactions = 2
allow_in_place_tablespaces = on
EOF
sql($node, q{
	CREATE EXTENSION remote_wal_test;
	CREATE TABLESPACE elsewhere LOCATION '';
	CREATE ROLE alice LOGIN SUPERUSER;
	CREATE ROLE clerk SUPERUSER;
	CREATE ROLE reader;

	-- Note the position in the WAL as a rewrite reaches the row with this value.
	CREATE FUNCTION mark(v int) RETURNS int LANGUAGE plpgsql AS $$ BEGIN
		PERFORM set_config('test.at_' || v, pg_current_wal_insert_lsn()::text, false);
		RETURN v;
	END $$});

# Connect as alice.
sub connect_to
{
	my ($database) = @_;
	local @ENV{qw(PGUSER PGAPPNAME)} = qw(alice shop);
	return session($node, $database);
}

my ($client, $other) = map { connect_to('postgres') } 1, 2;
my $start;

my $COUNTS = 'relation_name, inserted, updated, deleted, emptied_by';
my $USER = 'login, role, application, context';

sub run { return $client->run(shift) }
sub now { return run('SELECT pg_current_wal_insert_lsn()') }

# Begin a new range, and run SQL in it.
sub begin_range
{
	my ($sql) = @_;
	$start = now();
	return run($sql // q{});
}

# Some columns of the range's rows, in WAL order and on one line.  "more" are further arguments.
sub listed
{
	my ($columns, $more, $session) = @_;
	my $arguments = join ', ', "'$start'", $more // ();
	my $query = "SELECT $columns FROM remote_wal.changes($arguments) c ORDER BY c.start_lsn";

	return ($session // $client)->run($query) =~ tr/\n/ /r;
}

# Make the table t anew, with ten rows, each of which has a value in TOAST.
sub new_table
{
	run(q{
		DROP TABLE IF EXISTS t CASCADE;
		CREATE TABLE t (id int PRIMARY KEY, v int, big text);
		ALTER TABLE t ALTER big SET STORAGE EXTERNAL;
		INSERT INTO t SELECT i, i, repeat('x', 3000) FROM generate_series(1, 10) i});
	return;
}

sub query_id_of
{
	my ($statement) = @_;
	return (run("EXPLAIN (VERBOSE) $statement") =~ /Query Identifier: (-?\d+)/)[0];
}

# Every column of one row

new_table();
my $delete = 'DELETE FROM t WHERE id <= 3';
my ($xid, $before, $after) = split /\n/, begin_range("
	SET ROLE clerk;
	BEGIN; SET LOCAL remote_wal.context = 'req 7'; $delete;
	SELECT pg_current_xact_id(); SELECT clock_timestamp(); COMMIT; SELECT clock_timestamp();
	RESET ROLE");
my $query_id = query_id_of($delete);
is( listed("xid, top_xid, outcome, relation, $COUNTS, statement, depth, command_id, $USER"),
	"$xid|$xid|committed|t|public.t|0|0|3||1|0|0|alice|clerk|shop|req 7",
	'a delete has its transaction, table, count, statement and user');
is(listed('query_id, client_query_id'), "$query_id|$query_id", '... and its query id');
is( listed("
		ended_at BETWEEN '$before' AND '$after', relfilenode = pg_relation_filenode('t'),
		reldatabase = (SELECT oid FROM pg_database WHERE datname = current_database()),
		start_lsn - (SELECT end_lsn FROM remote_wal.commands('$start')) BETWEEN 0 AND 40"),
	't|t|t|t',
	'... and its time, file and position');

# Each way to change rows

my $upsert = 'INSERT INTO t SELECT generate_series(9, 13) ON CONFLICT (id)';
my $merge = 'MERGE INTO t USING generate_series(8, 11) i ON id = i
	WHEN MATCHED AND i = 8 THEN DELETE WHEN MATCHED THEN UPDATE SET v = 0
	WHEN NOT MATCHED THEN INSERT VALUES (i)';
for my $case (
	[ 'INSERT', 'INSERT INTO t SELECT generate_series(11, 15)', '5|0|0' ],
	[ 'COPY', "COPY t (id) FROM STDIN;\n" . join("\n", 11 .. 2010) . "\n\\.", '2000|0|0' ],
	[ 'DO NOTHING', "$upsert DO NOTHING", '3|0|0' ],
	[ 'DO UPDATE', "$upsert DO UPDATE SET v = 0", '3|2|0' ],
	[ 'a heap-only UPDATE', 'UPDATE t SET v = 0 WHERE id <= 4', '0|4|0' ],
	[ 'an UPDATE of the key and of TOAST', q{UPDATE t SET id = -id, big = big || 'y'}, '0|10|0' ],
	[ 'MERGE', $merge, '1|2|1' ])
{
	my ($name, $statement, $counts) = @$case;

	new_table();
	begin_range($statement);
	is(listed("$COUNTS, login"), "public.t|$counts||alice", "$name is one row, with its counts");
}

begin_range('SELECT FROM t FOR UPDATE; VACUUM FREEZE t; ANALYZE t; CREATE INDEX ON t (v)');
is(listed($COUNTS), q{}, 'row locks, VACUUM and changes to catalogs are left out');
cmp_ok(run("SELECT sum(heap_tuples) FROM remote_wal.relation_overhead('$start')"),
	'>', 0, 'control: the range has changes to catalogs');

# An upsert computes its key to check for a conflict, and again after it has inserted its row.
# We hold it there until a rival has committed.
run(q{
	CREATE FUNCTION gate(id int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
		IF current_setting('test.calls', true) <> '' THEN
			IF set_config('test.calls', current_setting('test.calls') || 'x', false) = 'xxx' THEN
				PERFORM pg_advisory_xact_lock(1);
			END IF;
		END IF;
		RETURN id;
	END $$;
	CREATE TABLE raced (id int); CREATE UNIQUE INDEX raced_key ON raced (gate(id))});
begin_range('SELECT pg_advisory_lock(1)');
$other->start(q{SET test.calls = 'x'; INSERT INTO raced VALUES (1) ON CONFLICT DO NOTHING});
$other->wait_until_blocked('Lock');
run('INSERT INTO raced VALUES (1); SELECT pg_advisory_unlock(1)');
$other->finish;
is(listed($COUNTS), 'public.raced|1|0|0|', 'an upsert that is taken back is no insert or delete');
is(run(q{SELECT ctid FROM raced}), '(0,2)', 'control: it had inserted a row');

# Nested statements

run(q{
	CREATE TABLE parent (id int PRIMARY KEY);
	CREATE TABLE child (id int PRIMARY KEY REFERENCES parent ON DELETE CASCADE);
	INSERT INTO parent SELECT generate_series(1, 2000); INSERT INTO child TABLE parent});
begin_range('SET ROLE clerk; DELETE FROM parent; RESET ROLE');
$query_id = query_id_of('DELETE FROM parent');
is( listed('relation, deleted, statement, depth, command_id, client_query_id, role'),
	"parent|2000|1|0|0|$query_id|clerk child|2000|1|1|1|$query_id|clerk",
	"a cascade is one row, under the client's statement and role");
is(run("SELECT count(*) FROM remote_wal.commands('$start')"),
	2001, 'control: it has 2,001 commands');

new_table();
run(q{
	CREATE FUNCTION purge() RETURNS void LANGUAGE plpgsql AS $$ BEGIN
		DELETE FROM t WHERE id = 1;
		UPDATE t SET v = 0 WHERE id = 2;
		DELETE FROM t WHERE id = 3;
		SET LOCAL remote_wal.context = 'later';
		DELETE FROM t WHERE id = 4;
	END $$});
begin_range('
	BEGIN; DELETE FROM t WHERE id = 9; DELETE FROM t WHERE id = 10; SELECT purge(); COMMIT');
$query_id = query_id_of('SELECT purge()');
is( listed("statement, depth, command_id, updated, deleted, context, client_query_id = $query_id"),
	'1|0|0|0|1||f 2|0|1|0|1||f 3|1|2|0|2||t 3|1|3|1|0||t 3|1|5|0|1|later|t',
	'each statement, query id and user has a row, with its first command id');

new_table();
begin_range('
	BEGIN; DELETE FROM t WHERE id = 9; SET LOCAL compute_query_id = off; SELECT purge(); COMMIT');
is( listed('statement, query_id IS NULL, client_query_id IS NULL'),
	'1|f|f 2|t|t 2|t|t',
	"a statement without a query id does not get the last one's");

# TRUNCATE and DROP

new_table();
begin_range("$delete; SET ROLE clerk; TRUNCATE t, raced; RESET ROLE");
is( listed("$COUNTS, statement, role, outcome"),
	'public.t|0|0|3||1|alice|committed public.t|0|0|0|truncate|1|clerk|committed '
	  . 'public.raced|0|0|0|truncate|1|clerk|committed',
	'TRUNCATE has a row for each table, and earlier changes keep their table');

begin_range('
	BEGIN; CREATE TABLE fresh (id int); INSERT INTO fresh VALUES (1); TRUNCATE fresh; COMMIT');
is( listed("$COUNTS, statement, relfilenode = pg_relation_filenode('fresh')"),
	'public.fresh|1|0|0||1|t public.fresh|0|0|0|truncate|2|t',
	'so has a TRUNCATE in place');

new_table();
begin_range(
	qq{
	$delete;
	CREATE SCHEMA "Old"; ALTER TABLE t SET SCHEMA "Old"; ALTER TABLE "Old".t RENAME TO "a.b";
	BEGIN; DROP TABLE "Old"."a.b"; ROLLBACK;
	SET ROLE clerk; DROP SCHEMA "Old" CASCADE; RESET ROLE});
is( listed("relation, $COUNTS, outcome, role, query_id IS NOT NULL"),
	'|"Old"."a.b"|0|0|3||committed|alice|t |"Old"."a.b"|0|0|0|drop|aborted|alice|t '
	  . '|"Old"."a.b"|0|0|0|drop|committed|clerk|t',
	'a DROP has its user, and the name outlives the table');

begin_range(
	q{
	CREATE TEMP TABLE temporary (id serial); CREATE UNLOGGED TABLE unlogged (id serial);
	INSERT INTO temporary DEFAULT VALUES; INSERT INTO unlogged DEFAULT VALUES;
	TRUNCATE temporary, unlogged RESTART IDENTITY; VACUUM FULL temporary, unlogged;
	CREATE VIEW v AS SELECT; CREATE SEQUENCE s; REINDEX TABLE raced;
	DROP TABLE temporary, unlogged; DROP VIEW v; DROP SEQUENCE s; DROP INDEX raced_key});
is(listed($COUNTS), q{}, 'relations without logged rows are left out');

# Rewrites

my $alter = 'ALTER TABLE t ALTER v TYPE bigint USING mark(v::int)';
for my $rewrite (
	'VACUUM FULL t',
	'CLUSTER t USING t_pkey',
	$alter,
	'ALTER TABLE t SET TABLESPACE elsewhere',
	'ALTER TABLE t SET UNLOGGED; ALTER TABLE t SET LOGGED',
	"BEGIN; $alter; $alter; COMMIT",
	"BEGIN; $alter; ROLLBACK",
	major_version($node) >= 19 ? ('REPACK t', 'REPACK (CONCURRENTLY) t') : ())
{
	new_table();
	begin_range("$delete; $rewrite; UPDATE t SET big = big || 'y'");
	is( listed("relation, $COUNTS") . ' / ' . listed('deleted', q{rel => 't'}),
		't|public.t|0|0|3| t|public.t|0|7|0| / 3 0',
		"$rewrite: changes keep their table, and neither copies nor TOAST are listed");
}

new_table();
begin_range();
like(
	($client->attempt('ALTER TABLE t ALTER v TYPE int USING 1 / (v - 8)'))[1],
	qr/division by zero/,
	'a rewrite fails halfway');
is(listed($COUNTS), q{}, '... and its copies are not listed');

for my $end ([ COMMIT => 'committed' ], [ ROLLBACK => 'aborted' ])
{
	new_table();
	begin_range("BEGIN; DELETE FROM t WHERE id = 1; $alter; INSERT INTO t VALUES (1); $end->[0]");
	is( listed("$COUNTS, outcome"),
		"public.t|0|0|1||$end->[1] public.t|1|0|0||$end->[1]",
		"changes around a rewrite in one transaction are listed after $end->[0]");
}

new_table();
begin_range('BEGIN; TRUNCATE t; INSERT INTO t VALUES (1); ROLLBACK');
is( listed("$COUNTS, outcome"),
	'public.t|0|0|0|truncate|aborted |1|0|0||aborted',
	"nothing identifies TRUNCATE's new file once it is rolled back");

new_table();
begin_range("DELETE FROM t WHERE id = 1; BEGIN; $alter; INSERT INTO t VALUES (1); COMMIT");
my ($early, $late) = map { run("SHOW test.at_$_") } 4, 8;
is(listed('relation_name, inserted, deleted', "'$late'"),
	'|0|1 |0|2',
	'a range that ends in a rewrite has no copies, and cannot identify the old file or its TOAST');
$start = $early;
is(listed($COUNTS), 'public.t|1|0|0|', 'a range that begins in one has no copies');
is(listed('inserted, outcome, statement', "'$late'"),
	'4||', 'a range that lies wholly inside one takes them for inserts, with no outcome');

# Neither the copies nor this delete have a command record in the range.
new_table();
run("BEGIN; $alter; SELECT delete_directly('t', '(0,1)'); COMMIT");
$start = run('SHOW test.at_4');
is(listed($COUNTS), 'public.t|0|0|1|', 'a change after the copies is not counted with them');

new_table();
begin_range('CREATE MATERIALIZED VIEW m AS SELECT id FROM t; CREATE UNIQUE INDEX ON m (id)');
is( listed('inserted', q{rel => 'm'}),
	major_version($node) >= 17 ? q{} : run('SELECT count(*) FROM t'),
	'CREATE MATERIALIZED VIEW is a rewrite from PostgreSQL 17 on');
begin_range('DELETE FROM t WHERE id = 1; REFRESH MATERIALIZED VIEW m');
is(listed($COUNTS, q{rel => 'm'}), q{}, 'REFRESH is a rewrite');
begin_range('UPDATE t SET id = -id WHERE id <= 3; REFRESH MATERIALIZED VIEW CONCURRENTLY m');
is(listed($COUNTS, q{rel => 'm'}),
	'public.m|2|0|2|', 'REFRESH CONCURRENTLY is not, and its changes are listed');

# A new connection has yet to read the catalogs that it rewrites.
begin_range();
for my $round (1, 2)
{
	run("CREATE ROLE r$round; CREATE VIEW v$round AS SELECT; SELECT lo_from_bytea(0, 'x')");
	sql($node, 'VACUUM FULL pg_extension, pg_class, pg_authid, pg_namespace, pg_largeobject');
}
run('CREATE VIEW v3 AS SELECT');
is(listed($COUNTS), q{}, 'catalogs are left out after their own rewrites too');

# Outcomes

new_table();
$xid = begin_range(
	q{
	BEGIN;
	DELETE FROM t WHERE id = 1;
	SAVEPOINT a; SET ROLE clerk; DELETE FROM t WHERE id <= 3;
	SAVEPOINT b; DELETE FROM t WHERE id <= 6; RELEASE b;
	ROLLBACK TO a; DELETE FROM t WHERE id <= 5; RELEASE a;
	SELECT pg_current_xact_id()});
my $outcomes = "deleted, role, outcome, ended_at IS NULL, xid = '$xid', top_xid = '$xid'";
is( listed($outcomes, undef, $other),
	'1|alice||t|t|t 2|clerk|aborted|f|f|t 3|clerk|aborted|f|f|t 4|alice||t|f|t',
	'in a running transaction, only what was rolled back has an outcome');
run(q{PREPARE TRANSACTION 'p'});
is(listed('outcome'), ' aborted aborted ', 'PREPARE is no outcome');
$before = run(q{SELECT clock_timestamp(); COMMIT PREPARED 'p'});
is( listed("outcome, ended_at > '$before'"),
	'committed|t aborted|f aborted|f committed|t',
	'COMMIT PREPARED is, with its own time');

begin_range(
	q{
	BEGIN; DELETE FROM t WHERE id = 6; SAVEPOINT a; DELETE FROM t; PREPARE TRANSACTION 'p';
	ROLLBACK PREPARED 'p';
	BEGIN; SAVEPOINT a; DELETE FROM t; RELEASE a; ROLLBACK});
is(listed('deleted, outcome'), '1|aborted 4|aborted 5|aborted', 'a rollback ends subtransactions');

begin_range('BEGIN; DELETE FROM t WHERE id = 6');
my $middle = now();
run('DELETE FROM t WHERE id > 8; COMMIT');
is(listed('deleted, outcome', "'$middle'"), '1|', 'a commit beyond the range is not known');
$start = $middle;
is(listed("deleted, statement, outcome, $USER"), '2|2|committed||||', 'nor is a user before it');

# One relation

run(q{
	CREATE TABLE parts (id int) PARTITION BY LIST (id);
	CREATE TABLE part1 PARTITION OF parts FOR VALUES IN (1);
	CREATE TABLE part2 PARTITION OF parts FOR VALUES IN (2);
	CREATE TABLE part3 PARTITION OF parts FOR VALUES IN (3)});
begin_range(
	q{
	INSERT INTO parts VALUES (1), (1), (3); INSERT INTO fresh VALUES (1);
	UPDATE parts SET id = 2 WHERE id = 1; VACUUM FULL part1, fresh});
$middle = now();
run('DROP TABLE part3');
is( listed($COUNTS, q{rel => 'parts'}),
	'public.part1|2|0|0| public.part3|1|0|0| public.part1|0|0|2| public.part2|2|0|0| '
	  . 'public.part3|0|0|0|drop',
	'rel takes in partitions, dropped ones too, and a row that moves is a delete and an insert');
is(listed($COUNTS, q{rel => 'part2'}), 'public.part2|2|0|0|', 'it can be one partition');
is( listed("relation, $COUNTS", "'$middle', 'part2'"),
	'||1|0|0| part2|public.part2|2|0|0|',
	'it keeps a file that cannot be identified');

# This is how pg_repack rebuilds a table: it swaps files with a copy, and drops the copy.
run('CREATE TABLE packed AS SELECT generate_series(1, 10) id');
begin_range(
	q{
	DELETE FROM packed WHERE id <= 3;
	CREATE TABLE unrelated AS SELECT 1; DROP TABLE unrelated;
	CREATE TABLE helper AS TABLE packed;
	UPDATE pg_class SET relfilenode = 'packed'::regclass::oid::int8 + 'helper'::regclass::oid::int8 - oid::int8
	WHERE relname IN ('packed', 'helper');
	DROP TABLE helper});
is( listed($COUNTS, q{rel => 'packed'}),
	'public.helper|0|0|3| public.packed|7|0|0| public.helper|0|0|0|drop',
	'it keeps a file that a dropped table took over from an older one, but no other dropped table');

# Changes that lack our records, and DDL with log_users on and off

new_table();
begin_range(q{SELECT delete_directly('t', '(0,1)')});
is( listed("$COUNTS, outcome, xid = top_xid, statement, depth, command_id, query_id, $USER"),
	'public.t|0|0|1||committed|t||||||||',
	'a direct call of the heap is counted');

# The locks that each kind of DDL holds at its end.  None may wait for the other session's.
sub locks_of_ddl
{
	my $locks = 'SELECT locktype, mode, count(*) FROM pg_locks WHERE pid = pg_backend_pid()
		GROUP BY 1, 2 ORDER BY 1, 2';

	return map { run("BEGIN; SET LOCAL lock_timeout = '10s'; $_; $locks; ROLLBACK") } $alter,
	  'TRUNCATE t', 'DROP TABLE t', 'DROP TABLE child', 'TRUNCATE part1', 'CLUSTER t USING t_pkey',
	  'ALTER TABLE t SET TABLESPACE elsewhere', 'ALTER TABLE t SET UNLOGGED',
	  'CREATE TABLE new (big text)', 'ALTER TABLE t DROP CONSTRAINT t_pkey';
}

# Return what stops this SQL while pg_extension, which says whether a database logs, is locked.
sub with_version_locked
{
	my ($sql, $timeout) = @_;
	my $session = connect_to('postgres');

	$other->run('BEGIN; LOCK pg_extension');
	my (undef, $error) = $session->attempt("SET lock_timeout = '$timeout'; $sql");
	$other->run('ROLLBACK');
	$session->quit;
	return $error;
}

$other->run('BEGIN; LOCK ONLY parts, part2, fresh');
my @with_users = locks_of_ddl();
set_config($node, 'remote_wal.log_users', 'off');
is_deeply(\@with_users, [ locks_of_ddl() ], 'DDL holds the same locks with log_users as without');
$other->run('ROLLBACK');
is(with_version_locked('VACUUM FULL t; DROP TABLE t', '10s'),
	q{}, 'without log_users, DDL does not wait to ask whether to log');

new_table();
run('UPDATE t SET big = NULL');
begin_range("$delete; $alter; TRUNCATE raced; DROP TABLE fresh");
is( listed("$COUNTS, statement, $USER"),
	'|0|0|3||1|||| public.t|7|0|0||1||||',
	'control: then a rewrite hides the table and adds inserts, and TRUNCATE and DROP are unseen');

set_config($node, 'remote_wal.log_commands', 'off');
begin_range('BEGIN; SAVEPOINT a; DELETE FROM t WHERE id = 4; DELETE FROM t WHERE id = 5; COMMIT');
is( listed("$COUNTS, outcome, xid > top_xid, statement, depth, command_id, client_query_id, login"),
	'public.t|0|0|2||committed|t|||||',
	'without log_commands there are still tables, counts and outcomes');
set_config($node, "remote_wal.$_", 'on') for qw(log_commands log_users);

run('CREATE UNLOGGED TABLE unlogged (big text); CREATE SEQUENCE s');
is( with_version_locked('
		VACUUM FULL unlogged; TRUNCATE unlogged; DROP TABLE unlogged;
		DROP SEQUENCE s; DROP VIEW v1; CREATE TABLE new (big text)', '10s'),
	q{},
	'with log_users, DDL that has nothing to log does not wait to ask');
like(with_version_locked('INSERT INTO t VALUES (0)', '10ms'), qr/timeout/, 'control: a write does');

# Another database, in another encoding

sql($node, q{CREATE DATABASE latin TEMPLATE template0 ENCODING LATIN1 LOCALE 'C'});
sql($node, q{CREATE DATABASE unicode TEMPLATE template0 ENCODING UTF8 LOCALE 'C'});
my ($latin, $unicode) = map { connect_to($_) } qw(latin unicode);
$_->run(q{CREATE EXTENSION remote_wal; SET client_encoding = UTF8; CREATE TABLE kept (id int)})
  for $latin, $unicode;

my ($e_acute, $euro) = ("\xc3\xa9", "\xe2\x82\xac");
begin_range();
$latin->run(
	qq{
	SET remote_wal.context = '$e_acute'; INSERT INTO kept VALUES (1);
	CREATE TABLE "caf$e_acute" AS SELECT 1; DROP TABLE "caf$e_acute"});
is( listed('relation, relation_name, inserted, emptied_by, context', undef, $unicode),
	qq{||1||$e_acute |public."caf$e_acute"|1||$e_acute |public."caf$e_acute"|0|drop|$e_acute},
	"another database's rows have a name only from a file record, in the reader's encoding");
is(listed($COUNTS, q{rel => 'kept'}, $unicode), q{}, 'rel leaves other databases out');

# In a copy of a database, the tables have the same OIDs.
$unicode->quit;
sql($node, 'CREATE DATABASE clone TEMPLATE unicode');
$unicode = connect_to('unicode');
$unicode->run('SET client_encoding = UTF8');
begin_range();
sql($node, 'TRUNCATE kept', 'clone');
is(listed('relation, relation_name', undef, $unicode),
	'|public.kept', "another database's table is not taken for ours with the same OID");

begin_range();
$unicode->run(
	qq{
	SET remote_wal.context = '$e_acute$euro'; ALTER TABLE kept RENAME TO "$euro"; TRUNCATE "$euro"});
is(listed('relation_name, context', undef, $latin),
	qq{public."?"|$e_acute?}, 'what the reader cannot encode becomes a question mark');
$_->quit for $latin, $unicode;

# More open changes than are kept in memory.  The outer insert is counted all along, and one in
# three subtransactions is rolled back.  Another transaction is held in the middle of a command.

run(q{
	CREATE TABLE outer_rows (id int); CREATE TABLE inner_rows (id int);
	CREATE PROCEDURE many() LANGUAGE plpgsql AS $$ BEGIN
		FOR i IN 1..15000 LOOP
			INSERT INTO outer_rows VALUES (i);
			BEGIN
				INSERT INTO inner_rows VALUES (i);
				IF i % 3 = 0 THEN RAISE division_by_zero; END IF;
			EXCEPTION WHEN division_by_zero THEN
			END;
		END LOOP;
	END $$});
begin_range('SELECT pg_advisory_lock(1)');
$other->start(
	q{
	BEGIN; SET test.calls = 'x'; INSERT INTO raced SELECT gate(generate_series(1, 3)); ROLLBACK});
$other->wait_until_blocked('Lock');
run('CALL many(); DROP TABLE inner_rows; SET work_mem = 64; SELECT pg_advisory_unlock(1)');
$other->finish;
is( run("
		SELECT relation_name, outcome, count(*), sum(inserted), min(command_id), count(login),
		       count(client_query_id), count(DISTINCT top_xid)
		FROM remote_wal.changes('$start') WHERE emptied_by IS NULL GROUP BY 1, 2 ORDER BY 1, 2"),
	join("\n",
		'public.inner_rows|aborted|5000|5000|5|5000|5000|1',
		'public.inner_rows|committed|10000|10000|1|10000|10000|1',
		'public.outer_rows|committed|1|15000|0|1|1|1',
		'public.raced|aborted|1|3|0|1|1|1'),
	'the parts of changes that left memory are added up, and get their outcome');

# Privileges and bad input

sub error_of
{
	my ($arguments, $role) = @_;
	my $sql = "SET ROLE ${\ ($role // 'NONE')}; SELECT FROM remote_wal.changes($arguments)";
	return ($node->psql('postgres', $sql))[2];
}

begin_range();
like(
	error_of(q{}, 'reader'),
	qr/permission denied for function changes\nHINT: .*pg_read_server_files/,
	'a plain user is refused, with a hint');
run('GRANT EXECUTE ON FUNCTION remote_wal.changes TO reader');
is(error_of("'$start'", 'reader'), q{}, 'EXECUTE is enough');
is(error_of("'$start'", 'pg_read_server_files'), q{}, 'and so is pg_read_server_files');

like(error_of(q{'2/0', '1/0'}), qr{start LSN 2/0 is after end LSN}, 'a backward range is refused');
like(error_of(q{'0/1'}), qr/oldest/, 'so is WAL that is gone');
like(error_of(q{rel => 't_pkey'}), qr/"t_pkey" cannot have row changes/, 'and an index');
like(error_of('rel => 1'), qr/relation with OID 1 does not exist/, 'and an unknown relation');
is(listed($COUNTS, "'$start'"), q{}, 'an empty range has no rows');
is(run('CHECKPOINT; INSERT INTO raced VALUES (3); SELECT inserted FROM remote_wal.changes()'),
	1, 'the default range begins at the last checkpoint');

# A standby, and a crash

run("DROP DATABASE $_ WITH (FORCE)") for qw(latin unicode clone);
run('DROP TABLESPACE elsewhere');
my $standby = new_standby('standby', $node);
new_table();
begin_range("$delete; $alter; TRUNCATE raced; DROP TABLE outer_rows");
$other->run('BEGIN; DELETE FROM t');
catch_up($node, $standby);
my $everything = "SELECT * FROM remote_wal.changes('$start') ORDER BY start_lsn";
my $rows = run($everything);
is( listed('deleted, emptied_by, outcome'),
	'3||committed 0|truncate|committed 0|drop|committed 7||',
	'control: the primary has four rows');
is(sql($standby, $everything), $rows, 'a standby gives the same');
$standby->stop;

crash($node);
$_->quit for $client, $other;
$node->start;
is(sql($node, $everything), $rows, 'a transaction that a crash cut off has no outcome');
$node->stop;

# XIDs on both sides of the end of an epoch, as in 032_read_xids.pl

$node = new_primary('epoch', conf => 'remote_wal.level = off');
sql($node, 'CREATE TABLE t (top xid8); VACUUM FREEZE');
$node->stop;
append_to_file($node->data_dir . '/pg_xact/0FFF', "\0" x (32 * 8192));
system_or_bail('pg_resetwal', '--epoch=7', '-x', 2**32 - 4, '-u', 2**32 - 1000, $node->data_dir);
$node->start;
$client = session($node);

my $single = 'INSERT INTO t VALUES (pg_current_xact_id());';
my $checkpoint = now();
run('CHECKPOINT');
begin_range("$single BEGIN; $single" . " SAVEPOINT s; $single" x 4 . "COMMIT; $single");
my $epochs = q{xid::text::int8 >> 32, top_xid::text::int8 >> 32, top_xid IN (TABLE t)};
my $expected = '7|7|t 7|7|t 7|7|t 7|7|t 8|7|t 8|7|t 8|8|t';
is(listed($epochs), $expected, 'without other records, XIDs get their epoch from the present');

set_config($node, 'remote_wal.log_commands', 'on');
begin_range($single);
my $end = now();
$client->quit;
$node->stop;

# Keep the WAL aside while the server skips ten epochs.
my $archive = PostgreSQL::Test::Utils::tempdir();
system_or_bail('cp', glob($node->data_dir . '/pg_wal/0*'), $archive);
system_or_bail('pg_resetwal', '--epoch=18', $node->data_dir);
$node->start;
$client = session($node);
run("SET remote_wal.archive_directory = '$archive'");
is(listed($epochs, "'$end'"), '8|8|t', 'a command record gives an epoch that is long past');
($start, $end) = ($checkpoint, $start);
is(listed($epochs, "'$end'"), $expected, 'and so does a checkpoint');
$client->quit;

done_testing();
