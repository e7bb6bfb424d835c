# Pins are few, and are gone before they can hurt anybody.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use RemoteWal qw(session sql wait_for_sql catch_up insert_lsn run_pgbench major_version);
use RemoteWal::Protocol;
use RemoteWal::Storage qw(new_storage);
use Test::More;

my ($primary, $standby) = new_storage(conf => 'shared_buffers = 256MB');
my ($writer, $holder, $vacuum) = map { session($primary) } 1 .. 3;

sql($primary, q{
	CREATE TABLE t (id int, v int);
	CREATE TABLE parts (id int) PARTITION BY HASH (id);
	SELECT format('CREATE TABLE part_%s PARTITION OF parts FOR VALUES WITH (MODULUS 100, REMAINDER %1$s)', g)
	FROM generate_series(0, 99) g \gexec
	CREATE FUNCTION pinned_parts() RETURNS bigint LANGUAGE sql
	AS $$ SELECT sum(pinned_pages(relid)) FROM pg_partition_tree('parts') WHERE isleaf $$;
});

# The most pages pinned, as seen from within a statement at some of its rows
sub most_pins
{
	my ($statement, $pins) = @_;
	return $writer->run(
		"WITH s AS ($statement RETURNING CASE WHEN id % 1000 = 0 OR id BETWEEN 4000 AND 4200 THEN $pins END AS n) "
		  . 'SELECT max(n) FROM s');
}

for my $statement (
	'INSERT INTO t SELECT generate_series(1, 20000)',
	'UPDATE t SET v = 1',
	'DELETE FROM t')
{
	# From 17 on, the scan itself pins a few pages ahead.
	like(most_pins($statement, q{pinned_pages('t')}),
		qr/^[4-8]$/, "a handful of 89 pages are pinned by $statement");
}

$writer->run('TRUNCATE t; INSERT INTO t SELECT generate_series(1, 20000)');
like(most_pins('DELETE FROM t WHERE id % 200 = 0', q{pinned_pages('t')}),
	qr/^[2-4]\d$/, 'pages with few changes wait for one record of 32');

my $scatter = 'INSERT INTO parts SELECT generate_series(1, 5000)';
for my $case ([ 128, 100 ], [ 10, 10 ], [ 0, 0 ])
{
	my ($setting, $expected) = @$case;
	$writer->run("TRUNCATE parts; SET remote_wal.batch_pages = $setting");
	is(most_pins($scatter, 'pinned_parts()'),
		$expected, "writes to 100 partitions keep $expected pins with batch_pages = $setting");
}
$writer->run('RESET remote_wal.batch_pages');

# A client can sit on a cursor for hours.
$writer->run('TRUNCATE t; INSERT INTO t SELECT generate_series(1, 1000)');
my $start = insert_lsn($primary);
$writer->run('BEGIN; DECLARE c CURSOR FOR SELECT FROM t FOR UPDATE; MOVE 600 c');
is($holder->run("SELECT count(*) FROM remote_wal.sidecars('$start')"),
	600, 'a FOR UPDATE cursor has written its sidecars when FETCH returns');
$writer->run('ROLLBACK');

$writer->run(
	q{
	CREATE TABLE seen (pins int);
	CREATE FUNCTION look() RETURNS event_trigger LANGUAGE plpgsql
	AS $$ BEGIN INSERT INTO seen SELECT pinned_pages('t'); END $$;
	CREATE EVENT TRIGGER look ON ddl_command_start WHEN TAG IN ('COMMENT') EXECUTE FUNCTION look();
	DO $$ BEGIN INSERT INTO t VALUES (1); COMMENT ON TABLE t IS NULL; END $$});
is($writer->run('TABLE seen'), 0, 'a utility statement starts with nothing pinned');

