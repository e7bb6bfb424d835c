# For any cut of a range, the two halves and the record that straddles it make up the whole.

use strict;
use warnings FATAL => 'all';

use RemoteWal qw(new_primary sql insert_lsn);
use Test::More;

my $seed = $ENV{SEED} // 1;
my $node = new_primary(
	'primary',
	init => [ extra => ['--wal-segsize=1'] ],
	conf => 'remote_wal.log_commands = on');

sql($node, 'CREATE EXTENSION pg_walinspect; CREATE TABLE t (id int, pad char(500) DEFAULT 1)');
srand $seed;
my @steps = (
	sub { 'INSERT INTO t SELECT generate_series(1, ' . int(rand 40) . ')' },
	sub { 'UPDATE t SET id = id WHERE id = ' . int rand 40 },
	sub { 'DELETE FROM t WHERE id = ' . int rand 40 },
	sub { q{SELECT pg_logical_emit_message(true, '', repeat('x', } . int(rand 30_000) . '))' });
my $start = insert_lsn($node);
sql($node, join q{;},
	map { $_ % 20 ? $steps[ rand @steps ]->() : 'SELECT pg_switch_wal()' } 1 .. 59);
my $end = sql($node, 'CHECKPOINT; SELECT pg_current_wal_flush_lsn()');

# Anywhere, near a record's start, and near the start of a page or a segment
sql($node, qq{
	SELECT setseed(1.0 / (1 + $seed));
	CREATE UNLOGGED TABLE records AS SELECT start_lsn, end_lsn FROM pg_get_wal_records_info('$start', '$end');
	CREATE UNLOGGED TABLE cuts AS
	SELECT cut FROM (SELECT start_lsn, start_lsn - '0/0' AS n FROM records ORDER BY random() LIMIT 100) r,
		LATERAL (VALUES ('$start'::pg_lsn + (random() * ('$end'::pg_lsn - '$start'))::int),
			(start_lsn + (random() * 60)::int - 30),
			(start_lsn - n % 8192 + (random() * 70)::int - 10),
			(start_lsn - n % 1048576 + (random() * 90)::int - 10)) c(cut)
	WHERE cut BETWEEN '$start' AND '$end'});
cmp_ok(sql($node, 'SELECT count(*) FROM cuts'), '>', 300, "there are cuts to try (seed $seed)");

my $straddles = 'start_lsn < cut AND cut < end_lsn';
for my $reader (qw(sidecars commands))
{
	is( sql($node, qq{
			WITH whole AS MATERIALIZED (SELECT * FROM remote_wal.$reader('$start', '$end'))
			SELECT cut FROM cuts
			WHERE ARRAY(SELECT r::text FROM remote_wal.$reader('$start', cut) r) ||
				ARRAY(SELECT r::text FROM whole r WHERE $straddles) ||
				ARRAY(SELECT r::text FROM remote_wal.$reader(cut, '$end') r) <> ARRAY(SELECT r::text FROM whole r)
				OR NOT EXISTS (TABLE whole)}),
		q{},
		"$reader()");
}

is( sql($node, qq{
		SELECT cut FROM cuts
		WHERE (SELECT max(records) FROM remote_wal.overhead('$start', cut)) +
			(SELECT count(*) FROM records WHERE $straddles) +
			(SELECT max(records) FROM remote_wal.overhead(cut, '$end')) <> (SELECT count(*) FROM records)}),
	q{},
	"overhead(), against pg_walinspect's records");

is( sql($node, qq{
		WITH whole AS MATERIALIZED (SELECT * FROM remote_wal.sidecars('$start', '$end'))
		SELECT cut FROM cuts
		WHERE (SELECT coalesce(sum(sidecar_tuples), 0) FROM remote_wal.relation_overhead('$start', cut)) +
			(SELECT count(*) FROM whole WHERE $straddles) +
			(SELECT coalesce(sum(sidecar_tuples), 0) FROM remote_wal.relation_overhead(cut, '$end')) <> (SELECT count(*) FROM whole)}
	),
	q{},
	'relation_overhead()');

done_testing();
