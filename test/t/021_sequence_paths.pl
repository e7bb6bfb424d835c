# Every way of drawing a value, in every mode, across one crash.

use strict;
use warnings FATAL => 'all';

use RemoteWal qw(new_primary sql run_pgbench);
use RemoteWal::Protocol;
use RemoteWal::Sequences qw(unbacked repeating_after_crash);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = new_primary('primary', conf => "max_prepared_transactions = 5\ncheckpoint_timeout = 1h");

# Under "immediate", a value is safe when nextval() returns, or when the statement
# ends.  To tell them apart, fail() can fail the statement once it has drawn.
sql($node, q{
	CREATE EXTENSION remote_wal_test;
	CREATE FUNCTION fail(bigint) RETURNS bigint LANGUAGE plpgsql AS $$
	BEGIN
		IF current_setting('test.fail', true) = 'on' THEN RAISE 'failing as asked'; END IF;
		RETURN $1;
	END $$;
	CREATE PROCEDURE ignore(bigint) LANGUAGE sql AS 'SELECT fail($1)'});

my $check = 'CHECK (fail(id) > 0)';
my $with_default = "CREATE TABLE t (id bigint DEFAULT nextval('s') $check, v int UNIQUE);";
my $with_identity = "DROP SEQUENCE s;
	CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY (SEQUENCE NAME s) $check, v int);";
my $plain = 'CREATE TABLE t (v bigint);';
my $draw = q{fail(nextval('s'))};
my $call = 'SELECT fail(f())';
my $copy = q{COPY t (v) FROM PROGRAM 'echo 1'};

sub function
{
	my ($language, $body, @options) = @_;
	return "CREATE FUNCTION f() RETURNS bigint LANGUAGE $language @options AS \$\$$body\$\$;";
}

sub trigger
{
	my ($definition) = @_;
	return "$plain CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql
		AS \$\$BEGIN PERFORM $draw; RETURN NEW; END\$\$; CREATE $definition EXECUTE FUNCTION f();";
}

