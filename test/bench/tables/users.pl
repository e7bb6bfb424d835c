# What remote_wal.log_users adds to a TPC-B transaction, at level off with log_commands on.

use strict;
use warnings FATAL => 'all';

use Bench::Measure qw(progress instructions percent_more table);
use Bench::Server;
use Bench::Tpcb qw(tpcb_sql);

my $count = 500;
my $template = Bench::Server->new(
	'fsync = off',
	'full_page_writes = off',
	'shared_buffers = 64MB',
	'compute_query_id = on')->start;

# The length of the login's name counts, so it must not depend on who runs this.
$template->sql('CREATE ROLE shop_user LOGIN SUPERUSER');
$template->pgbench('--initialize', '--fillfactor=90');
$template->stop;

# Bytes of our records, and instructions
sub measure
{
	my @settings = @_;
	my $server = $template->variant('off', 'remote_wal.log_commands = on', @settings);

	$server->pgbench('-n', "-t$count", '--random-seed=1', '--username=shop_user');
	my $bytes = $server->sql('SELECT command_bytes FROM remote_wal.stats');
	my $instructions = instructions($server->stop, tpcb_sql(1, $count));
	$server->remove;
	return map { $_ / $count } $bytes, $instructions;
}

progress('without log_users');
my @off = measure();
my @rows = ([ '`log_commands`', (map { sprintf '%.0f', $_ } $off[0], 0, $off[1]), q{} ]);

for my $case ([ 'And `log_users`', q{} ], [ 'And a `context` of 16 bytes', 'x' x 16 ])
{
	my ($name, $context) = @$case;

	progress($name);
	my @on = measure('remote_wal.log_users = on', "remote_wal.context = '$context'");
	push @rows,
	  [
		$name,
		(map { sprintf '%.0f', $_ } $on[0], $on[0] - $off[0], $on[1]),
		percent_more($on[1], $off[1])
	  ];
}
table('For each TPC-B transaction',
	[ 'Settings', 'Bytes of our records', 'Added', 'Instructions', 'More' ], @rows);
