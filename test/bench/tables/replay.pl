# Crash recovery of the same work, written at each level.

use strict;
use warnings FATAL => 'all';

use Bench::Measure qw(progress interleave median ratio instructions table);
use Bench::Server;
use Bench::Sparse qw(sparse_workloads);

my $template = Bench::Server->new('fsync = off', 'shared_buffers = 256MB')->start;
$template->pgbench('--initialize', '--scale=10');
$template->sql('CREATE TABLE t (id int, v int)');
$template->stop;

my @levels = qw(minimal remote);
my $bulk = 'INSERT INTO t SELECT generate_series(1, 1000000), 0; UPDATE t SET v = 1; DELETE FROM t';
my %work = (
	'TPC-B' => sub { shift->pgbench(qw(-n -Mprepared --client=4 --transactions=40000)) },
	'Bulk writes' => sub { shift->sql("BEGIN; $bulk; COMMIT") });

sub crashed_after
{
	my ($level, $work, $prepare, @settings) = @_;
	my $server = $template->variant($level, @settings);

	$prepare->($server) if $prepare;
	$server->sql('CHECKPOINT');
	$work->($server);
	return $server->stop('immediate');
}

# From the first record to the last, as the server itself reports it
sub recovery_of
{
	my ($crashed) = @_;
	return sub {
		my $copy = $crashed->copy;
		my ($seconds) = $copy->single_user(q{}) =~ /redo done at .* elapsed: ([\d.]+) s/;
		$copy->remove;
		return $seconds;
	};
}

# This recovers the servers themselves, and removes them.
sub counted
{
	my ($name, @crashed) = @_;
	my ($stock, @counts) = map { instructions($_, q{}) } @crashed;

	$_->remove for @crashed;
	return [ $name, int($stock / 1e6), map { sprintf '%.3f', $_ / $stock } @counts ];
}

my (@rows, @counted);
for my $name (sort keys %work)
{
	progress("$name: writing");
	my %crashed = map { $_ => crashed_after($_, $work{$name}) } 'stock', @levels;
	$crashed{'stock again'} = $crashed{stock};

	my @others = ('stock again', @levels);
	my $times = interleave($name, 15, map { $_ => recovery_of($crashed{$_}) } 'stock', @others);
	push @rows,
	  [
		$name,
		sprintf('%.2f', median($times->{stock})),
		map { ratio($times->{$_}, $times->{stock}) } @others
	  ];

	push @counted, counted($name, @crashed{ 'stock', @levels });
}
for my $workload (sparse_workloads())
{
	my ($name, undef, $prepare, $run) = @$workload;

	progress("$name: writing");
	push @counted,
	  counted($name, map { crashed_after($_, $run, $prepare, 'full_page_writes = off') } 'stock',
		@levels);
}
table('Recovery time', [ 'Work', 'Seconds, stock', 'Stock again', @levels ], @rows);
table('Instructions in recovery', [ 'Work', 'Millions, stock', @levels ], @counted);
