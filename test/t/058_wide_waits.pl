# Ending wide windows waits for no locked page, and misses none in a database that is copied.

use strict;
use warnings FATAL => 'all';

use RemoteWal qw(
  new_primary new_standby session sql wait_for_sql crash pause_worker $WORKER
);
use RemoteWal::Sequences qw(promote);
use Test::More;

my $primary = new_primary('primary', conf => 'allow_in_place_tablespaces = on');
my $standby = new_standby('standby', $primary);
sql($primary, q{
	CREATE TABLESPACE elsewhere LOCATION '';
	CREATE DATABASE template;
	CREATE DATABASE moved;
	CREATE TABLE t (id bigserial);
	CREATE TABLE doomed ();
	CREATE TABLE emptied ();
	CREATE SEQUENCE later});
wait_for_sql($primary, 'SELECT worker_pid IS NOT NULL FROM remote_wal.status');

# SQL that draws 5000 values, and returns the window that is left
sub burst
{
	my ($sequence) = @_;
	return "SET remote_wal.sequence_sync = immediate;
		DO \$\$BEGIN FOR i IN 1 .. 5000 LOOP PERFORM nextval('$sequence'); END LOOP; END\$\$;
		SELECT log_cnt FROM $sequence";
}

# A page that stays locked: SET UNLOGGED holds it while it waits to update pg_class.

my ($granter, $alterer, $other) = map { session($primary) } 1 .. 3;
$granter->run('BEGIN; GRANT USAGE ON t_id_seq TO PUBLIC; DROP TABLE doomed');
cmp_ok($alterer->run(burst('t_id_seq')), '>', 32, 'the sequence has a wide window');
$alterer->start('BEGIN; ALTER TABLE t SET UNLOGGED');
$alterer->wait_until_blocked('Lock');

sql($primary, burst('later'));
wait_for_sql($standby, 'SELECT last_value = 5000 FROM later');
is(sql($primary, 'SELECT wait_event_type FROM pg_stat_activity WHERE pid = ' . $alterer->pid),
	'Lock', 'the worker ends a later window while that page is still locked');

for my $statement (
	'TRUNCATE emptied',
	'ALTER DATABASE postgres CONNECTION LIMIT 100',
	'CREATE DATABASE meanwhile')
{
	is(($other->attempt($statement))[1], q{}, "$statement does not wait for that page");
}

my $worker = sql($primary, "SELECT pid FROM pg_stat_activity WHERE $WORKER");
sql($primary, "SELECT pg_terminate_backend($worker)");
wait_for_sql($primary, "SELECT worker_pid <> $worker FROM remote_wal.status");
is(($granter->attempt('ROLLBACK'))[1], q{}, 'nor does a worker that is told to stop');
$alterer->finish;
$alterer->run('ROLLBACK');
wait_for_sql($standby, 'SELECT last_value = 5000 FROM t_id_seq');

# The same, and the transaction that is waited for commits a drop.
$granter->run('BEGIN; GRANT USAGE ON t_id_seq TO PUBLIC; DROP TABLE doomed');
$alterer->run(burst('t_id_seq'));
$alterer->start('ALTER TABLE t SET UNLOGGED');
$alterer->wait_until_blocked('Lock');
sql($primary, burst('later'));
wait_for_sql($standby, 'SELECT last_value = 10000 FROM later');
is(($granter->attempt('COMMIT'))[1], q{}, 'a commit that drops a file does not wait either');
$alterer->finish;

# A move that waits for a session, which then widens a window

my $drawer = session($primary, 'moved');
$drawer->run('CREATE SEQUENCE s;' . burst('s'));
$other->start('ALTER DATABASE moved SET TABLESPACE elsewhere');
wait_for_sql(
	$primary,
	q{SELECT count(*) > 0 FROM pg_locks
	WHERE classid = 'pg_database'::regclass AND mode = 'AccessExclusiveLock'});
cmp_ok($drawer->run(burst('s')), '>', 32, 'a session widens a window while a move waits for it');
$drawer->quit;
is(($other->finish)[1], q{}, 'the database moves');
$_->quit for $granter, $alterer, $other;

$primary->stop;
promote($standby);
is(sql($standby, q{SELECT nextval('s')}, 'moved'), 10_001, 'and a switchover skips nothing');
$standby->stop;

# A wide count that a checkpoint wrote is still on its page after a crash, and on no list.

$primary->start;
pause_worker($primary);
sql($primary, 'CREATE SEQUENCE near; SET default_tablespace = elsewhere; CREATE SEQUENCE far',
	'template');
sql($primary, burst($_), 'template') for qw(near far);

# The worker is paused, so nothing but a statement ends these windows.
sql($primary, 'CREATE ROLE plain');
like(
	(   $primary->psql(
			'postgres', 'SET ROLE plain; ALTER DATABASE template SET TABLESPACE elsewhere'))[2],
	qr/must be owner/,
	"a user cannot move another's database");
cmp_ok(sql($primary, 'SELECT log_cnt FROM near', 'template'), '>', 32, 'or end its windows');

sql($primary, 'CHECKPOINT');
crash($primary);
$primary->start;
is(sql($primary, 'SELECT near.log_cnt > 1000 AND far.log_cnt > 1000 FROM near, far', 'template'),
	't', 'a crash leaves wide counts in the template');

sql($primary, 'CREATE DATABASE clone TEMPLATE template STRATEGY wal_log');
sql($primary, q{SELECT nextval('near'), nextval('far') FROM generate_series(1, 1000)}, 'clone');
crash($primary);
$primary->start;
for my $sequence (qw(near far))
{
	cmp_ok(sql($primary, "SELECT nextval('$sequence')", 'clone'),
		'>', 6000 - 32, "$sequence: the clone's connections at off lose no more than on stock");
}

done_testing();
