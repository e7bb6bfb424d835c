# remote_wal.log_commands: what it costs, and when it is in force.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use RemoteWal qw(new_primary session sql set_config insert_lsn crash);
use Test::More;

my $node = new_primary('primary',
	conf => "wal_level = logical\nremote_wal.level = off\nremote_wal.log_commands = on");
sql($node,
	'CREATE EXTENSION remote_wal_test; CREATE EXTENSION pg_walinspect; CREATE TABLE t (id int)');

# The aligned length of each record of ours
sub lengths
{
	my ($work, $database) = @_;
	my $start = insert_lsn($node);

	ref $work ? $work->() : sql($node, $work, $database);
	return sql(
		$node, "
		SELECT string_agg(((record_length + 7) & ~7)::text, ' ')
		FROM pg_get_wal_records_info('$start', pg_current_wal_flush_lsn()) WHERE resource_manager = 'remote_wal'"
	);
}

my $row = 'INSERT INTO t VALUES (1);';
my $ids = 'SET compute_query_id = on;';
my $start = insert_lsn($node);
is(lengths('INSERT INTO t SELECT generate_series(1, 10000); UPDATE t SET id = 0; DELETE FROM t'),
	'32 32 32', 'a bulk statement takes one record of 32 bytes');
is(lengths("$ids $row"), 40, '40 with a query id');
is(lengths("$ids BEGIN; $row SAVEPOINT s; $row COMMIT"), '40 48', 'and 8 more in a subtransaction');
is( lengths("BEGIN; @{[ $row x 300 ]} COMMIT"),
	join(q{ }, (32) x 300),
	'later statements take no more');
is(lengths('SELECT FROM t FOR UPDATE'), q{}, 'a row lock takes none');
is( sql($node, 'SELECT command_records, command_bytes, sidecar_records FROM remote_wal.stats'),
	sql($node, "
		SELECT max(records) - min(records), max(bytes) - min(bytes), 0
		FROM remote_wal.overhead('$start') WHERE format IN ('stock', 'remote_wal')"),
	'stats and overhead() count them');
is(sql($node, q{TRUNCATE t; INSERT INTO t VALUES (1) RETURNING pinned_pages('t')}),
	0, 'at level off no page is pinned');

crash($node);
$node->start;
is(sql($node, "SELECT count(*) FROM remote_wal.commands('$start')"),
	308, 'crash recovery replays them');

# A reload

sub status
{
	my ($database) = @_;
	return sql($node, 'CHECKPOINT; SELECT removable, held_by FROM remote_wal.status', $database);
}

sql($node, 'CREATE DATABASE old');
sql($node, q{CREATE EXTENSION remote_wal VERSION '0.1.0'; CREATE TABLE t (id int)}, 'old');
is( sql($node, q{
		SELECT log_commands, dry_run, backend_type
		FROM remote_wal.status JOIN pg_stat_activity ON pid = worker_pid}),
	't|f|remote_wal worker',
	'status shows the settings and the worker');
is(status(), 'f|{log_commands}', 'the setting holds the library');
is(status('old'), 'f|{level}', "0.1.0's view does not say otherwise");

my $writer = session($node);
$writer->run("BEGIN; $row");
set_config($node, 'remote_wal.log_commands', 'off');
is(status(), 'f|{transactions}', 'so does a transaction that wrote while it was on');
is(lengths(sub { $writer->run("$row COMMIT") }), 32, '... and it goes on announcing');
is(sql($node, 'SELECT held_by FROM remote_wal.status'),
	'{checkpoint}', 'so does its record, until a checkpoint');
is(status(), 't|{}', 'then the library can go');

$writer->run("BEGIN; $row");
set_config($node, 'remote_wal.log_commands', 'on');
is(lengths(sub { $writer->run("$row COMMIT") }),
	q{}, 'a transaction that wrote while it was off announces nothing');

# The session reads the file later than the postmaster did.
set_config($node, 'work_mem', '5MB');
sql($node, 'ALTER SYSTEM SET remote_wal.dry_run = on');
is(lengths(sub { $writer->run($row) }),
	32, "a session goes by the server's settings, not by its own");
sql($node, 'ALTER SYSTEM RESET remote_wal.dry_run');
$writer->quit;

# A database that is not updated

is(lengths($row x 2, 'old') . lengths($row, 'old'),
	q{}, 'a database at 0.1.0 gets no command record');
sql($node, 'CREATE DATABASE fresh');
sql($node, "BEGIN; CREATE EXTENSION remote_wal; CREATE TABLE t (id int); $row COMMIT", 'fresh');
unlike(
	slurp_file($node->logfile),
	qr/no effect in database "fresh"/,
	'a new extension is not taken for an old one');
my @said = slurp_file($node->logfile) =~
  /log_commands" has no effect in database "old"\n.*\n.*ALTER EXTENSION remote_wal UPDATE/g;
is(scalar @said, 1, 'the log says so once, with the cure');
is(lengths("ALTER EXTENSION remote_wal UPDATE; $row", 'old'), 32, 'the cure works');

done_testing();
