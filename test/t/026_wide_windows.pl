# Windows above 32 end with their burst and are never copied; and the worker that sees to it.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use RemoteWal qw(
  new_primary new_standby session sql set_config wait_until wait_for_sql catch_up crash
  pause_worker major_version $WORKER
);
use RemoteWal::Sequences qw(sql_in_mode promote);
use Test::More;

my $primary = new_primary('primary',
	conf => "max_prepared_transactions = 2\nallow_in_place_tablespaces = on\n"
	  . "restart_after_crash = on\nsynchronous_commit = local");
my $standby = new_standby('standby', $primary);

sub worker_of
{
	my ($node) = @_;
	return sql($node,
		"SELECT pid FROM pg_stat_activity WHERE $WORKER AND wait_event_type = 'Extension'");
}

sub drawing
{
	my ($sequence) = @_;
	return "DO \$\$BEGIN FOR i IN 1 .. 5000 LOOP PERFORM nextval('$sequence'); END LOOP; END\$\$;";
}

# Makes a sequence, and returns the window that a burst leaves on it.
sub burst
{
	my ($node, $sequence, $database) = @_;
	return sql_in_mode($node, 'immediate',
		"CREATE SEQUENCE $sequence;" . drawing($sequence) . "SELECT log_cnt FROM $sequence",
		$database);
}

sub gap_on_standby
{
	my ($sequence, $database) = @_;
	catch_up($primary, $standby);
	return sql($standby, "SELECT last_value - 5000 FROM $sequence", $database);
}

wait_until('the worker sleeps', sub { worker_of($primary) });
is(sql($primary, "SELECT datid IS NULL FROM pg_stat_activity WHERE $WORKER"),
	't', 'the worker has no database');
is( sql($primary, "SELECT wait_event, state IS NULL FROM pg_stat_activity WHERE $WORKER"),
	(major_version($primary) >= 17 ? 'RemoteWalWorkerMain' : 'Extension') . '|t',
	'the server knows its wait event, and it is not active as a waiting draw is');
is(sql($standby, 'SELECT worker_pid FROM remote_wal.status'), q{}, 'none is at work on a standby');

# The end of a burst

cmp_ok(burst($primary, 'idle'), '>', 1000, 'a burst widens the window');
wait_for_sql($standby, q{SELECT last_value = 5000 FROM idle});
is(gap_on_standby('idle'), 0, 'soon after it, the standby is told the exact position');

my $worker = worker_of($primary);
burst($primary, 'orphaned');
kill 'TERM', $worker;
wait_until('there is a new worker', sub { (worker_of($primary) || $worker) != $worker });
is(gap_on_standby('orphaned'),
	0, 'a worker that is told to stop ends all windows, and is restarted');

# The server takes a killed process for a crash.
$worker = worker_of($primary);
burst($primary, 'killed');
my $logged = -s $primary->logfile;
kill 'KILL', $worker;
$primary->wait_for_log(qr/ready to accept connections/, $logged);
wait_for_sql($primary, "SELECT pid <> $worker FROM pg_stat_activity WHERE $WORKER");
cmp_ok(sql($primary, q{SELECT nextval('killed')}), '>', 5000, 'killing it repeats no value');

# Copies.  The worker is paused, so that it cannot be what ends these windows.

wait_until('the worker sleeps', sub { worker_of($primary) });
sql($primary,
	q{CREATE TABLESPACE elsewhere LOCATION ''; CREATE DATABASE template; CREATE DATABASE moved});
pause_worker($primary);

burst($primary, 'untouched');
cmp_ok(gap_on_standby('untouched'), '>', 1000, 'control: without the worker, a window stays wide');

my %copies = (
	altered => 'ALTER SEQUENCE S START WITH 1',
	relogged => 'ALTER SEQUENCE S SET UNLOGGED; ALTER SEQUENCE S SET LOGGED',
	retyped => 'BEGIN; SAVEPOINT a; ALTER SEQUENCE S AS integer; RELEASE a; COMMIT',
	prepared =>
	  q{BEGIN; ALTER SEQUENCE S START WITH 1; PREPARE TRANSACTION 'p'; COMMIT PREPARED 'p'});