# Each path is its set-up and its statement.  These draws are seen as they happen.
my %seen = (
	select => [ q{}, "SELECT $draw" ],
	name_as_text => [ q{}, q{SELECT fail(nextval('s'::text))} ],
	name_in_column =>
	  [ q{CREATE TABLE t AS SELECT 's'::regclass AS r}, 'SELECT fail(nextval(r)) FROM t' ],
	subquery => [ q{}, "SELECT (SELECT $draw)" ],
	cte => [ q{}, "WITH c AS (SELECT $draw) TABLE c" ],
	from_clause => [ q{}, q{SELECT fail(v) FROM nextval('s') v} ],
	aggregate => [ q{}, "SELECT sum($draw) FROM generate_series(1, 3)" ],
	grouping => [ q{}, "SELECT $draw FROM generate_series(1, 3) GROUP BY 1" ],
	limit => [ q{}, "SELECT 1 LIMIT $draw" ],
	view => [ "CREATE VIEW w AS SELECT $draw", 'TABLE w' ],
	cursor => [ q{}, "DECLARE c CURSOR FOR SELECT $draw; FETCH c" ],
	explain_analyze => [ q{}, "EXPLAIN ANALYZE SELECT $draw" ],
	create_table_as => [ q{}, "CREATE TABLE t AS SELECT $draw" ],
	refresh =>
	  [ "CREATE MATERIALIZED VIEW m AS SELECT $draw WITH NO DATA", 'REFRESH MATERIALIZED VIEW m' ],
	copy_to => [ q{}, "COPY (SELECT $draw) TO STDOUT" ],
	prepared => [ q{}, "PREPARE p AS SELECT $draw; EXECUTE p" ],
	parameter => [ q{}, q{PREPARE p (regclass) AS SELECT fail(nextval($1)); EXECUTE p ('s')} ],
	default => [ $with_default, 'INSERT INTO t (v) VALUES (1)' ],
	default_rows => [ $with_default, 'INSERT INTO t VALUES (DEFAULT, 1), (DEFAULT, 2)' ],
	update_default => [ "$with_default INSERT INTO t VALUES (1)", 'UPDATE t SET id = DEFAULT' ],
	conflict => [
		"$with_default INSERT INTO t VALUES (1, 1)",
		'INSERT INTO t (v) VALUES (1) ON CONFLICT DO NOTHING'
	],
	merge => [
		$with_default,
		'MERGE INTO t USING (SELECT 1) u ON false WHEN NOT MATCHED THEN INSERT (v) VALUES (1)'
	],
	writing_cte => [ $with_default, 'WITH c AS (INSERT INTO t DEFAULT VALUES) SELECT 1' ],
	identity => [ $with_identity, 'INSERT INTO t (v) VALUES (1)' ],
	identity_rows => [ $with_identity, 'INSERT INTO t (v) VALUES (1), (2)' ],
	domain_default => [
		"CREATE DOMAIN d bigint DEFAULT $draw; CREATE TABLE t (id d)",
		'INSERT INTO t DEFAULT VALUES'
	],
	rule => [
		"$plain CREATE RULE r AS ON INSERT TO t DO INSTEAD SELECT $draw",
		'INSERT INTO t VALUES (1)'
	],
	trigger => [ trigger('TRIGGER g BEFORE INSERT ON t FOR EACH ROW'), 'INSERT INTO t VALUES (1)' ],
	inlined_sql => [ function('sql', q{SELECT nextval('s')}), $call ],
	sql_body => [ q{CREATE FUNCTION f() RETURNS bigint RETURN nextval('s')}, $call ],
	atomic_body =>
	  [ q{CREATE FUNCTION f() RETURNS bigint BEGIN ATOMIC SELECT nextval('s'); END}, $call ],
	upper_case => [ function('sql', q{SELECT NEXTVAL('s')}), $call ],
	escaped_name => [ function('sql', q{SELECT U&"\006Eextval"('s')}), $call ],
	nested_sql => [
		q{CREATE FUNCTION g() RETURNS bigint RETURN nextval('s');} . function('sql', 'SELECT g()'),
		$call
	],
	stable_sql_in_from => [
		q{CREATE FUNCTION f() RETURNS SETOF bigint STABLE RETURN nextval('s')},
		'SELECT fail(v) FROM f() v'
	],
	stable_sql => [ function('sql', q{SELECT nextval('s')}, 'STABLE'), $call ],
	folded_by_planner => [ function('sql', "SELECT $draw", 'IMMUTABLE'), 'EXPLAIN SELECT f()' ],
	plpgsql => [ function('plpgsql', q{BEGIN RETURN nextval('s'); END}), $call ],
	dynamic_sql => [ q{}, "DO \$\$BEGIN EXECUTE \$q\$SELECT $draw\$q\$; END\$\$" ],
	query_in_builtin => [ q{}, "SELECT ts_stat(\$\$SELECT ${draw}::text::tsvector\$\$)" ],
	copy_default => [ $with_default, $copy ],
	call_argument => [ q{}, q{CALL ignore(nextval('s'))} ],
	execute_argument => [ q{}, q{PREPARE p (bigint) AS SELECT fail($1); EXECUTE p (nextval('s'))} ],
	default_argument =>
	  [ q{CREATE FUNCTION f(bigint DEFAULT nextval('s')) RETURNS bigint RETURN $1}, $call ],
	view_in_inlined_sql => [
		"CREATE VIEW w AS SELECT nextval('s');
		CREATE FUNCTION f() RETURNS SETOF bigint STABLE LANGUAGE sql AS 'TABLE w'",
		'SELECT fail(v) FROM f() v'
	],
	operator => [
		'CREATE OPERATOR ### (FUNCTION = nextval, RIGHTARG = regclass)',
		q{SELECT fail(### 's'::regclass)}
	],
	add_column =>
	  [ "$plain INSERT INTO t VALUES (1)", "ALTER TABLE t ADD id bigint DEFAULT $draw" ],
	check_constraint => [ "CREATE TABLE t (v int CHECK ($draw > 0))", 'INSERT INTO t VALUES (1)' ],
	domain_check => [ "CREATE DOMAIN d int CHECK ($draw > 0)", 'SELECT 1::d' ],
	identity_in_rule => [
		"$with_identity CREATE RULE r AS ON INSERT TO t DO INSTEAD SELECT fail(new.id)",
		'INSERT INTO t (v) VALUES (1)'
	]);

my %bodies = (
	plperl => q{spi_exec_query("SELECT nextval('s')")->{rows}[0]{nextval}},
	plpython3u => q{return plpy.execute("SELECT nextval('s')")[0]['nextval']},
	pltcl => q{spi_exec "SELECT nextval('s') AS v"; return $v});
for my $language (sort keys %bodies)
{
	if (!sql($node, "SELECT 1 FROM pg_available_extensions WHERE name = '$language'"))
	{
		Test::More->builder->skip("this server has no $language");
		next;
	}
	sql($node, "CREATE EXTENSION $language");
	$seen{$language} = [ function($language, $bodies{$language}), $call ];
}

# These are not.
my %unseen = (
	copy_identity => [ $with_identity, $copy ],
	copy_that_loses_its_name => [
		"$with_identity CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql
			AS 'BEGIN SET LOCAL search_path = public; RETURN NULL; END';
		CREATE TRIGGER g BEFORE INSERT ON t EXECUTE FUNCTION f()",
		$copy
	],
	c_trigger => [
		"CREATE TABLE t (id bigint $check);
		CREATE TRIGGER g BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION nextval_in_trigger('s')",
		'INSERT INTO t VALUES (1)'
	],
	c_function => [ q{}, q{SELECT fail(nextval_from_c('s'))} ],
	c_in_cursor =>
	  [ q{}, q{DECLARE c CURSOR FOR SELECT fail(nextval_from_c('s')); SET work_mem = 99; FETCH c} ],
	c_prepared_earlier => [
		q{CREATE FUNCTION f(now boolean) RETURNS bigint LANGUAGE plpgsql
		AS $$BEGIN RETURN CASE WHEN now THEN nextval_from_c('s') END; END$$},
		'SELECT f(false); SELECT fail(f(true))'
	]);

# These manage their own transactions.
my %committing = (
	savepoint_released => [ q{}, "BEGIN; SAVEPOINT a; SELECT $draw; RELEASE a; COMMIT" ],
	savepoint_rolled_back => [ q{}, "BEGIN; SAVEPOINT a; SELECT $draw; ROLLBACK TO a; COMMIT" ],
	exception_block =>
	  [ q{}, "DO \$\$BEGIN PERFORM $draw; RAISE 'x'; EXCEPTION WHEN others THEN END\$\$" ],
	procedure_commit => [
		"CREATE PROCEDURE p() LANGUAGE plpgsql AS \$\$BEGIN PERFORM $draw; COMMIT; ROLLBACK; END\$\$",
		'CALL p()'
	],
	chained => [ q{}, "BEGIN; COMMIT AND CHAIN; SELECT $draw; COMMIT AND CHAIN; ROLLBACK" ],
	two_phase => [ q{}, "BEGIN; SELECT $draw; PREPARE TRANSACTION 'p'; COMMIT PREPARED 'p'" ],
	held_cursor => [ q{}, "DECLARE c CURSOR WITH HOLD FOR SELECT $draw" ],
	deferred_trigger => [
		trigger('CONSTRAINT TRIGGER g AFTER INSERT ON t INITIALLY DEFERRED FOR EACH ROW'),
		'INSERT INTO t VALUES (1)'
	],
	discarded => [ q{}, "BEGIN; SELECT $draw; DISCARD SEQUENCES; COMMIT" ],
	made_read_only => [ q{}, "BEGIN; SELECT $draw; SET TRANSACTION READ ONLY; COMMIT" ],
	turned_off_later =>
	  [ q{}, "BEGIN; SELECT $draw; SET LOCAL remote_wal.sequence_sync = off; COMMIT" ],
	with_currval => [ q{}, "SELECT $draw, currval('s')" ],
	c_with_currval => [ q{}, q{SELECT nextval_from_c('s'), currval('s')} ],
	identity_with_read => [
		"$with_identity CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql
			AS 'BEGIN PERFORM lastval(); RETURN NULL; END';
		CREATE TRIGGER g BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION f()",
		'INSERT INTO t (v) VALUES (1)'
	],
	c_after_read => [ q{}, q{SELECT pg_sequence_last_value('s'), nextval_from_c('s')} ],
	draw_after_read => [ q{}, "SELECT pg_sequence_last_value('s'), $draw" ],
	rule_then_read => [
		"$with_identity CREATE RULE r AS ON INSERT TO t DO INSTEAD SELECT new.id, lastval()",
		'INSERT INTO t (v) VALUES (1)'
	],
	read_then_rule => [
		"$with_identity CREATE RULE r AS ON INSERT TO t DO INSTEAD SELECT pg_sequence_last_value('s'), new.id",
		'INSERT INTO t (v) VALUES (1)'
	],
	in_commit_callback => [ q{}, q{SELECT run_at_commit($$SELECT nextval('s')$$)} ],
	c_in_commit_callback => [ q{}, q{SELECT run_at_commit($$SELECT nextval_from_c('s')$$)} ],
	from_the_cache => [
		'ALTER SEQUENCE s CACHE 5',
		"BEGIN; SET LOCAL remote_wal.sequence_sync = off; SELECT $draw; ROLLBACK; SELECT $draw"
	]);

# These ask for the promise themselves, in a session where the setting is off.
my %asking = (
	function_setting => [
		function('sql', q{SELECT nextval('s')}, 'SET remote_wal.sequence_sync = on'), 'SELECT f()'
	],
	turned_on_later =>
	  [ q{}, "BEGIN; SELECT $draw; SET LOCAL remote_wal.sequence_sync = on; COMMIT" ],
	own_nextval =>
	  [ q{}, q{BEGIN; SET LOCAL test.fail = on; SELECT fail(remote_wal.nextval('s')); ROLLBACK} ]);

# These leave their transaction without a commit, and without a statement that we see end.
my %escaping = (
	call_that_rolls_back => [
		q{CREATE PROCEDURE p(INOUT bigint) LANGUAGE plpgsql AS 'BEGIN ROLLBACK; END'},
		q{CALL p(nextval('s'))}
	],
	copy_by_another_library =>
	  [ $with_default, "SELECT take_over_copy(); BEGIN; $copy; ROLLBACK \\g\n\\connect\n" ]);

# Each run is a mode, and what surrounds the statement.
my %runs = (
	off => [ 'off', 'BEGIN; %s; COMMIT' ],
	on => [ 'on', 'BEGIN; %s; COMMIT' ],
	rollback => [ 'immediate', 'BEGIN; %s; ROLLBACK' ],
	failure => [ 'immediate', 'BEGIN; SET LOCAL test.fail = on; %s; ROLLBACK' ],
	jit => [
		'immediate', 'BEGIN; SET LOCAL jit_above_cost = 0; SET LOCAL test.fail = on; %s; ROLLBACK'
	],
	jit_on => [ 'on', 'BEGIN; SET LOCAL jit_above_cost = 0; %s; COMMIT' ],
	map { ("bare_$_" => [ $_, '%s' ]) } qw(off on immediate));

# Each group is its paths, its runs, which of those repeat, and what that means.
my @groups = (
	[ \%seen, [qw(off on jit_on rollback failure jit)], '1 0 0 0 0 0', 'at commit, or at once' ],
	[
		\%unseen, [qw(off on jit_on rollback failure jit)],
		'1 0 0 0 1 1', 'at commit, or after the statement'
	],
	[ \%committing, [qw(bare_off bare_on bare_immediate)], '1 0 0', 'unless off' ],
	[ \%escaping, [qw(bare_on bare_immediate)], '1 0', 'under immediate' ],
	[ \%asking, ['bare_off'], '0', 'though the session has it off' ]);

my ($setups, $draws, $failures) = (q{}, q{}, 0);
for my $group (@groups)
{
	my ($paths, $run_names) = @$group;
	for my $path (sort keys %$paths)
	{
		my ($setup, $statement) = @{ $paths->{$path} };
		for my $run (@$run_names)
		{
			my ($mode, $frame) = @{ $runs{$run} };
			my $enter = "SET search_path = ${path}_$run, public;";

			$setups .= "CREATE SCHEMA ${path}_$run; $enter CREATE SEQUENCE s; $setup;"
			  . unbacked('s') . "\n";
			$draws .= "DISCARD ALL; $enter SET remote_wal.sequence_sync = $mode;"
			  . sprintf($frame, $statement) . ";\n";
			$failures++ if "$frame $statement" =~ /test\.fail/;
		}
	}
}

# More locks than a backend has fast-path slots
my @many = map { "many_$_" } 1 .. 300;
for my $mode (qw(off on))
{
	$setups .= "CREATE SCHEMA many_$mode; SET search_path = many_$mode;";
	$setups .= "CREATE SEQUENCE $_;" . unbacked($_) . "\n" for @many;
	$draws .= "SET search_path = many_$mode; SET remote_wal.sequence_sync = $mode;";
	$draws .= 'SELECT ' . join(', ', map { "nextval('$_')" } @many) . ";\n";
}

sql($node, $setups);
my (undef, undef, $errors) = $node->psql('postgres', $draws, on_error_stop => 0);
is_deeply(
	[ $errors =~ /(?:ERROR|WARNING): +(.*)/g ],
	[ ('failing as asked') x $failures ],
	'only the statements that are meant to fail do');

for my $mode (qw(off on))
{
	my $script = $node->basedir . "/extended_$mode.sql";

	sql($node, "CREATE SEQUENCE extended_$mode;" . unbacked("extended_$mode"));
	append_to_file($script,
		"SET remote_wal.sequence_sync = $mode;\nSELECT nextval('extended_$mode');\n");
	run_pgbench($node, '--no-vacuum', '--protocol=prepared', '--transactions=3', "--file=$script");
}

for my $mode (qw(on immediate))
{
	my $client = RemoteWal::Protocol->new($node);

	sql($node, "CREATE SEQUENCE fast_path_$mode;" . unbacked("fast_path_$mode"));
	my @nextval = $client->query(q{SELECT 'pg_catalog.nextval'::regproc::oid});
	$client->query("SET remote_wal.sequence_sync = $mode; BEGIN");
	$client->call_function(@nextval, "fast_path_$mode");
}
Test::More->builder->skip('this server has no JIT')
  if sql($node, 'SELECT pg_jit_available()') eq 'f';

my $repeats = repeating_after_crash($node);
for my $group (@groups)
{
	my ($paths, $run_names, $expected, $meaning) = @$group;
	for my $path (sort keys %$paths)
	{
		is(join(q{ }, map { $repeats->{"${path}_$_.s"} } @$run_names),
			$expected, "$path is safe $meaning");
	}
}
is(scalar(grep { $repeats->{"many_off.$_"} } @many), 300, 'off: 300 sequences at once all repeat');
is(scalar(grep { $repeats->{"many_on.$_"} } @many), 0, 'on: none of them does');
is("@$repeats{qw(extended_off extended_on)}", '1 0', 'the extended protocol is safe unless off');
is( "@$repeats{qw(fast_path_on fast_path_immediate)}",
	'1 0',
	'a fast-path call is safe at once under immediate');

done_testing();
