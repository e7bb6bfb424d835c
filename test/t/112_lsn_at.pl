# lsn_at() agrees with a full scan and reads few segments, and the readers warn past the WAL's end.

use strict;
use warnings FATAL => 'all';

use List::Util qw(max uniq);
use PostgreSQL::Test::Utils;
use RemoteWal qw(new_standby sql set_config catch_up insert_lsn);
use RemoteWal::Archive qw(archiving_primary gunzip_command requests evict answer);
use Test::More;

my ($primary, $archive) =
  archiving_primary('primary', "max_prepared_transactions = 2\ntimezone = UTC\n");
sql($primary, q{SELECT pg_create_physical_replication_slot('held', true);
	CREATE EXTENSION pg_walinspect; CREATE EXTENSION remote_wal_test; CREATE TABLE t (id int);
	CREATE ROLE plain; CREATE ROLE reader IN ROLE pg_read_server_files});
my $standby = new_standby('standby', $primary);
my $start = insert_lsn($primary);

my $insert = 'INSERT INTO t VALUES (1);';
my $switch = 'SELECT pg_switch_wal();';

sub filler
{
	my ($bytes) = @_;
	return "SELECT pg_logical_emit_message(false, 'filler', repeat('x', ($bytes)::int));";
}

sub clock
{
	return sql($primary, q{SELECT to_char(clock_timestamp(), 'YYYY-MM-DD HH24:MI:SS.US')});
}

