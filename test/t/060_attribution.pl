# Each decoded change follows a message that says which statement made it.

use strict;
use warnings FATAL => 'all';

use RemoteWal qw(new_primary sql set_config);
use RemoteWal::Protocol;
use RemoteWal::Stream qw(decoded attributed);
use Test::More;

my $node = new_primary('primary', conf => <<'EOF');
shared_preload_libraries = 'remote_wal, pg_stat_statements'
pg_stat_statements.track = all
wal_level = logical
max_prepared_transactions = 2
remote_wal.level = off
EOF

my $schema = q{
	SET client_min_messages = error;
	DROP TABLE IF EXISTS t, log, child, parts, made CASCADE;
	CREATE TABLE t (id int PRIMARY KEY, pad text);
	CREATE TABLE log (id int);
	CREATE TABLE child (id int REFERENCES t ON DELETE CASCADE);
	CREATE TABLE parts (id int) PARTITION BY LIST (id);
	CREATE TABLE one PARTITION OF parts FOR VALUES IN (1);
	CREATE TABLE two PARTITION OF parts FOR VALUES IN (2);
	INSERT INTO t VALUES (8), (9);
	INSERT INTO child VALUES (9);};

sql($node, $schema . q{
	CREATE EXTENSION pg_stat_statements;
	CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
	AS $$ BEGIN INSERT INTO log VALUES (1); RETURN NEW; END $$;
	CREATE FUNCTION noted(n int) RETURNS int LANGUAGE plpgsql
	AS $$ BEGIN INSERT INTO log VALUES (n); RETURN n; END $$;
	CREATE FUNCTION planned() RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN noted(1); END';
	CREATE FUNCTION wipe() RETURNS void LANGUAGE plpgsql AS 'BEGIN TRUNCATE log; END';
	CREATE PROCEDURE twice() LANGUAGE plpgsql
	AS $$ BEGIN INSERT INTO t VALUES (1); PERFORM noted(1); COMMIT; INSERT INTO t VALUES (2); END $$;
	SELECT pg_create_logical_replication_slot('s', 'test_decoding', false, true)});

sub trigger
{
	my ($when, $each) = @_;
	my $kind = $each =~ /DEFERRED/ ? 'CONSTRAINT' : q{};
	return "CREATE $kind TRIGGER n $when ON t $each EXECUTE FUNCTION note()";
}

sub raw
{
	my ($work) = @_;
	return sub {
		my $client = RemoteWal::Protocol->new($node);

		$client->query('BEGIN');
		$work->($client);
		$client->query('COMMIT');
	};
}

my $two = 'INSERT INTO t VALUES (1), (2)';
my $noise = q{(SELECT string_agg(md5(g::text), '') FROM generate_series(1, 400) g)};