for my $name (sort keys %copies)
{
	burst($primary, $name);
	sql($primary, $copies{$name} =~ s/\bS\b/$name/gr);
}
sql_in_mode($primary, 'immediate', 'BEGIN; CREATE SEQUENCE made;' . drawing('made') . 'COMMIT');
cmp_ok(gap_on_standby('made'), '<=', 32, 'a commit ends the window of a sequence that it made');

burst($primary, 's', 'template');
sql($primary, 'CREATE DATABASE clone TEMPLATE template STRATEGY wal_log');

my @copied = ((map { [ $_, 'postgres' ] } sort keys %copies), [ 's', 'clone' ]);
my @last =
  map { sql($primary, "SELECT max(nextval('$_->[0]')) FROM generate_series(1, 1000)", $_->[1]) }
  @copied;
crash($primary);
$primary->start;
for my $i (keys @copied)
{
	my ($sequence, $database) = @{ $copied[$i] };
	cmp_ok(
		sql($primary, "SELECT nextval('$sequence')", $database),
		'>',
		$last[$i] - 32,
		"$sequence in $database: connections at off lose no more than on stock");
}

# Files that go

wait_until('the worker sleeps', sub { worker_of($primary) });
burst($primary, 'moving', 'moved');
sql($primary, 'ALTER DATABASE moved SET TABLESPACE elsewhere');
is(gap_on_standby('moving', 'moved'), 0, 'moving a database ends its windows');

my $dropped = sql($primary, q{SELECT oid FROM pg_database WHERE datname = 'clone'});
burst($primary, 'doomed', 'clone');
sql($primary, 'DROP DATABASE clone');

# A commit that waits for an absent standby has written its record, and not yet removed its
# files.  The checkpointer publishes that there are names, before it takes our request.
set_config($primary, 'synchronous_standby_names', 'absent');
sql($primary, 'CHECKPOINT');
my $dropper = session($primary);
burst($primary, 'dropped');
my $file = $dropper->run(q{SELECT pg_relation_filepath('dropped')});
$dropper->start('SET synchronous_commit = on; DROP SEQUENCE dropped');
$dropper->wait_until_blocked('IPC');

# When this window has ended, the worker has had its turn at the earlier ones.
burst($primary, 'later');
wait_for_sql($standby, q{SELECT last_value = 5000 FROM later});
catch_up($primary, $standby);
ok(-s $primary->data_dir . "/$file", 'control: the worker could still read a dropped sequence');
ok(!-e $standby->data_dir . "/$file", 'but its file does not come back on the standby');
set_config($primary, 'synchronous_standby_names', q{});
$dropper->finish;
$dropper->quit;
ok(!-e $standby->data_dir . "/base/$dropped",
	'a dropped database does not come back on the standby');
unlike(slurp_file($primary->logfile), qr/ERROR/, 'and the worker met no error');

# A switchover, and a server without a worker

burst($primary, 'switched');
$primary->stop;
promote($standby);
is(sql($standby, q{SELECT nextval('switched')}), 5001, 'a clean shutdown ends all windows');
wait_for_sql($standby, 'SELECT worker_pid IS NOT NULL FROM remote_wal.status');
wait_until('the worker sleeps', sub { worker_of($standby) });
cmp_ok(burst($standby, 'promoted'), '>', 1000, 'a promoted standby puts its worker to work');

$primary->append_conf('postgresql.conf', 'max_worker_processes = 1');
$primary->start;
like(
	slurp_file($primary->logfile),
	qr/too many background workers/,
	'a server without a free slot says so');
unlike(slurp_file($primary->logfile), qr/WARNING/, 'and the library adds no warning');
is(sql($primary, 'SELECT worker_pid IS NULL FROM remote_wal.status'), 't', 'it has no worker');
cmp_ok(burst($primary, 'narrow'), '<=', 32, 'its windows stay at 32');
crash($primary);
$primary->start;
cmp_ok(sql($primary, q{SELECT nextval('narrow')}), '>', 5000, 'and its values do not repeat');

my $bare = new_primary('bare', conf => "wal_level = minimal\nmax_wal_senders = 0");
pause_worker($bare);
burst($bare, 'altered');
is(sql($bare, 'ALTER SEQUENCE altered START WITH 1; SELECT log_cnt FROM altered'),
	0, 'ALTER SEQUENCE ends a wide window at wal_level = minimal too');
crash($bare);

done_testing();
