# REPACK, with and without CONCURRENTLY, against our promises.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use RemoteWal qw(session sql insert_lsn pause_wal_writer);
use RemoteWal::Sequences qw(unbacked repeating_after_crash);
use RemoteWal::Storage qw(new_storage set_level differing_headers);
use RemoteWal::Stream qw(decoded attributed);
use Test::More;

plan skip_all => 'REPACK needs PostgreSQL 19'
  if PostgreSQL::Test::Cluster->new('unused')->pg_version->major < 19;

my ($primary, $standby) = new_storage(conf => "wal_level = logical\nremote_wal.log_commands = on");
my ($repacker, $writer) = map { session($primary) } 1 .. 2;

# REPACK evaluates the index expression probe() for each row that it has copied, and for each
# that it writes while it catches up.  That is where we hold it, and rebuild its pages.
#
# These functions claim to be immutable so that they do not advance the command counter.  The
# standby cannot open the copy, which is not committed, so the images come from its file.
sql($primary, q{
	CREATE EXTENSION pg_buffercache;

	CREATE FUNCTION rebuild_copy() RETURNS bigint IMMUTABLE LANGUAGE plpgsql
	SET search_path = public AS $$
	DECLARE
		copy regclass := to_regclass('pg_temp_' || 't'::regclass::oid);
		lsn pg_lsn := flush_wal();
		standby text := current_setting('test.standby');
		size int := current_setting('block_size');
		file bytea;
	BEGIN
		WHILE (SELECT l < lsn FROM dblink(standby, 'SELECT pg_last_wal_replay_lsn()') r(l pg_lsn))
		LOOP
			PERFORM pg_sleep(0.001);
		END LOOP;
		SELECT bytes INTO file FROM dblink(standby, format(
			'SELECT pg_buffercache_evict_all(); SELECT pg_read_binary_file(%L)',
			pg_relation_filepath(copy))) f(bytes bytea);

		RETURN (SELECT count(*) FILTER (WHERE replace_page(copy, b, substr(file, b * size + 1, size)))
				FROM generate_series(0, length(file) / size - 1) b);
	END $$;

	CREATE FUNCTION probe(v int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
		IF current_setting('test.probe', true) IN ('hold', 'rebuild') THEN
			PERFORM pg_advisory_xact_lock_shared(1);
		END IF;
		IF current_setting('test.probe', true) = 'rebuild' AND v <= 1 THEN
			RAISE NOTICE 'rebuilt % at %', public.rebuild_copy(), v;
		END IF;
		RETURN v;
	END $$;
});

my $ROWS = 1000;

sub new_table
{
	sql($primary, "
		DROP TABLE IF EXISTS t;
		CREATE TABLE t (id serial PRIMARY KEY, v int);
		CREATE INDEX ON t (probe(v));
		INSERT INTO t (v) SELECT generate_series(1, $ROWS)");
	return;
}

# Each row is changed again after the change that REPACK has just applied, on several pages.
my $changes = q{
	BEGIN;
	INSERT INTO t (v) VALUES (-1), (-2);
	UPDATE t SET v = -3 WHERE id IN (2, 500) OR v = -1;
	UPDATE t SET v = -4 WHERE v = -3;
	DELETE FROM t WHERE id IN (2, 700) OR v = -2;
	INSERT INTO t VALUES (2, -5);
	COMMIT};
my $contents = q{SELECT count(*), md5(string_agg(t::text, '' ORDER BY id)) FROM t};

# Commit the changes after REPACK has made its copy.  Returns the table's contents before the
# swap, REPACK's messages, and the position in the WAL at which it was let go.
sub repack_under_changes
{
	my ($probe) = @_;

	$writer->run('SELECT pg_advisory_lock(1)');
	$repacker->start("SET test.probe = $probe; REPACK (CONCURRENTLY) t; RESET test.probe");
	$repacker->wait_until_blocked('Lock');
	$writer->run($changes);

	my ($before, $position) = ($writer->run($contents), insert_lsn($primary));
	$writer->run('SELECT pg_advisory_unlock(1)');
	return ($before, ($repacker->finish)[1], $position);
}

sub records_since
{
	my ($reader, $position) = @_;
	return sql($primary, "SELECT count(*) FROM remote_wal.$reader('$position')");
}

# Without CONCURRENTLY, whole pages are logged.
for my $statement ('REPACK t', 'REPACK t USING INDEX t_pkey')
{
	new_table();
	my $position = insert_lsn($primary);
	sql($primary, $statement);
	is(records_since('sidecars', $position), 0, "$statement writes no sidecar");
	is(records_since('commands', $position), 0, 'and no command record');
}

new_table();
$writer->run(
	"BEGIN; INSERT INTO t (v) VALUES (0); UPDATE t SET v = 0 WHERE id = 1; REPACK t; COMMIT");
my ($differing, $compared) = differing_headers($primary, $standby, 't');
is_deeply($differing, [], "a standby has the headers of a table that its writer repacked");
cmp_ok($compared, '>', $ROWS, 'all of them were compared');

# With CONCURRENTLY, the copy bypasses the heap hooks, and the catching up does not.
new_table();
sql($primary, q{SELECT pg_create_logical_replication_slot('s', 'test_decoding')});
my $start = insert_lsn($primary);
my ($before, $messages, $position) = repack_under_changes('hold');
is($messages . sql($primary, $contents), $before, 'REPACK CONCURRENTLY keeps concurrent changes');

is( sql($primary, "
		SELECT operation, count(*) FROM remote_wal.sidecars('$start', rel => 't')
		GROUP BY 1 ORDER BY 1"),
	"delete|3\ninsert|3\nupdate_new|6\nupdate_old|6",
	'the changes that it applies to its copy have sidecars, under the name of the table');
is( sql($primary, "
		SELECT heap_tuples - sidecar_tuples FROM remote_wal.relation_overhead('$start')
		WHERE relation = 't'::regclass"),
	$ROWS,
	'the rows that it copies have none, as relation_overhead() shows');
($differing) = differing_headers($primary, $standby, 't');
is(scalar @$differing, $ROWS - 3, 'only the copied rows that it left alone lose their command id');

is(records_since('commands', $position), 0, 'it writes no command record');
my @stream = decoded($primary, 's');
is(scalar(grep { /prefix: remote_wal/ } @stream),
	5, "a stream has the messages of the writer alone");
is(join(q{}, map { $_->{statement} } attributed(@stream)),
	'112223334445', 'and each change comes under its statement');
sql($primary, q{SELECT pg_drop_replication_slot('s')});

$position = insert_lsn($primary);
sql($primary, 'ALTER TABLE t ALTER v TYPE int USING v + 0');
is(records_since('commands', $position), 1, 'control: the rewrite of ALTER TABLE is announced');

# REPACK reads its copy only in later commands, for which a command id of 0 is right.
for my $level (qw(off minimal remote))
{
	set_level($primary, $level);
	new_table();
	($before, $messages) = repack_under_changes('rebuild');

	like($messages, qr/rebuilt [1-9]\d* at 1$/m, "$level: pages are rebuilt in the index build");
	is(scalar(() = $messages =~ /rebuilt [1-9]\d* at -/g), 9, 'and after each new row version');
	unlike($messages, qr/ERROR|WARNING/, 'REPACK succeeds');
	is(sql($primary, $contents), $before, 'the table has the right rows');
	is( sql($primary, q{
			SET enable_seqscan = off;
			SELECT string_agg(id || ':' || v, ' ' ORDER BY id) FROM t WHERE probe(v) < 0}),
		'2:-5 500:-4 1001:-4',
		'and so has its index');
}

# The backend that repacked goes on writing sidecars and command records for the new file.
$position = insert_lsn($primary);
$repacker->run('INSERT INTO t (v) VALUES (7)');
is(sql($primary, "SELECT operation FROM remote_wal.sidecars('$position', rel => 't')"),
	'insert', 'a later change has its sidecar');
is(records_since('commands', $position), 1, 'and its command record');

# A label survives the rewrite of its catalog, and of the table that owns its sequence.
sql($primary, q{
	CREATE TABLE plain (id serial PRIMARY KEY);
	SECURITY LABEL FOR remote_wal ON SEQUENCE t_id_seq IS 'sync=on'});
$repacker->run('REPACK pg_seclabel; REPACK (CONCURRENTLY) t; REPACK (CONCURRENTLY) plain');
sql($primary, unbacked('t_id_seq') . unbacked('plain_id_seq'));
pause_wal_writer($primary);
$repacker->run('INSERT INTO t (v) VALUES (8); INSERT INTO plain DEFAULT VALUES');
is_deeply(
	repeating_after_crash($primary),
	{ t_id_seq => 0, plain_id_seq => 1 },
	'after REPACK and a crash, only the sequence without a label repeats a value');

done_testing();