# A name, what to set up, what to run, and for each change: its table, statement and depth.
my @cases = (
	[
		'statements', q{},
		"BEGIN; $two; SELECT 1; UPDATE t SET pad = 'x' WHERE id = 1; DELETE FROM child; COMMIT",
		't 1 0, t 1 0, t 2 0, child 3 0'
	],
	[ 'statements in one message', q{}, "$two \\; DELETE FROM child", 't 1 0, t 1 0, child 2 0' ],
	[
		'a BEFORE ROW trigger',
		trigger('BEFORE INSERT', 'FOR EACH ROW'),
		$two,
		'log 1 1, t 1 0, log 1 1, t 1 0'
	],
	[
		'an AFTER ROW trigger',
		trigger('AFTER INSERT', 'FOR EACH ROW'),
		$two,
		't 1 0, t 1 0, log 1 1, log 1 1'
	],
	[
		'statement triggers',
		trigger('BEFORE INSERT', q{}) . q{;} . trigger('AFTER INSERT', q{}) =~ s/ n / m /r,
		$two, 'log 1 1, t 1 0, t 1 0, log 1 1'
	],
	[
		'an INSTEAD OF trigger',
		'CREATE VIEW v AS TABLE t; CREATE TRIGGER n INSTEAD OF INSERT ON v FOR EACH ROW EXECUTE FUNCTION note()',
		'INSERT INTO v VALUES (1)',
		'log 1 1'
	],
	[
		'deferred triggers',
		trigger('AFTER INSERT', 'INITIALLY DEFERRED FOR EACH ROW'),
		$two, 't 1 0, t 1 0, log 2 1, log 2 1'
	],
	[
		'deferred triggers at COMMIT',
		trigger('AFTER INSERT', 'INITIALLY DEFERRED FOR EACH ROW'),
		"BEGIN; $two; DELETE FROM child; COMMIT",
		't 1 0, t 1 0, child 2 0, log 3 1, log 3 1'
	],
	[ 'a cascade', q{}, 'DELETE FROM t WHERE id = 9', 't 1 0, child 1 1' ],
	[ 'writable CTEs', q{}, "WITH a AS (DELETE FROM child) $two", 't 1 0, t 1 0, child 1 0' ],
	[
		'MERGE',
		q{},
		'MERGE INTO t USING generate_series(7, 8) g ON id = g WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT VALUES (g)',
		't 1 0, t 1 0'
	],
	[
		'toasted upserts behind a trigger',
		trigger('BEFORE INSERT OR UPDATE', 'FOR EACH ROW'),
		"INSERT INTO t VALUES (1, $noise), (8, $noise) ON CONFLICT (id) DO UPDATE SET pad = excluded.pad",
		'log 1 1, t 1 0, log 1 1, log 1 1, t 1 0'
	],
	[
		'COPY',
		trigger('AFTER INSERT', 'FOR EACH ROW'),
		"COPY t (id) FROM STDIN;\n1\n2\n\\.\n",
		't 1 0, t 1 0, log 1 1, log 1 1'
	],
	[
		'TRUNCATE, by a new file and in place',
		q{},
		'BEGIN; DELETE FROM child; TRUNCATE log, parts; TRUNCATE log; TRUNCATE log; INSERT INTO log VALUES (1); COMMIT',
		'child 1 0, log 2 0, log 3 0, log 4 0, log 5 0'
	],
	[
		'TRUNCATE between its triggers',
		trigger('BEFORE TRUNCATE', q{}) . q{;} . trigger('AFTER TRUNCATE', q{}) =~ s/ n / m /r,
		'TRUNCATE t, child',
		'log 1 1, t 1 0, log 1 1'
	],
	[
		'functions', q{},
		'BEGIN; INSERT INTO t SELECT noted(1); SELECT wipe(); COMMIT', 'log 1 1, t 1 0, log 2 1'
	],
	[
		'a function that the planner runs',
		q{},
		'INSERT INTO t VALUES (planned())',
		'log 1 1, t 2 0'
	],
	[ 'a procedure', q{}, 'CALL twice()', 't 1 1, log 1 2, t 1 1' ],
	[
		'savepoints',
		q{},
		"BEGIN; SAVEPOINT a; $two; ROLLBACK TO a; DELETE FROM child; RELEASE a; INSERT INTO t VALUES (1); COMMIT",
		'child 2 0, t 3 0'
	],
	[
		'a subtransaction inside a statement', q{
		CREATE OR REPLACE FUNCTION tried(n int) RETURNS int LANGUAGE plpgsql
		AS $$ BEGIN RETURN noted(n) / (n - 1) + 1; EXCEPTION WHEN division_by_zero THEN RETURN n; END $$},
		'INSERT INTO t SELECT tried(g) FROM generate_series(1, 2) g', 't 1 0, log 1 2, t 1 0'
	],
	[
		'partitions', q{},
		'BEGIN; INSERT INTO parts VALUES (1), (2); UPDATE parts SET id = 2 WHERE id = 1; COMMIT',
		'one 1 0, two 1 0, one 2 0, two 2 0'
	],
	[
		'two-phase commit',
		q{}, "BEGIN; $two; PREPARE TRANSACTION 'p'; COMMIT PREPARED 'p'",
		't 1 0, t 1 0'
	],
	[
		'a rule',
		'CREATE RULE r AS ON INSERT TO t DO ALSO INSERT INTO log VALUES (1)',
		'BEGIN; INSERT INTO t VALUES (1); INSERT INTO t VALUES (2); COMMIT',
		't 1 0, log 1 0, t 2 0, log 2 0'
	],
	[
		'EXECUTE', q{},
		'PREPARE p AS INSERT INTO t VALUES ($1::int); EXECUTE p(noted(1))',
		'log 1 1, t 1 0'
	],
	[
		'a SQL function that shares its command id',
		q{CREATE FUNCTION plain() RETURNS int LANGUAGE sql AS 'INSERT INTO log VALUES (1) RETURNING id'},
		'PREPARE p AS INSERT INTO t VALUES ($1::int); EXECUTE p(plain())',
		'log 1 1, t 1 0'
	],
	[
		'a procedure with parameters that rolls back',
		q{CREATE PROCEDURE undo(n int) LANGUAGE plpgsql AS 'BEGIN ROLLBACK; INSERT INTO t VALUES (n); END'},
		sub {
			RemoteWal::Protocol->new($node)->parse(q{}, 'CALL undo($1)')->bind_portal(q{}, q{}, 1)
			  ->execute(q{})->sync;
		},
		't 1 1'
	],
	[
		'TRUNCATE of unlogged partitions',
		'ALTER TABLE one SET UNLOGGED; ALTER TABLE two SET UNLOGGED',
		'BEGIN; DELETE FROM child; TRUNCATE parts; COMMIT',
		'child 1 0, parts 2 0'
	],
	[ 'EXPLAIN', q{}, "EXPLAIN ANALYZE $two", 't 1 0, t 1 0' ],
	[ 'CREATE TABLE AS', q{}, 'CREATE TABLE made AS SELECT noted(1)', 'log 1 1, made 1 0' ],
	[
		'REFRESH',
		'CREATE MATERIALIZED VIEW m AS SELECT id FROM t; CREATE UNIQUE INDEX ON m (id); INSERT INTO t VALUES (1)',
		'REFRESH MATERIALIZED VIEW CONCURRENTLY m',
		'm 1 0'
	],
	[ 'COPY TO', q{}, "COPY ($two RETURNING id) TO STDOUT", 't 1 0, t 1 0' ],
	[
		'a cursor',
		q{},
		'BEGIN; DECLARE c CURSOR FOR SELECT noted(id) FROM t; FETCH c; FETCH c; COMMIT',
		'log 1 1, log 2 1'
	],
	[
		'unlogged tables between',
		q{},
		"BEGIN; CREATE TEMP TABLE u AS SELECT 1; TRUNCATE u; $two; COMMIT",
		't 1 0, t 1 0'
	],
	[
		'named portals',
		q{},
		raw(sub {
				$_[0]->parse(q{}, 'INSERT INTO log VALUES (1)')->bind_portal($_, q{})->execute($_)
				  ->sync
				  for qw(a b);
			}),
		'log 1 0, log 2 0'
	],
	[
		'RETURNING rows that are left unread',
		q{},
		raw(sub {
				$_[0]->parse('a', "$two RETURNING id")->parse('b', 'DELETE FROM child');
				$_[0]->bind_portal(q{}, 'a')->execute(q{}, 1)->bind_portal(q{}, 'b')->execute(q{})
				  ->sync;
			}),
		't 1 0, t 1 0, child 2 0'
	],
	[
		'a fast-path call',
		q{},
		raw(sub { $_[0]->call_function($_[0]->query(q{SELECT 'noted'::regproc::oid}), 1) }),
		'log 1 1'
	]);

