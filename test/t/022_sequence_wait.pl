# The wait for a synchronous standby: who waits, how it shows, and how it ends.

use strict;
use warnings FATAL => 'all';

use RemoteWal qw(new_primary new_standby session sql wait_for_sql set_config major_version);
use RemoteWal::Protocol;
use RemoteWal::Sequences qw(unbacked wait_for_standby start_waiting cancel_wait waits);
use Test::More;

my $primary = new_primary('primary', conf => "max_prepared_transactions = 2\n");
my $standby = new_standby('standby', $primary);
my $version = major_version($primary);

sql($primary, q{
	CREATE EXTENSION remote_wal_test;
	CREATE EXTENSION pg_buffercache;
	CREATE TABLE t (v int);
	CREATE TABLE deferred ();
	CREATE FUNCTION draw() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN PERFORM nextval('s'); RETURN NULL; END$$;
	CREATE CONSTRAINT TRIGGER g AFTER INSERT ON deferred INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION draw();
	CREATE TABLE numbered (id int GENERATED ALWAYS AS IDENTITY (SEQUENCE NAME identity), n serial);
	CREATE UNLOGGED SEQUENCE unlogged;
	CREATE FUNCTION read_in_plpgsql() RETURNS bigint LANGUAGE plpgsql
	AS $$BEGIN RETURN currval('r'); END$$;}
	  . join(q{}, map { "CREATE SEQUENCE $_;" . unbacked($_) } qw(s r)));
set_config($primary, 'synchronous_standby_names', 'standby');
wait_for_standby($primary, $standby, 'sync');

my $session = session($primary);
$session->run('CREATE TEMP SEQUENCE temporary');
$standby->stop;

my $draw = q{SELECT nextval('s')};
my $cancelled = qr/ERROR:  canceling statement due to user request/;

sub waits_in_mode
{
	my ($mode, $query) = @_;

	$session->run("SET remote_wal.sequence_sync = $mode");
	my $waited = waits($primary, $session, $query);
	$session->attempt('ROLLBACK');
	return $waited;
}

is(waits_in_mode('off', $draw), 0, 'off: a draw returns with the standby down');
is(waits_in_mode('on', "BEGIN; $draw"), 0, 'on: a draw does not wait before its commit');
is(waits_in_mode('on', "BEGIN; $draw; PREPARE TRANSACTION 'p'"), 1, 'on: PREPARE waits');
is(sql($primary, 'SELECT count(*) FROM pg_prepared_xacts'), 0, 'and is undone by a cancel');
is(waits_in_mode('immediate', "BEGIN; $draw"), 1, 'immediate: a draw waits');
is(waits_in_mode('off', q{BEGIN; SELECT remote_wal.nextval('s')}),
	1, 'off: remote_wal.nextval() waits');
is(waits_in_mode('immediate', q{SELECT nextval('unlogged'), nextval('temporary')}),
	0, 'a sequence that is not logged has nothing to wait for');

for my $query ($draw, q{SELECT nextval_from_c('s')})
{
	$session->run('BEGIN; SAVEPOINT a');
	is(waits($primary, $session, $query), 1, "immediate: $query waits in a savepoint");
	is( waits($primary, $session, 'ROLLBACK TO a; SELECT 1; SAVEPOINT b; DELETE FROM t; ROLLBACK'),
		0,
		'... and once it is cancelled, the statements after it do not');
}

for my $case (
	[ on => q{INSERT INTO t VALUES (nextval('s')); COMMIT} ],
	[ immediate => q{INSERT INTO t VALUES (1); PERFORM nextval('s')} ])
{
	my ($mode, $body) = @$case;
	my $waited = start_waiting($primary, $session,
		"SET remote_wal.sequence_sync = $mode; DO \$\$BEGIN $body; END\$\$");

	is($waited . sql($primary, q{SELECT pinned_pages('t')}),
		10, "$mode: a procedure that has written waits with no page pinned");
	cancel_wait($primary, $session);
}