# A writer that has inserted into v waits for the holder; VACUUM wants that page of
# v; the holder wants VACUUM's lock.  No deadlock detector sees a wait for a pin.
sub start_triangle
{
	my ($hold, $wait) = @_;

	$writer->run(
		q{
		DROP TABLE IF EXISTS u, v, unlogged;
		CREATE UNLOGGED TABLE unlogged AS SELECT 1 AS n;
		CREATE TABLE u (id int PRIMARY KEY, n int); INSERT INTO u VALUES (1, 0);
		CREATE TABLE v (id int); INSERT INTO v VALUES (1)});
	$holder->run("BEGIN; $hold");
	$writer->start("DO \$\$ BEGIN INSERT INTO v VALUES (2); $wait; END \$\$");
	$writer->wait_until_blocked('Lock');
	return $holder->run(q{SELECT pinned_pages('v')});
}

sub finish_triangle
{
	$vacuum->finish;
	$holder->run('ANALYZE v; COMMIT');
	return ($writer->finish)[1] . $holder->run('SELECT count(*) FROM v');
}

my $lock_row = 'SELECT FROM u FOR UPDATE';
for my $case (
	[ 'an update', $lock_row, 'UPDATE u SET n = 1' ],
	[ 'a delete', $lock_row, 'DELETE FROM u' ],
	[ 'a row lock', $lock_row, 'PERFORM FROM u FOR SHARE' ],
	[ 'an update of an unlogged table', 'DELETE FROM unlogged', 'UPDATE unlogged SET n = 2' ],
	[ 'a delete from an unlogged table', 'DELETE FROM unlogged', 'DELETE FROM unlogged' ],
	[ 'a lock in an unlogged table', 'DELETE FROM unlogged', 'PERFORM FROM unlogged FOR UPDATE' ],
	[
		'an update of a row with many lockers',
		"SELECT FROM u FOR KEY SHARE; SAVEPOINT s; $lock_row",
		'UPDATE u SET n = 1'
	],
	[
		'a lock on a newer version',
		'UPDATE u SET n = 1; DELETE FROM u',
		'PERFORM FROM u FOR KEY SHARE'
	])
{
	my ($name, @statements) = @$case;

	is(start_triangle(@statements), 0, "$name waits with no batch pinned")
	  or die 'VACUUM would hang';
	$vacuum->start('VACUUM FREEZE v');
	is(finish_triangle(), 2, '... so VACUUM FREEZE and ANALYZE complete');
}

# The control: we do not see an advisory lock's wait coming.
my @advisory = ('SELECT pg_advisory_xact_lock(5)', 'PERFORM pg_advisory_xact_lock(5)');
is(start_triangle(@advisory), 1, 'control: a wait for an advisory lock keeps its pin');
$vacuum->start('VACUUM FREEZE v');
$vacuum->wait_until_blocked_by_pin;
$holder->run('COMMIT; BEGIN');
is(finish_triangle(), 2, '... and VACUUM FREEZE waits until that lock is released');

$writer->run('SET remote_wal.batch_pages = 0');
is(start_triangle(@advisory), 0, 'batch_pages = 0 cures that');
$vacuum->start('VACUUM FREEZE v');
finish_triangle();
$writer->run('RESET remote_wal.batch_pages');

# The COPY begins on a page that VACUUM FREEZE has work on.
for my $case (
	[ 'narrow rows', 'x' ],
	[ 'wide rows', 'x' x 500 ],
	[ 'rows one by one', 'x', 'DEFAULT random()' ])
{
	my ($name, $text, $default) = @$case;
	my $client = RemoteWal::Protocol->new($primary);

	$writer->run(
		"CREATE TABLE fed (a text, b float @{[ $default // q{} ]}); INSERT INTO fed VALUES ('old')"
	);
	$client->put('Q', "COPY fed (a) FROM STDIN\0")
	  ->put('d', "$text\n" x ($text eq 'x' ? 1000 : 140));
	wait_for_sql(
		$primary, q{
		SELECT tuples_processed > 0 AND wait_event = 'ClientRead' AND pg_relation_size(relid) > 8192
		FROM pg_stat_progress_copy JOIN pg_stat_activity USING (pid)});
	is(($vacuum->attempt(q{SET statement_timeout = '20s'; VACUUM FREEZE fed}))[1],
		q{}, "VACUUM FREEZE passes a COPY of $name that has stalled");
	$client->put('c', q{})->results;
	$writer->run('DROP TABLE fed');
}

