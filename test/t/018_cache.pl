# A bulk write leaves as much in shared_buffers, and reads as often, as at level off.  Nor do
# small writes make a page look more used.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use RemoteWal qw(new_primary sql set_config wait_for_sql major_version);
use Test::More;

my $node = new_primary('primary',
	conf => "shared_buffers = 16MB\nbgwriter_lru_maxpages = 0\nmax_parallel_workers = 0");
my $publisher = new_primary('publisher', extension => 0, conf => 'wal_level = logical');
my $folder = PostgreSQL::Test::Utils::tempdir();

# Each source is larger than shared_buffers.  Wide rows make pages that we keep longer.
my $rows = q{SELECT g AS id, repeat('x', %d) AS pad FROM generate_series(1, %d) g};
my $source = 'CREATE TABLE source AS ' . sprintf $rows, 250, 70_000;
sql($publisher, "$source; ALTER TABLE source RENAME TO t; CREATE PUBLICATION p FOR TABLE t");
sql($node, "
	CREATE EXTENSION pg_buffercache;
	CREATE EXTENSION pg_prewarm;
	$source;
	VACUUM FREEZE source;
	COPY source TO '$folder/narrow';
	COPY (@{[ sprintf $rows, 1500, 13_000 ]}) TO '$folder/wide';
	CREATE TABLE warm AS SELECT * FROM source LIMIT 20000");

sub partitioned
{
	my ($count) = @_;
	return 'CREATE TABLE t (LIKE source) PARTITION BY HASH (id);' . join q{},
	  map { "CREATE TABLE t$_ PARTITION OF t FOR VALUES WITH (MODULUS $count, REMAINDER $_);" }
	  0 .. $count - 1;
}

# From 17 on, one read can fetch several blocks.
my $reads =
  major_version($node) >= 17
  ? q{SELECT sum(reads) FROM pg_stat_io WHERE object = 'relation'}
  : q{SELECT sum(blks_read) FROM pg_stat_database};
my $flush = q{DO 'BEGIN PERFORM pg_stat_force_next_flush(); END';};

# The pages of the warm table that are left, and the reads
sub measure
{
	my ($level, $setup, $work) = @_;

	sql($node, "DROP TABLE IF EXISTS t; $setup; ALTER SYSTEM SET remote_wal.level = $level");
	$node->restart;
	my $before = sql($node, "SELECT FROM pg_prewarm('warm'); $flush $reads");
	ref $work ? $work->() : sql($node, "$work; $flush");

	return split /\|/, sql(
		$node, "
		SELECT count(*), ($reads) - $before FROM pg_buffercache WHERE relfilenode = pg_relation_filenode('warm')"
	);
}

sub synchronize
{
	sql($node,
		"CREATE SUBSCRIPTION s CONNECTION \$\$${\ $publisher->connstr('postgres')}\$\$ PUBLICATION p"
	);
	wait_for_sql($node, q{SELECT srsubstate IN ('s', 'r') FROM pg_subscription_rel});
	sql($node, 'DROP SUBSCRIPTION s');
	return;
}

my $plain = 'CREATE TABLE t (LIKE source)';
my %left;
for my $case (
	[ 'COPY', $plain, "COPY t FROM '$folder/narrow'" ],
	[ 'COPY of wide rows', $plain, "COPY t FROM '$folder/wide'" ],
	[ 'COPY into partitions', partitioned(2), "COPY t FROM '$folder/narrow'" ],
	[ 'COPY FREEZE', $plain, "BEGIN; TRUNCATE t; COPY t FROM '$folder/narrow' (FREEZE); COMMIT" ],
	[ 'INSERT ... SELECT', $plain, 'INSERT INTO t TABLE source' ],
	[ 'INSERT ... SELECT into 100 partitions', partitioned(100), 'INSERT INTO t TABLE source' ],
	[
		'an upsert',
		"$plain; CREATE UNIQUE INDEX ON t (id)",
		'INSERT INTO t TABLE source ON CONFLICT DO NOTHING'
	],
	[ 'CREATE TABLE AS', q{}, 'CREATE TABLE t AS TABLE source' ],
	[ 'a rewrite', 'CREATE TABLE t AS TABLE source', 'ALTER TABLE t ALTER id TYPE bigint' ],
	[ 'table synchronization', $plain, \&synchronize ])
{
	my ($name, @how) = @$case;
	my @off = measure('off', @how);
	my @remote = measure('remote', @how);

	note "$name: @off at off, @remote at remote";
	cmp_ok($remote[0], '>=', $off[0] - 20, "$name leaves the cache as at level off");
	cmp_ok($remote[1], '<=', $off[1] * 1.1 + 100, '... and reads no more');
	$left{$name} = $off[0];
}

ok( $left{COPY} > 700 && $left{'INSERT ... SELECT'} < 100,
	'control: the count tells a write with a ring from one without');

# The usage count of a page that has got three rows, each from a statement of its own
sub usage_after_inserts
{
	my ($level) = @_;

	sql($node, "DROP TABLE t; $plain");
	set_config($node, 'remote_wal.level', $level);
	return sql(
		$node, q{
		INSERT INTO t VALUES (1); INSERT INTO t VALUES (2); INSERT INTO t VALUES (3);
		SELECT usagecount FROM pg_buffercache WHERE relfilenode = pg_relation_filenode('t')});
}

my $usage = usage_after_inserts('off');
cmp_ok($usage, '<', 5, 'control: three inserts leave the usage count below its limit');
is(usage_after_inserts('remote'), $usage, 'single-row inserts raise it no more than at level off');

done_testing();
