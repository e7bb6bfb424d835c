# changes() against overhead(), which only reads the same records, and the memory that it takes.

use strict;
use warnings FATAL => 'all';

use Bench::Measure qw(progress interleave median ratio cpu_seconds peak_memory table);
use Bench::Server;

my $server = Bench::Server->new(
	'fsync = off',
	'full_page_writes = off',
	'synchronous_commit = off',
	'shared_buffers = 128MB',
	'compute_query_id = on')
  ->variant('off', 'wal_keep_size = 10GB', map { "remote_wal.$_ = on" } qw(log_commands log_users));
$server->pgbench('--initialize');
$server->sql('CREATE TABLE t (id int); CREATE TABLE saved (id int)');

my $bulk = q{
	INSERT INTO t SELECT generate_series(1, 500000); UPDATE t SET id = -id; DELETE FROM t};
my $subtransactions = q{
	DO $$ BEGIN
		FOR i IN 1..300000 LOOP
			BEGIN INSERT INTO saved VALUES (i); EXCEPTION WHEN unique_violation THEN END;
		END LOOP;
	END $$};

my @rows;
for my $case (
	[ '100,000 TPC-B transactions', sub { $server->pgbench('-n', '-Mprepared', '-t100000') } ],
	[ 'INSERT, UPDATE and DELETE of 500,000 rows', sub { $server->sql($bulk) } ],
	[ 'A transaction with 300,000 subtransactions', sub { $server->sql($subtransactions) } ])
{
	my ($name, $work) = @$case;

	progress($name);
	my $start = $server->sql('SELECT pg_current_wal_insert_lsn()');
	$work->();
	my $bytes = $server->sql("SELECT pg_current_wal_insert_lsn() - '$start'");
	my ($tenth, $all) = map { "('$start', '$start'::pg_lsn + $_)" } int($bytes / 10), $bytes;

	my $times = interleave(
		$name, 7,
		map {
			my $query = "SELECT count(*) FROM remote_wal.$_$all";
			$_ => sub { cpu_seconds($server, $query) }
		} qw(changes overhead));
	push @rows,
	  [
		$name,
		int($bytes / 2**20),
		(map { sprintf '%.3f', median($times->{$_}) } qw(overhead changes)),
		ratio(@{$times}{qw(changes overhead)}),
		map { peak_memory($server, "SELECT count(*) FROM remote_wal.changes$_") } $tenth,
		$all
	  ];
}
table('CPU seconds, and the private memory of a backend that runs `changes()`',
	[ 'WAL of', 'MB', '`overhead()`', '`changes()`', 'Ratio', 'MB for a tenth', 'MB for all' ],
	@rows);
