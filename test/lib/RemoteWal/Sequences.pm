# Finding out whether sequence values come back, and whether a draw waits.

package RemoteWal::Sequences;

use strict;
use warnings FATAL => 'all';
use feature 'state';

use Carp qw(croak);
use Exporter qw(import);
use RemoteWal qw(sql wait_until wait_for_sql wait_for_promotion crash);

our @EXPORT_OK = qw(
  unbacked sql_in_mode positions repeating repeating_after_crash
  wait_for_standby start_waiting cancel_wait waits start_commit promote
);

# SQL that leaves the sequence at 1, with 32 more values that no record backs.
# Drawing them writes no WAL on stock, so no flush made for another sequence
# can save them, and many cases can share one crash.  A checkpoint undoes it.
sub unbacked
{
	my ($sequence) = @_;
	return "SELECT nextval('$sequence'); ALTER SEQUENCE $sequence START WITH 1;";
}

sub sql_in_mode
{
	my ($node, $mode, $query, $database) = @_;
	return sql($node, "SET remote_wal.sequence_sync = $mode;\n$query", $database);
}

sub for_each_sequence
{
	my ($node, $function, $database) = @_;
	my $rows = sql_in_mode(
		$node, 'off', "SET synchronous_commit = local;
		SELECT seqrelid::regclass, coalesce($function(seqrelid), 0) FROM pg_sequence", $database);
	return { split /[|\n]/, $rows };
}

# The last value that each sequence has handed out
sub positions
{
	my ($node, $database) = @_;
	return for_each_sequence($node, 'pg_sequence_last_value', $database);
}

# Draw from every sequence: 1 for each that is not past its earlier position, else 0.
sub repeating
{
	my ($node, $earlier, $database) = @_;
	my $next = for_each_sequence($node, 'nextval', $database);
	return { map { $_ => $next->{$_} <= $earlier->{$_} ? 1 : 0 } keys %$earlier };
}

sub repeating_after_crash
{
	my ($node) = @_;
	my $earlier = positions($node);

	crash($node);
	$node->start;
	return repeating($node, $earlier);
}

# Wait until the primary gives the standby this sync_state.
sub wait_for_standby
{
	my ($primary, $standby, $state) = @_;
	my $name = $standby->name;

	wait_for_sql(
		$primary, "SELECT count(*) = 1 FROM pg_stat_replication
		WHERE application_name = '$name' AND state = 'streaming' AND sync_state = '$state'");
	return;
}

# Start SQL: 1 once it waits for a standby on our account, 0 if it ends first.
sub start_waiting
{
	my ($node, $session, $query) = @_;
	state $serial = 0;
	my $mark = 'end_' . ++$serial . '_of_statement';
	my $outcome;

	$session->start("$query;\nSET test.mark = $mark");
	wait_until(
		"$query waits or ends",
		sub {
			$outcome = sql(
				$node, "SELECT CASE WHEN query ~ '$mark' THEN 'ended'
					WHEN wait_event_type = 'Extension' THEN 'waits' END
				FROM pg_stat_activity WHERE pid = " . $session->pid);
		});
	return $outcome eq 'waits' ? 1 : 0;
}

# Returns the session's output and messages.
sub cancel_wait
{
	my ($node, $session) = @_;
	sql($node, 'SELECT pg_cancel_backend(' . $session->pid . ')');
	return $session->finish;
}

# Does the SQL wait for a standby?  It is cancelled if so, and must succeed if not.
sub waits
{
	my ($node, $session, $query) = @_;
	my $waited = start_waiting($node, $session, $query);
	my (undef, $messages) = $waited ? cancel_wait($node, $session) : $session->finish;

	croak "$query: $messages" if $waited != ($messages =~ /ERROR/ ? 1 : 0);
	return $waited;
}

# Send COMMIT, and return what it comes to: 'ends', 'draw waits' for our own wait before the
# commit record, or 'commit waits' for the server's wait after it.
sub start_commit
{
	my ($node, $session) = @_;
	my $outcome;

	$session->start('COMMIT');
	wait_until(
		'the commit ends or waits',
		sub {
			$outcome = sql(
				$node, "SELECT CASE WHEN state = 'idle' THEN 'ends'
					WHEN wait_event_type = 'Extension' THEN 'draw waits'
					WHEN wait_event = 'SyncRep' THEN 'commit waits' END
				FROM pg_stat_activity WHERE pid = " . $session->pid);
		});
	return $outcome;
}

# The old primary goes on running, without this standby.
sub promote
{
	my ($standby) = @_;
	sql($standby, 'SELECT pg_promote(wait => false)');
	wait_for_promotion($standby);
	return;
}

1;
