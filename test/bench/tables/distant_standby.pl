# Inserts with a standby that is 20 ms away: what safe ids cost beside the two kinds of replication.

use strict;
use warnings FATAL => 'all';

use Bench::Measure qw(interleave median ratio table);
use Bench::Server;
use List::Util qw(pairs pairkeys);

my $primary = Bench::Server->new('shared_buffers = 256MB')->variant('off');
my $standby = $primary->synchronous_standby(0.01);
my $safe =
  '-c synchronous_commit=local -c remote_wal.sequence_sync=on -c remote_wal.sequence_commit=on';
my $tables = 0;

# A round warms the window up, and then counts from the moment that it resets the counters.
sub inserting
{
	my ($options, $clients, $rows, $counts) = @_;
	my $table = 't' . $tables++;
	my $script =
	  Bench::Server::file_with("INSERT INTO $table SELECT FROM generate_series(1, $rows)");

	$primary->sql("CREATE TABLE $table (id bigserial)");
	return sub {
		local $ENV{PGOPTIONS} = $options;
		my @run = ('-n', '-Mprepared', "-c$clients", "-f$script");

		$primary->pgbench(@run, '-T1');
		my $before = $primary->sql(
			"DO 'BEGIN PERFORM remote_wal.stats_reset(); END'; SELECT last_value FROM ${table}_id_seq"
		);
		my $tps = $primary->pgbench(@run, '-T3');
		$counts->{waits} += $primary->sql('SELECT sequence_waits FROM remote_wal.stats');
		$counts->{draws} += $primary->sql("SELECT last_value - $before FROM ${table}_id_seq");
		$primary->sql("SET synchronous_commit = on; TRUNCATE $table");
		return $tps * $rows;
	};
}

my @rows;
for my $cell ([ 4, 1 ], [ 32, 1 ], [ 4, 1000 ])
{
	my @modes = (
		'asynchronous' => '-c synchronous_commit=local',
		'safe ids' => $safe,
		$cell->[1] > 1
		? ('safe ids, log_ahead 1,000,000' => "$safe -c remote_wal.sequence_log_ahead=1000000")
		: (),
		'synchronous' => '-c synchronous_commit=on');
	my %counts = map { $_ => {} } pairkeys @modes;
	my $rate = interleave(
		"@$cell",
		$cell->[1] > 1 ? 3 : 9,
		map { $_->key => inserting($_->value, @$cell, $counts{ $_->key }) } pairs @modes);

	push @rows, map {
		[
			@$cell, $_,
			int median($rate->{$_}),
			ratio($rate->{$_}, $rate->{asynchronous}),
			/safe/ ? "$counts{$_}{waits} in $counts{$_}{draws}" : q{}
		]
	} pairkeys @modes;
}
table('A standby 20 ms away',
	[ 'Clients', 'Rows a statement', 'Commits', 'Rows a second', 'Ratio', 'Waits in draws' ],
	@rows);
$standby->remove;
