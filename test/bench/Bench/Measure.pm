# Taking measurements, and printing them.

package Bench::Measure;

use strict;
use warnings FATAL => 'all';

use Bench::Server;
use Exporter qw(import);
use File::Temp qw(tempdir);
use IPC::Run;
use List::Util qw(max pairs shuffle);
use Time::HiRes qw(sleep time);

our @EXPORT_OK =
  qw(progress interleave median ratio percent_more seconds cpu_seconds instructions pgbench_instructions peak_memory table);

sub progress
{
	print {*STDERR} "  ... @_\n";
	return;
}

# Take each named measurement once a round, so that drift hits all alike, and in
# a new order each time.  Returns the lists of results by name.
sub interleave
{
	my ($label, $rounds, @named) = @_;
	my @order = pairs @named;
	my %results;

	$rounds = $ENV{ROUNDS} || $rounds;
	progress("$label: $rounds rounds");
	for (1 .. $rounds)
	{
		push @{ $results{ $_->key } }, scalar $_->value->() for shuffle @order;
	}
	return \%results;
}

sub quantile
{
	my ($fraction, @values) = @_;
	my @sorted = sort { $a <=> $b } @values;
	my $position = $fraction * $#sorted;
	my $below = int $position;

	return $sorted[$below] +
	  ($position - $below) * (($sorted[ $below + 1 ] // 0) - $sorted[$below]);
}

sub median
{
	my ($values) = @_;
	return quantile(0.5, @$values);
}

# The ratio of the medians, and half the interquartile range of the rounds' ratios
sub ratio
{
	my ($values, $base) = @_;
	my @ratios = map { $values->[$_] / $base->[$_] } keys @$values;

	return sprintf '%.2f ±%.2f', median($values) / median($base),
	  (quantile(0.75, @ratios) - quantile(0.25, @ratios)) / 2;
}

sub percent_more
{
	my ($value, $base) = @_;
	return sprintf '%+.2f%%', 100 * ($value / $base - 1);
}

sub seconds
{
	my ($code) = @_;
	my $start = time;
	$code->();
	return time - $start;
}

# The CPU time, in user and kernel mode, that a new backend spends on this SQL
sub cpu_seconds
{
	my ($server, $sql) = @_;
	my $clock = q{SELECT split_part(pg_read_file('/proc/self/schedstat'), ' ', 1)};
	my @lines = split /\n/, $server->sql("$clock; $sql; $clock");

	return ($lines[-1] - $lines[0]) / 1e9;
}

# What a stopped server executes for this SQL, and for any recovery before it,
# less starting up and shutting down
sub instructions
{
	my ($server, $sql) = @_;
	my @tool = qw(valgrind --tool=cachegrind --cache-sim=no --cachegrind-out-file=/dev/null);
	my ($busy, $idle) =
	  map { ($server->single_user($_, @tool) =~ /I +refs: +([\d,]+)/)[0] =~ tr/,//dr } $sql, q{};

	return $busy - $idle;
}

# What a backend of a stopped server executes for each transaction of this pgbench
# script.  Single-user mode would not do, as it has no background worker.
sub pgbench_instructions
{
	my ($server, $script, $transactions) = @_;
	my @counts;

	for my $count ($transactions, 2 * $transactions)
	{
		my $folder = tempdir(CLEANUP => 1);

		$server->start_under(qw(valgrind --tool=cachegrind --cache-sim=no),
			"--cachegrind-out-file=$folder/%p");
		$server->pgbench('-n', '-Mprepared', "-t$count", '-f' . Bench::Server::file_with($script));
		$server->stop;

		# No other process comes near the backend.
		push @counts,
		  max(Bench::Server::command([ 'grep', '-h', '^summary:', glob "$folder/*" ]) =~ /(\d+)/g);
	}
	return ($counts[1] - $counts[0]) / $transactions;
}

# The most private memory, in MB, that a backend is seen to have while it runs this SQL
sub peak_memory
{
	my ($server, $sql) = @_;
	my ($in, $out, $peak) = ("SELECT pg_backend_pid();\n$sql;\n\\q\n", q{}, 0);
	my $psql = IPC::Run::start($server->psql, \$in, \$out);

	$psql->pump until $out =~ /\n/;
	my ($pid) = $out =~ /^(\d+)/;
	while (open my $status, '<', "/proc/$pid/status")
	{
		$peak = max($peak, map { /^RssAnon:\s+(\d+)/ } <$status>);
		close $status;
		sleep 0.005;
	}
	$psql->finish or die "$sql failed\n";
	return sprintf '%.1f', $peak / 1024;
}

sub table
{
	my ($caption, $header, @rows) = @_;

	print "\n$caption\n\n";
	print '| ', join(' | ', @$_), " |\n" for $header, [ ('---') x @$header ], @rows;
	return;
}

1;
