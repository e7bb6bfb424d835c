# The readers fetch segments with remote_wal.restore_command.

use strict;
use warnings FATAL => 'all';

use IPC::Cmd qw(can_run);
use PostgreSQL::Test::Utils;
use RemoteWal qw(new_primary new_standby session sql set_config catch_up insert_lsn);
use RemoteWal::Archive qw(archiving_primary gunzip_command requests evict write_file answer);
use Test::More;

my ($primary, $archive) = archiving_primary('primary', "remote_wal.log_commands = on\n");
sql($primary, q{CREATE TABLE t (id int); SELECT pg_create_physical_replication_slot('held', true)});
my $node = new_standby('standby', $primary);
my $start = insert_lsn($primary);

# A row in each of so many segments, whose names it returns
sub fill
{
	my ($server, $count) = @_;
	return split /\n/,
	  sql($server, 'INSERT INTO t VALUES (1); SELECT pg_walfile_name(pg_switch_wal());' x $count);
}

# Timeline 2 leaves the primary's in the middle of a segment.
my @files = fill($primary, 3);
sql($primary, 'INSERT INTO t VALUES (1)');
my $switch = insert_lsn($primary);
catch_up($primary, $node);
$node->promote;

# The old primary goes on, so its later files are another branch's.
my @branch = fill($primary, 2);
evict($primary);
$primary->stop('immediate');
my $aside = PostgreSQL::Test::Utils::tempdir();
system_or_bail('mv', "$archive/$_.gz", $aside) for @branch;
push @files, fill($node, 3);
evict($node);

sub rows
{
	my ($end) = @_;
	return answer($node,
		"SELECT count(*) FROM remote_wal.sidecars('$start', " . ($end ? "'$end')" : 'NULL)'));
}

sub leftovers { return join q{ }, glob $node->data_dir . '/base/pgsql_tmp/*'; }

# The setting

my $set = 'ALTER SYSTEM SET remote_wal.restore_command =';
like(answer($node, "$set '$_'"), qr/must contain %f.* and %p/, "\"$_\" is refused")
  for 'true', 'cp %f x', 'cp x %p', 'cp %%f %p';
like(answer($node, "$set '$_'"), qr/only placeholders are/, "\"$_\" is refused")
  for 'cp %f %p %r', 'cp %f %p %';
like(
	answer($node, q{SET remote_wal.restore_command = 'cp %f %p'}),
	qr/cannot be changed now/,
	'no session can set a command');
sql($node, 'CREATE ROLE reader IN ROLE pg_read_server_files');
like(answer($node, 'SET ROLE reader; SHOW remote_wal.restore_command'),
	qr/pg_read_all_settings/, 'a reader may not see it');

# Reading

