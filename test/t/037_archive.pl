# The readers reach back into remote_wal.archive_directory.

use strict;
use warnings FATAL => 'all';

use File::Copy qw(copy);
use PostgreSQL::Test::Utils;
use RemoteWal qw(new_primary new_standby sql catch_up insert_lsn);
use RemoteWal::Archive qw(wait_for_archiver);
use Test::More;

my @small = (extra => ['--wal-segsize=1']);
my $primary = new_primary(
	'primary',
	init => [ @small, has_archiving => 1 ],
	conf => "wal_keep_size = 0\nremote_wal.log_commands = on");
my $archive = $primary->archive_dir;

sql($primary, q{CREATE TABLE t (id int); SELECT pg_create_physical_replication_slot('held', true)});
my ($node, $branch) = map { new_standby($_, $primary) } qw(standby branch);
my $start = insert_lsn($primary);

# A row in each of so many segments, whose names it returns
sub fill
{
	my ($server, $count) = @_;
	return
	  map { sql($server, 'INSERT INTO t VALUES (1); SELECT pg_walfile_name(pg_switch_wal())') }
	  1 .. $count;
}

# Timeline 2 leaves the primary's in the middle of a segment.  Timeline 3 is a test restore.
my @files = fill($primary, 3);
sql($primary, 'INSERT INTO t VALUES (1)');
catch_up($primary, $_) for $node, $branch;
wait_for_archiver($primary);
$primary->stop('immediate');
$node->promote;
my $switch = insert_lsn($node);
push @files, fill($node, 3);
wait_for_archiver($node);
copy("$archive/00000002.history", $branch->data_dir . '/pg_wal') or die "could not copy: $!";
$branch->promote;
fill($branch, 3);
wait_for_archiver($branch);
$branch->stop;
sql($node, 'CHECKPOINT; SELECT pg_switch_wal(); CHECKPOINT');

sub rows
{
	my ($folder, $end) = @_;
	my $range = "('$start', " . ($end ? "'$end'" : 'NULL') . ')';
	my (undef, @result) = $node->psql(
		'postgres', "
		SET remote_wal.archive_directory = '$folder';
		SELECT (SELECT count(*) FROM remote_wal.sidecars$range), (SELECT count(*) FROM remote_wal.commands$range),
			(SELECT sidecar_tuples FROM remote_wal.relation_overhead$range WHERE relation = 't'::regclass),
			(SELECT max(records) - min(records) FROM remote_wal.overhead$range)");
	return join q{}, @result;
}

like(rows(q{}), qr/has already been removed/, 'control: pg_wal does not have the range');
is(rows($archive), '7|7|7|14',
	'all four readers find it in the archive, across a change of timeline');
is(rows($archive, $switch), '4|4|4|8', '... and up to it');
like(
	rows("$archive/it's not %s" =~ s/'/''/r),
	qr/"$files[0]" in directory ".*it's not %s": No such file/,
	'a missing folder');

my $stranger = new_primary('stranger', init => \@small);
my $file = "$archive/$files[1]";
my $kept = PostgreSQL::Test::Utils::tempdir() . '/segment';
copy($file, $kept) or die "could not copy: $!";

for my $case (
	[ 'a gap', "rm $file", qr/"$files[1]" is neither in "pg_wal" nor in/ ],
	[ 'a compressed file', "gzip $file", qr/$files[1].gz" is compressed/ ],
	[ 'a checksum suffix', "mv $file $file-0123abcd", qr/$files[1]-0123abcd" has a suffix/ ],
	[ '... and compression', "gzip -S -01ab.gz $file", qr/$files[1]-01ab.gz" is compressed/ ],
	[ 'a compressed partial file', "gzip -S .partial.gz $file", qr/partial.gz" is compressed/ ],
	[
		'a compressed file under its own name',
		"gzip -c $kept > $file",
		qr/$files[1]" is compressed/
	],
	[
		'a truncated file',
		"truncate -s 500000 $file",
		qr/$files[1]" is truncated\n.*500000 of 1048576 bytes/
	],
	[ 'an empty file', "truncate -s 0 $file", qr/$files[1]" is truncated/ ],
	[
		"another cluster's file",
		"cp ${\ (glob $stranger->data_dir . '/pg_wal/0*')[0] } $file",
		qr/$files[1]" is from another cluster/
	],
	[ 'another segment', "cp $archive/$files[0] $file", qr/$files[1]" holds another segment/ ],
	[
		'a damaged file',
		"dd if=/dev/zero of=$file bs=8 seek=9 count=9 conv=notrunc",
		qr/could not read WAL at \S+ in file ".*$files[1]"/
	],
	[
		'a file that may not be read',
		"chmod 0 $file",
		qr/could not open file ".*$files[1]": Permission denied/
	])
{
	my ($name, $damage, $error) = @$case;

	system_or_bail('sh', '-c', $damage);
	like(rows($archive), $error, "$name is named, with the cause");
	unlink glob "$file*";
	copy($kept, $file) or die "could not copy: $!";
}

# The folders above the segments in barman's and pgBackRest's layouts
my $layouts = PostgreSQL::Test::Utils::tempdir();
my $subfolder = substr $files[0], 0, 16;
system_or_bail('mkdir', '-p', "$layouts/15-1/$subfolder");
copy("$archive/$files[0]", "$layouts/15-1/$subfolder") or die "could not copy: $!";
like(
	rows("$layouts/15-1"),
	qr/could not find WAL file "$files[0]" directly in .*\n.*subdirectory "$subfolder"/,
	'a segment in a subfolder is not said to be removed');
like(rows($layouts), qr/directly in .*\n.*such as "15-1"/, '... nor is one further down');

rename "$archive/$files[4]", $kept or die "could not move: $!";
like(rows($archive), qr/"$files[4]" is neither/, "another branch's segment does not fill a gap");
copy($kept, "$archive/$files[4]") or die "could not copy: $!";

# Not those that the server still has.
system_or_bail('sh', '-c', "cp -n $archive/0000000[12]* ${\ $node->data_dir }/pg_wal || true");
is(rows(q{}), '7|7|7|14', 'segments that are copied back into pg_wal are read');

done_testing();
