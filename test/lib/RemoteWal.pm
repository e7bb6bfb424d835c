# Servers for the TAP tests.

package RemoteWal;

use strict;
use warnings FATAL => 'all';

use Carp qw(croak);
use Exporter qw(import);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use RemoteWal::Session;
use Time::HiRes qw(usleep);

our @EXPORT_OK = qw(
  new_primary new_standby session sql wait_until wait_for_sql wait_for_promotion
  set_config insert_lsn catch_up pause_process pause_wal_writer crash major_version
  run_pgbench pause_worker $WORKER
);

# The background worker, as a condition on pg_stat_activity
our $WORKER = q{backend_type = 'remote_wal worker'};

# A started primary that has the library and, unless told otherwise, the extension.
#
#   conf => more settings; extension => 0; init => arguments for init()
sub new_primary
{
	my ($name, %options) = @_;
	my $node = PostgreSQL::Test::Cluster->new($name);

	$node->init(allows_streaming => 1, @{ $options{init} // [] });
	$node->append_conf('postgresql.conf', <<'EOF' . ($options{conf} // q{}));
shared_preload_libraries = 'remote_wal'
shared_buffers = 32MB
max_connections = 30
max_wal_size = 1GB
wal_keep_size = 256MB
wal_log_hints = off
autovacuum = off
log_statement = none
wal_retrieve_retry_interval = 50ms
EOF
	$node->start;
	sql($node, 'CREATE EXTENSION remote_wal') if $options{extension} // 1;
	return $node;
}

# A started streaming standby, whose application_name is its name.
sub new_standby
{
	my ($name, $upstream, %options) = @_;
	my $node = PostgreSQL::Test::Cluster->new($name);

	$upstream->backup("for_$name");
	$node->init_from_backup($upstream, "for_$name", has_streaming => 1);
	$node->append_conf('postgresql.conf', $options{conf} // q{});
	$node->start;
	return $node;
}

sub session
{
	my ($node, $database) = @_;
	return RemoteWal::Session->new($node, $database);
}

sub sql
{
	my ($node, $query, $database) = @_;
	return $node->safe_psql($database // 'postgres', $query);
}

sub wait_until
{
	my ($what, $condition) = @_;
	my $deadline = time + $PostgreSQL::Test::Utils::timeout_default;

	until ($condition->())
	{
		croak "timed out waiting until $what" if time > $deadline;
		usleep(10_000);
	}
	return;
}

sub wait_for_sql
{
	my ($node, $query) = @_;
	wait_until($query, sub { ($node->psql('postgres', $query))[1] eq 't' });
	return;
}

# Wait until a server in recovery has become a primary.  This reads the log and does not ask the
# server.  On 19beta3, with or without the library, a session that connects in recovery and runs its
# first query just as recovery ends can fail an assertion in GetSnapshotDataReuse().
sub wait_for_promotion
{
	my ($node) = @_;
	wait_until(
		$node->name . ' is promoted',
		sub {
			my @states = slurp_file($node->logfile) =~ /database system is ready to accept (\S+)/g;
			return @states && $states[-1] eq 'connections';
		});
	return;
}

# Change a setting, and wait until the postmaster has it.  The value must be
# spelled as SHOW gives it.
sub set_config
{
	my ($node, $name, $value) = @_;
	my $literal = q{'} . ($value =~ s/'/''/gr) . q{'};

	sql($node, "ALTER SYSTEM SET $name = $literal; SELECT pg_reload_conf()");
	wait_for_sql($node, "SELECT current_setting('$name') = $literal");
	return;
}

sub insert_lsn
{
	my ($node) = @_;
	return sql($node, 'SELECT pg_current_wal_insert_lsn()');
}

# Wait until the standby has replayed all WAL, that of open transactions too.
sub catch_up
{
	my ($primary, $standby) = @_;

	# The commit of a transaction that has written WAL flushes what is before it.
	my $lsn = sql($primary,
		q{SET synchronous_commit = local; SELECT pg_logical_emit_message(true, 'flush', '')});
	wait_for_sql($standby, "SELECT pg_last_wal_replay_lsn() >= '$lsn'");
	return;
}

# Stop the process that a condition on pg_stat_activity picks, and return its pid.
# Stopped anywhere but in its nap, one of the given wait events or types, it could hold a lock.
sub pause_process
{
	my ($node, $condition, @naps) = @_;
	my $naps = join q{,}, @naps;
	my $process = "FROM pg_stat_activity WHERE $condition";
	my $pid;

	wait_until(
		"the process with $condition is paused",
		sub {
			$pid = sql($node, "SELECT pid $process") or return 0;
			kill 'STOP', $pid;
			return 1
			  if sql($node, "SELECT '{$naps}' && ARRAY[wait_event, wait_event_type] $process") eq
			  't';
			kill 'CONT', $pid;
			return 0;
		});
	return $pid;
}

# Follow this with crash().  The worker of 0.2.0 naps in the type Activity.
sub pause_worker
{
	my ($node) = @_;
	push @{ $node->{paused} }, pause_process($node, $WORKER, 'Extension', 'Activity');
	return;
}

# The WAL writer and our worker hide a missing flush by flushing.  Follow this with crash().
sub pause_wal_writer
{
	my ($node) = @_;

	push @{ $node->{paused} }, pause_process($node, q{backend_type = 'walwriter'}, 'WalWriterMain');
	pause_worker($node) if sql($node, "SELECT pid FROM pg_stat_activity WHERE $WORKER");
	return;
}

# An immediate stop, which loses all WAL that has not been written.
sub crash
{
	my ($node) = @_;

	# The postmaster would wait five seconds for a stopped child.
	if (my $paused = delete $node->{paused})
	{
		my ($postmaster) = slurp_file($node->data_dir . '/postmaster.pid') =~ /^(\d+)/;
		kill 'QUIT', $postmaster;
		kill 'KILL', @$paused;
		wait_until('the server is down', sub { !-e $node->data_dir . '/postmaster.pid' });
	}
	$node->stop('immediate', fail_ok => 1);
	return;
}

sub major_version
{
	my ($node) = @_;
	return int(sql($node, 'SHOW server_version_num') / 10_000);
}

# Run pgbench, which must succeed, and return its report.
sub run_pgbench
{
	my ($node, @arguments) = @_;
	my ($out, $err) = (q{}, q{});

	IPC::Run::run([ 'pgbench', @arguments, $node->connstr('postgres') ], '>', \$out, '2>', \$err)
	  or croak "pgbench @arguments: $err";
	return $out;
}

1;
