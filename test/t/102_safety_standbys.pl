# What remote_wal.safety makes of the named standbys, and what it says on a standby.

use strict;
use warnings FATAL => 'all';

use IPC::Run;
use RemoteWal qw(new_primary new_standby session sql set_config wait_for_sql catch_up $WORKER);
use RemoteWal::Safety qw(set_server);
use RemoteWal::Sequences qw(promote waits);
use Test::More;

my $primary = new_primary('primary', conf => <<'EOF');
wal_level = logical
synchronous_commit = local
remote_wal.sequence_sync = on
remote_wal.sequence_commit = on
EOF
sql($primary,
	'CREATE SEQUENCE ids; CREATE ROLE app LOGIN; CREATE DATABASE other;
	CREATE PUBLICATION p; CALL remote_wal.publish_sequences()');
sql($primary, 'CREATE PUBLICATION p', 'other');
my $standby = new_standby('standby', $primary);

my $ANSWER = q{SELECT array_to_string(survives || reasons, '; ') FROM remote_wal.safety};

sub lacking { return qq{logical standby "$_[0]" gets no sequence positions}; }
sub foreign { return qq{logical standby "$_[0]" follows another database}; }

# Check that these names give these reasons.
sub names_give
{
	my ($what, $names, @reasons) = @_;

	set_config($primary, 'synchronous_standby_names', $names);
	return is(
		sql($primary, $ANSWER),
		@reasons ? join('; ', 'crash', @reasons) : 'failover',
		"$names: $what");
}

sub create_slot
{
	my ($name, $database) = @_;
	sql($primary, "SELECT pg_create_logical_replication_slot('$name', 'pgoutput')", $database);
	return;
}

# Start a client that streams from a logical slot under this name.
sub stream
{
	my ($name, $slot, $database) = @_;
	my $client = IPC::Run::start(
		[
			qw(pg_recvlogical --start --no-loop -f - -o proto_version=1),
			qw(-o publication_names=p --slot),
			$slot, '-d', $primary->connstr($database) . " application_name=$name"
		],
		'>',
		'/dev/null');

	wait_for_sql($primary, "SELECT active FROM pg_replication_slots WHERE slot_name = '$slot'");
	return $client;
}

names_give('no standby is named', q{}, 'synchronous_standby_names is empty');
names_give('a physical standby', 'standby');
names_give('only physical standbys are there', q{*});
names_give('an unknown name is taken for physical', 'absent');
sql($primary, q{SELECT pg_create_physical_replication_slot('spare')});
names_give('so is that of a physical slot', 'spare');

create_slot('ours', 'postgres');
create_slot('theirs', 'other');
names_give('a slot that is not connected', 'ours', lacking('ours'));
names_give('names have no case', '"OURS"', lacking('ours'));
names_give("another database's slot", 'theirs', foreign('theirs'));
names_give('slots that are not named do no harm', 'standby');
names_give('any slot can connect', q{*}, lacking('ours'), foreign('theirs'));
names_give('a lower priority can take over', 'standby, absent, ours', lacking('ours'));
names_give('one is enough for this quorum', 'ANY 1 (standby, theirs)', foreign('theirs'));
names_give('a physical standby must confirm too', $_)
  for 'ANY 2 (standby, ours)', 'FIRST 2 (ours, standby, absent)', 'ANY 3 (*)';
names_give('two can confirm by themselves', $_, lacking('ours'), foreign('theirs'))
  for 'ANY 2 (standby, ours, theirs)', 'FIRST 2 (standby, ours, theirs)', 'ANY 2 (*)';

create_slot('standby', 'postgres');
names_give('a connected standby is not judged by a slot that only has its name', 'standby');
sql($primary, q{SELECT pg_drop_replication_slot('standby')});

my @clients = (stream('Near', 'ours', 'postgres'), stream('remote', 'theirs', 'other'));
names_give('a connected standby is judged by its slot', 'near', lacking('Near'));
names_give("and by that slot's database", 'remote', foreign('remote'));
names_give('its slot is not a second standby', 'ANY 2 (near, ours)');
names_give('each counts once', q{*}, lacking('Near'), foreign('remote'));

sql($primary, 'ALTER PUBLICATION p ADD TABLE remote_wal.sequence_positions');
names_give('positions make a logical standby safe', 'near');
names_give('but not that of another database', 'near, remote', foreign('remote'));
names_give('which cannot confirm alone here', 'ANY 2 (near, remote)');
$_->kill_kill for @clients;
wait_for_sql($primary, 'SELECT NOT bool_or(active) FROM pg_replication_slots');
names_give('positions count while it is not connected too', 'ours');

# A standby goes by its own configuration, and by the catalogs that it has replayed.
is( sql($standby, $ANSWER),
	'crash; synchronous_standby_names is empty',
	"a standby does not go by its primary's names");
set_server($standby, 'off', synchronous_standby_names => 'primary');
is( sql($standby, $ANSWER),
	'nothing; sequence_sync is off on this server',
	'it follows a reload of its own settings');
set_server($standby, 'on');
sql($primary, 'ALTER ROLE app SET remote_wal.sequence_sync = off');
catch_up($primary, $standby);
my $session = session($standby);
is( $session->run($ANSWER),
	'nothing; sequence_sync is off for role "app"',
	"and the primary's changes to roles");
sql($primary, q{SECURITY LABEL FOR remote_wal ON SEQUENCE ids IS 'sync=on, commit=on'});
catch_up($primary, $standby);
is($session->run("$ANSWER WHERE enforced AND published"), 'failover', 'and to labels');

my $worker = sql($standby, "SELECT pid FROM pg_stat_activity WHERE $WORKER");
ok($worker, 'the worker runs on a standby');
is(sql($standby, 'SELECT worker_pid IS NULL FROM remote_wal.status'),
	't', 'but status does not show it there');

promote($standby);
is($session->run($ANSWER), 'failover', 'the answer is the same after promotion');
ok(waits($standby, $session, q{SELECT nextval('ids')}), 'and a draw waits, as that answer needs');
$session->quit;
wait_for_sql($standby, 'SELECT worker_pid IS NOT NULL FROM remote_wal.status');
is(sql($standby, 'SELECT worker_pid FROM remote_wal.status'),
	$worker, 'the same worker takes up its work');

# A window grows wide only if the worker is there to end it.
set_server($standby, 'on', synchronous_standby_names => q{});
sql($standby, 'DROP TABLE remote_wal.sequence_positions; CREATE SEQUENCE busy');
cmp_ok(
	sql($standby,
		q{SET remote_wal.sequence_sync = immediate;
		SELECT max(log_cnt) FROM (SELECT nextval('busy') n FROM generate_series(1, 5000)) draws,
			LATERAL (SELECT log_cnt FROM busy WHERE n > 0 OFFSET 0) page}),
	'>',
	32,
	'windows grow wide after promotion');

$primary->append_conf('postgresql.conf', 'max_wal_senders = 0');
$primary->restart;
wait_for_sql($primary, 'SELECT count(*) > 0 FROM remote_wal.safety');
names_give('without WAL senders',
	'standby', 'synchronous_standby_names has no effect, because max_wal_senders is 0');
is(sql($primary, q{SELECT nextval('ids')}), 1, 'and indeed a draw does not wait');

done_testing();