my %commit_waits = (off => 0, local => 0, remote_write => 1, on => 1, remote_apply => 1);
for my $level (sort keys %commit_waits)
{
	is( waits_in_mode('on', "BEGIN; SET LOCAL synchronous_commit = $level; $draw; COMMIT"),
		$commit_waits{$level},
		"synchronous_commit = $level " . ($commit_waits{$level} ? 'waits' : 'does not wait'));
}

# Nobody has covered r, so to take any of these for a draw is to log and to wait.
$session->run(q{SET remote_wal.sequence_sync = off; SELECT nextval('r')});
my @reads = (
	q{SELECT currval('r')},
	'SELECT lastval()',
	'SELECT read_in_plpgsql()',
	'TABLE r',
	'TABLE pg_sequences',
	'TABLE remote_wal.sequences',
	'SELECT * FROM pg_sequences, remote_wal.sequences, remote_wal.stats',
	q{BEGIN; SELECT currval('r'); TABLE t; SELECT lastval(); COMMIT},
	'BEGIN READ ONLY; TABLE pg_sequences; SELECT count(*) FROM pg_buffercache; COMMIT',
	'BEGIN READ ONLY; TABLE pg_sequences; EXPLAIN INSERT INTO numbered DEFAULT VALUES; COMMIT',
	'BEGIN; TABLE pg_sequences; EXPLAIN INSERT INTO numbered DEFAULT VALUES; COMMIT',
	q{BEGIN READ ONLY; DO $$BEGIN PERFORM nextval('r'); EXCEPTION WHEN others THEN END$$; COMMIT},
	q{DO $$BEGIN PERFORM currval('r'); END$$},
	q{SELECT currval('r'), CASE WHEN random() > 2 THEN nextval('r') END},
	q{BEGIN; SET LOCAL jit_above_cost = 0; SELECT currval('r'), lastval(); TABLE pg_sequences; COMMIT},
	q{BEGIN; SELECT currval('r'); DELETE FROM t WHERE false; COMMIT},
	$version >= 18 ? q{SELECT pg_get_sequence_data('r')} : ());
Test::More->builder->skip('pg_get_sequence_data() is new in 18') if $version < 18;
my $records = 'SELECT sequence_records FROM remote_wal.stats';
my $records_before = sql($primary, $records);
for my $read (@reads)
{
	is(waits_in_mode('on', $read) + waits_in_mode('immediate', $read), 0, "no wait for $read");
}
is(sql($primary, $records), $records_before, 'and no record for any of those reads');

for my $doubt ('SELECT pg_current_xact_id()', 'SELECT flush_wal()', 'DELETE FROM t')
{
	is(waits_in_mode('on', "BEGIN; SELECT pg_sequence_last_value('identity'); $doubt; COMMIT"),
		1, "a read of an identity column's sequence counts as a draw beside $doubt");
}

sql($primary, 'SELECT remote_wal.stats_reset()');
start_waiting($primary, $session, "INSERT INTO t VALUES (nextval('s'))");
is( sql($primary, 'SELECT state, wait_event FROM pg_stat_activity WHERE pid = ' . $session->pid),
	$version >= 17 ? 'active|RemoteWalSequenceSync' : 'active|Extension',
	'pg_stat_activity shows the wait');

my $durability = q{SELECT flushed, replicated FROM remote_wal.sequences WHERE sequence::text = 's'};
is(sql($primary, $durability), 't|f', 'the view shows a record that is only here');
like(
	(cancel_wait($primary, $session))[1],
	qr/$cancelled\nCONTEXT:  while waiting for synchronous standbys to confirm sequence values/,
	'a cancel is an error that names the wait');
is(sql($primary, 'SELECT count(*) FROM t'), 0, 'and the transaction is rolled back');

