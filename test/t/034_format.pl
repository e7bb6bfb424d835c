# The record format, against the stored bytes in test/data/records.json.

use strict;
use warnings FATAL => 'all';

use JSON::PP;
use PostgreSQL::Test::Utils;
use RemoteWal qw(new_primary new_standby sql catch_up insert_lsn wait_until);
use Test::More;

my $seed = $ENV{SEED} // 1;
my ($opcodes) = run_command([ "$ENV{TESTDIR}/test/codec/roundtrip", $seed, 300_000 ]);
is( join(q{ }, $opcodes =~ /^(\w+) /mg),
	'00 10 20 30 40 50 60 80 90 a0 b0',
	"random records of every form decode to themselves (seed $seed)");

my $stored = decode_json(slurp_file("$ENV{TESTDIR}/test/data/records.json"));
my $primary = new_primary('primary');
sql($primary, q{
	CREATE EXTENSION remote_wal_test;
	CREATE EXTENSION pageinspect;
	CREATE EXTENSION pg_walinspect;
	CREATE TABLE t AS SELECT generate_series(1, 226 * 33) AS id});
my $standby = new_standby('standby', $primary);

# Writes the bytes in a transaction of their own, and returns where to read them.
sub forge
{
	my ($record, $images) = @_;
	my $start = insert_lsn($primary);
	my $call = sprintf 'forge_sidecar(%s, %d, ARRAY[%s]::bytea[], %s)',
	  $record->{block_data} ? q{'t'} : 'NULL', hex $record->{opcode},
	  join(q{,}, map { "'\\x$_'" } @{ $record->{block_data} // [ $record->{main_data} ] }),
	  $images // 'false';

	return ($start, sql($primary, "SELECT pg_current_xact_id() FROM $call"));
}

sub description
{
	my ($start) = @_;
	return sql(
		$primary, "
		SELECT record_type || ': ' || description
		FROM pg_get_wal_records_info('$start', pg_current_wal_flush_lsn())
		WHERE resource_manager = 'remote_wal'");
}

my ($start, $xid);
for my $record (@{ $stored->{sidecars} })
{
	($start, $xid) = forge($record);
	is_deeply(
		decode_json(
			sql($primary, qq{
				SELECT json_agg(s) FROM (
					SELECT (tid::text::point)[0] AS block, (tid::text::point)[1] AS offset,
						operation, command_id, t_cid, combo, top_xid::text::int8 >> 32 AS epoch,
						top_xid::xid::text::int8 - $xid AS top_xid, xid::xid::text::int8 - $xid AS xid
					FROM remote_wal.sidecars('$start')) s})),
		$record->{tuples},
		"stored bytes of opcode $record->{opcode} are read");

	catch_up($primary, $standby);
	is( sql($standby, qq{
			SELECT count(*)
			FROM remote_wal.sidecars('$start'), heap_page_items(get_raw_page('t', (tid::text::point)[0]::int))
			WHERE t_ctid = tid AND t_field3::oid = t_cid AND (t_infomask & 32 <> 0) = combo}),
		scalar @{ $record->{tuples} },
		"stored bytes of opcode $record->{opcode} are replayed");
}
is( description($start),
	"PAGES: blkref #0: top_xid $xid; update_old off 30 cid 7; blkref #1: top_xid $xid; update_new off 31 cid 7; "
	  . "blkref #2: top_xid $xid; delete off 40-41 cid 7 combo 1",
	'each block of a record is described');

for my $record (@{ $stored->{commands} })
{
	($start, $xid) = forge($record);
	is_deeply(
		decode_json(
			sql($primary, qq{
				SELECT to_json(c) FROM (
					SELECT database::int8, command_id, statement, depth, query_id::text,
						top_xid::text::int8 >> 32 AS epoch, top_xid::xid::text::int8 - $xid AS top_xid
					FROM remote_wal.commands('$start') WHERE xid::xid = '$xid') c})),
		$record->{command},
		"stored bytes $record->{main_data} are read");
}
is( description($start),
	'COMMAND_QUERY: top_xid '
	  . ((300 << 32) + $xid - 2)
	  . '; db 305419896 cid 4294967294 statement 200 depth 4 query_id -2',
	'a command record is described');

my $json = JSON::PP->new->ascii->allow_nonref;
for my $record (@{ $stored->{users} })
{
	my $user = $record->{user};
	my $fields = join q{,},
	  map { qq{"$_":} . $json->encode($user->{$_}) } qw(login role application context);

	($start) = forge($record);
	is( description($start),
		"USER: db $user->{database} {$fields}",
		"stored bytes $record->{main_data} are read");
}

for my $record (@{ $stored->{files} })
{
	my $file = $record->{file};
	my $name = join q{.}, map { $json->encode($_) } @$file{qw(schema table)};

	($start) = forge($record);
	is( description($start),
		sprintf(
			'FILE: rel %u/%u/%u %s; relid %u %s',
			@$file{qw(tablespace database file event relid)},
			$file->{internal} ? 'internal' : $name),
		"stored bytes $record->{main_data} are read");
}

($start) = forge({ opcode => '0xa0', main_data => '050003ff61c3000000' });
like(description($start), qr/"login":"\?a\?"/,
	'bytes that are not UTF-8 are read as question marks');
catch_up($primary, $standby);

# The standby gets to the first of these only.
forge({ opcode => '0x70', block_data => [ '00010a0000', '00010a00' ] }, 'true');
wait_until('the standby stops', sub { !-e $standby->data_dir . '/postmaster.pid' });
like(
	slurp_file($standby->logfile),
	qr/cannot replay sidecar record: .*not 4 bytes long/,
	'replay stops at a malformed record, even one with page images, and says why');
$standby->stop('immediate', fail_ok => 1);

for my $record (@{ $stored->{malformed} },
	{ opcode => '0x70', block_data => [ ('00010a0000') x 33 ], why => '1 to 32 heap blocks' })
{
	($start) = forge($record);
	my (undef, undef, $error) =
	  $primary->psql('postgres', join q{},
		map { "SELECT FROM remote_wal.$_('$start');" } qw(sidecars commands changes));

	like(
		$error . description($start),
		qr/record at \S+ is malformed: .*$record->{why}.*malformed: .*$record->{why}/s,
		"a record of opcode $record->{opcode} is refused: $record->{why}");
}

done_testing();
