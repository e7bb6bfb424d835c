# A background worker that never reloads its settings still goes by the standbys that are named now.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use RemoteWal qw(new_primary new_standby session sql set_config wait_for_sql wait_until catch_up
  pause_process $WORKER);
use RemoteWal::Sequences qw(repeating wait_for_standby promote);
use Test::More;

my $primary = new_primary('primary',
	conf => "synchronous_commit = local\nwal_sender_timeout = 0\n"
	  . "remote_wal.sequence_sync = on\nremote_wal.sequence_commit = on");
sql($primary, 'CREATE EXTENSION remote_wal_test');
sql($primary, "CREATE SEQUENCE $_") for qw(s early named control);
my $standby = new_standby('standby', $primary);
my ($starter, $holder) = map { session($primary) } 1 .. 2;
my $job = q{FROM pg_stat_activity WHERE backend_type = 'test job'};
my @paused;
END { kill 'CONT', @paused; }

# The checkpointer publishes whether there are names, before it takes this request.
sub name_standbys
{
	my ($names) = @_;
	set_config($primary, 'synchronous_standby_names', $names);
	sql($primary, 'CHECKPOINT');
	return;
}

# Start a job that draws, and hold it up once it has loaded its settings.
sub start_job
{
	my ($sequence) = @_;

	$holder->run('SELECT pg_advisory_lock(1)');
	$starter->start(
		"SELECT run_job(\$\$SELECT '$sequence ' || nextval('$sequence') FROM pg_advisory_xact_lock(1)\$\$)"
	);
	wait_for_sql($primary, "SELECT wait_event_type = 'Lock' $job");
	return;
}

# Let the job draw.  Returns 'waits' or 'ended'.
sub release_job
{
	my $outcome;

	$holder->run('SELECT pg_advisory_unlock(1)');
	wait_until(
		'the job waits or ends',
		sub {
			$outcome = sql(
				$primary, "SELECT CASE WHEN count(*) = 0 THEN 'ended'
					WHEN bool_or(wait_event_type = 'Extension') THEN 'waits' END $job");
		});
	return $outcome;
}

# Wait for the job's end, and return the values that jobs have committed for a sequence.
sub committed
{
	my ($sequence) = @_;
	$starter->finish;
	my @values = slurp_file($primary->logfile) =~ /job committed: $sequence (\d+)/g;
	return "@values";
}

name_standbys('absent');
start_job('s');
is(release_job(), 'waits', 'a job waits for a standby that is down');
name_standbys(q{});
is(committed('s'), '1', 'and is released when the names are cleared');

name_standbys('ANY 2 (standby, absent)');
start_job('s');
is(release_job(), 'waits', 'a job waits for the second of two standbys');
name_standbys('ANY 1 (standby, absent)');
is(committed('s'), '1 2', 'and is released when one is enough');

start_job('s');
name_standbys('ANY 2 (standby, absent)');
is(release_job(), 'waits', 'a running job waits when a second standby is asked for');
push @paused, pause_process($primary, $WORKER, 'Extension');
name_standbys(q{});
is(committed('s'), '1 2 3', 'clearing the names releases it without our worker too');
kill 'CONT', splice @paused;

SKIP:
{
	name_standbys('absent');
	skip 'this minor release does not say when the checkpointer has started', 1
	  if sql($primary, 'SELECT forget_standby_status()') eq 'f';
	start_job('early');
	is(release_job(), 'waits', 'a job waits before the checkpointer has published the names');
	name_standbys(q{});
	$starter->finish;
}

# A standby is named while a job runs, and the link then fails.
catch_up($primary, $standby);
start_job('named');
name_standbys('standby');
wait_for_standby($primary, $standby, 'sync');
push @paused, pause_process($primary, q{application_name = 'standby'}, 'WalSenderMain');
is(release_job(), 'waits', 'a running job waits for a standby that is named meanwhile');
sql($primary, "SELECT pg_terminate_backend(pid) $job");
is(committed('named'), q{}, 'so it acknowledges no value that the standby lacks');

sql($primary, 'ALTER DATABASE postgres SET remote_wal.sequence_commit = inherit');
start_job('control');
is(release_job(), 'ended', 'control: under inherit a job does not wait');
my $value = committed('control');
$_->quit for $starter, $holder;

promote($standby);
kill 'CONT', splice @paused;
is(repeating($standby, { control => $value })->{control}, 1, 'and its value comes back');

done_testing();
