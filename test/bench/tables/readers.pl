# The readers against pg_walinspect and each other, on 100 MB of pgbench's WAL.

use strict;
use warnings FATAL => 'all';

use Bench::Measure qw(progress interleave median ratio cpu_seconds peak_memory table);
use Bench::Server;
use List::Util qw(uniq);

my $server = Bench::Server->new(
	'fsync = off',
	'full_page_writes = off',
	'max_locks_per_transaction = 256',
	'synchronous_commit = off'
)->variant('remote', 'wal_keep_size = 10GB', 'remote_wal.log_commands = on');
$server->pgbench('--initialize', '--scale=10');
$server->sql('CREATE EXTENSION pg_walinspect');

sub now
{
	return $server->sql('CHECKPOINT; SELECT pg_current_wal_flush_lsn()');
}

my ($start, $megabytes) = (now(), 0);
while ($megabytes < 100)
{
	$server->pgbench('-n', '--protocol=prepared', '--client=2', '--jobs=2', '--transactions=5000');
	$megabytes = int $server->sql("SELECT (pg_current_wal_flush_lsn() - '$start') / 2^20");
	progress("$megabytes MB written");
}
my $range = "'$start', '" . now() . q{'};

sub reading
{
	my ($function) = @_;
	return sub { cpu_seconds($server, "SELECT count(*) FROM $function($range)") };
}

my @pairs = (
	[ 'remote_wal.overhead', 'pg_get_wal_stats' ],
	[ 'remote_wal.sidecars', 'pg_get_wal_records_info' ],
	[ 'remote_wal.commands', 'pg_get_wal_records_info' ],
	[ 'remote_wal.relation_overhead', 'remote_wal.overhead' ]);
my $times = interleave('reading', 5, map { $_ => reading($_) } uniq map { @$_ } @pairs);
table(
	"Reading $megabytes MB",
	[ 'Function', 'CPU seconds', 'Against', 'CPU seconds', 'Ratio' ],
	map {
		[ (map { ("`$_`", sprintf '%.2f', median($times->{$_})) } @$_), ratio(@{$times}{@$_}) ]
	} @pairs);

my $tenth = "'$start', '$start'::pg_lsn + $megabytes * 2^20::numeric / 10";
table(
	'Private memory of a backend, in MB',
	[ 'Function', 'A tenth of that WAL', 'All of it' ],
	map {
		my $function = "remote_wal.$_";
		[
			"`$function`",
			map { peak_memory($server, "SELECT count(*) FROM $function($_)") } $tenth, $range
		]
	} qw(sidecars commands relation_overhead));

# Every row is in a partition, so the filter saves no work on the result.
$server->sql(
	q{CREATE TABLE parts (id int) PARTITION BY LIST (id);
	SELECT format('CREATE TABLE part%s PARTITION OF parts FOR VALUES IN (%1$s)', i)
	FROM generate_series(0, 4999) i \gexec});
my $before = now();
$server->sql('INSERT INTO parts SELECT i % 5000 FROM generate_series(1, 1000000) i');
my $loaded = "'$before', '" . now() . q{'};

my %queries = (
	'In `FROM`' => "SELECT count(*) FROM remote_wal.sidecars($loaded)",
	'In `FROM`, with `rel`' => "SELECT count(*) FROM remote_wal.sidecars($loaded, 'parts')",
	'In a select list' => "SELECT count(*) FROM (SELECT remote_wal.sidecars($loaded)) s",
	'In a select list, with `LIMIT 1`' => "SELECT remote_wal.sidecars($loaded) LIMIT 1");
$times = interleave(
	'partitions',
	5,
	map {
		my $query = $queries{$_};
		$_ => sub { cpu_seconds($server, $query) }
	} sort keys %queries);
table(
	'`sidecars()` on a million rows in 5,000 partitions',
	[ 'Call', 'CPU seconds', 'Ratio to the first' ],
	map { [ $_, sprintf('%.2f', median($times->{$_})), ratio(@{$times}{ $_, 'In `FROM`' }) ] }
	  sort keys %queries);
