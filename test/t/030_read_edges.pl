# The readers at the edges of the WAL: none hangs, and each refusal names its cause.

use strict;
use warnings FATAL => 'all';

use RemoteWal qw(new_primary session sql insert_lsn pause_wal_writer crash wait_until);
use Test::More;

my $node = new_primary('primary', init => [ extra => ['--wal-segsize=1'] ]);
sql($node, 'CREATE EXTENSION remote_wal_test; CREATE TABLE t (id int)');
my $reader = session($node);

sub rows_from
{
	my ($start, $end) = @_;
	$end = $end ? "'$end'" : 'NULL';
	return join q{}, $reader->attempt("SELECT count(*) FROM remote_wal.sidecars('$start', $end)");
}

# WAL that ends on a boundary, so that the next record would start behind a header

my $start = insert_lsn($node);
$reader->run('BEGIN; INSERT INTO t VALUES (1)');
my $offset = q{(pg_current_wal_insert_lsn() - '0/0') % 8192};
wait_until(
	'WAL ends at the end of a page',
	sub {
		# A message takes 55 bytes more than its text, if that is long.
		$reader->run(
			"SELECT pg_logical_emit_message(true, '', repeat('x', (8192 - $offset - 55)::int))");
		return 1 if $reader->run("SELECT $offset") == 24;
		$reader->run(q{SELECT pg_logical_emit_message(true, '', repeat('x', 1000))});
		return 0;
	});
is(rows_from($start), 1, 'WAL that ends on a page boundary is flushed and read');
is(rows_from($start, $reader->run('SELECT pg_current_wal_insert_lsn()')),
	1, '... also up to the insert LSN');
is(rows_from($reader->run('SELECT pg_current_wal_insert_lsn()')), 0, '... and from it');
$reader->run('COMMIT; SELECT pg_switch_wal()');
is(rows_from($start), 1, 'WAL that ends on a segment boundary is read');

$reader->run('INSERT INTO t VALUES (1)');
my $padding = $reader->run('SELECT pg_switch_wal() + 20000');
is(rows_from($padding), 0, 'a start in the padding after a WAL switch is no error');
$reader->run('INSERT INTO t VALUES (1)');
is(rows_from($padding), 1, '... and leads to the next segment');

$start = insert_lsn($node);
my $after_switch = $reader->run(
	'INSERT INTO t VALUES (1); SELECT FROM pg_switch_wal(); SELECT pg_current_wal_insert_lsn()') =~
  s/\s//gr;
$reader->run('INSERT INTO t VALUES (1)');
is( $reader->run(
		"SELECT DISTINCT count(*) FROM generate_series(-50, 60) d, remote_wal.sidecars('$start', '$after_switch'::pg_lsn + d) GROUP BY d"
	),
	1,
	"an end near a segment's first record gives what lies before it");

# Every start and end near a page boundary, whether in a record or in a header

$start = insert_lsn($node);
$reader->run(
	'BEGIN; SET LOCAL remote_wal.batch_pages = 0; INSERT INTO t SELECT generate_series(1, 200); COMMIT'
);
is( $reader->run(
		qq{
		WITH every AS MATERIALIZED (SELECT * FROM remote_wal.sidecars('$start')),
			cuts AS (SELECT '$start'::pg_lsn - ('$start'::pg_lsn - '0/0') % 8192 + 8192 + d AS cut
					 FROM generate_series(-130, 130) d)
		SELECT count(*) FROM cuts
		WHERE (SELECT count(*) FROM remote_wal.sidecars('$start', cut)) =
			  (SELECT count(*) FROM every WHERE end_lsn <= cut)
		  AND (SELECT count(*) FROM remote_wal.sidecars(cut)) =
			  (SELECT count(*) FROM every WHERE start_lsn >= cut)}),
	261,
	'a range holds exactly the records that lie wholly inside it');

# Records that nobody has flushed

pause_wal_writer($node);
$start = insert_lsn($node);
$reader->run('BEGIN; INSERT INTO t VALUES (1), (2)');
is($reader->run('SELECT pg_current_wal_flush_lsn() < pg_current_wal_insert_lsn()'),
	't', "control: the caller's records are not flushed");
is(rows_from($start), 2, "the caller's own unflushed records are read");
is(rows_from($start, 'FFFFFFFF/FFFFFFFF'), 2, 'an end in the future means now');
is(rows_from('FFFFFFFF/0'), 0, 'a start in the future gives no rows');
$reader->run('COMMIT');

# Half of a record, left by a crash

$reader->run(
	q{SELECT pg_logical_emit_message(false, '', repeat('x', 1100000)); SELECT flush_wal()});
my $last_segment = $reader->run('SELECT pg_walfile_name(pg_current_wal_insert_lsn())');
$reader->quit;
crash($node);
unlink $node->data_dir . "/pg_wal/$last_segment" or die "could not remove $last_segment: $!";
$node->start;
$reader = session($node);
is(rows_from($start), 2, 'half of a record at the end of the WAL is passed over');
$reader->run('INSERT INTO t VALUES (3)');
is(rows_from($start), 3, '... and so is one in the middle');

# A cancel.  Were it not served during the read, the bad record would be reported.

my $bulk = insert_lsn($node);
$reader->run(
	q{INSERT INTO t SELECT generate_series(1, 1000000); SELECT forge_sidecar('t', 0, '{x}')});
like(rows_from($bulk), qr/is malformed/, 'control: the read gets to the end of a million rows');
$reader->run('SET statement_timeout = 20');
like(rows_from($bulk), qr/statement timeout/, 'a read can be cancelled');
$reader->run('RESET statement_timeout');

# WAL that is gone

$node->append_conf('postgresql.conf', 'wal_keep_size = 0');
$reader->quit;
$node->restart;
$reader = session($node);
$reader->run('SELECT pg_switch_wal(); CHECKPOINT; INSERT INTO t VALUES (4)');
for my $gone ($start, '0/0')
{
	my ($oldest) =
	  rows_from($gone) =~ m{already been removed\n.*oldest LSN that can be read is (\w+/\w+)};
	is(rows_from($oldest // $gone),
		1, "a start that is gone gets an error that names one that works");
}

$reader->quit;
done_testing();
