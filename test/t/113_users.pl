# With remote_wal.log_users, a change stream says who made each change, and under which statement
# of the client's.

use strict;
use warnings FATAL => 'all';

use JSON::PP;
use RemoteWal qw(new_primary session sql set_config);
use RemoteWal::Stream qw(decoded attributed users_of);
use Test::More;

my $node = new_primary('primary', conf => <<'EOF');
wal_level = logical
max_prepared_transactions = 1
compute_query_id = on
remote_wal.log_commands = on
remote_wal.log_users = on
EOF

sql($node, q{
	CREATE ROLE admin SUPERUSER LOGIN;
	CREATE ROLE clerk;
	CREATE ROLE alice LOGIN IN ROLE clerk;
	CREATE ROLE keeper;
	GRANT CREATE ON SCHEMA public TO keeper;
	SET ROLE keeper;
	CREATE TABLE t (id int);
	CREATE TABLE parent (id int PRIMARY KEY);
	CREATE TABLE child (id int REFERENCES parent ON DELETE CASCADE);
	GRANT ALL ON t, parent TO PUBLIC;
	INSERT INTO parent VALUES (1);
	INSERT INTO child VALUES (1);
	CREATE FUNCTION as_keeper() RETURNS void SECURITY DEFINER LANGUAGE sql AS 'INSERT INTO t VALUES (0)';
	CREATE FUNCTION in_context() RETURNS void SET remote_wal.context = 'inner' LANGUAGE sql AS 'INSERT INTO t VALUES (0)';
	CREATE PROCEDURE purge() LANGUAGE plpgsql AS 'BEGIN INSERT INTO t VALUES (7); DELETE FROM t WHERE id = 7; END';
	CREATE PROCEDURE retry() LANGUAGE plpgsql AS 'BEGIN
		BEGIN INSERT INTO t VALUES (1); RAISE division_by_zero; EXCEPTION WHEN division_by_zero THEN END;
		INSERT INTO t VALUES (2);
	END';
	CREATE PROCEDURE in_steps() LANGUAGE plpgsql AS 'BEGIN INSERT INTO t VALUES (1); COMMIT; INSERT INTO t VALUES (2); END';
	RESET ROLE});
sql($node, q{SELECT pg_create_logical_replication_slot('s', 'test_decoding')});

my $row = 'INSERT INTO t VALUES (0);';

# What the slot has after a user has run some SQL
sub stream
{
	my ($login, $work) = @_;

	$node->safe_psql('postgres', $work, extra_params => [ '-U', $login ]);
	return decoded($node, 's');
}

