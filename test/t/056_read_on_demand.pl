# In a select list, the readers give rows as they are asked for, and hold no file in between.

use strict;
use warnings FATAL => 'all';

use RemoteWal qw(new_primary session sql insert_lsn);
use Test::More;

my $node = new_primary(
	'primary',
	init => [ extra => ['--wal-segsize=1'] ],
	conf => "remote_wal.log_commands = on\nwal_keep_size = 0");
sql($node, q{
	CREATE EXTENSION remote_wal_test;
	SELECT pg_create_physical_replication_slot('held', true);
	CREATE TABLE t (id int) PARTITION BY RANGE (id);
	CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (100);
	CREATE TABLE rest PARTITION OF t DEFAULT PARTITION BY HASH (id);
	CREATE TABLE high PARTITION OF rest FOR VALUES WITH (MODULUS 1, REMAINDER 0);
	CREATE TABLE other (id int)});

my $start = insert_lsn($node);
sql($node, q{
	DO 'BEGIN FOR i IN 1..3000 LOOP INSERT INTO other VALUES (i); END LOOP; END';
	INSERT INTO t SELECT generate_series(1, 30000);
	UPDATE t SET id = id WHERE id % 500 = 0});
my $range = "'$start', '" . insert_lsn($node) . q{'};
my $reader = session($node);

for my $function (qw(sidecars commands))
{
	my $call = "remote_wal.$function($range)";
	my @rows = split /\n/, $reader->run("SELECT r FROM $call r");

	ok( $reader->run("SELECT $call") eq join("\n", @rows),
		"$function gives the same rows in a select list as in FROM");

	$reader->run(q{SET work_mem = '64kB'; SET temp_file_limit = 0});
	like(join(q{}, $reader->attempt("SELECT * FROM $call LIMIT 1")),
		qr/temp_file_limit/, '... control: in FROM, all rows are stored');
	is(join(q{}, $reader->attempt("SELECT $call LIMIT 1")), $rows[0], '... in a select list, none');
	$reader->run('RESET ALL');

	# More than a backend may have files open
	is( $reader->run(
			"SELECT count(*) FROM generate_series(1, 1200) i, LATERAL (SELECT $call, i LIMIT 1) s"),
		1200,
		'... a call can be cut short and begun again');

	# run() fails on a warning about a leaked file.
	is( $reader->run("
			BEGIN; DECLARE c CURSOR FOR SELECT $call;
			SAVEPOINT s; FETCH c; ROLLBACK TO s;
			MOVE 2000 c; RELEASE s; FETCH c; COMMIT"),
		"$rows[0]\n$rows[2001]",
		'... a cursor goes on across savepoints, and can be abandoned');
	is( $reader->run(
			"BEGIN; DECLARE c CURSOR WITH HOLD FOR SELECT $call; MOVE c; COMMIT; FETCH c; CLOSE c"),
		$rows[1],
		'... or held');
}

is( $reader->run("
		SELECT relation, count(*) FROM remote_wal.sidecars($range, 't') GROUP BY 1 ORDER BY 2"),
	"low|99\nhigh|30021",
	'rel finds partitions at every depth, and nothing else');
is( $reader->run("
		BEGIN; DECLARE c CURSOR FOR SELECT (remote_wal.sidecars($range, 'other')).relation;
		MOVE c; TRUNCATE other; MOVE 2998 c; FETCH ALL c; ROLLBACK"),
	'other',
	"a cursor's own transaction does not hide rows from it by replacing the file");

sql($node, q{SELECT forge_sidecar('other', 0, '{x}')});
like(
	join(q{}, $reader->attempt("SELECT count(*) FROM (SELECT remote_wal.sidecars('$start')) s")),
	qr/is malformed/,
	'an error after many rows is reported');
is(($reader->attempt("SELECT (remote_wal.sidecars('$start')).relation LIMIT 1"))[0],
	'other', '... and LIMIT stops the read before it');

$reader->run("BEGIN; DECLARE c CURSOR FOR SELECT remote_wal.sidecars($range); MOVE c");
sql($node, q{SELECT pg_drop_replication_slot('held'), pg_switch_wal(); CHECKPOINT});
like(
	join(q{}, $reader->attempt('MOVE ALL c')),
	qr/has already been removed/,
	'WAL that is removed under an open cursor is an error');

$reader->quit;
done_testing();