my $victim = session($primary);
start_waiting($primary, $victim, "SET remote_wal.sequence_sync = on; $draw");
sql($primary, 'SELECT pg_terminate_backend(' . $victim->pid . ', 60000)');
like(($victim->finish)[1], qr/FATAL:  terminating connection/, 'terminating ends the wait');
$victim->quit;

is( sql($primary,
		'SELECT sequence_waits, sequence_cancelled_waits, sequence_wait_time > 0 FROM remote_wal.stats'
	),
	'2|2|t',
	'both are counted as cancelled waits');

for my $case (
	[ immediate => $draw ],
	[ on => $draw ],
	[ on => 'INSERT INTO deferred DEFAULT VALUES' ],
	[ immediate => 'INSERT INTO deferred DEFAULT VALUES' ],
	[ on => "BEGIN; $draw; COMMIT" ])
{
	my ($mode, $query) = @$case;
	my (undef, undef, $error) = $primary->psql('postgres',
		"SET remote_wal.sequence_sync = $mode; SET statement_timeout = '200ms'; $query");

	like(
		$error,
		qr/ERROR:  canceling statement due to statement timeout/,
		"$mode: statement_timeout ends the wait of $query");
}

SKIP:
{
	skip 'transaction_timeout is new in 17', 1 if $version < 17;
	like(
		(   $primary->psql(
				'postgres',
				"SET remote_wal.sequence_sync = on; SET transaction_timeout = '200ms'; $draw"))[2],
		qr/FATAL:  terminating connection due to transaction timeout/,
		'on: transaction_timeout ends the wait');
}

# The server answers Execute before the commit, which comes with Sync.  Returns the
# types of its messages, when the wait is cancelled.
sub answer_to_extended_query
{
	my ($mode) = @_;
	my $client = RemoteWal::Protocol->new($primary);

	$client->query("SET remote_wal.sequence_sync = $mode");
	$client->parse(q{}, $draw)->bind_portal(q{}, q{})->execute(q{})->put('S', q{});
	wait_for_sql(
		$primary,
		q{SELECT pg_cancel_backend(pid) FROM pg_stat_activity
		WHERE wait_event_type = 'Extension' AND state = 'active'});
	return join q{}, map { $_->[0] } $client->messages;
}

is(answer_to_extended_query('on'),
	'12DCEZ', 'on: the extended protocol sends a row, then the error');
is(answer_to_extended_query('immediate'), '12EZ', 'immediate: it sends only the error');

my @waiters = map { session($primary) } 1 .. 3;
my @levels = qw(remote_write on remote_apply);
start_waiting($primary, $waiters[$_],
	"SET remote_wal.sequence_sync = on; SET synchronous_commit = $levels[$_]; $draw")
  for 0 .. 2;
$standby->start;
for my $i (0 .. 2)
{
	like(join('|', $waiters[$i]->finish), qr/^\d+\|$/, "the standby's return ends $levels[$i]");
	$waiters[$i]->quit;
}
is(sql($primary, $durability), 't|t', 'the view shows that the standby has the record');
is( sql($standby,
		q{SET remote_wal.sequence_sync = immediate;
		SELECT pg_current_xact_id_if_assigned(), count(*) FROM pg_sequences, t;
		SELECT flushed, replicated FROM remote_wal.sequences WHERE sequence::text = 's'}),
	"|0\n|",
	'a standby can read its sequences with the setting on');

# Dropping it at exit would wait for the standby, and hold up the restart below.
$session->run('DROP SEQUENCE temporary');
$standby->stop;
is(waits($primary, $session, $draw), 1, 'a standby that has gone vouches for nothing');

# The high-water mark of what was replicated is gone; the page is as it was.
$session->quit;
$primary->restart;
$session = session($primary);
is(start_waiting($primary, $session, "SET remote_wal.sequence_sync = on; $draw"),
	1, 'a restarted primary waits for a standby that has not connected');
set_config($primary, 'synchronous_standby_names', q{});
like(join('|', $session->finish), qr/^\d+\|$/, 'until synchronous replication is turned off');
$session->quit;

done_testing();
