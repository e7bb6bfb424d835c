# Instructions for a TPC-B transaction, and for a read-only one with everything on.

use strict;
use warnings FATAL => 'all';

use Bench::Measure qw(progress interleave median ratio instructions percent_more table);
use Bench::Server;
use Bench::Tpcb qw(tpcb_sql select_only_sql);

my ($scale, $transactions) = (1, 1000);
my $template = Bench::Server->new('shared_buffers = 256MB')->start;
$template->pgbench('--initialize', "--scale=$scale", '--fillfactor=90');
$template->stop;

my @variants = (
	[ 'stock', 'stock' ],
	[ 'stock again', 'stock' ],
	(map { [ $_, $_ ] } qw(off minimal remote)),
	[ 'off, log_commands on', 'off', 'remote_wal.log_commands = on' ],
	[ 'remote, sequence_sync on', 'remote', 'remote_wal.sequence_sync = on' ]);

my (@rows, @stock, @readers);
for my $variant (@variants)
{
	my ($name, @how) = @$variant;

	progress("counting: $name");
	my $server = $template->variant(@how)->stop;
	my @counts =
	  map { instructions($server, $_->($scale, $transactions)) / $transactions } \&select_only_sql,
	  \&tpcb_sql;

	@stock = @counts if !@stock;
	push @rows, [ $name, map { (int $counts[$_], percent_more($counts[$_], $stock[$_])) } 0, 1 ];
	push @readers, [ $name, $server ] if $name =~ /stock|sync/;
}
table('Instructions for each transaction',
	[ 'Server', 'pgbench -S', 'More', 'TPC-B', 'More' ], @rows);

sub read_from
{
	my ($server) = @_;
	$server->start->pin->sql('SELECT count(*) FROM pgbench_accounts');
	return sub { $server->pgbench('-n', '--select-only', '--client=4', '--time=1') };
}
my $tps = interleave('pgbench -S', 15, map { $_->[0] => read_from($_->[1]) } @readers);
table(
	'pgbench -S, 4 clients',
	[ 'Server', 'tps', 'Ratio to stock' ],
	map { [ $_, int median($tps->{$_}), ratio($tps->{$_}, $tps->{stock}) ] }
	  map { $_->[0] } @readers);
