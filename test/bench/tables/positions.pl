# What publishing sequence positions adds to a one-row insert, in instructions, WAL and rows.
#
# A row's window follows the rate of draws, which valgrind lowers.  So the instructions of a commit
# that is covered, and those of a renewal, are counted apart.  A burst at full speed then shows
# how many renewals there are.

use strict;
use warnings FATAL => 'all';

use Bench::Measure qw(progress pgbench_instructions table);
use Bench::Server;

my $insert = 'INSERT INTO t DEFAULT VALUES';
my ($counted, $clients, $burst) = (2000, 4, 200_000);
my $narrow = 'remote_wal.sequence_log_ahead = 32';

my $opt_in = 'CALL remote_wal.publish_sequences();';

# A row that is this far ahead is never renewed.
my $covered = "$opt_in UPDATE remote_wal.sequence_positions SET last_value = 1e12;";

my $template = Bench::Server->new(
	'shared_buffers = 64MB',
	'fsync = off',
	'full_page_writes = off',
	'wal_level = logical',
	'remote_wal.sequence_sync = on');

sub server_with
{
	my ($setup, @settings) = @_;
	my $server = $template->variant('off', @settings);

	$server->sql("CREATE TABLE t (id bigserial); $setup");
	return $server;
}

# Count the rows that were written after the opt-in's, and remove the server.  The restart makes
# every backend report its counts.
sub renewals
{
	my ($server) = @_;
	my $count =
	  $server->start->sql(
		q{SELECT n_tup_ins - 1 FROM pg_stat_user_tables WHERE relname = 'sequence_positions'});

	$server->remove;
	return $count || 0;
}

# Return the instructions for an insert, and the renewals for an insert.
sub count
{
	my ($setup, @settings) = @_;
	my $server = server_with($setup, @settings)->stop;

	progress("counting: $setup @settings");
	my $instructions = pgbench_instructions($server, $insert, $counted);
	return ($instructions, renewals($server) / (3 * $counted));
}

# Return the bytes of WAL for an insert, the rows that are left in the table, and the renewals.
sub burst
{
	my ($setup, @settings) = @_;
	my $server = server_with($setup, @settings);
	my $start = $server->sql('SELECT pg_current_wal_insert_lsn()');

	progress("burst: $setup @settings");
	$server->pgbench(
		'-n', '-Mprepared', "-c$clients",
		'-t' . $burst / $clients,
		'-f' . Bench::Server::file_with($insert));
	my $bytes = $server->sql("SELECT pg_current_wal_insert_lsn() - '$start'");
	my $rows = $setup && $server->sql('SELECT count(*) FROM remote_wal.sequence_positions');
	return ($bytes / $burst, $rows, renewals($server->stop));
}

my @rows;
for my $mode (qw(on off))
{
	my ($without, $with) = map { (count($_, "remote_wal.sequence_sync = $mode"))[0] } q{}, $covered;
	push @rows, [ $mode, int $without, int($with - $without) ];
}
table('Instructions for a one-row insert whose commit is covered',
	[ 'sequence_sync', 'Not opted in', 'Added' ], @rows);

my ($steady) = count($covered, $narrow);
my ($renewing, $share) = count($opt_in, $narrow);
my $renewal = ($renewing - $steady) / $share;
table('Instructions for a renewal', ['Added'], [ int $renewal ]);

@rows = ();
for my $window (4096, 32)
{
	my $setting = "remote_wal.sequence_log_ahead = $window";
	my ($without) = burst(q{}, $setting);
	my ($with, $rows, $renewals) = burst($opt_in, $setting);

	push @rows,
	  [
		$window, $renewals,
		int($renewal * $renewals / $burst),
		(map { sprintf '%.2f', $_ } $without, $with - $without), $rows
	  ];
}
table(
	"A burst of $burst inserts by $clients clients",
	[
		'sequence_log_ahead', 'Renewals',
		'Their instructions an insert', 'Bytes an insert, not opted in',
		'Added', 'Rows left'
	],
	@rows);
