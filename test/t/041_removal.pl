# remote_wal.status, and the removal steps of docs/removal.md.

use strict;
use warnings FATAL => 'all';

use IPC::Run;
use RemoteWal qw(new_primary new_standby session sql set_config wait_until wait_for_sql
  catch_up insert_lsn crash);
use RemoteWal::Operations qw(write_rows command_ids preload log_of_failed_start
  $RESTORED $LOST $NO_LIBRARY);
use Test::More;

my $primary = new_primary('primary', init => [ allows_streaming => 'logical' ]);

sub status
{
	return sql($primary, 'SELECT removable, held_by FROM remote_wal.status');
}

sub status_after_checkpoint
{
	sql($primary, 'CHECKPOINT');
	return status();
}

sub last_sidecar_lsn
{
	return sql($primary, 'SELECT last_sidecar_lsn FROM remote_wal.status');
}

sub set_level
{
	return set_config($primary, 'remote_wal.level', shift);
}

sub write_last_sidecars
{
	set_level('remote');
	write_rows($primary, shift);
	set_level('off');
	return;
}

# A slot's restart point moves only when it decodes a later checkpoint.
sub consume_until_removable
{
	wait_until(
		'the library is removable',
		sub {
			sql($primary, q{SELECT count(*) FROM pg_logical_slot_get_changes('feed', NULL, NULL)});
			return status_after_checkpoint() eq 't|{}';
		});
	return;
}

# The level, and checkpoints

my $start = insert_lsn($primary);
write_rows($primary, 't');
is(sql($primary, 'SELECT level, rmgr_id FROM remote_wal.status'),
	'remote|231', 'status gives the level and the resource manager id');
is( last_sidecar_lsn(),
	sql($primary, "SELECT max(end_lsn) FROM remote_wal.sidecars('$start')"),
	'last_sidecar_lsn is where the last sidecar ends');
is(status_after_checkpoint(), 'f|{level}', 'level remote holds the library');
set_level('minimal');
is(status(), 'f|{level}', 'level minimal holds the library');

write_last_sidecars('before_crash');
is(status(), 'f|{checkpoint}', 'a sidecar past the redo point holds the library');

crash($primary);
preload($primary, q{});
like(log_of_failed_start($primary), $NO_LIBRARY, 'control: crash recovery needs it then');
preload($primary, 'remote_wal');
$primary->start;
is(status(), 't|{}', 'the checkpoint that ends crash recovery releases it');

# Transactions

set_level('remote');
my $writer = session($primary);
$writer->run('BEGIN; INSERT INTO t DEFAULT VALUES');
set_level('off');
is(status_after_checkpoint(), 'f|{transactions}', 'a transaction that began earlier holds it');
$writer->run('INSERT INTO t DEFAULT VALUES; ROLLBACK');
is(status(), 'f|{checkpoint}', 'control: that transaction did write another sidecar');
is(status_after_checkpoint(), 't|{}', 'its end and a checkpoint release it');

# A procedure never reloads, however many transactions it starts.
sql($primary, q{
	CREATE PROCEDURE long_job(INOUT own_level text) LANGUAGE plpgsql AS $$
	BEGIN
		INSERT INTO t DEFAULT VALUES;
		PERFORM pg_advisory_xact_lock(1);
		COMMIT;
		PERFORM pg_advisory_xact_lock(2);
		INSERT INTO t DEFAULT VALUES;
		own_level := current_setting('remote_wal.level');
	END $$});
set_level('remote');
my $job = session($primary);
$writer->run('SELECT pg_advisory_lock(1), pg_advisory_lock(2)');
$job->start('CALL long_job(NULL)');
$job->wait_until_blocked('Lock');
set_level('off');
is(status_after_checkpoint(), 'f|{transactions}', 'a procedure holds it until it commits');

$writer->run('SELECT pg_advisory_unlock(1)');
wait_for_sql($primary, 'SELECT true FROM pg_locks WHERE objid = 2 AND NOT granted');
is(status_after_checkpoint(), 't|{}', 'the procedure lets go at its commit');
$start = insert_lsn($primary);
$writer->run('SELECT pg_advisory_unlock(2)');
is(($job->finish)[0], 'remote', 'control: the procedure has not seen the reload');
is(sql($primary, "SELECT count(*) FROM remote_wal.sidecars('$start')"),
	0, 'yet its next transaction writes no sidecar');
$_->quit for $job, $writer;

# Slots, and restarts

