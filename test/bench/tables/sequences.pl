# Drawing from one sequence, in three setups.

use strict;
use warnings FATAL => 'all';

use Bench::Chart qw(bar_chart);
use Bench::Draws qw(stock_and_ours compared_modes measure_draws);
use Bench::Server;

my @cells = map {
	my $clients = $_;
	map { [ $clients, $_ ] } 'insert', map { "CACHE $_" } 1, 32, 64, 128
} 1, 4;

# Prints the table of one setup, and returns its row of the chart.
sub measure
{
	my ($setup, @servers) = @_;
	my $panels = measure_draws($setup, 0.25, (map { $_->pin } @servers), @cells);
	return [ @{$panels}{ '4 CACHE 1', '4 CACHE 32', '4 insert' } ];
}

my @chart = measure('Alone', stock_and_ours());

# The standby is kept off the primary's CPUs, as it would be on another machine.
my @primaries = stock_and_ours();
my @standbys = map { $_->synchronous_standby->pin(1) } @primaries;
push @chart, measure('Synchronous standby', @primaries);
$_->remove for @standbys;

my @slowed = do
{
	local $ENV{LD_PRELOAD} = "$ENV{TESTDIR}/test/module/shim.so";
	local $ENV{SHIM_FDATASYNC_USECS} = 1200;
	stock_and_ours();
};
push @chart, measure('Simulated 1.2 ms disk', @slowed);

Bench::Server::write_file(
	"$ENV{TESTDIR}/sequences.svg",
	'>',
	bar_chart(
		'Throughput at 4 clients, as a ratio to stock (the dotted line)', [ compared_modes() ],
		'default', @chart));
