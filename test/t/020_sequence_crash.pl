# The known ways in which a crash brings a sequence value back.

use strict;
use warnings FATAL => 'all';

use RemoteWal qw(new_primary session sql pause_wal_writer crash);
use RemoteWal::Sequences qw(unbacked sql_in_mode positions repeating repeating_after_crash);
use Test::More;

my $node = new_primary('primary', conf => 'wal_consistency_checking = sequence');

# The value's record is there, but nobody has flushed it.  Any flush would hide
# that, so each of these has its own crash.
my $rolled_back = q{BEGIN; SELECT nextval('s'); ROLLBACK;};
my @unflushed = (
	[ 'off', 1, 'a value that a rolled-back transaction logged', $rolled_back ],
	[ 'on', 0, 'a value that a rolled-back transaction logged', $rolled_back ],
	[ 'off', 1, 'an asynchronous commit', 'SET synchronous_commit = off;' ],
	[ 'on', 0, 'an asynchronous commit', 'SET synchronous_commit = off;' ],
	[ 'on', 1, 'a value of an open transaction', 'BEGIN;' ],
	[ 'immediate', 0, 'a value of an open transaction', 'BEGIN;' ]);

for my $case (@unflushed)
{
	my ($mode, $repeats, $name, $before) = @$case;

	sql($node, 'DROP SEQUENCE IF EXISTS s; CREATE SEQUENCE s');
	pause_wal_writer($node);
	my $session = session($node);
	$session->run("$before SET remote_wal.sequence_sync = $mode; SELECT nextval('s');");
	is(repeating_after_crash($node)->{s},
		$repeats, "$mode: $name " . ($repeats ? 'repeats' : 'does not repeat'));
	$session->quit;
}

for my $mode (qw(off on))
{
	pause_wal_writer($node);
	sql_in_mode($node, $mode,
		"SET synchronous_commit = off; BEGIN; CREATE SEQUENCE made_$mode; SELECT nextval('made_$mode'); COMMIT"
	);
	crash($node);
	$node->start;
	is( sql($node, "CREATE SEQUENCE IF NOT EXISTS made_$mode; SELECT nextval('made_$mode') > 1"),
		$mode eq 'on' ? 't' : 'f',
		"$mode: a sequence that is made and drawn from in an asynchronous commit");
}

# The page promises values that no record backs.  S is the case's own sequence.
my $inserts = q{INSERT INTO t VALUES (nextval('S'));} x 3;
my %unbacked = (
	altered => [ 'CREATE SEQUENCE S;' . unbacked('S'), $inserts ],
	set_logged =>
	  [ q{CREATE UNLOGGED SEQUENCE S; SELECT nextval('S'); ALTER SEQUENCE S SET LOGGED}, $inserts ],
	temporary_table =>
	  [ 'CREATE SEQUENCE S;' . unbacked('S'), "CREATE TEMP TABLE t (v int); $inserts" ],
	altered_by_the_drawer => [
		q{CREATE SEQUENCE S; SELECT nextval('S')},
		"BEGIN; ALTER SEQUENCE S START WITH 1; $inserts COMMIT"
	],
	alter_rolled_back => [
		'CREATE SEQUENCE S;' . unbacked('S'),
		"BEGIN; $inserts SAVEPOINT a; ALTER SEQUENCE S RESTART; ROLLBACK TO a; COMMIT"
	]);

sql($node, 'CREATE TABLE t (v int); CREATE DATABASE template');
sql($node, 'CREATE TABLE t (id serial); INSERT INTO t SELECT FROM generate_series(1, 5)',
	'template');

my %clone_position;
for my $mode (qw(off on))
{
	for my $name (sort keys %unbacked)
	{
		my ($setup, $draws) = map { s/\bS\b/${name}_$mode/gr } @{ $unbacked{$name} };
		sql($node, $setup);
		sql_in_mode($node, $mode, $draws);
	}

	sql($node, "CREATE DATABASE clone_$mode TEMPLATE template STRATEGY wal_log");
	sql_in_mode($node, $mode, 'INSERT INTO t SELECT FROM generate_series(6, 10)', "clone_$mode");
	$clone_position{$mode} = positions($node, "clone_$mode");
}

sql_in_mode(
	$node, 'on', q{
	CREATE TABLE fresh (id serial);
	INSERT INTO fresh DEFAULT VALUES;
	CREATE TABLE restarted (id serial);
	INSERT INTO restarted DEFAULT VALUES;
	ALTER SEQUENCE restarted_id_seq RESTART 1000;
	INSERT INTO restarted DEFAULT VALUES;
	CREATE UNLOGGED SEQUENCE unlogged;
	SELECT nextval('unlogged')});

# This database has no extension.  Each case is how it draws, and whether on and immediate repeat.
my $identity = 'CREATE TABLE S_t (id int GENERATED ALWAYS AS IDENTITY (SEQUENCE NAME S));';
my $send_and_fail = q{DO $$DECLARE v int; BEGIN %s INTO v; RAISE 'sent %%', v; END$$};
my %bare = (
	committed => [ 'CREATE SEQUENCE S;', q{SELECT nextval('S')}, '0 0' ],
	failed => [ 'CREATE SEQUENCE S;', sprintf($send_and_fail, q{SELECT nextval('S')}), '1 0' ],
	identity =>
	  [ $identity, sprintf($send_and_fail, 'INSERT INTO S_t DEFAULT VALUES RETURNING id'), '1 0' ],
	identity_in_cte =>
	  [ $identity, 'BEGIN; WITH c AS (INSERT INTO S_t DEFAULT VALUES) SELECT', '1 0' ]);
