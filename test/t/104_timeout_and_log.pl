# remote_wal.sequence_timeout, and what the log says about weak set-ups and long waits.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use RemoteWal qw(new_primary new_standby session sql set_config catch_up pause_process);
use RemoteWal::Sequences
  qw(unbacked sql_in_mode wait_for_standby start_waiting cancel_wait start_commit);
use Test::More;

my $primary = new_primary('primary',
	conf => "max_prepared_transactions = 2\nwal_sender_timeout = 0\nsynchronous_commit = local");
my $draw = q{SELECT nextval('s')};
my $asks = 'SET synchronous_commit = on';

# The databases that the log has named for a cause, once for each line
sub logged
{
	my ($cause) = @_;
	return join q{,},
	  slurp_file($primary->logfile) =~
	  /LOG:  sequence values in database "(.*)" can repeat after a failover, because .*$cause/g;
}

my $none_named = 'names no standby';
my $not_awaited = 'does not wait for standbys';

sql($primary, 'CREATE DATABASE other');
sql($primary, 'CREATE SEQUENCE s; CREATE UNLOGGED SEQUENCE unlogged', $_) for qw(postgres other);
sql($primary, q{
	CREATE TABLE t (v bigint);
	CREATE SEQUENCE floored;
	SECURITY LABEL FOR remote_wal ON SEQUENCE floored IS 'sync=on, commit=on'});

subtest 'no standby is named' => sub {
	sql_in_mode($primary, 'off', "$asks; $draw");
	is(logged(q{}), q{}, 'the log says nothing with the feature off');
	sql_in_mode($primary, 'on', $draw);
	is(logged(q{}), q{}, 'nor if the draw asks for no standby');
	sql_in_mode($primary, 'on', "$asks; SELECT nextval('unlogged'); TABLE pg_sequences");
	is(logged(q{}), q{}, 'nor for a read, or a sequence that is not logged');

	sql_in_mode($primary, 'on', "$asks; $draw; $draw", $_) for qw(postgres postgres other other);
	is(logged($none_named), 'postgres,other', 'a draw that asks for one is logged once a database');
};

my $standby = new_standby('standby', $primary);
set_config($primary, 'synchronous_standby_names', 'standby');
wait_for_standby($primary, $standby, 'sync');

subtest 'a standby is named' => sub {
	sql_in_mode($primary, 'off', $draw);
	is(logged($not_awaited), q{}, 'the log says nothing with the feature off');
	sql_in_mode($primary, 'on', "$_; $draw") for $asks, 'SET remote_wal.sequence_commit = on';
	sql_in_mode($primary, 'on', q{SELECT nextval('floored')});
	is(logged($not_awaited), q{}, 'nor if a setting or a label makes the draw wait');

	sql_in_mode($primary, 'on', "$draw; $draw", $_) for qw(other other postgres postgres);
	is(logged($not_awaited), 'other,postgres', 'a draw that does not is logged once a database');
	is(logged($none_named), 'postgres,other', 'and the other line has not come again');
};

my $session = session($primary);
my $insert = q{INSERT INTO t VALUES (nextval('s'))};
my $timed_out =
  qr/ERROR:  57014: canceling statement due to remote_wal\.sequence_timeout\nDETAIL: .* within 50 ms/;

$session->run("\\set VERBOSITY verbose\nSET remote_wal.sequence_commit = on");

