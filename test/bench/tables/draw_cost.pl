# Instructions for a draw, against stock and release 0.2.0, and for many sequences at once.

use strict;
use warnings FATAL => 'all';

use Bench::Measure qw(progress instructions pgbench_instructions table);
use Bench::Server;

my $template =
  Bench::Server->new('shared_buffers = 256MB', 'max_locks_per_transaction = 512', 'fsync = off');

sub draw_cost
{
	my ($name, $level, $mode, $setup) = @_;
	my $server = $template->variant($level, "remote_wal.sequence_sync = $mode");

	progress("counting: $name");
	$server->sql("CREATE SEQUENCE s; @{[ $setup // q{} ]}");
	my $count = int pgbench_instructions($server->stop, q{SELECT nextval('s')}, 5000);
	$server->remove;
	return [ $name, $count ];
}

my @modes = qw(off on immediate);
my @rows = (
	draw_cost('stock', 'stock', 'off'),
	draw_cost('stock, unlogged', 'stock', 'off', 'ALTER SEQUENCE s SET UNLOGGED'),
	map { draw_cost($_, 'off', $_) } @modes);
if ($ENV{RELEASE_0_2_0_BINDIR})
{
	local $ENV{PATH} = "$ENV{RELEASE_0_2_0_BINDIR}:$ENV{PATH}";
	push @rows, map { draw_cost("0.2.0, $_", 'off', $_) } @modes;
}
table('Instructions for a prepared SELECT nextval', [ 'Server', 'Instructions' ], @rows);

@rows = ();
for my $count (1000, 10_000)
{
	my $server = $template->variant('off', 'remote_wal.sequence_sync = immediate');

	progress("counting: $count sequences");
	$server->sql(join q{}, map { "CREATE SEQUENCE s$_;\n" } 1 .. $count);
	$server->stop;
	push @rows,
	  [
		$count,
		map { int(instructions($server, $_) / $count) }
		  "SELECT count(nextval(seqrelid)) FROM pg_sequence;\n",
		join q{},
		"BEGIN;\n",
		(map { "SELECT setval('s$_', 100);\n" } 1 .. $count),
		"COMMIT;\n"
	  ];
	$server->remove;
}
table('Instructions for each sequence, under immediate',
	[ 'Sequences', 'nextval of each, in a statement', 'setval of each, in a transaction' ], @rows);