# One field of the user of each change
sub field
{
	my ($name, @lines) = @_;
	return join q{ }, map { $_->{$name} // 'none' } users_of(@lines);
}

# A letter for each user message, command message and change
sub shape
{
	my @lines = @_;
	return join q{},
	  map { /prefix: remote_wal\.user,/ ? 'u' : /prefix: remote_wal,/ ? 'm' : /^table/ ? 'c' : q{} }
	  @lines;
}

# When a user record is written

my @lines = stream(
	alice => "SET ROLE clerk; SET application_name = web; SET remote_wal.context = 'req 7'; $row");
is( $lines[1] =~ s/sz: \d+ //r,
	'message: transactional: 1 prefix: remote_wal.user, content:'
	  . '{"login":"alice","role":"clerk","application":"web","context":"req 7"}',
	'the first message of a transaction names its user');
is( shape(stream(alice => "BEGIN; $row $row SAVEPOINT s; $row RELEASE s; $row COMMIT; $row")),
	'umcmcmcmc' . 'umc',
	'each transaction has one');
is(shape(stream(alice => "BEGIN; SAVEPOINT s; $row RELEASE s; $row COMMIT")),
	'umcmc', 'that of a released savepoint holds on');
is( shape(
		stream(
			alice =>
			  "BEGIN; $row SET ROLE clerk; RESET ROLE; SET remote_wal.context = ''; $row COMMIT")),
	'umcmc',
	'it is not repeated for a setting that ends as it was');
is(shape(stream(alice => 'SELECT FROM t FOR UPDATE')), q{}, 'a row lock has none');
is( field(
		login =>
		  stream(alice => "BEGIN; $row PREPARE TRANSACTION 'p'; \\c - admin\nCOMMIT PREPARED 'p'")),
	'alice',
	'a prepared transaction is that of who wrote it');
is(shape(stream(alice => 'TRUNCATE t')), 'umc', 'a TRUNCATE has its user');

for my $case (
	[ role => 'SET ROLE clerk', 'RESET ROLE', 'alice clerk alice' ],
	[ application => 'SET application_name = b', 'SET application_name = a', 'a b a' ],
	[ context => 'SET remote_wal.context = b', 'SET remote_wal.context = a', 'a b a' ])
{
	my ($name, $change, $undo, $expected) = @$case;
	my ($before, $after) = split / /, $expected;
	my $begin = "$undo; BEGIN;";

	is(field($name, stream(alice => "$begin $row $change; $row $undo; $row COMMIT")),
		$expected, "$name: it is logged again when it differs");
	is( field(
			$name,
			stream(alice => "$begin $row SAVEPOINT s; $change; $row ROLLBACK TO s; $row COMMIT")),
		"$before $before",
		'... and when a rollback has undone the setting');
	is( field(
			$name,
			stream(alice => "$begin $row $change; SAVEPOINT s; $row ROLLBACK TO s; $row COMMIT")),
		"$before $after",
		'... and when a rollback has taken the record away');
}
is( field(
		login => stream(
			alice => "BEGIN; SAVEPOINT a; SAVEPOINT b; $row RELEASE b; ROLLBACK TO a; $row COMMIT")
	),
	'alice',
	'so it is after the rollback of a savepoint around that of the record');

# Who the user is

@lines = stream(admin => "SET SESSION AUTHORIZATION alice; $row SET ROLE clerk; $row");
is(field(login => @lines), 'admin admin', 'SET SESSION AUTHORIZATION does not hide the login');
is(field(role => @lines), 'alice clerk', 'it shows in the role');
is(field(role => stream(alice => 'SELECT as_keeper()')),
	'alice', 'a SECURITY DEFINER function does not blame its owner');
is(field(role => stream(alice => 'DELETE FROM parent')), 'alice alice', 'nor does a cascade');

my $session = session($node);
sql($node, 'CREATE ROLE maiden');
$session->run("SET ROLE maiden; BEGIN; $row");
sql($node, 'ALTER ROLE maiden RENAME TO married');
$session->run("COMMIT; $row");
my $oid = sql($node, q{SELECT 'married'::regrole::oid; DROP ROLE married});
$session->run($row);
$session->quit;
is( field(role => decoded($node, 's')),
	"maiden married $oid",
	'a role has its present name, and its OID once it is dropped');

# The context

is( field(
		context => stream(
			alice =>
			  "SET remote_wal.context = a; BEGIN; SET LOCAL remote_wal.context = b; $row COMMIT; $row"
		)),
	'b a',
	'SET LOCAL ends with its transaction');
is( field(
		context =>
		  stream(alice => "SET remote_wal.context = a; BEGIN; SELECT in_context(); $row COMMIT")),
	'inner a',
	"a function's setting ends with the function");
is( field(
		context => stream(
			alice =>
			  q{INSERT INTO t SELECT length(set_config('remote_wal.context', n::text, true)) FROM generate_series(1, 3) n}
		)),
	'1 2 3',
	'a context can change between the rows of one command');

# The client's statement

# The statement and the depth of each command message
sub depths
{
	my @stream = @_;
	return join q{ }, map { /"statement":(\d+),"depth":(\d+)/ ? "$1.$2" : () } @stream;
}

sql($node, 'CREATE EXTENSION pg_stat_statements');
$node->append_conf('postgresql.conf',
	q{shared_preload_libraries = 'remote_wal, pg_stat_statements'});
$node->restart;
decoded($node, 's');

@lines = stream(alice => 'CALL purge()');
is(depths(@lines), '1.0 1.1 1.1', "the client's statement goes ahead of its nested changes, once");
my ($query_id) = $lines[2] =~ /"query_id":"(-?\d+)"/;
is(sql($node, "SELECT query FROM pg_stat_statements WHERE queryid = ${\ ($query_id // 0)}"),
	'CALL purge()', 'it has its own query id');
is(join(q{ }, map { $_->{depth} } attributed(@lines)), '1 1',
	'the changes keep their own commands');
is( depths(stream(alice => 'BEGIN; CALL purge(); SELECT as_keeper(); COMMIT')),
	'1.0 1.1 1.1 2.0 2.1',
	'each statement of a transaction is announced');
is(depths(stream(alice => 'CALL retry()')), '1.0 1.1', '... again if its record was rolled back');
is(depths(stream(alice => 'CALL in_steps()')), '1.0 1.1 1.0 1.1', '... and again after a COMMIT');
is( depths(
		stream(
			admin =>
			  'INSERT INTO parent VALUES (1); INSERT INTO child VALUES (1); DELETE FROM parent')),
	'1.0 1.0 1.0 1.1',
	'one that has made a change itself needs no other record');
is(depths(stream(admin => 'SET compute_query_id = off; CALL purge()')),
	'1.1 1.1', 'nor does one without a query id');

# A consumer of 0.2.0 knows one prefix, and needs every field of its messages.

sub old_consumer
{
	my @stream = @_;
	my @messages =
	  map { /prefix: remote_wal, sz: \d+ content:(.*)/ ? decode_json($1) : () } @stream;

	return 'fails'
	  if grep { join(q{ }, sort keys %$_) ne 'command_id depth query_id statement' } @messages;
	return join q{,},
	  map { "@$_{qw(table command_id statement depth query_id)}" } attributed(@stream);
}

my $work = "BEGIN; CALL purge(); SET ROLE clerk; $row TRUNCATE t; CALL retry(); COMMIT";
my $ddl = 'CREATE TABLE gone (id int); VACUUM FULL gone; DROP TABLE gone';
my $with_users = old_consumer(stream(alice => $work));
is(shape(stream(admin => $ddl)), 'um', 'a DROP TABLE has a user and a command, and no change');

set_config($node, 'remote_wal.log_users', 'off');
@lines = stream(alice => $work);
is(shape(@lines), 'mc' x 5, 'without log_users each message is that of a change');
is(shape(stream(admin => $ddl)), q{}, '... and a DROP TABLE has none');
like(old_consumer(@lines), qr/\At 0 1 1 -?\d+,/, 'a consumer of 0.2.0 reads that stream');
is($with_users, old_consumer(@lines), 'it comes to the same result with log_users');

done_testing();
