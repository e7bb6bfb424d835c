# The rows of remote_wal.sequence_positions follow DDL on sequences, and a dump and restore.

use strict;
use warnings FATAL => 'all';

use RemoteWal qw(session sql);
use RemoteWal::Positions qw($TABLE $OPT_IN $FIXED_WINDOW rows uncovered draws);
use RemoteWal::Subscriber qw(new_publisher);
use Test::More;

my $node = new_publisher('publisher', conf => $FIXED_WINDOW);
sql($node, $OPT_IN);
my ($one, $two) = (session($node), session($node));

# Make the sequences s.a and s.b, whose rows are at 33 and 1033 and are in the cache.
sub reset_sequences
{
	$one->run(
		'DROP SCHEMA IF EXISTS s, moved CASCADE; CREATE SCHEMA s; SET search_path = s;
		CREATE TABLE t (id int); CREATE SEQUENCE a OWNED BY t.id; CREATE SEQUENCE b START 1001;'
		  . (draws('a') . draws('b')) x 2);
	return;
}

sub all_rows
{
	return sql(
		$node, "SELECT string_agg(format('%s.%s=%s', schema_name, sequence_name, last_value), ' '
		ORDER BY schema_name, sequence_name, last_value) FROM $TABLE");
}

# SQL for renames, each given as "old>new"
sub renames
{
	my (@pairs) = @_;
	return join q{}, map { s/(.*)>(.*)/ALTER SEQUENCE $1 RENAME TO $2;/r } @pairs;
}

my $unchanged = 's.a=33 s.b=1033';
my @changes = (
	[ 'a rename', renames('a>c'), 's.b=1033 s.c=33' ],
	[ 'ALTER TABLE of a sequence', 'ALTER TABLE a RENAME TO c', 's.b=1033 s.c=33' ],
	[ 'two renames', renames(qw(a>c c>d)), 's.b=1033 s.d=33' ],
	[ 'a rename and back', renames(qw(a>c c>a)), $unchanged ],
	[ 'draws and a rename', draws('a', 100) . renames('a>c'), 's.b=1033 s.c=102' ],
	[
		'SET SCHEMA',
		'CREATE SCHEMA moved; ALTER SEQUENCE b SET SCHEMA moved',
		'moved.b=1033 s.a=33'
	],
	[
		"SET SCHEMA of a sequence's table",
		'CREATE SCHEMA moved; ALTER TABLE t SET SCHEMA moved',
		'moved.a=33 s.b=1033'
	],
	[ "a schema's rename", 'ALTER SCHEMA s RENAME TO moved', 'moved.a=33 moved.b=1033' ],
	[ 'swapped names', renames(qw(a>c b>a c>b)), 's.a=1033 s.b=33' ],
	[ 'a name that is lent and returned', renames(qw(a>c b>a a>b c>a)), $unchanged ],
	[ 'a drop', 'DROP SEQUENCE a', 's.b=1033' ],
	[ "a drop of a sequence's table", 'DROP TABLE t', 's.b=1033' ],
	[ 'a drop of the schema', 'DROP SCHEMA s CASCADE', q{} ],
	[ 'draws and a drop', draws('a', 100) . 'DROP SEQUENCE a', 's.b=1033' ],
	[ 'a drop and a rename to that name', 'DROP SEQUENCE a;' . renames('b>a'), 's.a=1033' ],
	[
		'a drop and a new sequence of that name',
		'DROP SEQUENCE b; CREATE SEQUENCE b START 101;' . draws('b'),
		's.a=33 s.b=133'
	],
	[ 'a drop that is rolled back', 'SAVEPOINT p; DROP SEQUENCE a; ROLLBACK TO p', $unchanged ],
	[
		'renames that are rolled back',
		'SAVEPOINT p;' . renames(qw(a>c b>a a>d)) . 'ROLLBACK TO p', $unchanged
	],
	[
		'a namesake that is rolled back',
		'SAVEPOINT p; DROP SEQUENCE a; CREATE SEQUENCE a; DROP SEQUENCE a; ROLLBACK TO p',
		$unchanged
	],
	[ 'a change of owner', 'ALTER SEQUENCE b OWNER TO pg_monitor', $unchanged ],
	[ 'a new sequence that is not used', 'CREATE TABLE u (id serial)', $unchanged ],
	[ 'RESTART further on', 'ALTER SEQUENCE a RESTART 500', 's.a=499 s.b=1033' ],
	[ 'RESTART and a draw', 'ALTER SEQUENCE a RESTART 5;' . draws('a'), 's.a=37 s.b=1033' ],
	[ 'a change of direction', 'ALTER SEQUENCE b INCREMENT -1;' . draws('b'), 's.a=33 s.b=969' ]);

for (@changes)
{
	my ($what, $statements, $expected) = @$_;

	reset_sequences();
	$one->run("BEGIN; $statements; COMMIT");
	is(all_rows(), $expected, "the rows after $what");
}

reset_sequences();
$one->run('BEGIN;' . renames('a>c') . q{PREPARE TRANSACTION 'p'; ROLLBACK PREPARED 'p'});
is(all_rows(), $unchanged, 'ROLLBACK PREPARED undoes the rows of a rename');
$one->run('BEGIN;' . renames('a>d') . q{PREPARE TRANSACTION 'p'; COMMIT PREPARED 'p'});
is(all_rows(), 's.b=1033 s.d=33', 'COMMIT PREPARED keeps them');

# Before PostgreSQL 17, a lock that must not wait is refused while anybody is in the queue.
reset_sequences();
$one->run('BEGIN;' . renames('a>c'));
$two->start('DROP SEQUENCE IF EXISTS s.a');
$two->wait_until_blocked('Lock');
$one->run('COMMIT');
$two->finish;
is(all_rows(), 's.b=1033 s.c=33', 'a rename is published while another session waits for the lock');

reset_sequences();
$one->run("$OPT_IN; $OPT_IN");
is(all_rows(), $unchanged, 'publishing again neither moves a row back nor forward');
$_->quit for $one, $two;

# After a restart the cache knows the row, and not that it was ever written.
$node->restart;
sql($node, 'SET search_path = s;' . draws('a') . renames(qw(a>c c>a)) . draws('a') x 10);
is(uncovered($node), q{}, 'a name that comes back is covered as far as the cache remembers');

# A restore sets the sequences before it makes the table's index.
my $dump = $node->basedir . '/dump';
$node->command_ok([ 'pg_dump', '-Fc', '-f', $dump, 'postgres' ], 'the database is dumped');
for my $how (qw(--single-transaction --jobs=2))
{
	sql($node, 'CREATE DATABASE restored');
	$node->command_ok([ 'pg_restore', '--exit-on-error', $how, '-d', 'restored', $dump ],
		"pg_restore $how succeeds");

	# A parallel restore truncates the table, and may so leave only the dumped row.
	like(rows($node, 's.a', 'restored'),
		qr/^(?:33|45|33,45)$/, "$how: a row covers the restored sequence");
	sql($node, draws('s.a', 100), 'restored');
	is(rows($node, 's.a', 'restored'), 145, "$how: a draw replaces the restored row");
	sql($node, 'DROP DATABASE restored');
}

done_testing();
