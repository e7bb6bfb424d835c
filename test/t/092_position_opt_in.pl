# publish_sequences() misses no draw, and refuses what would not be safe.

use strict;
use warnings FATAL => 'all';

use RemoteWal qw(new_standby session sql wait_for_sql catch_up);
use RemoteWal::Positions qw($TABLE $OPT_IN $FIXED_WINDOW rows uncovered draws);
use RemoteWal::Subscriber qw(new_publisher);
use Test::More;

my $node =
  new_publisher('publisher', conf => $FIXED_WINDOW, init => [ extra => ['--encoding=UTF8'] ]);
my ($admin, $one, $two) = map { session($node) } 1 .. 3;
my $opt_out = "DROP TABLE $TABLE";
my $has_table = "SELECT to_regclass('$TABLE') IS NOT NULL";

sub messages
{
	my ($session, $query) = @_;
	return ($session->attempt($query))[1];
}

$admin->run(
	'CREATE ROLE plain; CREATE SEQUENCE a; CREATE SEQUENCE unused START 7;
	CREATE SEQUENCE down INCREMENT -1; CREATE SEQUENCE z;' . draws('a', 5) . draws('down', 5));

# Callers and contexts that are refused

my @refusals = (
	[ "SET ROLE plain; $OPT_IN; RESET ROLE", qr/must be superuser to publish sequences/ ],
	[ "BEGIN; $OPT_IN; ROLLBACK", qr/cannot run inside a transaction block/ ],
	[ "SELECT 1 \\; $OPT_IN", qr/cannot run inside a transaction block/ ],
	[
		"DO 'BEGIN $OPT_IN; EXCEPTION WHEN division_by_zero THEN END'",
		qr/cannot run inside a transaction block/
	],
	[
		"SET default_transaction_read_only = on; $OPT_IN; RESET ALL",
		qr/in a read-only transaction/
	]);
like(messages($admin, $_->[0]), $_->[1], "refused: $_->[0]") for @refusals;
is($admin->run($has_table), 'f', 'a refused call leaves no table');

# Subscribers that would be sent the table unasked

my $slot = q{SELECT pg_create_logical_replication_slot('slot', 'pgoutput')};
my $drop_slot = q{SELECT pg_drop_replication_slot('slot')};
for my $scope ('ALL TABLES', 'TABLES IN SCHEMA remote_wal')
{
	$admin->run("CREATE PUBLICATION wide FOR $scope");
	is(messages($admin, "$OPT_IN; $opt_out"), q{}, "FOR $scope without a slot is accepted");
	$admin->run($slot);
	like(
		messages($admin, $OPT_IN),
		qr/publication "wide" would send a table.*subscribers_ready/s,
		"FOR $scope with a slot is refused");
	is(messages($admin, "CALL remote_wal.publish_sequences(subscribers_ready => true); $OPT_IN"),
		q{}, 'subscribers_ready lifts that, and a second call needs none');
	$admin->run("$opt_out; DROP PUBLICATION wide; $drop_slot");
}

# What the opt-in writes

$admin->run('ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO PUBLIC, plain');
$admin->run("DO 'BEGIN $OPT_IN; END'");
is(join(q{ }, map { rows($node, $_) } qw(a down unused)), '5 -5 6', 'the positions are exact');
is( $admin->run(
		"SELECT has_table_privilege('plain', '$TABLE', 'SELECT, INSERT, UPDATE, DELETE, TRUNCATE')"
	),
	'f',
	'default privileges give nobody the table');
is( $admin->run(
		"SELECT count(*) FROM pg_depend WHERE objid = '$TABLE'::regclass AND deptype = 'e'"),
	0,
	'the table is no member of the extension');

# Draws that race with the opt-in

# The second draw takes no new lock, so nothing else makes this session read of the new table.
$admin->run($opt_out);
$one->run(draws('a') . 'BEGIN;' . draws('a'));
$admin->run($OPT_IN);
$one->run(draws('a') . 'COMMIT');
is(uncovered($node), q{}, 'a transaction that began before the opt-in covers its draws');

$admin->run($opt_out);
$one->run(draws('a') . 'BEGIN;' . draws('a'));
$admin->run($OPT_IN);
$one->run(draws('a'));
$two->run('BEGIN; LOCK pg_class');
$one->start('COMMIT');
$two->run(
	q{DO 'BEGIN
		WHILE NOT EXISTS (SELECT FROM pg_lock_status() WHERE NOT granted) LOOP END LOOP;
	END'; ROLLBACK});
$one->finish;
is(uncovered($node), q{}, 'also if it has to wait for a catalog to learn of the table');

$admin->run($opt_out);
$two->run('BEGIN; ALTER SEQUENCE z RESTART 500');
$admin->start($OPT_IN);
$admin->wait_until_blocked('Lock');
$one->run(q{SET lock_timeout = '50ms';} . draws('a', 100));
$two->run('COMMIT');
is(($admin->finish)[1], q{}, 'the opt-in waits for a sequence that is being altered');
is(uncovered($node), q{}, 'a draw is covered that came after the opt-in had read its sequence');

# A prepared transaction is past its own check, like one whose commit waits for a standby.
$admin->run($opt_out);
$one->run('BEGIN; CREATE TEMP SEQUENCE private');
$two->run('BEGIN; CREATE SEQUENCE late;' . draws('late') . q{PREPARE TRANSACTION 'late'});
$admin->start($OPT_IN);
wait_for_sql(
	$node, "SELECT query ~ 'publish' AND (state = 'idle' OR wait_event = 'relation')
	FROM pg_stat_activity WHERE pid = " . $admin->pid);
$two->run(q{COMMIT PREPARED 'late'});
is(($admin->finish)[1], q{}, 'the opt-in does not wait for a temporary sequence');
is(rows($node, 'late'), 1, 'it publishes a sequence whose creator was about to commit');
$one->run('ROLLBACK');

# A table that has been altered

my @alterations = (
	[ 'ALTER TABLE T ADD COLUMN note text', 'Its columns' ],
	[ 'ALTER TABLE T DROP COLUMN file', 'Its columns' ],
	[ 'ALTER TABLE T ALTER last_value TYPE numeric', 'Its columns' ],
	[ 'ALTER TABLE T ALTER last_value DROP NOT NULL', 'Its columns' ],
	[ 'ALTER TABLE T RENAME file TO node', 'Its columns' ],
	[ 'ALTER TABLE T SET UNLOGGED', 'It is not an ordinary, logged table' ],
	[ 'ALTER TABLE T REPLICA IDENTITY DEFAULT', 'Its replica identity' ],
	[ 'CREATE UNIQUE INDEX odd ON T (sequence_name)', 'Its index "odd"' ],
	[ 'CREATE INDEX odd ON T ((1 / last_value))', 'Its index "odd"' ],
	[ 'CREATE INDEX odd ON T (file) WHERE last_value > 0', 'Its index "odd"' ],
	[ 'CREATE INDEX odd ON T USING hash (file)', 'Its index "odd"' ],
	[ 'ALTER TABLE T ADD CONSTRAINT odd EXCLUDE (file WITH =)', 'Its index "odd"' ],
	[ 'DROP TABLE T; CREATE VIEW T AS SELECT 1', 'It is not an ordinary' ]);
for (@alterations)
{
	my ($statement, $detail) = @$_;
	my $error = qr/ERROR: .* has been altered.*DETAIL:  \Q$detail\E.*HINT/s;

	$admin->run($statement =~ s/\bT\b/$TABLE/gr);
	like(messages($one, draws('a', 100)),
		$error, "$statement: an uncovered commit says why it fails");
	like(messages($admin, $OPT_IN), $error, 'and so does the opt-in');
	$admin->run(($statement =~ /VIEW/ ? "DROP VIEW $TABLE" : $opt_out) . "; $OPT_IN");
}

$one->run(draws('a') x 2);
$admin->run("ALTER TABLE $TABLE ADD COLUMN note text");
is(messages($one, draws('a', 20) . 'DROP SEQUENCE unused'),
	q{}, 'an altered table fails neither a renewal nor a drop');
$admin->run($opt_out);
is(messages($one, draws('a', 100)), q{}, 'dropping the table opts out');

# These changes do no harm, and none runs a user's code.
$admin->run($OPT_IN);
for my $statement (
	'CREATE INDEX ON T (last_value)',
	'ALTER TABLE T ADD CHECK (false) NOT VALID',
	'ALTER TABLE T ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY',
	'VACUUM FULL T',
	'DROP INDEX T_name_idx',
	'CREATE INDEX ON T (schema_name DESC, sequence_name DESC)')
{
	$admin->run($statement =~ s/\bT(?=\b|_)/$TABLE/gr);
	my $value = $one->run('BEGIN;' . draws('a', 99) . q{SELECT nextval('a'); COMMIT});
	is(rows($node, 'a'), $value + 32, "$statement: the row is still replaced");
}

SKIP:
{
	skip 'the server has no ICU', 1
	  if !$admin->run(q{SELECT count(*) FROM pg_collation WHERE collname = 'und-x-icu'});

	# This collation sorts "a" before "B", and the one that names are compared in does not.
	$admin->run(
		"$opt_out; $OPT_IN; DROP INDEX ${TABLE}_name_idx;
		CREATE INDEX ON $TABLE (schema_name, sequence_name COLLATE \"und-x-icu\");
		INSERT INTO $TABLE SELECT 'public', 'B' || i, 1, 1 FROM generate_series(1, 20) i");
	$one->run(draws('a', 100) x 2);
	unlike(rows($node, 'a'), qr/,/, 'an index in another collation hides no row');
}

# A table of that name that is not a superuser's

sql($node, 'CREATE DATABASE theirs OWNER plain');
my $plain = session($node, 'theirs');
$plain->run("SET ROLE plain; CREATE SCHEMA remote_wal; CREATE TABLE $TABLE (); CREATE SEQUENCE s");
is(messages($plain, draws('s')), q{}, "a table in a plain user's schema is disregarded");
$admin->run('ALTER ROLE plain SUPERUSER');
like(messages($plain, draws('s')), qr/has been altered/, "control: in a superuser's it is not");
$_->quit for $admin, $one, $two, $plain;

# Servers that cannot publish

my $standby = new_standby('standby', $node);
catch_up($node, $standby);
like(($standby->psql('postgres', $OPT_IN))[2], qr/during recovery/, 'a standby refuses');
is(sql($standby, q{SELECT count(last_value) > 0 FROM pg_sequences}),
	't', 'a standby reads sequences in a database that has opted in');
$standby->stop;

$node->append_conf('postgresql.conf', 'wal_level = replica');
$node->restart;
like(
	($node->psql('postgres', $OPT_IN))[2],
	qr/requires "wal_level" = "logical"/,
	'wal_level = replica is refused');
sql($node, draws('a', 100));
is(uncovered($node), q{}, 'a database that has opted in keeps its rows at that level');

done_testing();