like(rows(), qr/already been removed.*restore_command/s, 'control: pg_wal does not have the range');
set_config($node, 'remote_wal.restore_command', gunzip_command($archive));
is(rows(), 7, 'the command supplies the range, across a change of timeline');
is_deeply([ grep { $_ le $files[-1] } requests() ], \@files, '... and each segment once');
is( answer(
		$node, "SET ROLE reader;
		SELECT (SELECT count(*) FROM remote_wal.commands('$start')),
			(SELECT sidecar_tuples FROM remote_wal.relation_overhead('$start') WHERE relation = 't'::regclass),
			(SELECT sum(inserted) FROM remote_wal.changes('$start') WHERE relation = 't'::regclass),
			(SELECT max(records) - min(records) FROM remote_wal.overhead('$start'))"),
	'7|7|7|14',
	'... to the other readers too');

requests();
is(rows($switch), 4, "a range that ends before a switch is read from the later timeline's file");
is((requests())[-1], $files[3], '... which is asked for first');
rename "$archive/$files[3].gz", "$aside/switch" or die "could not move: $!";
is(rows($switch), 4, '... or else from the partial file');
like(rows(), qr/restore WAL file "$files[3]"/, '... which does not serve a range that goes on');
system_or_bail('mv', "$archive/$branch[0].partial.gz", "$archive/$branch[0].gz");
is(rows($switch), 4, "... or from the old timeline's file");
rename "$aside/switch", "$archive/$files[3].gz" or die "could not move: $!";

my $folder = PostgreSQL::Test::Utils::tempdir();
system_or_bail('sh', '-c', "gzip -dc $archive/$files[0].gz >$folder/$files[0]");
system_or_bail('cp', "$archive/$files[1].gz", $folder);
requests();
is( answer(
		$node, "SET remote_wal.archive_directory = '$folder';
		SELECT count(*) FROM remote_wal.sidecars('$start', '$switch')"),
	4,
	'a compressed file in archive_directory is left to the command');
is_deeply([ requests() ], [ @files[ 1 .. 3 ] ], '... which is not asked for what the folder has');
sql($node, 'SELECT count(*) FROM remote_wal.sidecars()');
is(scalar requests(), 0, '... nor for what pg_wal has');

set_config($node, 'remote_wal.restore_command',
	"printf '%%s\\n' \"\$PWD\" %f %p 'it'\\''s 100%%' >$folder/seen; exit 1");
rows();
my $data = $node->data_dir;
like(
	slurp_file("$folder/seen"),
	qr{\A\Q$data\E\n$files[0]\nbase/pgsql_tmp/pgsql_tmp[\w.]+/$files[0]\nit's 100%\n\z},
	'the command runs in the data directory, with its placeholders and quotes');

# Commands that go wrong for the second segment, or for the fifth

set_config($node, 'remote_wal.restore_command', "f=%f p=%p; . $folder/script");
my $stranger = new_primary('stranger', init => [ extra => ['--wal-segsize=1'] ]);
my ($foreign) = glob $stranger->data_dir . '/pg_wal/0*';
my $gunzip = "gzip -dc $archive/\$f.gz";
my $delivered = qr/.*as delivered by "remote_wal.restore_command"/s;

for my $case (
	[ 'status 1', 'exit 1', qr/could not find or restore WAL file "$files[1]"\n.*status 1\./ ],
	[ 'status 125', "$gunzip >\$p; exit 125", qr/restore WAL file "$files[1]"\n.*status 125/ ],
	[ 'status 126', 'exit 126', qr/failed for WAL file "$files[1]": command not executable/ ],
	[ 'no such program', "$folder/none", qr/failed for WAL file "$files[1]": command not found/ ],
	[ 'a signal', 'kill -KILL $$', qr/failed for WAL file "$files[1]": .*137/ ],
	[ 'no file', 'true', qr/restored WAL file "$files[1]": No such file.*reported success/s ],
	[ 'the file on standard output', $gunzip, qr/restored WAL file "$files[1]": No such file/ ],
	[ 'an empty file', ': >$p', qr/"$files[1]" is truncated$delivered/ ],
	[ 'a short file', "$gunzip | head -c 9000 >\$p", qr/"$files[1]" is truncated\n.*9000 of/ ],
	[ 'a compressed file', "cp $archive/\$f.gz \$p", qr/"$files[1]" is compressed$delivered/ ],
	[ "another cluster's file", "cp $foreign \$p", qr/"$files[1]" is from another cluster/ ],
	[ 'another segment', "cp $folder/$files[0] \$p", qr/"$files[1]" holds another segment/ ],
	[
		'a damaged file',
		"$gunzip >\$p; dd if=/dev/zero of=\$p bs=8 seek=9 count=9 conv=notrunc",
		qr/could not read WAL at \S+ in file "$files[1]"/
	],
	[
		"another branch's file",
		"gzip -dc $aside/$branch[1].gz >\$p",
		qr/"$files[4]" is from another timeline/,
		$files[4]
	])
{
	my ($name, $fault, $error, $file) = @$case;

	$file //= $files[1];
	write_file("$folder/script", "if [ \$f = $file ]; then $fault; else $gunzip >\$p; fi");
	like(rows(), $error, "$name gives an error with the segment and the cause");
}
is(leftovers(), q{}, 'none of those leaves a file');

write_file("$folder/script",
	"$gunzip; echo said \$f >&2; cat; mkdir \$p.d; ln -s $folder \$p.d/link; $gunzip >\$p");
is(rows(), 7, 'a command may write much output, read its input and make other files');
like(slurp_file($node->logfile), qr/^said $files[0]$/m, "... its messages are in the server's log");
ok(leftovers() eq q{} && -e "$folder/script", '... and its files go, but not what they link to');

# Disk space.  A fetched file has no name, so only the backend's open files show it.

SKIP:
{
	skip 'there is no /proc', 7 if !-d "/proc/$$/fd";

	my $reader = session($node);
	my $held = sub {
		return
		  scalar grep { (readlink($_) // q{}) =~ /pgsql_tmp/ } glob "/proc/${\ $reader->pid}/fd/*";
	};
	my $declare = "DECLARE c CURSOR FOR SELECT remote_wal.sidecars('$start')";

	$reader->run("BEGIN; $declare; SAVEPOINT s; FETCH 2 FROM c; ROLLBACK TO s; FETCH 3 FROM c");
	is($held->(), 2, 'a cursor that has read five segments keeps two, across a savepoint');
	is(leftovers(), q{}, '... under no name, so that they cannot outlast the backend');
	$reader->run('CLOSE c');
	is($held->(), 0, 'closing it frees them');
	$reader->run("$declare; FETCH 3 FROM c; COMMIT");
	is($held->(), 0, 'so does abandoning it');
	$reader->attempt("BEGIN; $declare; FETCH 3 FROM c; SELECT 1 / 0; ROLLBACK");
	is($held->(), 0, 'so does an error');
	$reader->run(
		"SELECT remote_wal.sidecars('$start') LIMIT 3; SELECT remote_wal.overhead('$start')");
	is($held->(), 0, 'so does the end of a query');
	write_file("$folder/script", ': >$p');
	$reader->attempt("SELECT remote_wal.overhead('$start')");
	is($held->(), 0, 'a file that is refused is not kept');
	$reader->quit;
}

SKIP:
{
	skip 'there is no pgbackrest', 3 if !can_run('pgbackrest');

	write_file("$folder/pgbackrest.conf", <<"EOF");
[global]
repo1-path=$folder/repo
lock-path=$folder/lock
log-level-file=off
[main]
pg1-path=$data
pg1-socket-path=${\ $node->host}
pg1-port=${\ $node->port}
EOF
	my $pgbackrest = "pgbackrest --config=$folder/pgbackrest.conf --stanza=main";

	system_or_bail('sh', '-c', "$pgbackrest stanza-create");
	set_config($node, 'archive_command', "$pgbackrest archive-push %p");
	set_config($node, 'remote_wal.restore_command',
		"$pgbackrest --no-archive-async archive-get %f \"%p\"");
	$node->restart;
	like(rows(), qr/restore WAL file "$files[0]"\n.*status 1\./, 'pgBackRest says what it lacks');

	$start = insert_lsn($node);
	fill($node, 2);
	my ($time, $lsn) = split /\|/, sql($node, 'SELECT now(), remote_wal.lsn_at(now())');
	fill($node, 1);
	evict($node);
	is(rows() . leftovers(), 3, '... and supplies what it has');
	is(answer($node, "SELECT remote_wal.lsn_at('$time')"), $lsn, '... to lsn_at() too');
}

done_testing();
