# The life of one cluster by the manual, with each recipe and alert run through psql as it is
# printed: the roll-out, the alerts, a failover and the removal.  005 has the upgrade.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use RemoteWal qw(new_primary new_standby session sql wait_until wait_for_sql catch_up crash
  major_version);
use RemoteWal::Manual qw(page recipes configure);
use RemoteWal::Operations qw(write_rows command_ids preload $RESTORED $LOST);
use RemoteWal::Sequences qw(wait_for_standby start_waiting);
use Test::More;

my ($taken_ids) = recipes('operations', 'The resource manager id', 1);
my ($memory) = recipes('operations', 'What preloading costs', 1);
my ($choose_settings, $is_dry, $create, $cost, $list_settings, $end_dry_run) =
  recipes('operations', 'Roll out', 6);
my ($position, $promote, $clear_names, $name_standby, $check_result) =
  recipes('operations', 'Failover', 5);
my ($ids_alert, $standby_alert, $wait_alert, $library_alerts) = recipes('monitoring', undef, 4);
my ($stop_records, $unlabel, $primary_is_ready, $standby_is_ready, $drop, $reset) =
  recipes('removal', undef, 6);

# Those are all, but for the three of the upgrade.
recipes('operations', undef, 13 + 3);
recipes($_, undef, 0) for qw(errors tools);

my $primary = new_primary('primary', extension => 0, conf => q{shared_preload_libraries = ''});
my @standbys = map { new_standby($_, $primary) } qw(standby1 standby2);
my ($standby1, $standby2) = @standbys;

sub error_of
{
	my ($node, $query) = @_;
	return ($node->psql('postgres', $query))[2];
}

sub alerts
{
	my ($node, @queries) = @_;
	return sql($node, "SET ROLE monitor; @queries");
}

# The view safety follows a reload only a moment later, so wait for the expected rows.
sub comes_to
{
	my ($node, $query, $expected, $name) = @_;
	my $deadline = time + $PostgreSQL::Test::Utils::timeout_default / 2;
	my $rows;

	wait_until($name, sub { ($rows = alerts($node, $query)) =~ $expected || time > $deadline });
	return like($rows, $expected, $name);
}

sub restart_with
{
	my ($node, $libraries) = @_;

	preload($node, $libraries);
	$node->start;
	return;
}

sub roll_out
{
	sql($primary, 'CREATE ROLE monitor IN ROLE pg_monitor');
	is(sql($primary, $taken_ids), q{}, 'a stock server has no resource manager of an extension');
	like(
		error_of($primary, $choose_settings),
		qr/unrecognized configuration parameter/,
		'control: the settings are refused before the library is loaded'
	) if major_version($primary) < 17;

	$primary->append_conf('postgresql.conf', 'remote_wal.dryrun = on');
	restart_with($primary, 'remote_wal');
	is(sql($primary, $is_dry), 'off', 'the check finds a mistyped dry run, which stops no server');
	$primary->adjust_conf('postgresql.conf', 'remote_wal.dryrun', undef);
	is(sql($primary, $taken_ids), '231|remote_wal', 'the library has taken its id');

	configure($choose_settings, $primary);
	is(sql($primary, $is_dry), 'on', 'the dry run is on');
	sql($primary, $create);
	write_rows($primary, $_) for qw(dry measured);

	# A sidecar of 48 bytes, and a command record of 32
	like(
		sql($primary, $cost =~ s/\\gset\n/$&INSERT INTO measured DEFAULT VALUES;/r),
		qr/^80 bytes\|[\d.]+$/,
		'the query gives the cost of one insert');
	comes_to($primary, $library_alerts, qr/\Aa dry run is still on\z/, 'an alert fires meanwhile');
	catch_up($primary, $standby1);
	is(command_ids($standby1, 'dry'), $LOST, 'a stock standby follows the dry run');

	$standby1->append_conf('postgresql.conf', 'remote_wal.sequence_sync = on');
	$standby1->restart;
	is(sql($standby1, 'SHOW remote_wal.sequence_sync'),
		'on', 'control: SHOW does not tell that the library is missing');
	is(sql($standby1, $list_settings), q{}, 'the list of settings does');
	is(alerts($standby1, $standby_alert), 'ids would not be safe here', 'so does the weaker alert');
	like(
		error_of($standby1, $ids_alert),
		qr/ERROR: .*shared_preload_libraries/,
		'and the alert for ids fails');

	restart_with($_, 'remote_wal') for @standbys;
	configure($choose_settings, @standbys);
	like(sql($_, $list_settings), qr/^remote_wal.dry_run\|on$/m, $_->name . ' has the library')
	  for $primary, @standbys;

	configure($end_dry_run, @standbys, $primary);
	write_rows($primary, 'orders');
	catch_up($primary, $_) for @standbys;
	is(command_ids($standby1, 'orders'), $RESTORED, 'after the dry run, standbys get sidecars');
	return;
}

