# PostgreSQL's own regression and isolation schedules, with a standby replaying.

package RemoteWal::Core;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);
use File::Basename qw(basename dirname);
use PostgreSQL::Test::Utils;
use RemoteWal qw(new_primary new_standby sql catch_up);
use Test::More;

our @EXPORT_OK = qw(check_schedules);

my %programs = (regress => 'regress/pg_regress', isolation => 'isolation/pg_isolation_regress');
my %schedules = (regress => 'parallel_schedule', isolation => 'isolation_schedule');

# Two functions are named nextval, and only one is the server's.
my %always_known =
  (opr_sanity => qr/\bnextval\b|^[-+][-+ ]*$|\boid\b.*\bproname\b|^.\([02] rows\)$/);

# The lines that differ from the expected output, by test
sub differences
{
	my ($folder) = @_;
	my (%lines, $test);

	return {} if !-e "$folder/regression.diffs";
	for my $line (split /\n/, slurp_file("$folder/regression.diffs"))
	{
		$test = basename($1, '.out') if $line =~ m{^diff .* (\S+)$};
		push @{ $lines{$test} }, $line if $line =~ /^[-+]/ && $line !~ m{^(?:---|\+\+\+) /};
	}
	return \%lines;
}

sub check_schedule
{
	my ($node, $suite, %known) = @_;
	my $input = "$ENV{CORE_SUITES}/$suite";
	my $output = PostgreSQL::Test::Utils::tempdir();
	my $listed = () =
	  join(q{ }, slurp_file("$input/$schedules{$suite}") =~ /^test:(.*)/mg) =~ /\S+/g;

	my ($report) = run_command(
		[
			dirname(dirname($ENV{PG_REGRESS})) . "/$programs{$suite}",
			'--bindir=',
			'--host=' . $node->host,
			'--port=' . $node->port,
			"--inputdir=$input",
			"--outputdir=$output",
			"--dlpath=$input",
			"--schedule=$input/$schedules{$suite}",
			'--load-extension=remote_wal'
		]);
	is(scalar(() = $report =~ / \d+ ms$/mg), $listed, "all $listed $suite tests ran")
	  or diag $report;

	my $differences = differences($output);
	my @unknown = map {
		my $test = $_;
		map { "$test: $_" }
		  grep { !$known{$test} || $_ !~ $known{$test} }
		  @{ $differences->{$test} }
	} sort keys %$differences;
	is(join("\n", @unknown), q{}, "$suite: no difference but the known ones");
	is( join(q{ }, sort keys %$differences),
		join(q{ }, sort keys %known),
		"$suite: and all of those");
	return;
}

# The regression schedule drops, empties and rewrites tables in every way that the server has.
sub check_changes
{
	my ($node, $start) = @_;
	my $query = qq{
		SELECT count(*) > 1000, count(*) - count(relation_name), count(*) - count(login)
		FROM remote_wal.changes('$start') WHERE outcome = 'committed'};

	is(sql($node, $query, 'regression'), 't|0|0', 'each committed change has a table and a user');
	return;
}

# %known has, for each regression test that differs, a pattern for its differing lines.
sub check_schedules
{
	my ($settings, %known) = @_;
	my $primary = new_primary(
		'primary',
		extension => 0,
		conf => "shared_buffers = 128MB\nmax_connections = 100\nmax_prepared_transactions = 10\n"
		  . "autovacuum = on\nwal_keep_size = 4GB\n$settings");
	my $standby = new_standby('standby', $primary);

	is(sql($primary, 'SHOW debug_assertions'), 'on', 'the server checks its assertions');
	my $start = sql($primary, 'SELECT pg_current_wal_insert_lsn()');
	check_schedule($primary, 'regress', %always_known, %known);
	check_changes($primary, $start) if sql($primary, 'SHOW remote_wal.log_users') eq 'on';
	check_schedule($primary, 'isolation');

	catch_up($primary, $standby);
	cmp_ok(sql($primary, 'SELECT sidecar_records FROM remote_wal.stats', 'regression'),
		'>', 0, 'sidecars were written, and the standby has replayed them');
	unlike(slurp_file($_->logfile), qr/TRAP|PANIC|by signal/, 'the ' . $_->name . ' never crashed')
	  for $primary, $standby;
	return;
}

1;
