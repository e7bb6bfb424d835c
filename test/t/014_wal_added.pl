# How much WAL each level adds, without full-page images.

use strict;
use warnings FATAL => 'all';

use RemoteWal qw(new_primary sql set_config insert_lsn run_pgbench);
use Test::More;

my $node = new_primary('primary', conf => "full_page_writes = off\nshared_buffers = 256MB");

# The bytes that sidecars add to some work, and that as a percentage
sub added
{
	my ($work) = @_;
	my $start = insert_lsn($node);

	ref $work ? $work->() : sql($node, $work);
	return split /\|/, sql(
		$node, qq{
		SELECT max(bytes) - min(bytes), max(overhead_percentage)
		FROM remote_wal.overhead('$start') WHERE format IN ('stock', 'remote_wal')});
}

sub tpcb
{
	my @options = @_;
	return sub { run_pgbench($node, '--no-vacuum', '--transactions=500', @options) };
}

sql($node, q{
	CREATE TABLE narrow (id int);
	CREATE TABLE parts (id int) PARTITION BY HASH (id);
	SELECT format('CREATE TABLE part_%s PARTITION OF parts FOR VALUES WITH (MODULUS 100, REMAINDER %1$s)', g)
	FROM generate_series(0, 99) g \gexec
	CREATE TABLE audit (at timestamptz);
	CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql
	AS $$ BEGIN INSERT INTO audit VALUES (now()); RETURN NULL; END $$;
	CREATE FUNCTION add_two() RETURNS void LANGUAGE plpgsql
	AS $$ BEGIN INSERT INTO narrow VALUES (1); INSERT INTO narrow VALUES (2); END $$;
});

# After an earlier write, or level minimal would have nothing to log.
my $second = 'BEGIN; INSERT INTO audit VALUES (now());';
my $copy = "FROM STDIN;\n" . join(q{}, map { "$_\n" } 1 .. 50_000) . "\\.\n";
my @bulk = (
	[ 'bulk INSERT', 1, 'INSERT INTO narrow SELECT generate_series(1, 50000);' ],
	[ 'bulk UPDATE', 1, 'UPDATE narrow SET id = -id;' ],
	[ 'bulk DELETE', 1, 'DELETE FROM narrow;' ],
	[ 'COPY of narrow rows', 3, "COPY narrow $copy" ],
	[
		'bulk INSERT into 100 hash partitions',
		5,
		'INSERT INTO parts SELECT generate_series(1, 50000);'
	],
	[ 'COPY into 100 partitions that have rows', 12, "COPY parts $copy" ],
	[ 'COPY into 100 empty partitions', 5, "TRUNCATE parts; COPY parts $copy" ]);

for my $level (qw(minimal remote))
{
	my $remote = $level eq 'remote';
	set_config($node, 'remote_wal.level', $level);
	sql($node, 'TRUNCATE narrow, parts');

	for my $case (@bulk)
	{
		my ($name, $limit, $statement) = @$case;
		my (undef, $percent) = added("$second $statement COMMIT");
		ok($percent > 0 && $percent <= $limit, "$level: $name adds at most $limit%")
		  or diag $percent;
	}

	sql($node, q{
		DROP TABLE IF EXISTS sparse;
		CREATE TABLE sparse WITH (fillfactor = 40) AS SELECT generate_series(1, 90000) AS id});
	for my $case ([ 20, $remote ? (13, 15) : (0, 0) ], [ 900, 13, 15 ])
	{
		my ($rows, $least, $most) = @$case;
		my ($bytes) = added(
			"$second UPDATE sparse SET id = id WHERE id % 100 = 0 AND id <= $rows * 100; COMMIT");
		my $each = ($bytes - ($remote ? 48 : 0)) / $rows;

		ok($each >= $least && $each <= $most,
			"$level: an UPDATE of $rows scattered rows adds at most $most bytes for each")
		  or diag $each;
	}

	is((added('INSERT INTO narrow VALUES (1)'))[0], $remote ? 48 : 0,
		"$level: a single-row INSERT");
	is( (added("$second SELECT add_two(); COMMIT"))[0],
		$remote ? 48 + 56 : 0,
		"$level: a function call");

	# With room in the pages for HOT updates, as a table has once it has been in use
	run_pgbench($node, '--initialize', '--fillfactor=90');
	for my $protocol (qw(simple extended prepared))
	{
		my ($bytes) = added(tpcb("--protocol=$protocol"));
		my ($least, $most) = $remote ? (4 * 48, 200) : (0, 0);
		ok($bytes / 500 >= $least && $bytes / 500 <= $most, "$level: TPC-B, $protocol protocol")
		  or diag $bytes;
	}
	next if $remote;

	run_pgbench($node, '--initialize', '--foreign-keys');
	is((added(tpcb('--client=4')))[0], 0, "$level: TPC-B with foreign keys");
	sql($node,
		'CREATE TRIGGER audit AFTER UPDATE ON pgbench_accounts FOR EACH ROW EXECUTE FUNCTION audit()'
	);
	is((added(tpcb('--client=4')))[0], 0, "$level: TPC-B with an audit trigger too");

	is((added("$second DECLARE c CURSOR FOR SELECT; INSERT INTO narrow VALUES (1); COMMIT"))[0],
		48, "$level: an open cursor makes a statement log");
	is( (   added(
				"$second DECLARE c CURSOR FOR SELECT; CLOSE c; INSERT INTO narrow VALUES (1); COMMIT"
			))[0],
		0,
		"$level: a closed one does not");
	is( (   added(
				"\\set ON_ERROR_STOP 0\nSELECT 1 / g FROM generate_series(0, 1) g;\n$second INSERT INTO narrow VALUES (1); COMMIT"
			))[0],
		0,
		"$level: nor does a query that failed");
}

done_testing();