sql($primary, q{
	SELECT pg_create_logical_replication_slot('feed', 'test_decoding');
	SELECT pg_create_physical_replication_slot('spare', true);
	SELECT pg_create_physical_replication_slot('unused')});
write_last_sidecars('behind_slots');
my $slots = 'f|{"slot feed","slot spare"}';
is(status_after_checkpoint(), $slots,
	'slots that are behind hold it; one that keeps no WAL does not');
$primary->restart;
is(status(), $slots, 'they still do after a clean restart');

sql($primary, q{SELECT pg_replication_slot_advance('spare', pg_current_wal_lsn())});
consume_until_removable();
write_last_sidecars('behind_slots_again');
crash($primary);
$primary->start;
is(status(), $slots, 'slots hold it for sidecars that only crash recovery has seen');
sql($primary, q{SELECT pg_drop_replication_slot('spare')});
consume_until_removable();

# An archiver replays nothing, and so never reports a replay position.
my $archiver = IPC::Run::start(
	[
		'pg_receivewal', '--synchronous', '--no-loop', '-D',
		$primary->archive_dir, '-d', $primary->connstr
	]);
wait_for_sql($primary,
	'SELECT write_lsn >= last_sidecar_lsn FROM pg_stat_replication, remote_wal.status');
is(status(), 't|{}', 'pg_receivewal does not hold it for ever');
$archiver->kill_kill;

# Standbys, and privileges

my $standby = new_standby('standby', $primary, conf => 'wal_receiver_status_interval = 1s');
is( sql($standby,
		'SELECT rmgr_id, num_nulls(last_sidecar_lsn, removable, held_by) FROM remote_wal.status'),
	'231|3',
	'a standby does not claim to know');

sql($primary, 'CREATE ROLE monitor IN ROLE pg_monitor; CREATE ROLE nobody_special');
sql($standby, 'SELECT pg_wal_replay_pause()');
wait_for_sql($standby, q{SELECT pg_get_wal_replay_pause_state() = 'paused'});
write_last_sidecars('behind_standby');
wait_for_sql($primary, 'SELECT count(*) = 1 FROM pg_stat_replication');
is( status_after_checkpoint(),
	'f|{"slot feed","standby standby"}',
	'a standby that has not replayed the last sidecar holds it');
is(sql($primary, 'SET ROLE monitor; SELECT removable, held_by FROM remote_wal.status'),
	status(), 'pg_monitor sees the same');
like(
	($primary->psql('postgres', 'SET ROLE nobody_special; TABLE remote_wal.status'))[2],
	qr/permission denied for view status/,
	'other roles may not look');

sql($standby, 'SELECT pg_wal_replay_resume()');
consume_until_removable();

sql($primary, q{
	GRANT SELECT ON remote_wal.status TO nobody_special;
	GRANT EXECUTE ON FUNCTION remote_wal.get_status TO nobody_special});
is(sql($primary, 'SET ROLE nobody_special; SELECT removable FROM remote_wal.status'),
	'f', 'a role that cannot see where the standbys are is never told to go ahead');

# The manual's steps from here on; its query for a standby comes first.

my $lsn = last_sidecar_lsn();
my $standby_is_ready = "
	SELECT redo_lsn >= '$lsn'
	   AND NOT EXISTS (SELECT FROM pg_replication_slots WHERE restart_lsn < '$lsn')
	FROM pg_control_checkpoint()";

is(sql($standby, $standby_is_ready),
	'f', 'a standby can need the library when status says removable');
crash($standby);
preload($standby, q{});
like(log_of_failed_start($standby), $NO_LIBRARY, 'control: it does not restart without it');
preload($standby, 'remote_wal');
$standby->start;
wait_for_sql($standby, "CHECKPOINT; $standby_is_ready");

sql($primary, 'DROP EXTENSION remote_wal; DROP SCHEMA remote_wal');
for my $node ($primary, $standby)
{
	# The worst way to stop, since it replays the most.
	crash($node);
	preload($node, q{});
	$node->start;
	sql($node, 'ALTER SYSTEM RESET remote_wal.level');
}

write_rows($primary, 'afterwards');
catch_up($primary, $standby);
is(command_ids($standby, 'behind_standby'), $RESTORED, 'the standby keeps what it had');
is(command_ids($standby, 'afterwards'), $LOST, 'primary and standby run on without the library');
is( sql($primary, q{
		SELECT count(*) FROM pg_logical_slot_get_changes('feed', NULL, NULL)
		WHERE data LIKE 'table public.afterwards: INSERT%'}),
	3,
	'so does the logical slot');

done_testing();
