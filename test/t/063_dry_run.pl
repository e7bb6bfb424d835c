# remote_wal.dry_run counts what a level would cost, and writes none of it.

use strict;
use warnings FATAL => 'all';

use Carp qw(croak);
use IPC::Run;
use PostgreSQL::Test::Utils;
use RemoteWal
  qw(new_primary new_standby sql set_config wait_until wait_for_sql catch_up insert_lsn run_pgbench);
use RemoteWal::Operations qw($NO_LIBRARY);
use Test::More;

my $node = new_primary('primary', conf => <<'EOF');
full_page_writes = off
wal_level = logical
remote_wal.dry_run = on
remote_wal.log_commands = on
EOF
my $standby = new_standby('standby', $node, conf => q{shared_preload_libraries = ''});

# The bytes that were counted, and those that were written
sub workload
{
	run_pgbench($node, '--initialize', '--foreign-keys');
	sql($node, 'SELECT remote_wal.stats_reset()');
	run_pgbench($node, '--no-vacuum', '--transactions=200', '--random-seed=1');
	sql($node, q{
		BEGIN;
		DELETE FROM pgbench_history;
		UPDATE pgbench_accounts SET abalance = 1 WHERE aid % 97 = 0;
		SAVEPOINT s;
		INSERT INTO pgbench_history (aid) SELECT generate_series(1, 5000);
		TRUNCATE pgbench_history;
		COMMIT});
	return split /\|/,
	  sql($node, 'SELECT dry_run_bytes, sidecar_bytes + command_bytes FROM remote_wal.stats');
}

my $start = insert_lsn($node);
my %counted;
for my $level (qw(off minimal remote))
{
	set_config($node, 'remote_wal.level', $level);
	($counted{$level}) = workload();
}

# Both settings change in one reload, in either order, while a procedure writes.  The
# postmaster assigns settings in the order of the file, and the lines between the two
# keep it busy for long enough that the procedure begins transactions meanwhile.
sql($node, 'ALTER SYSTEM RESET ALL');
set_config($node, 'remote_wal.log_commands', 'off');
my $script = PostgreSQL::Test::Utils::tempdir() . '/insert.sql';
append_to_file(
	$script, q{
	SET synchronous_commit = off;
	DO $$ BEGIN LOOP INSERT INTO pgbench_history (aid) VALUES (1); COMMIT; END LOOP; END $$});
my $load = IPC::Run::start([ 'pgbench', '-n', '-t1', "-f$script", $node->connstr('postgres') ],
	'&>', \my $report);

sub wait_for_load
{
	my $before = sql($node, 'SELECT dry_run_bytes FROM remote_wal.stats');
	wait_until(
		'the procedure has written in a dry run',
		sub {
			croak "pgbench has ended: $report" if !$load->pumpable;
			$load->pump_nb;
			return sql($node, "SELECT dry_run_bytes > $before FROM remote_wal.stats") eq 't';
		});
	return;
}

wait_for_load();
my $conf = $node->data_dir . '/postgresql.conf';
my $original = slurp_file($conf);
for my $level (qw(off remote) x 5)
{
	# The names differ because the server skips a line that a later one overrides.
	my $slow = join q{}, map { "filler.line$_ = $level\n" } 1 .. 500;

	truncate $conf, length $original or croak "could not truncate $conf: $!";
	$node->append_conf('postgresql.conf',
		$level eq 'off'
		? "remote_wal.dry_run = off\n${slow}remote_wal.level = off"
		: "remote_wal.level = remote\n${slow}remote_wal.dry_run = on");
	$node->reload;
	wait_for_sql($node, "SELECT level = '$level' FROM remote_wal.status");
	wait_for_load() if $level eq 'remote';
}
is( sql($node,
		q{SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE query ~ '^\s*DO '}),
	't',
	'the procedure wrote throughout the reloads');
$load->finish;
truncate $conf, length $original or croak "could not truncate $conf: $!";

is( sql($node,
		"SELECT overhead_percentage = 0 AND records > 0 FROM remote_wal.overhead('$start') WHERE format = 'remote_wal'"
	),
	't',
	'a dry run adds nothing to the WAL');
catch_up($node, $standby);
is(sql($standby, 'SELECT count(*) FROM pgbench_accounts'),
	100_000, 'a standby without the library replays it');

set_config($node, 'remote_wal.log_commands', 'on');
set_config($node, 'remote_wal.dry_run', 'off');
for my $level (qw(off minimal remote))
{
	set_config($node, 'remote_wal.level', $level);
	my ($counted, $written) = workload();

	ok( $counted == 0 && abs($counted{$level} / $written - 1) < 0.01,
		"$level: the count was within 1% of the real cost"
	) or diag "$counted{$level} against $written";
}

wait_until('the standby stops', sub { !-e $standby->data_dir . '/postmaster.pid' });
like(slurp_file($standby->logfile), $NO_LIBRARY, 'control: that standby stops at the real thing');
$standby->stop('immediate', fail_ok => 1);

done_testing();