sub shared_memory
{
	my ($per_buffer, $per_process, $fixed) =
	  page('operations') =~
	  /takes (\d+) bytes for each shared buffer, ([\d.]+) kB.*?fixed (\d+) kB/s;
	my ($taken) = sql($primary, $memory) =~ /^(\d+) kB$/;
	my ($buffers, $processes) = split /\n/, sql(
		$primary, q{
		SELECT setting FROM pg_settings WHERE name = 'shared_buffers';
		SELECT sum(setting::int) FROM pg_settings
		WHERE name IN ('max_connections', 'max_worker_processes', 'max_wal_senders')
			OR name = CASE WHEN current_setting('server_version_num')::int < 180000
				THEN 'autovacuum_max_workers' ELSE 'autovacuum_worker_slots' END});
	my $stated = $buffers * $per_buffer / 1024 + $processes * $per_process + $fixed;

	cmp_ok(abs($taken / $stated - 1), '<', 0.1, "shared memory is $taken kB, as the manual says");
	return;
}

sub alerts_for_ids
{
	my ($without_standby) = page('monitoring') =~ /test for `(.*?)` instead/;
	my ($setting_condition) = page('monitoring') =~ /leave out `(.*?)`/;
	my $crash_alert = $ids_alert =~ s/survives <> 'failover'/$without_standby/r;

	sql($primary,
		'DROP TABLE dry, measured; CREATE SEQUENCE wheel CYCLE; CREATE UNLOGGED SEQUENCE scratch');
	like(
		alerts($primary, $_),
		qr/\Aids can repeat\|orders_id_seq\|nothing\|.*\z/,
		'the alert for ids fires while they are not protected') for $ids_alert, $crash_alert;
	is( alerts($standby2, $standby_alert),
		'ids would not be safe here',
		'the weaker alert fires where the setting is off');
	is(alerts($standby2, $standby_alert =~ s/\Q$setting_condition//r),
		q{}, 'its form for labels does not');

	configure(
		q{
		ALTER SYSTEM SET remote_wal.sequence_sync = on;
		ALTER SYSTEM SET remote_wal.sequence_commit = on;
		ALTER SYSTEM SET synchronous_commit = local;
		SELECT pg_reload_conf()}, $primary, @standbys);
	comes_to(
		$primary, $ids_alert,
		qr/\|crash\|\{"synchronous_standby_names/,
		'the alert for ids fires while no standby is named');
	is(alerts($primary, $crash_alert), q{}, 'its form for a single server does not');

	configure(
		q{
		ALTER SYSTEM SET synchronous_standby_names = 'ANY 1 (standby1, standby2)';
		SELECT pg_reload_conf()}, $primary, @standbys);
	wait_for_standby($primary, $_, 'quorum') for @standbys;
	catch_up($primary, $standby1);
	comes_to(
		$primary, "$ids_alert $wait_alert $library_alerts",
		qr/\A\z/, 'no alert fires on a healthy primary');
	comes_to($standby1, "$ids_alert $standby_alert", qr/\A\z/, 'nor on a healthy standby');
	is(sql($primary, q{SELECT count(*) FROM remote_wal.safety WHERE survives <> 'failover'}),
		2, 'control: the filter leaves out the sequences that repeat on purpose');

	# The example of docs/safety.md
	sql($primary, q{
		DROP SEQUENCE wheel, scratch;
		CREATE SEQUENCE invoices_id_seq;
		SECURITY LABEL FOR remote_wal ON SEQUENCE invoices_id_seq IS 'sync=on, commit=on';
		CREATE ROLE loader LOGIN;
		ALTER ROLE loader SET synchronous_commit = off;
		ALTER ROLE loader SET remote_wal.sequence_commit = inherit});
	like(
		alerts($primary, $ids_alert),
		qr/\Aids can repeat\|orders_id_seq\|crash\|.*loader.*\z/,
		"the alert for ids fires for a role's settings");
	my ($query, $rows) = page('safety') =~ /^```sql\n(.*?)^```.*?^-+\+[-+]+\n(.*?)\n```/ms;
	is( sql($primary, $query),
		$rows =~ s/^ //mgr =~ s/ *\| */|/gr,
		'the view gives the rows that are shown');
	sql($primary, 'DROP ROLE loader');
	return;
}

sub alerts_for_library
{
	# The writer waits for the holder with a page pinned, and VACUUM waits for that pin.
	my ($holder, $writer, $vacuum) = map { session($primary) } 1 .. 3;
	sql($primary, 'CREATE TABLE pinned (id int PRIMARY KEY); INSERT INTO pinned VALUES (0)');
	$holder->run('BEGIN; INSERT INTO pinned VALUES (1)');
	$writer->start('INSERT INTO pinned VALUES (1)');
	$writer->wait_until_blocked('Lock');
	$vacuum->start('VACUUM FREEZE pinned');
	$vacuum->wait_until_blocked_by_pin;
	$holder->run('ANALYZE pinned; ROLLBACK');
	$_->finish for $writer, $vacuum;
	$_->quit for $holder, $writer, $vacuum;

	comes_to(
		$primary, $library_alerts,
		qr/\AVACUUMs were cancelled\|1\z/,
		'an alert fires for a cancelled VACUUM');
	sql($primary, 'SELECT remote_wal.stats_reset()');
	is(alerts($primary, $library_alerts), q{}, 'a reset clears it');

	$primary->append_conf('postgresql.conf', 'max_worker_processes = 0');
	$primary->restart;
	is(alerts($primary, $library_alerts), 'the worker is not running',
		'one fires without a worker');
	like(error_of($primary, $ids_alert), qr/worker is not running/, 'and the alert for ids fails');
	$primary->adjust_conf('postgresql.conf', 'max_worker_processes', undef);
	$primary->restart;
	return;
}

sub failover
{
	my $order = 'INSERT INTO orders DEFAULT VALUES RETURNING id';

	# Only the first standby confirms the last ids.
	wait_for_standby($primary, $_, 'quorum') for @standbys;
	$standby2->stop;
	my $last_id =
	  sql($primary, q{SELECT max(nextval('orders_id_seq')) FROM generate_series(1, 200)});
	crash($primary);
	$standby2->start;

	my ($first, $second) = map { sql($_, $position) } @standbys;
	is(sql($standby1, "SELECT '$first'::pg_lsn > '$second'"), 't', 'the query picks a standby');
	cmp_ok(sql($standby2, 'SELECT last_value FROM orders_id_seq'),
		'<', $last_id, 'control: the other one would hand out ids again');
	is(sql($standby1, $promote), 't', 'it is promoted');
	$primary = $standby1;

	is(sql($primary, 'INSERT INTO orders VALUES (0) RETURNING id'),
		0, 'a write that takes no id succeeds at once');
	my $client = session($primary);
	ok(start_waiting($primary, $client, $order), 'control: one that takes an id waits');
	my $pid = $client->pid;
	comes_to($primary, $wait_alert, qr/\Aa draw waits for a standby\|$pid\z/, 'an alert finds it');

	configure($clear_names, $primary);
	my ($id, $messages) = $client->finish;
	$client->quit;
	is($messages, q{}, 'clearing the names releases it');
	cmp_ok($id, '>', $last_id, 'its id is new');
	comes_to($primary, $check_result, qr/^orders_id_seq\|crash\|/m, 'ids now survive only a crash');
	sql($primary, $order);
	like(
		slurp_file($primary->logfile),
		qr/can repeat after a failover, because .* names no standby/,
		'the log says so');

	$standby2->enable_streaming($primary);
	$standby2->restart;
	wait_for_standby($primary, $standby2, 'async');
	configure($name_standby, $primary, $standby2);
	comes_to(
		$primary, $check_result,
		qr/\A(?:\w+\|failover\|\{\}\n?){2}\z/,
		'with a new standby they survive a failover again');
	cmp_ok(sql($primary, $order), '>', $id, 'and clients get ids');
	return;
}

sub removal
{
	my @servers = ($primary, $standby2);

	write_rows($primary, 'last_records');
	like(
		sql($primary, $primary_is_ready),
		qr/^f\|\{labels,level,log_commands\b/,
		'control: the library is needed before the removal');
	write_rows($primary, 'past_the_checkpoint');
	configure($stop_records, @servers);
	sql($primary, $unlabel);

	my $lsn = sql($primary, 'SELECT last_sidecar_lsn FROM remote_wal.status');
	is(sql($standby2, $standby_is_ready =~ s/'LSN'/'$lsn'/gr),
		'f', 'control: the standby needs it until the primary has made a checkpoint');
	wait_until('the library is removable',
		sub { ($lsn) = sql($primary, $primary_is_ready) =~ /^t\|\{\}\|(.+)/ });
	wait_for_sql($standby2, $standby_is_ready =~ s/'LSN'/'$lsn'/gr);
	sql($primary, $drop);

	for my $node (@servers)
	{
		# The worst way to stop, since it replays the most.
		crash($node);
		restart_with($node, q{});
		sql($node, $reset);
		unlike(slurp_file($node->data_dir . '/postgresql.auto.conf'),
			qr/remote_wal/, $node->name . ' starts without the library, and loses the settings');
	}

	write_rows($primary, 'afterwards');
	catch_up(@servers);
	is(command_ids($standby2, 'past_the_checkpoint'), $RESTORED, 'the standby keeps what it had');
	is(command_ids($standby2, 'afterwards'), $LOST, 'and follows a stock primary');
	is(sql($standby2, q{SELECT count(*), to_regnamespace('remote_wal') FROM pg_seclabel}),
		'0|', 'no label and no schema is left');
	return;
}

roll_out();
shared_memory();
alerts_for_ids();
alerts_for_library();
failover();
removal();

done_testing();
