# relation_overhead() splits the cost by file, and shows changes without sidecars.

use strict;
use warnings FATAL => 'all';

use RemoteWal qw(new_primary session sql insert_lsn);
use Test::More;

my $node = new_primary('primary');
sql($node, q{
	CREATE EXTENSION remote_wal_test;
	CREATE EXTENSION pg_walinspect;
	CREATE TABLE a (id int PRIMARY KEY, code int UNIQUE);
	CREATE TABLE b (id int);
	CREATE TABLE gone (id int)});

my $start = insert_lsn($node);
my $gone = sql($node, q{SELECT pg_relation_filenode('gone')});
sql($node, qq{
	INSERT INTO a SELECT generate_series(1, 1000);
	CHECKPOINT;
	WITH u AS (UPDATE a SET code = id WHERE id % 100 = 0) INSERT INTO b VALUES (1), (2);
	SELECT FROM a FOR UPDATE;
	INSERT INTO a VALUES (1), (1001) ON CONFLICT DO NOTHING;
	DELETE FROM a WHERE id < 6;
	INSERT INTO gone VALUES (1);
	DROP TABLE gone;
	VACUUM a;
	CREATE ROLE somebody;
	COPY b FROM STDIN;\n3\n4\n5\n\\.\n});

sub tuples
{
	my ($condition) = @_;
	return sql(
		$node, "
		SELECT relation, heap_tuples, sidecar_tuples FROM remote_wal.relation_overhead('$start')
		WHERE $condition ORDER BY 1");
}

my $ours = q{relation IN ('a', 'b')};
is(tuples($ours), "a|1026|1026\nb|5|5",
	'both sides count inserted and deleted tuples, and no locks');
is(tuples("relfilenode = $gone"), '|1|1', 'a file that is gone has no relation');
is(tuples(q{relation = 'pg_authid'::regclass}), 'pg_authid|1|0', 'a catalog has no sidecars');

my $end = sql($node, 'CHECKPOINT; SELECT pg_current_wal_flush_lsn()');
is( sql($node,
		"SELECT sum(heap_bytes), sum(sidecar_bytes) FROM remote_wal.relation_overhead('$start', '$end')"
	),
	sql($node, qq{
		SELECT sum((record_length + 7) & ~7) FILTER (WHERE resource_manager ~ '^Heap'),
			sum((record_length + 7) & ~7) FILTER (WHERE resource_manager = 'remote_wal')
		FROM pg_get_wal_records_info('$start', '$end')}),
	"the bytes add up to pg_walinspect's, records of several tables included");

# An upsert that loses a race takes its tuple back.
$start = insert_lsn($node);
sql($node, q{
	CREATE FUNCTION gate(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
		IF n = 7 THEN PERFORM pg_advisory_xact_lock_shared(1); END IF;
		RETURN n;
	END $$;
	CREATE TABLE race (id int, n int);
	CREATE INDEX ON race (gate(n));
	CREATE UNIQUE INDEX ON race (id)});
my ($winner, $loser) = map { session($node) } 1, 2;
$winner->run('SELECT pg_advisory_lock(1)');
$loser->start('INSERT INTO race VALUES (1, 7) ON CONFLICT (id) DO NOTHING');
$loser->wait_until_blocked('Lock');
$winner->run('INSERT INTO race VALUES (1, 0); SELECT pg_advisory_unlock(1)');
$loser->finish;
$_->quit for $winner, $loser;
is(tuples(q{relation = 'race'::regclass}),
	'race|1|1', 'a tuple that was taken back counts on neither side');

sql($node, q{SELECT delete_directly('b', ctid) FROM b});
is(tuples($ours), 'b|5|0', 'a library that calls the heap directly shows');

# Each table is visited twice, and the tally outgrows its first size in between.
$start = insert_lsn($node);
sql($node, q{
	DO $$ BEGIN
		FOR n IN 1..700 LOOP
			EXECUTE format('CREATE TABLE many_%s (n) AS SELECT generate_series(1, %1$s)', n);
			COMMIT;
		END LOOP;
		FOR n IN 1..700 LOOP
			EXECUTE format('DELETE FROM many_%s', n);
			COMMIT;
		END LOOP;
	END $$});
is( sql($node, qq{
		SELECT count(*) FROM remote_wal.relation_overhead('$start')
		WHERE relation::text = 'many_' || heap_tuples / 2 AND sidecar_tuples = heap_tuples}),
	700,
	'each of many tables has its own counts');

done_testing();
