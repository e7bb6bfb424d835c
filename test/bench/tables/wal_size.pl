# The WAL that each level adds, beside the two models.

use strict;
use warnings FATAL => 'all';

use Bench::Measure qw(progress table);
use Bench::Server;
use Bench::Sparse qw(sparse_workloads);

my $transactions = 8000;
my $rows = 200_000;

my $template = Bench::Server->new('fsync = off', 'full_page_writes = off')->start;
my $data = Bench::Server::file_with(join q{}, map { "$_\n" } 1 .. $rows);
$template->sql(
	q{
	CREATE TABLE phonebook (id serial PRIMARY KEY, name text NOT NULL, phone int NOT NULL);
	CREATE TABLE narrow (id int);
	CREATE TABLE parts (id int) PARTITION BY HASH (id);
	SELECT format('CREATE TABLE part_%s PARTITION OF parts FOR VALUES WITH (MODULUS 100, REMAINDER %1$s)', g)
	FROM generate_series(0, 99) g \gexec
	CREATE TABLE audit (aid int, at timestamptz);
	CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql
	AS $$ BEGIN INSERT INTO audit VALUES (NEW.aid, now()); RETURN NULL; END $$});
$template->stop;

my $phonebook =
  Bench::Server::file_with('INSERT INTO phonebook (name, phone) VALUES (random(), random())');

sub transactions
{
	my ($name, $clients, $prepare, @options) = @_;
	my $each = $transactions / $clients;
	return [
		$name, $transactions,
		$prepare, sub { shift->pgbench('-n', "-c$clients", "-t$each", @options) }
	];
}

sub tpcb
{
	my ($name, $sql, @init) = @_;
	return transactions("TPC-B$name", 4,
		sub { $_[0]->pgbench('--initialize', '--scale=10', @init); $_[0]->sql($sql) });
}

# As a transaction's second command.  Level minimal never logs the first.
sub statement
{
	my ($name, $count, $sql) = @_;
	return [
		$name, $count, sub { },
		sub { shift->sql("BEGIN; DELETE FROM audit WHERE false; $sql; COMMIT") }
	];
}

my $scattered =
  'FROM (SELECT g * 7919 % 1000000 + 1 AS n FROM generate_series(1, 20000) g) s WHERE aid = n';
my $images =
  'ALTER SYSTEM SET full_page_writes = %s; SELECT pg_reload_conf(); CHECKPOINT; CHECKPOINT';
my @workloads = (
	transactions('Phonebook insert, 8 clients', 8, sub { }, "--file=$phonebook"),
	tpcb(q{}, q{}, '--fillfactor=90'),
	tpcb(', first update of full pages', q{}),
	tpcb(', full-page images', sprintf($images, 'on'), '--fillfactor=90'),
	tpcb(', foreign keys', sprintf($images, 'off'), '--fillfactor=90', '--foreign-keys'),
	tpcb(
		', audit trigger',
		'CREATE TRIGGER audit AFTER UPDATE ON pgbench_accounts FOR EACH ROW EXECUTE FUNCTION audit()',
		'--fillfactor=90'),
	sparse_workloads(),
	statement('Bulk INSERT', $rows, "INSERT INTO narrow SELECT generate_series(1, $rows)"),
	statement('Bulk UPDATE', $rows, 'UPDATE narrow SET id = -id'),
	statement('Bulk DELETE', $rows, 'DELETE FROM narrow'),
	statement('COPY of narrow rows', $rows, "COPY narrow FROM '$data'"),
	statement(
		'Bulk INSERT, 100 hash partitions',
		$rows, "INSERT INTO parts SELECT generate_series(1, $rows)"),
	statement(
		'UPDATE of 20,000 scattered rows, full pages',
		20_000,
		'DROP TRIGGER audit ON pgbench_accounts; SET enable_hashjoin = off; SET enable_mergejoin = off;'
		  . "UPDATE pgbench_accounts SET abalance = 1 $scattered"),
	statement('Bulk DELETE of 100-byte rows', 1_000_000, 'DELETE FROM pgbench_accounts'));

my %figures;
for my $level (qw(minimal remote))
{
	progress("level $level");
	my $server = $template->variant($level);
	for my $workload (@workloads)
	{
		my ($name, undef, $prepare, $run) = @$workload;

		$prepare->($server);
		my $start = $server->sql('SELECT pg_current_wal_insert_lsn()');
		$run->($server);
		for (
			split /\n/,
			$server->sql(
				"SELECT format, bytes, overhead_percentage, avg_record_size FROM remote_wal.overhead('$start')"
			))
		{
			my ($format, @columns) = split /\|/;
			$figures{$name}{$level}{$format} = \@columns;
		}
	}
	$server->remove;
}

sub row
{
	my ($name, $count) = @_;
	my ($minimal, $remote) = @{ $figures{$name} }{qw(minimal remote)};
	my $added = sub {
		my ($range, $format) = @_;
		return sprintf '%.1f (%.1f%%)', ($range->{$format}[0] - $range->{stock}[0]) / $count,
		  $range->{$format}[1];
	};

	return [
		$name,
		sprintf('%.0f', $remote->{stock}[0] / $count),
		$added->($minimal, 'remote_wal'),
		map { $added->($remote, $_) } qw(remote_wal inline_cid xid64)
	];
}

table(
	'Bytes for each transaction or row',
	[
		'Workload',
		'Stock',
		'Added by minimal',
		'Added by remote',
		'inline_cid model',
		'xid64 model'
	],
	map { row(@$_) } @workloads);
printf "\nPhonebook insert, bytes a record: %.1f on stock, %.1f in the xid64 model\n",
  map { $figures{ $workloads[0][0] }{remote}{$_}[2] } qw(stock xid64);
