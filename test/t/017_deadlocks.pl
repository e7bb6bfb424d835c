# The worker breaks deadlocks that run through a kept pin, and nothing else.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use RemoteWal qw(new_primary session sql set_config wait_for_sql pause_process $WORKER);
use RemoteWal::Session qw($AWAITS_PIN);
use Test::More;

my $node = new_primary('primary', conf => "deadlock_timeout = 100ms\nautovacuum_naptime = 1");
my $tables = 0;

sql($node, 'CREATE TABLE other ()');

sub broken
{
	return sql($node, 'SELECT deadlocks_broken FROM remote_wal.stats');
}

# A table with a row to freeze, and three sessions for it
sub new_cast
{
	my $table = 't' . $tables++;
	my %cast = (table => $table, map { $_ => session($node) } qw(holder writer vacuum));

	sql($node, "
		CREATE TABLE $table (id int PRIMARY KEY, code int UNIQUE, span int4range, EXCLUDE USING gist (span WITH &&));
		INSERT INTO $table VALUES (0)");
	return \%cast;
}

# The holder takes something, and the writer waits for it with a page pinned.
sub block_writer
{
	my ($cast, $hold, $wait, $holder) = @_;

	($holder // $cast->{holder})->run("BEGIN; $hold" =~ s/\bT\b/$cast->{table}/gr);
	$cast->{writer}->start($wait =~ s/\bT\b/$cast->{table}/gr);
	$cast->{writer}->wait_until_blocked('Lock');
	return $cast;
}

sub block_vacuum
{
	my ($cast) = @_;

	$cast->{vacuum}->start("VACUUM FREEZE $cast->{table}");
	$cast->{vacuum}->wait_until_blocked_by_pin;
	return $cast;
}

sub close_cycle
{
	my ($cast) = @_;

	$cast->{holder}->start("ANALYZE $cast->{table}; ROLLBACK");
	return $cast;
}

# What each of these sessions has to say when its statement has ended
sub outcome
{
	my ($cast, @roles) = @_;
	my @messages = map { ($cast->{$_}->finish)[1] } @roles;

	$cast->{$_}->quit for qw(holder writer vacuum);
	return join q{|}, map { /canceling statement due to (.*)/ ? $1 : $_ } @messages;
}

my @all = qw(holder writer vacuum);
my @duplicate = ('INSERT INTO T VALUES (1)') x 2;

sub advisory
{
	my ($key) = @_;
	return ("SELECT pg_advisory_xact_lock($key)",
		"INSERT INTO T VALUES (1) RETURNING pg_advisory_xact_lock($key)");
}

my $paused = pause_process($node, $WORKER, 'Extension');
my $cast = block_vacuum(block_writer(new_cast(), @duplicate));
$cast->{holder}->run(q{SET lock_timeout = '1s'});
is( outcome(close_cycle($cast), @all),
	'lock timeout||',
	'control: without the worker, nothing ends the deadlock');
kill 'CONT', $paused;

my $upsert = 'INSERT INTO T VALUES (2, 1) ON CONFLICT (id) DO NOTHING';
for my $case (
	[ 'a duplicate key', @duplicate ],
	[ 'a second unique index', 'INSERT INTO T VALUES (1, 1)', $upsert ],
	[
		'the same without a batch',
		'INSERT INTO T VALUES (1, 1)',
		"SET remote_wal.batch_pages = 0; $upsert"
	],
	[ 'an exclusion constraint', map { "INSERT INTO T VALUES ($_, $_, '[1,2)')" } 1, 2 ],
	[ 'an advisory lock', advisory(1) ],
	[
		'a table lock', 'LOCK other',
		'DO $$ BEGIN INSERT INTO T VALUES (1); PERFORM FROM other; END $$'
	])
{
	my ($name, @statements) = @$case;
	my $before = broken();

	$cast = close_cycle(block_vacuum(block_writer(new_cast(), @statements)));
	is( outcome($cast, @all) . q{|} . (broken() - $before),
		'||user request|1',
		"a deadlock through $name costs only the VACUUM");
}

my ($holder, $writer, $vacuum) = map { $cast->{$_}->pid } @all;
my $relation = sql($node, "SELECT '$cast->{table}'::regclass::oid");
my $report = join '.*', "canceling VACUUM in process $vacuum to break a deadlock",
  "Process $vacuum waits for block 0 of relation $relation .* pinned by process $writer",
  "Process $writer waits for process $holder", "Process $holder waits for process $vacuum",
  "Process $writer: DO", "Process $holder: ANALYZE",
  "Process $vacuum: VACUUM FREEZE $cast->{table}";
like(slurp_file($node->logfile), qr/$report/s, 'the log names the processes and the relation');

sql($node, 'CREATE EXTENSION remote_wal_test');
$cast = new_cast();
sql($node, 'SELECT leave_pid_in_free_slot(' . $cast->{writer}->pid . ')');
is( outcome(close_cycle(block_vacuum(block_writer($cast, @duplicate))), @all),
	'||user request',
	'a deadlock is found when an exited process had the same id as one of its members');
sql($node, 'SELECT leave_pid_in_free_slot(0)');

# The holder of the advisory lock waits for a safe snapshot, and so for a serializable writer.
$cast = new_cast();
my $serializable = session($node);
$serializable->run('BEGIN ISOLATION LEVEL SERIALIZABLE; INSERT INTO other DEFAULT VALUES');
block_vacuum(block_writer($cast, 'SELECT pg_advisory_lock(7); COMMIT', (advisory(7))[1]));
$cast->{holder}->start(
	'BEGIN ISOLATION LEVEL SERIALIZABLE READ ONLY DEFERRABLE; SELECT pg_advisory_unlock(7); COMMIT'
);
$cast->{holder}->wait_until_blocked('IPC');
$serializable->run("ANALYZE $cast->{table}; COMMIT");
$serializable->quit;
is(outcome($cast, @all), '||user request', 'so does a deadlock through a DEFERRABLE snapshot');

# The writer's mode does not conflict with the holder's, only with one that is queued between them.
my @queued = map { session($node) } 1 .. 3;
$cast = new_cast();
$cast->{holder}->run('BEGIN; SELECT pg_advisory_xact_lock_shared(8)');
for my $function (qw(lock lock_shared lock))
{
	$queued[0]->start("SELECT pg_advisory_xact_$function(8)");
	$queued[0]->wait_until_blocked('Lock');
	push @queued, shift @queued;
}
$cast->{writer}
  ->start("INSERT INTO $cast->{table} VALUES (1) RETURNING pg_advisory_xact_lock_shared(8)");
$cast->{writer}->wait_until_blocked('Lock');
is( outcome(close_cycle(block_vacuum($cast)), @all),
	'||user request',
	'so does a deadlock through a queue of mixed lock modes');
$_->quit for @queued;

# Each writer waits for the other table's holder.
my $before = broken();
my @pair = map { new_cast() } 0, 1;
block_vacuum(block_writer($pair[$_], advisory($_), $pair[ 1 - $_ ]{holder})) for 0, 1;
close_cycle($_) for @pair;
wait_for_sql($node,
	"SELECT count(*) = 0 FROM pg_stat_activity WHERE wait_event_type = 'Lock' OR $AWAITS_PIN");
is( join(q{ }, (sort map { outcome($_, @all) } @pair), broken() - $before),
	'|| ||user request 1',
	'of two VACUUMs in a cycle, one is cancelled');

# A deadlock beside it shows that the worker has looked twice.
(my $waiting, $cast) = map { new_cast() } 0, 1;
block_vacuum(block_writer($waiting, @duplicate));
my $bystander = session($node);
$bystander->start("ANALYZE $waiting->{table}");
$bystander->wait_until_blocked('Lock');
outcome(close_cycle(block_vacuum(block_writer($cast, @duplicate))), @all);
$waiting->{holder}->start('ROLLBACK');
is(outcome($waiting, @all) . ($bystander->finish)[1],
	'||', 'a VACUUM that only waits is left alone');
$bystander->quit;

# The server itself cancels any other kind of autovacuum.
$cast = new_cast();
sql($node, "
	ALTER TABLE $cast->{table} SET (autovacuum_freeze_max_age = 100000, autovacuum_freeze_min_age = 0, autovacuum_freeze_table_age = 0);
	SET synchronous_commit = off;
	DO 'BEGIN FOR i IN 1..100001 LOOP PERFORM pg_current_xact_id(); COMMIT; END LOOP; END'");
block_writer($cast, @duplicate);
$before = broken();
set_config($node, 'autovacuum', 'on');
wait_for_sql($node,
	"SELECT true FROM pg_stat_activity WHERE $AWAITS_PIN AND query ~ 'to prevent wraparound'");
is(outcome(close_cycle($cast), qw(holder writer)) . (broken() - $before),
	'|1', 'an anti-wraparound autovacuum is cancelled too');

# A process that is killed leaves no line counts for "make coverage".
$node->stop;
done_testing();