$writer->run(
	q{
	CREATE TABLE fed (a text);
	CREATE TABLE loads AS SELECT 1 AS n;
	CREATE FUNCTION note_load() RETURNS trigger LANGUAGE plpgsql
	AS $$ BEGIN INSERT INTO loads VALUES (2); RETURN NULL; END $$;
	CREATE TRIGGER note BEFORE INSERT ON fed EXECUTE FUNCTION note_load()});
my $loader = RemoteWal::Protocol->new($primary)->put('Q', "COPY fed FROM STDIN\0");
wait_for_sql(
	$primary, q{
	SELECT wait_event = 'ClientRead' FROM pg_stat_progress_copy JOIN pg_stat_activity USING (pid)});
is($holder->run(q{SELECT pinned_pages('loads')}),
	0, "a COPY that stalls before its first row keeps no trigger's pin");
$loader->put('c', q{})->results;

# Each of these drops buffers that the same statement has written to.
$writer->run(
	q{
	CREATE FUNCTION refill() RETURNS trigger LANGUAGE plpgsql
	AS $$ BEGIN INSERT INTO v VALUES (3); RETURN NULL; END $$});
for my $case (
	[ 'TRUNCATE, INSERT, TRUNCATE', 'TRUNCATE v; INSERT INTO v VALUES (1); TRUNCATE v;' ],
	[
		'an insert by a BEFORE TRUNCATE trigger',
		'CREATE TRIGGER refill BEFORE TRUNCATE ON v EXECUTE FUNCTION refill(); TRUNCATE v; TRUNCATE v;'
	],
	[
		'a subtransaction that fills a new table and aborts',
		'BEGIN CREATE TABLE doomed (id int); INSERT INTO v VALUES (1); INSERT INTO doomed VALUES (1);
			RAISE division_by_zero; EXCEPTION WHEN division_by_zero THEN NULL; END;'
	],
	[
		'a write in a subtransaction that ends before the statement',
		'BEGIN INSERT INTO v VALUES (1); DELETE FROM v; EXCEPTION WHEN division_by_zero THEN NULL; END;'
	],
	[ 'a procedure that rolls back', 'INSERT INTO v VALUES (1); ROLLBACK;' ])
{
	my ($name, $body) = @$case;

	my (undef, $messages) = $writer->attempt("DO \$\$ BEGIN $body END \$\$");
	catch_up($primary, $standby);
	is($messages . sql($standby, 'SELECT count(*) FROM v'), 0, "primary and standby survive $name");
}
$_->quit for $writer, $holder, $vacuum;

# 16 writers would like 100 pins each, and there are 256 buffers.
$primary->append_conf('postgresql.conf', 'shared_buffers = 2MB');
$primary->restart;
sql($primary, 'TRUNCATE parts');
my $script = PostgreSQL::Test::Utils::tempdir() . '/scatter.sql';
append_to_file($script,
	"INSERT INTO parts SELECT generate_series(1, 500) UNION ALL SELECT 0 FROM pg_sleep(0.02)");
$start = insert_lsn($primary);
run_pgbench($primary, '--no-vacuum', '--client=16', '--transactions=5', "--file=$script");
is( sql($primary, "SELECT count(*) FROM remote_wal.sidecars('$start', NULL, 'parts')"),
	16 * 5 * 501,
	'many writers share few buffers, and every row gets its sidecar');

$writer = session($primary);
$writer->attempt("$scatter RETURNING 1 / (id - 4000)");
$writer->run('TRUNCATE parts');
major_version($primary) < 17
  ? is(most_pins($scatter, 'pinned_parts()'),
	256 / 4, 'the whole budget is back after commits and an abort')
  : like(most_pins($scatter, 'pinned_parts()'),
	qr/^[01]$/, "a backend's share of so few buffers has hardly a pin to spare");
$writer->quit;

done_testing();