# Every kind of ending.  A PREPARE has a time too, but ends nothing.
sql($primary, "BEGIN; $insert ROLLBACK; BEGIN; SAVEPOINT s; $insert ROLLBACK TO s; $insert COMMIT;
	BEGIN; $insert PREPARE TRANSACTION 'a'; $switch BEGIN; $insert PREPARE TRANSACTION 'b';
	COMMIT PREPARED 'a'; $switch ROLLBACK PREPARED 'b'; $switch");

# Segments with no ending, some of them wholly inside one record
sql($primary, (filler(1) . $switch) x 3 . filler(3_500_000) . $insert . $switch);

# A commit record that spans segments, since it lists 3,000 subtransactions
my $left = q{1048576 - (pg_current_wal_insert_lsn() - '0/0') % 1048576};
sql($primary,
		'BEGIN;'
	  . "SAVEPOINT s; $insert" x 3000
	  . filler("($left - 4000) * 8168 / 8192")
	  . "COMMIT; $insert $switch");

# Records that follow later ones: in the same segment, first in the next, and further into it
for my $between (q{}, $switch, "$switch $insert")
{
	my $slow = clock();
	sql($primary, "$insert $between BEGIN; SELECT forge_abort('$slow'); ROLLBACK; $switch");
}
my $plain_from = clock();
sql($primary, "$insert $insert $switch" x 64);
sql($primary, $insert);

# The endings from an LSN on, by a full scan, as [start, end, time, kind]
sub scan
{
	my ($node, $from) = @_;
	return map { [ split /\|/ ] } split /\n/, sql(
		$node, qq{
		SELECT start_lsn, end_lsn, substring(description, '\\d{4}-\\S+ \\S+'), record_type
		FROM pg_get_wal_records_info('$from', flush_wal())
		WHERE resource_manager = 'Transaction' AND record_type ~ '^(COMMIT|ABORT)'});
}

sub segment_of
{
	my ($lsn) = @_;
	return hex($lsn =~ s{.*/}{}r) >> 20;
}

my @endings = scan($primary, $start);
is(scalar(uniq map { $_->[3] } @endings), 4, 'control: the WAL has the four kinds of ending');
ok(scalar(grep { segment_of($_->[0]) != segment_of($_->[1]) } @endings),
	'... one that spans segments');
is(scalar(grep { $endings[$_][2] lt $endings[ $_ - 1 ][2] } 1 .. $#endings),
	3, '... and three that are out of order');

sub lsn_at
{
	my ($node, $when) = @_;
	return answer($node, "SELECT remote_wal.lsn_at('$when')");
}

# Ask at the time of each given ending, and a microsecond after it.
sub agrees
{
	my ($node, $name, @asked) = @_;
	my (@queries, @expected);

	for my $when (map { $_->[2] } @asked)
	{
		push @queries, map { "SELECT remote_wal.lsn_at(timestamptz '$when' + '$_ us');" } 0, 1;
		push @expected, map { $_->[1] } (grep { $_->[2] lt $when } @endings)[-1],
		  (grep { $_->[2] le $when } @endings)[-1];
	}
	is_deeply([ split /\n/, answer($node, "@queries") ], \@expected, $name);
	return;
}

my @odd = grep { $_->[2] lt $plain_from } @endings[ 1 .. $#endings ];
my @plain = grep { $_->[2] gt $plain_from } @endings;
agrees($primary, 'lsn_at() agrees with a full scan', @odd, @plain);
is(lsn_at($primary, 'infinity'), $endings[-1][1], 'infinity gives the last ending');
is(answer($primary, 'SELECT remote_wal.lsn_at(NULL) IS NULL'), 't', 'NULL gives NULL');
like(
	answer($primary, 'SET ROLE plain; SELECT remote_wal.lsn_at(now())'),
	qr/permission denied.*pg_read_server_files/s,
	'it needs the privileges of a reader');
is(answer($primary, 'SET ROLE reader; SELECT remote_wal.lsn_at(now())'),
	$endings[-1][1], '... and no more');

# Warnings

catch_up($primary, $standby);
push @endings, scan($primary, $endings[-1][1]);
agrees($standby, 'a standby agrees', @odd);

my $with_folder = "SET remote_wal.archive_directory = '$archive';";
my $beyond = 'SELECT count(*) FROM remote_wal.commands';
my $past = qr{\A0.*WARNING:  LSN 1/0+ is past the end of this server's WAL\n.*up to 0/};
my $now = 'SELECT remote_wal.lsn_at(now())';

for my $node ($primary, $standby)
{
	my $name = $node->name;

	is(answer($node, "$beyond(NULL, '1/0')"), 0, "with no archive, a $name does not warn");
	like(answer($node, "$with_folder $beyond(NULL, '1/0')"), $past,
		'... with one, a late end does');
	like(answer($node, "$with_folder $beyond('1/0')"), $past, '... and a late start');
	is(answer($node, "$with_folder $beyond('$start')"), 0, '... but not an open end');
}
is(answer($standby, $now), $endings[-1][1], 'with no archive, lsn_at() does not warn');
like(
	answer($standby, "$with_folder $now"),
	qr/\A$endings[-1][1].*WARNING: .* is after the last commit or abort that this server has/,
	'... with one, it warns of a time that recovery has not reached');
is(answer($standby, "$with_folder SELECT remote_wal.lsn_at('$endings[-1][2]')"),
	$endings[-2][1], '... but not of one that it has');
is(answer($primary, "$with_folder $now"), $endings[-1][1], '... nor on a primary');

# A new timeline, and only the archive

$primary->stop;
$standby->promote;
my $node = $standby;
my $promoted = insert_lsn($node);
sql($node, "$insert $switch $insert");
my @promoted = scan($node, $promoted);
push @endings, @promoted;
is(answer($node, "$with_folder $switch $beyond(NULL, pg_current_wal_insert_lsn())") =~ s/.*\n//r,
	0, 'the insert position is not past the end, even at the start of a segment');

evict($node);
like(
	lsn_at($node, 'infinity'),
	qr/could not find a commit or abort record before infinity\n.*has no such record/,
	'control: pg_wal has no ending left');
set_config($node, 'remote_wal.restore_command', gunzip_command($archive));
like(answer($node, "$beyond(NULL, '1/0')"), $past, 'a restore command counts as an archive');
agrees(
	$node,
	'lsn_at() agrees through the command, across timelines',
	@odd[ grep { $_ % 3 == 0 } 0 .. $#odd ],
	$plain[-1], @promoted);

my $most = 0;
for my $ending (@plain[ 1, 30, 64, 100, 126 ])
{
	requests();
	lsn_at($node, $ending->[2]);
	$most = max($most, scalar requests());
}
ok($most > 0 && $most <= 2 * 7 + 4, "it fetches at most $most of more than 64 segments");

# Missing segments

sub file_of
{
	my ($ending) = @_;
	return sprintf '%08X%08X%08X', 1, 0, segment_of($ending->[0]);
}

# Move away each segment that a search asks for and does not need, one at a time.
requests();
lsn_at($node, $plain[21][2]);
my @probed = grep { /^00000001/ && $_ ne file_of($plain[20]) } uniq requests();
my @results;
for my $file (@probed)
{
	rename "$archive/$file.gz", "$archive/aside" or die "could not move: $!";
	push @results, lsn_at($node, $plain[21][2]);
	rename "$archive/aside", "$archive/$file.gz" or die "could not move: $!";
}
is(join(q{ }, uniq @results), $plain[20][1], 'a missing segment that is not needed is no error');

unlink map { "$archive/${\ file_of($_)}.gz" } @plain[ 56 .. 115 ];
requests();
is(lsn_at($node, $plain[53][2]), $plain[52][1], 'nor is a long gap after the time');
cmp_ok(scalar requests(), '<=', 3 * 7 + 4, '... which does not make the search read all before it');
like(
	lsn_at($node, $plain[90][2]),
	qr/could not find or restore WAL file "${\ file_of($plain[56])}"/,
	'a time in the gap is an error that names a segment');

unlink grep { m{/(00000001\w{16})} && $1 lt file_of($plain[116]) } glob "$archive/*";
my $oldest = $plain[116][2];
like(
	lsn_at($node, $_),
	qr/The oldest time that can be read is \Q$oldest\E\./,
	'for an earlier time, an error names the oldest one'
) for '-infinity', $plain[0][2], $plain[116][2];
is(lsn_at($node, $plain[117][2]), $plain[116][1], '... and just after that time there is a result');

done_testing();