sub changes_of
{
	my ($setup, $work) = @_;

	sql($node, "$schema $setup");
	decoded($node, 's');
	ref $work ? $work->() : sql($node, $work);
	return attributed(decoded($node, 's'));
}

is(join(q{, }, map { $_->{statement} // 'none' } changes_of(q{}, $two)),
	'none, none', 'control: without the setting, nothing says which statement it was');

set_config($node, 'remote_wal.log_commands', 'on');
for my $case (@cases)
{
	my ($name, $setup, $work, $expected) = @$case;

	is(join(q{, }, map { "@$_{qw(table statement depth)}" } changes_of($setup, $work)),
		$expected, $name);
}

my @changes =
  changes_of(trigger('BEFORE INSERT', 'FOR EACH ROW'), "BEGIN; DELETE FROM child; $two; COMMIT");
is( join(q{|}, map { $_->{command_id} } @changes[ 2, 4, 1, 3 ]),
	sql($node, 'SELECT cmin FROM t WHERE id < 3 UNION ALL SELECT cmin FROM log') =~ tr/\n/|/r,
	"command ids are those in the rows' headers");

# pg_stat_statements hides a utility statement's id from the libraries inside it.
for my $libraries ('remote_wal, pg_stat_statements', 'pg_stat_statements, remote_wal')
{
	$node->append_conf('postgresql.conf', "shared_preload_libraries = '$libraries'");
	$node->restart;

	my @texts = map {
		sql($node, "SELECT query FROM pg_stat_statements WHERE queryid = $_->{query_id} LIMIT 1")
	} changes_of(
		q{}, qq{
		PREPARE p AS DELETE FROM child; EXECUTE p;
		INSERT INTO t SELECT noted(1);
		SELECT wipe(), wipe();
		CREATE TABLE made AS SELECT 1;
		COPY log FROM STDIN;\n1\n\\.\n});
	like(
		join("\n", @texts),
		qr/\A.*DELETE FROM child\nINSERT INTO log.*\nINSERT INTO t SELECT.*\n(?:TRUNCATE log\n){2}CREATE TABLE made.*\nCOPY log.*\z/,
		"query ids lead to each change's statement, with $libraries");
}

done_testing();
