# In a database that publishes positions, a committed row covers every value of a committed draw.

use strict;
use warnings FATAL => 'all';

use RemoteWal qw(session sql crash);
use RemoteWal::Positions qw($TABLE $OPT_IN $FIXED_WINDOW rows uncovered draws);
use RemoteWal::Subscriber qw(new_publisher);
use Test::More;

# The rows are written after the pre-commit work for sidecars and command records, so both are on.
my $node = new_publisher('publisher', conf => $FIXED_WINDOW . 'remote_wal.log_commands = on');
sql($node, $OPT_IN);
my ($one, $two) = (session($node), session($node));

# Kinds of sequence and of draw

for my $mode (qw(off on immediate))
{
	$one->run(
		"SET remote_wal.sequence_sync = $mode; CREATE SCHEMA \"$mode\"; SET search_path = \"$mode\";
		CREATE TABLE t (a serial, b int GENERATED ALWAYS AS IDENTITY, c int); CREATE SEQUENCE free;
		INSERT INTO t DEFAULT VALUES; SELECT nextval('free')");
	is(rows($node, "$mode.$_"), 33, "$mode: the first draw from $_ writes a row a window ahead")
	  for qw(t_a_seq t_b_seq free);
	$one->run("COPY t (c) FROM STDIN;\n" . "1\n" x 40 . '\\.');
	is(rows($node, "$mode.t_b_seq"), 73, "$mode: the draws of COPY replace the row");
}
$one->run('RESET ALL');

my ($min, $max) = qw(-9223372036854775808 9223372036854775807);
my @shapes = (
	[ down => 'INCREMENT -1', 1, -33 ],
	[ stepped => 'INCREMENT 10 START 5', 1, 325 ],
	[ cached => 'CACHE 100', 1, 132 ],
	[ short => 'MAXVALUE 10', 1, 10 ],
	[ near_top => 'START 9223372036854775800', 1, $max ],
	[ at_top => "START $max", 1, $max ],
	[ near_bottom => 'INCREMENT -1 START -9223372036854775800', 1, $min ],
	[ from_bottom => "MINVALUE $min", 1, '-9223372036854775776' ],
	[ huge_step => "INCREMENT $max MINVALUE $min", 1, '9223372036854775806' ],
	[ huge_step_down => "INCREMENT $min MAXVALUE $max", 2, -1 ],
	[ cycling => 'MAXVALUE 10 CYCLE', 1, q{} ]);
for (@shapes)
{
	my ($name, $options, $count, $row) = @$_;

	$one->run("CREATE SEQUENCE $name $options;" . draws($name, $count));
	is(rows($node, $name), $row, "$options: the row is at '$row'");
}
$one->run(draws($_) x 7) for qw(near_top near_bottom);
is(rows($node, 'near_top') . rows($node, 'near_bottom'), "$max$min", 'a row at the end stays');
$one->run(draws('down', 17));
is(rows($node, 'down'), -50, 'a descending sequence is renewed downwards');
$two->run(draws('cached'));
is(rows($node, 'cached'), 232, "a second session's cache is covered too");

$one->run("CREATE $_ SEQUENCE ${_}_s;" . draws("${_}_s")) for qw(temp unlogged);
is(sql($node, "SELECT count(*) FROM $TABLE WHERE sequence_name IN ('temp_s', 'unlogged_s')"),
	0, 'temporary and unlogged sequences get no row');
$one->run('ALTER SEQUENCE unlogged_s SET LOGGED; ALTER SEQUENCE cycling NO CYCLE');
is(uncovered($node), q{}, 'a sequence gets its row when it becomes logged or stops cycling');

sql($node, q{CREATE DATABASE utf8 ENCODING 'UTF8' LOCALE 'C' TEMPLATE template0});
sql($node, "CREATE EXTENSION remote_wal; $OPT_IN", 'utf8');
for my $name (q{it's "so"; --}, 'a.b', 'x' x 63, "z\xc3\xa4hler \xe9\x80\xa3", '%s\\')
{
	my $quoted = q{"} . ($name =~ s/"/""/gr) . q{"};

	is( sql($node,
			"SET client_encoding = utf8; CREATE SCHEMA $quoted; CREATE SEQUENCE $quoted.$quoted;
			SELECT nextval(\$\$$quoted.$quoted\$\$); SELECT last_value FROM $TABLE
			WHERE schema_name = \$\$$name\$\$ AND sequence_name = schema_name", 'utf8'),
		"1\n33",
		"the name $name is stored as it is");
}

# How far ahead a row is

$one->run('CREATE SEQUENCE renewed;' . draws('renewed') x 17);
is(rows($node, 'renewed'), 33, 'a row stays while half of its window is left');
$one->run(draws('renewed'));
is(rows($node, 'renewed'), 50, 'then it is replaced, before any draw is uncovered');

$one->run('BEGIN;' . draws('renewed', 17) . q{PREPARE TRANSACTION 'renewing'});
$two->run(draws('renewed') x 10);
is(rows($node, 'renewed'), 50, 'nobody renews a row while another transaction does');
$one->run(q{COMMIT PREPARED 'renewing'});
is(rows($node, 'renewed'), 67, 'and that leaves one row');

$one->run(
	q{CREATE SEQUENCE busy; SET remote_wal.sequence_log_ahead = 1000;
	DO $$ BEGIN FOR i IN 1..20000 LOOP
		PERFORM nextval('busy'); COMMIT;
		EXIT WHEN (SELECT last_value - i FROM remote_wal.sequence_positions
			WHERE sequence_name = 'busy') >= 1000;
	END LOOP; END $$; RESET ALL});
is(rows($node, 'busy') - sql($node, 'SELECT last_value FROM busy'),
	1000, "a busy sequence's window grows to sequence_log_ahead");

$one->run(
	q{CREATE SEQUENCE gapless; CREATE SEQUENCE labelled;
	SECURITY LABEL FOR remote_wal ON SEQUENCE labelled IS 'log_ahead=0';
	SET remote_wal.sequence_log_ahead = 0;}
	  . draws('gapless') x 3 . 'RESET ALL;' . draws('labelled') x 3);
is(rows($node, $_), 3, "with log_ahead at 0, the row of $_ is exact") for qw(gapless labelled);

# Which rows count

$one->run('CREATE SEQUENCE undone; BEGIN;' . draws('undone') . q{PREPARE TRANSACTION 'undone'});
$two->run(draws('undone'));
$one->run(q{ROLLBACK PREPARED 'undone'});
is(rows($node, 'undone'), 34, "a prepared transaction's row covers nobody else");

$one->run('CREATE SEQUENCE aborted; BEGIN;' . draws('aborted') . 'ROLLBACK');
is(rows($node, 'aborted'), q{}, 'a rollback writes no row');
$one->run('BEGIN; SAVEPOINT s;' . draws('aborted') . 'ROLLBACK TO s; COMMIT');
is(rows($node, 'aborted'), 34, 'a draw that is rolled back to a savepoint is covered');

$one->run('CREATE SEQUENCE two_phase');
my %seen = map {
	$one->run(
			'BEGIN;'
		  . draws('two_phase')
		  . "PREPARE TRANSACTION 'p'; COMMIT PREPARED 'p';
		SELECT last_value FROM $TABLE WHERE sequence_name = 'two_phase'") => 1
} 1 .. 40;
is(join(q{,}, sort keys %seen), '33,50,67', 'two-phase commits write no more rows than others');

# Reads and setval()

$one->run('CREATE SEQUENCE jumped;' . draws('jumped'));
$one->run(q{SELECT setval('jumped', currval('jumped') + 1000)});
is(uncovered($node), q{}, 'setval() is covered if currval() took the lock');
$one->run(q{SELECT setval('jumped', 5000, false)});
is(rows($node, 'jumped'), 4999, 'a value that is yet to be handed out is not skipped');
$one->run(q{SELECT setval('jumped', 10)});
is(rows($node, 'jumped'), 4999, 'setval() takes no row back');

$one->run('CREATE SEQUENCE watched; BEGIN;' . draws('watched', 5) . 'ROLLBACK');
$two->run('SELECT * FROM pg_sequences');
is(rows($node, 'watched'), q{}, 'a transaction that only reads writes no row');
$two->run('SELECT pg_current_xact_id(), * FROM pg_sequences');
is(rows($node, 'watched'), 5, 'a reader that has an XID makes no gap');
$_->quit for $one, $two;

# The cache is lost, or does not apply.

sql($node, 'CREATE SEQUENCE lasting;' . draws('lasting') x 2);
$node->restart;
sql($node, draws('lasting'));
is(rows($node, 'lasting'), 33, 'after a restart, the row in the table still covers');

sql($node, "TRUNCATE $TABLE;" . draws('lasting'));
is(rows($node, 'lasting'), 36, 'the cache does not outlive a TRUNCATE of the table');

sql($node, "$OPT_IN; BEGIN;" . draws('lasting', 100) . q{PREPARE TRANSACTION 'survivor'});
crash($node);
$node->start;
sql($node, draws('lasting'));
cmp_ok(
	(split /,/, rows($node, 'lasting'))[-1],
	'>=',
	sql($node, 'SELECT last_value FROM lasting'),
	'after a crash, a draw does not rely on a prepared row');
sql($node, q{COMMIT PREPARED 'survivor'});

# A database that is made again under its OID has the files of the first.
sql($node, 'CREATE SEQUENCE cloned', 'utf8');
for my $turn (qw(first second))
{
	sql($node, 'CREATE DATABASE clone TEMPLATE utf8 OID 99999');
	sql($node, draws('cloned') x 2, 'clone');
	is(rows($node, 'cloned', 'clone'), 33, "the $turn database under one OID writes its own row");
	sql($node, 'DROP DATABASE clone');
}

sql($node, 'DROP EXTENSION remote_wal;' . draws('cloned'), 'utf8');
is(rows($node, 'cloned', 'utf8'), 33, 'the table works without the extension');

done_testing();
