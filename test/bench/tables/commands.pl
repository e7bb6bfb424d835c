# What remote_wal.log_commands costs at level off: in WAL, and in decoding.

use strict;
use warnings FATAL => 'all';

use Bench::Measure qw(progress instructions percent_more table);
use Bench::Server;

my $template = Bench::Server->new(
	'fsync = off',
	'full_page_writes = off',
	'wal_level = logical',
	'shared_buffers = 256MB')->start;
$template->pgbench('--initialize', '--fillfactor=90');
$template->sql(
	q{
	CREATE TABLE t (id int);
	CREATE TABLE audited (id int);
	CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql
	AS $$ BEGIN INSERT INTO t VALUES (NEW.id); RETURN NULL; END $$;
	CREATE TRIGGER audit AFTER INSERT ON audited FOR EACH ROW EXECUTE FUNCTION audit();
	CREATE PUBLICATION p FOR ALL TABLES});
$template->stop;

my $count = 5000;
my $tpcb = sub { shift->pgbench('-n', "-t$count", '--random-seed=1') };
my $decode = q{SELECT count(*) FROM pg_logical_slot_peek_binary_changes('s', NULL, NULL, }
  . qq{'proto_version', '1', 'publication_names', 'p', 'messages', 'on');\n};

# Bytes of WAL, and instructions to decode it
sub measure
{
	my ($work, @settings) = @_;
	my $server = $template->variant('off', @settings);
	my $start =
	  $server->sql(q{SELECT lsn FROM pg_create_logical_replication_slot('s', 'pgoutput')});

	$work->($server);
	my $bytes = $server->sql(
		"SELECT max(bytes) FROM remote_wal.overhead('$start') WHERE format = 'remote_wal'");
	my $instructions = instructions($server->stop, $decode);
	$server->remove;
	return map { $_ / $count } $bytes, $instructions;
}

my @rows;
for my $case (
	[ 'TPC-B', $tpcb ],
	[ 'TPC-B, with query ids', $tpcb, 'compute_query_id = on' ],
	[ 'Bulk INSERT', sub { shift->sql("INSERT INTO t SELECT generate_series(1, $count)") } ],
	[
		'Bulk INSERT, audit trigger',
		sub { shift->sql("INSERT INTO audited SELECT generate_series(1, $count)") }
	])
{
	my ($name, @how) = @$case;

	progress($name);
	my @off = measure(@how);
	my @on = measure(@how, 'remote_wal.log_commands = on');
	push @rows,
	  [
		$name,
		(map { sprintf '%.0f', $_ } $off[0], $on[0] - $off[0], $off[1]),
		percent_more($on[1], $off[1])
	  ];
}
table('For each transaction or row',
	[ 'Workload', 'Bytes, off', 'Added', 'Instructions to decode, off', 'More' ], @rows);