subtest 'a standby that answers' => sub {
	$session->run(q{SET remote_wal.sequence_timeout = '1h'});
	for my $mode (qw(on immediate))
	{
		is( $session->run(
				"SET remote_wal.sequence_sync = $mode; CREATE SEQUENCE a_$mode; SELECT nextval('a_$mode');
				BEGIN; SELECT nextval('a_$mode'); DROP SEQUENCE a_$mode; COMMIT"),
			"1\n2",
			"$mode: draws and a raised commit succeed");
	}
	is(sql($primary, 'SELECT sequence_cancelled_waits FROM remote_wal.stats'),
		0, 'no wait is cancelled');
};

sql($primary, unbacked('s') . 'CREATE SEQUENCE dropped; CREATE SEQUENCE dropped_control');

# The standby gets these draws, so that only a commit is left to wait for.
sql_in_mode($primary, 'on', q{SELECT nextval('dropped')});
my $creator = session($primary);
$creator->run(
	q{
	SET remote_wal.sequence_commit = on; SET remote_wal.sequence_sync = on;
	BEGIN; CREATE SEQUENCE created; SELECT remote_wal.nextval('created')});
catch_up($primary, $standby);
my $sender = pause_process($primary, q{application_name = 'standby'}, 'WalSenderMain');
END { kill 'CONT', $sender if $sender; }

sub in_block
{
	my ($body, $condition) = @_;
	return "DO \$\$BEGIN $body; EXCEPTION WHEN $condition THEN RAISE NOTICE 'caught'; END\$\$";
}

my $drop = q{INSERT INTO t VALUES (nextval('dropped')); DROP SEQUENCE dropped};
$session->run('SET remote_wal.sequence_timeout = 50');
for my $case (
	[ on => "$insert RETURNING v" ],
	[ on => "BEGIN; $insert; COMMIT" ],
	[ on => "BEGIN; $insert; PREPARE TRANSACTION 'p'" ],
	[ on => "DO \$\$BEGIN $insert; COMMIT; END\$\$" ],
	[ on => in_block($insert, 'OTHERS') ],
	[ on => "BEGIN; $drop; COMMIT" ],
	[ on => "BEGIN; $drop; PREPARE TRANSACTION 'p'" ],
	[ immediate => "BEGIN; INSERT INTO t VALUES (0); $draw; COMMIT" ],
	[ immediate => in_block($insert, 'OTHERS') ],
	[ off => q{SELECT remote_wal.nextval('s')} ],
	[ off => q{INSERT INTO t SELECT nextval('floored') FROM generate_series(1, 100)} ])
{
	my ($mode, $query) = @$case;

	$session->run("SET remote_wal.sequence_sync = $mode; SELECT remote_wal.stats_reset()");
	my ($output, $messages) = $session->attempt($query);
	subtest "$mode: $query" => sub {
		like($messages, $timed_out, 'the error names the timeout');
		unlike($messages, qr/caught|WARNING/, 'and nothing catches it');
		is($output, q{}, 'no value reaches the client');
		is( $session->run(
				q{
				SELECT (SELECT count(*) FROM t), (SELECT count(*) FROM pg_prepared_xacts), to_regclass('dropped')}
			),
			'0|0|dropped',
			'the transaction is rolled back, and the session goes on');
		is( sql($primary,
				'SELECT sequence_waits, sequence_cancelled_waits, sequence_wait_time >= 49 FROM remote_wal.stats'
			),
			'1|1|t',
			'the wait is counted');
	};
}

$session->run('SET remote_wal.sequence_sync = immediate');
like(
	(   $session->attempt(
			'BEGIN; INSERT INTO t VALUES (0);' . in_block($insert, 'query_canceled') . '; COMMIT')
	)[1],
	qr/caught.*$timed_out/s,
	'a block that catches the error by name cannot commit the draw');
is($session->run('SELECT count(*) FROM t'), 0, '... or anything else');

like(
	($creator->attempt('SET LOCAL remote_wal.sequence_timeout = 50; COMMIT'))[1],
	qr/ERROR: .* remote_wal\.sequence_timeout/,
	'a raised commit times out although the standby has its draw');
is($creator->run(q{SELECT to_regclass('created')}), q{}, '... and is rolled back');

$creator->run(q{BEGIN; SELECT nextval('dropped_control'); DROP SEQUENCE dropped_control});
is(start_commit($primary, $creator),
	'commit waits', 'control: without the timeout a raised commit is written, and waits');
cancel_wait($primary, $creator);
$creator->quit;

$session->run(
	'SET remote_wal.sequence_sync = on; BEGIN; SET LOCAL synchronous_commit = on; CREATE TABLE no_draw ()'
);
is(start_commit($primary, $session),
	'commit waits', 'a commit that waits on stock is left to the server');
cancel_wait($primary, $session);

# How many lines the log gets about a wait that lasts for 400 ms, which is several naps
sub long_wait_lines
{
	my ($settings) = @_;
	my $start = -s $primary->logfile;
	my $pid = $session->pid;

	$session->attempt("SET remote_wal.sequence_timeout = 400; $settings; $draw");
	my @lines = slurp_file($primary->logfile, $start) =~
	  /LOG:  process $pid still waiting for synchronous standbys to confirm sequence values/g;
	return scalar @lines;
}

is(long_wait_lines(q{SET deadlock_timeout = '1h'; SET log_lock_waits = on}),
	0, 'a wait within deadlock_timeout is not logged');
is(long_wait_lines("SET deadlock_timeout = 10; SET log_lock_waits = $_"),
	1, "a longer one is logged once, with log_lock_waits = $_")
  for qw(on off);

ok(start_waiting($primary, $session, "RESET remote_wal.sequence_timeout; $insert"),
	'control: without the timeout a draw waits');
kill 'CONT', $sender;
undef $sender;
is(join(q{}, $session->finish), q{}, '... until the standby is back');
is($session->run('SELECT count(*) FROM t'), 1, '... and then commits');
$session->quit;

$standby->stop;
$primary->append_conf('postgresql.conf', 'max_wal_senders = 0');
$primary->restart;
sql_in_mode($primary, 'on', "$asks; $draw");
is(logged('"max_wal_senders" is 0'), 'postgres', 'the log says why a named standby does not count');

done_testing();
