# The rules on the publisher that only a subscriber can show: waits, restarts, twins and cascades.

use strict;
use warnings FATAL => 'all';

use RemoteWal qw(session sql set_config wait_until wait_for_sql pause_process);
use RemoteWal::Positions qw($TABLE $OPT_IN $FIXED_WINDOW rows draws);
use RemoteWal::Sequences qw(wait_for_standby);
use RemoteWal::Subscriber
  qw(new_publisher new_subscriber subscribe unsubscribe wait_for_apply last_value);
use Test::More;

my $schema = 'CREATE TABLE t (id serial PRIMARY KEY);' . join q{},
  map { "CREATE SEQUENCE $_;" } qw(twin cascaded quiet relied own renewed unlocked);
my $publish = "$schema $OPT_IN; CREATE PUBLICATION everything FOR ALL TABLES";
my $publisher = new_publisher('publisher', conf => $FIXED_WINDOW . 'synchronous_commit = local');
sql($publisher, $publish);
my $subscriber =
  new_subscriber('subscriber', $publisher, schema => $schema, with => 'two_phase = on');

# TRUNCATE restarts the subscriber's sequence too, so the old row covers nothing.

my $insert = 'INSERT INTO t DEFAULT VALUES;';
sql($publisher, $insert x 2 . 'TRUNCATE t RESTART IDENTITY;' . $insert x 3);
wait_for_apply($publisher, $subscriber);
is(last_value($subscriber, 't_id_seq'),
	33, 'the draws after RESTART IDENTITY get a row of their own');

sql($publisher, "BEGIN; $insert TRUNCATE t RESTART IDENTITY; $insert COMMIT");
wait_for_apply($publisher, $subscriber);
is(last_value($subscriber, 't_id_seq'), 33, 'also if they are in the same transaction');

# Two transactions that see the same position would write equal rows.  The subscriber would then
# wait for the prepared one when it deletes the other.

wait_for_sql($subscriber, q{SELECT subtwophasestate = 'e' FROM pg_subscription});
my ($one, $two) = (session($publisher), session($publisher));
$_->run('BEGIN;' . draws('twin')) for $one, $two;
$one->run(q{PREPARE TRANSACTION 'twin'});
$two->run('COMMIT;' . draws('twin', 100));
my $stuck = q{SELECT count(*) FROM pg_locks WHERE NOT granted};
wait_until('the subscriber has deleted the row or is stuck',
	sub { rows($subscriber, 'twin') =~ /134/ || sql($subscriber, $stuck) });
like(rows($subscriber, 'twin'), qr/134/, 'a subscriber does not wait for the twin of a row');
is(sql($subscriber, 'SELECT count(*) FROM pg_prepared_xacts'),
	1, 'though it has prepared the other');
$one->run(q{COMMIT PREPARED 'twin'});

# A subscriber that has the library and publishes in turn passes the publisher's row on.

my $middle = new_publisher('middle', conf => $FIXED_WINDOW);
sql($middle, "$publish; ALTER SEQUENCE cascaded INCREMENT 10");
subscribe($publisher, $middle);
my $end = new_subscriber('last', $middle, schema => $schema);
sql($publisher, draws('cascaded') . draws('cascaded', 100));
wait_for_apply($publisher, $middle);
wait_for_apply($middle, $end);
is(last_value($middle, 'cascaded'), 141, 'the middle of a cascade rounds up to its own step');
is(last_value($end, 'cascaded'), 133, "the end of a cascade is at the publisher's row");
unsubscribe($end);
unsubscribe($middle);
$_->stop for $end, $middle;

# The subscriber is the synchronous standby, and stops answering.

my $on = 'SET LOCAL remote_wal.sequence_sync = on; SET LOCAL remote_wal.sequence_commit = on;';
my $synchronous = 'SET LOCAL synchronous_commit = on;';
my $exact = 'SET LOCAL remote_wal.sequence_log_ahead = 0;';

# Start a transaction, and return its wait event, or 'none' if it ends.
sub start_transaction
{
	my ($session, $statements) = @_;
	my $pid = $session->pid;
	my $event;

	$session->run("BEGIN; $statements");
	$session->start(q{COMMIT; SET application_name = 'ended'});
	wait_until(
		'the commit waits or ends',
		sub {
			$event = sql(
				$publisher, "SELECT CASE WHEN query ~ 'ended' THEN 'none'
					WHEN wait_event = 'SyncRep' THEN 'after the commit'
					WHEN wait_event_type = 'Extension' THEN 'before the commit' END
				FROM pg_stat_activity WHERE pid = $pid");
		});
	return $event;
}

# Run a transaction, cancel its wait if it has one, and return the wait and the messages.
sub outcome
{
	my ($statements) = @_;
	my $wait = start_transaction($one, $statements);

	sql($publisher, 'SELECT pg_cancel_backend(' . $one->pid . ')') if $wait ne 'none';
	return join ': ', $wait, ($one->finish)[1] =~ /(ERROR|WARNING)/;
}

set_config($publisher, 'synchronous_standby_names', 'subscriber');
wait_for_standby($publisher, $subscriber, 'sync');

# The subscriber confirms a record for each sequence's own window, so that only rows are left to
# wait for.  Of those, it gets only the one for "renewed".
$one->run("BEGIN; $on" . draws($_) . 'COMMIT') for qw(relied own renewed renewed);
$one->run("BEGIN; $exact" . draws('quiet') . 'COMMIT');
$one->run("TRUNCATE $TABLE; BEGIN; $on" . draws('renewed') . 'COMMIT');
$one->run("BEGIN; $on" . draws('renewed') . 'COMMIT');

# A subscriber that has disconnected would not count even for what it has confirmed.
wait_for_apply($publisher, $subscriber);
$one->run("BEGIN; $on $synchronous" . draws('renewed') . 'COMMIT');
my $walsender = sql($publisher, 'SELECT pid FROM pg_stat_replication');
pause_process($publisher, "pid = $walsender", 'WalSenderWaitForWAL', 'WalSenderWaitForWal');

is(outcome($synchronous . $exact . draws('quiet')),
	'none', 'a draw at off that writes nothing on stock does not wait for its row');
is(rows($publisher, 'quiet'), 2, 'though the row is written');
is( outcome($synchronous . $exact . draws('quiet') . $insert),
	'after the commit: WARNING',
	'a commit that waits on stock still does');

is(outcome($on . draws('renewed')), 'none', 'a protected draw does not wait for a confirmed row');

is(outcome(draws('relied')), 'none', 'a draw at off commits a row that the subscriber lacks');
is( outcome($on . draws('relied')),
	'before the commit: ERROR',
	'a protected draw that this row covers waits for it, and can be cancelled');

is( outcome($on . draws('own')),
	'after the commit: WARNING',
	'a commit that only its own row covers waits, though synchronous_commit is local');

is(start_transaction($one, $on . draws('unlocked')), 'before the commit', 'a new window waits');
is(sql($publisher, "SELECT count(*) FROM pg_locks WHERE relation = '$TABLE'::regclass"),
	0, 'and holds no lock on the table meanwhile');
kill 'CONT', $walsender;
is(($one->finish)[1], q{}, 'the commit succeeds once the subscriber answers');
is(last_value($subscriber, 'unlocked'), 33, 'which then is beyond the value');

$_->quit for $one, $two;
done_testing();