for my $name (sort keys %bare)
{
	for my $mode (qw(off on immediate))
	{
		my ($setup, $draws) = map { s/\bS(?=\b|_)/${name}_$mode/gr } @{ $bare{$name} };

		sql($node, $setup . unbacked("${name}_$mode"), 'template');
		$node->psql('template', "SET remote_wal.sequence_sync = $mode; $draws");
	}
}
my $bare_position = positions($node, 'template');

my $repeats = repeating_after_crash($node);
my $bare_repeats = repeating($node, $bare_position, 'template');
for my $name (sort keys %bare)
{
	is( join(q{ }, map { $bare_repeats->{"${name}_$_"} } qw(off on immediate)),
		"1 $bare{$name}[2]",
		"preloading is enough: $name");
}
for my $name (sort keys %unbacked)
{
	is($repeats->{"${name}_off"}, 1, "off: $name repeats");
	is($repeats->{"${name}_on"}, 0, "on: $name does not repeat");
}
is(repeating($node, $clone_position{off}, 'clone_off')->{t_id_seq}, 1, 'off: a clone repeats');
is(repeating($node, $clone_position{on}, 'clone_on')->{t_id_seq}, 0, 'on: a clone does not repeat');
is($repeats->{fresh_id_seq}, 0, 'a new serial column stays safe');
is($repeats->{restarted_id_seq}, 0, 'a restarted sequence stays safe');
is($repeats->{unlogged}, 1, 'an unlogged sequence starts again, as on stock');

# How far a crash skips: what ran, and the next value.
my $draw = q{SELECT nextval('S');};
my %gaps = (
	stock => [ "CREATE SEQUENCE S; SET remote_wal.sequence_sync = off; $draw", 34 ],
	quiet => [ "CREATE SEQUENCE S; $draw", 34 ],
	gapless => [ "CREATE SEQUENCE S; SET remote_wal.sequence_log_ahead = 0; $draw", 2 ],
	gapless_function => [
		"CREATE SEQUENCE S; CREATE FUNCTION S() RETURNS bigint SET remote_wal.sequence_log_ahead = 0 RETURN nextval('S');"
		  . 'SELECT S();' x 600,
		601
	],
	gapless_identity => [
		"CREATE TABLE S_t (id int GENERATED ALWAYS AS IDENTITY (SEQUENCE NAME S));
		CREATE FUNCTION S() RETURNS void LANGUAGE sql SET remote_wal.sequence_log_ahead = 0
		AS 'INSERT INTO S_t DEFAULT VALUES'; SELECT S(); SELECT S()", 3
	],
	beside_gapless => [
		"CREATE SEQUENCE S; CREATE SEQUENCE S_other;
		CREATE FUNCTION S() RETURNS bigint SET remote_wal.sequence_log_ahead = 0 RETURN nextval('S_other');
		SELECT S(), nextval('S')", 34
	],
	short => [ "CREATE SEQUENCE S AS smallint; $draw $draw $draw", 34 ],
	descending => [ "CREATE SEQUENCE S INCREMENT -10; $draw", -331 ],
	cycling => [ "CREATE SEQUENCE S MAXVALUE 5 CYCLE; $draw", 1 ],
	set => [ "CREATE SEQUENCE S; $draw SELECT setval('S', 100)", 101 ],
	set_uncalled => [ "CREATE SEQUENCE S; $draw SELECT setval('S', 100, false)", 100 ],
	restarted_unused => [ "CREATE SEQUENCE S; $draw ALTER SEQUENCE S RESTART 7", 7 ]);

sql_in_mode($node, 'on', $gaps{$_}[0] =~ s/\bS(?=\b|_)/gap_$_/gr) for sort keys %gaps;
crash($node);
$node->start;
is(sql($node, "SELECT nextval('gap_$_')"), $gaps{$_}[1], "$_: a crash goes on at $gaps{$_}[1]")
  for sort keys %gaps;

# What is no draw leaves a sequence without gaps as it is.
sql($node, 'CREATE ROLE stranger');
for my $no_draw (
	q{SET ROLE stranger; DO $$BEGIN PERFORM nextval('exact'); EXCEPTION WHEN insufficient_privilege THEN END$$},
	'INSERT INTO t SELECT last_value FROM pg_sequences')
{
	sql_in_mode(
		$node, 'on', "DROP TABLE IF EXISTS invoices;
		CREATE TABLE invoices (id int GENERATED ALWAYS AS IDENTITY (SEQUENCE NAME exact));
		SET remote_wal.sequence_log_ahead = 0; SELECT nextval('exact'); CHECKPOINT");
	sql_in_mode($node, 'on', "$no_draw; $no_draw");
	crash($node);
	$node->start;
	is(sql($node, q{SELECT nextval('exact')}), 2, "no gap after $no_draw");
}

# Here a transaction logs nothing for a file that it has made itself.
$node->append_conf('postgresql.conf', "wal_level = minimal\nmax_wal_senders = 0");
$node->restart;
for my $mode (qw(off on immediate))
{
	sql($node, "CREATE SEQUENCE minimal_$mode;" . unbacked("minimal_$mode"));
	sql_in_mode(
		$node, $mode, "
		SELECT nextval('minimal_$mode');
		BEGIN; CREATE SEQUENCE new_$mode; SELECT nextval('new_$mode'); COMMIT;
		SELECT nextval('new_$mode')");
}
$repeats = repeating_after_crash($node);
is( "@$repeats{qw(minimal_off minimal_on minimal_immediate)}",
	'1 0 0',
	'at wal_level minimal, an altered sequence repeats only with off');
is( "@$repeats{qw(new_off new_on new_immediate)}",
	'1 0 0',
	'at wal_level minimal, a new sequence repeats only with off');

done_testing();
