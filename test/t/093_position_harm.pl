# Publishing positions makes no commit fail or wait for another transaction, but for stated limits.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils qw(append_to_file);
use RemoteWal qw(session sql run_pgbench);
use RemoteWal::Positions qw($TABLE $OPT_IN $FIXED_WINDOW rows uncovered draws);
use RemoteWal::Subscriber qw(new_publisher);
use Test::More;

# With sidecars on, a pin of theirs would keep VACUUM off the table's page by chance.
my $node = new_publisher('publisher', conf => $FIXED_WINDOW . 'remote_wal.level = off');
$node->append_conf('postgresql.conf', q{shared_preload_libraries = 'remote_wal_test, remote_wal'});
$node->restart;
sql($node, "$OPT_IN; CREATE ROLE plain; GRANT CREATE ON SCHEMA public TO plain");

# No lock is let go while $user runs a statement, so a wait shows as an error.
my ($user, $other, $admin) = map { session($node) } 1 .. 3;
$user->run(q{SET ROLE plain; SET lock_timeout = '50ms'});

sub messages
{
	my ($query) = @_;
	return ($user->attempt($query))[1];
}

# Make a sequence that stands at 2, and whose row at 33 is in the cache.
sub new_sequence
{
	my ($name) = @_;
	$user->run(
		"SET client_min_messages = error; DROP SEQUENCE IF EXISTS $name;
		CREATE SEQUENCE $name;" . draws($name) x 2);
	return;
}

# Privileges, isolation levels and read-only transactions

new_sequence('s');
is(rows($node, 's'), 33, 'a user who cannot read the table writes its rows');

for my $level ('READ COMMITTED', 'REPEATABLE READ', 'SERIALIZABLE')
{
	my $begin = "BEGIN ISOLATION LEVEL $level;";

	new_sequence('s');
	$_->run($begin . draws('s', 100)) for $user, $other;
	$other->run(draws('s', 100) . 'COMMIT');
	is(messages(draws('s', 100) . 'COMMIT'), q{}, "$level: two transactions replace one row");
	is(rows($node, 's'), 434, "$level: the second deletes a row that its snapshot does not see");

	is(messages($begin . draws('s', 100) . 'SET TRANSACTION READ ONLY; COMMIT'),
		q{}, "$level: a transaction commits that turned read-only after its draws");
	is(rows($node, 's'), 534, "$level: and its draws are covered");

	$other->run('BEGIN;' . draws('s', 100) . 'ROLLBACK');
	is( messages(
			"$begin SET TRANSACTION READ ONLY;
			SELECT pg_current_xact_id(), pg_sequence_last_value('s'); COMMIT"),
		q{},
		"$level: a read-only transaction with an XID reads a sequence that is not covered");
}

# A limit: the server spares a transaction that has written nothing some serialization failures,
# and a row of ours is a write.  The failure is that of the transaction in the middle.
$admin->run(
	'CREATE TABLE x AS SELECT 0 v; CREATE TABLE y AS SELECT 0 v; GRANT SELECT ON x TO plain');

sub pivot_messages
{
	my ($count) = @_;
	my $begin = 'BEGIN ISOLATION LEVEL SERIALIZABLE;';

	new_sequence('s');
	$other->run("$begin TABLE y");
	$user->run("$begin TABLE x;" . draws('s', $count));
	$admin->run("$begin UPDATE y SET v = 1; COMMIT");
	$user->run('COMMIT');
	return ($other->attempt('UPDATE x SET v = 1; COMMIT'))[1];
}
is(pivot_messages(1), q{}, 'a covered draw leaves a serializable transaction a reader');
like(pivot_messages(100), qr/could not serialize/, 'limit: one that writes a row is a writer');

# Rows that others hold

new_sequence('s');
$other->run('BEGIN;' . draws('s', 100) . q{PREPARE TRANSACTION 'p'});
is(messages(draws('s', 100)), q{}, 'a commit does not wait for a prepared deleter of the old row');
$other->run(q{COMMIT PREPARED 'p'});
$user->run(draws('s', 100));
is(rows($node, 's'), 334, 'the next commit deletes the rows of both');

for my $statement (
	"SELECT FROM $TABLE FOR UPDATE",
	"UPDATE $TABLE SET file = file",
	"DELETE FROM $TABLE")
{
	new_sequence('s');
	$other->run("BEGIN; $statement");
	is(messages(draws('s', 100) . 'ALTER SEQUENCE s RENAME TO r; DROP SEQUENCE r'),
		q{}, "a draw, a rename and a drop do not wait for $statement");
	$other->run("ROLLBACK; DELETE FROM $TABLE");
}

# A row that is removed between our reading it and our deleting it

# The commit pauses after it has deleted the first of two rows.  Its XID is later than that of the
# second row's deleter, and with warm caches it reads no catalog, so nothing else holds VACUUM back.
new_sequence('s');
my $slow = session($node);
$admin->run("TRUNCATE $TABLE");
$slow->run(draws('s', 100) x 2);
$admin->run("INSERT INTO $TABLE VALUES ('public', 's', 1, 1); SELECT pg_advisory_lock(1)");
$other->run("BEGIN; DELETE FROM $TABLE WHERE file = 1");
$slow->start(q{SET remote_wal_test.pause_after = 'delete'; BEGIN;} . draws('s', 100) . 'COMMIT');
$slow->wait_until_blocked('Lock');
$other->run(
	"COMMIT; VACUUM (INDEX_CLEANUP on) $TABLE;
	INSERT INTO $TABLE SELECT 'public', 'bystander', i, 1 FROM generate_series(1, 3) i");
$admin->run('SELECT pg_advisory_unlock(1)');
is(($slow->finish)[1], q{}, 'a commit survives a VACUUM between its read and its delete');
is(rows($node, 'bystander'), '1,2,3', 'and deletes no row that took the place of the one it read');
$slow->quit;

# Locks on the table

for my $lock ("LOCK $TABLE", "LOCK $TABLE IN SHARE MODE", "REINDEX INDEX ${TABLE}_name_idx")
{
	new_sequence($_) for qw(s dropped);
	$other->run("BEGIN; $lock");
	is(messages(draws('s')), q{}, "$lock: a covered commit does not wait");
	is(messages(draws('s', 20)), q{}, "$lock: nor does one whose row is due for renewal");
	is(messages('DROP SEQUENCE dropped'), q{}, "$lock: nor does a drop");
	like(messages(draws('s', 100)), qr/lock timeout/, "limit: an uncovered commit waits for $lock");
	$other->run('ROLLBACK');
}

for my $lock ('ACCESS SHARE', 'SHARE UPDATE EXCLUSIVE')
{
	$other->run("BEGIN; LOCK $TABLE IN $lock MODE");
	is(messages(draws('s', 100)), q{}, "$lock, as of pg_dump or VACUUM, stops no commit");
	$other->run('ROLLBACK');
}

# The second draw reads the table, because the first one's row is not in the cache yet.
$user->run('CREATE SEQUENCE fresh;' . draws('fresh'));
$user->run('BEGIN;' . draws('fresh') . q{PREPARE TRANSACTION 'p'});
is($admin->run("SELECT count(*) FROM pg_locks WHERE relation = '$TABLE'::regclass"),
	0, 'a transaction that writes no row keeps no lock on the table');
$user->run(q{COMMIT PREPARED 'p'});

$user->run('CREATE SEQUENCE held');
$admin->run('CREATE SCHEMA old; ALTER SEQUENCE held SET SCHEMA old');
$other->run('BEGIN; DROP SEQUENCE old.held');
is(($admin->attempt(q{SET lock_timeout = '50ms'; ALTER SCHEMA old RENAME TO new; RESET ALL}))[1],
	q{}, "a schema's rename does not wait for a sequence's lock");
$other->run('ROLLBACK');

# This statement locks no schema.  It lists the sequences, and then waits to read the schema's name.
my $fresh = session($node);
$other->run(
	'BEGIN; DROP SCHEMA new CASCADE; SET LOCAL allow_system_table_mods = on;
	ALTER INDEX pg_namespace_oid_index SET TABLESPACE pg_default');
$fresh->start('ALTER SCHEMA new OWNER TO CURRENT_USER');
$other->run(
	q{DO 'BEGIN
		WHILE NOT EXISTS (SELECT FROM pg_lock_status() WHERE NOT granted) LOOP END LOOP;
	END'; COMMIT});
is(($fresh->finish)[1], q{}, 'a schema can be dropped while another session alters it');
$fresh->quit;

# Another library's commit

sql($node, 'CREATE DATABASE far');
sql($node, 'CREATE TABLE ids (id bigint)', 'far');
$admin->run(
	"CREATE EXTENSION postgres_fdw;
	CREATE SERVER far FOREIGN DATA WRAPPER postgres_fdw
	OPTIONS (host '${\ $node->host}', port '${\ $node->port}', dbname 'far');
	CREATE USER MAPPING FOR PUBLIC SERVER far;
	CREATE FOREIGN TABLE ids (id bigint) SERVER far; CREATE SEQUENCE sent");

my $send = q{INSERT INTO ids VALUES (nextval('sent'))};
my $sent = 'SELECT count(*) FROM ids';
$other->run("BEGIN; LOCK $TABLE");
for my $transaction ("BEGIN; $send; COMMIT",
	qq{DO \$\$BEGIN COPY ids FROM PROGRAM 'echo 1'; PERFORM nextval('sent'); COMMIT; END\$\$})
{
	# The first query finds that there are no labels, which would be another reason to go first.
	like(
		($node->psql('postgres', "SELECT; SET lock_timeout = '50ms'; $transaction"))[2],
		qr/lock timeout/,
		"no row can be written for $transaction");
	is(sql($node, $sent, 'far'), 0, 'and the foreign server has not committed');
}
$other->run('ROLLBACK; TRUNCATE ids');
sql($node, $send);
is(sql($node, $sent, 'far'), 1, 'control: without the lock it commits');

$other->run("BEGIN; DROP TABLE $TABLE");
$admin->start(draws('s', 100));
$admin->wait_until_blocked('Lock');
$other->run('COMMIT');
is(($admin->finish)[1], q{}, 'a commit that waited for the table succeeds when that is dropped');
$admin->run("$OPT_IN; CREATE SEQUENCE a; CREATE SEQUENCE b");
$_->quit for $user, $other, $admin;

# Every commit needs rows for two sequences, in either order.  On stock none of them waits or fails.

my @scripts = (
	"BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT nextval('a'), nextval('b'); COMMIT;",
	"BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT nextval('b'), nextval('a'); COMMIT;",
	"BEGIN; SELECT nextval('b'), nextval('a'); PREPARE TRANSACTION 'c:client_id';
	COMMIT PREPARED 'c:client_id';");
my @files = map { $node->basedir . "/script_$_" } 0 .. $#scripts;
append_to_file($files[$_], $scripts[$_]) for 0 .. $#scripts;
{
	local $ENV{PGOPTIONS} = '-c remote_wal.sequence_log_ahead=0 -c deadlock_timeout=10ms';
	like(
		run_pgbench($node, qw(-n -c 6 -t 200), map { ('-f', $_) } @files),
		qr/processed: 1200\/1200/,
		'concurrent commits neither deadlock nor fail to serialize');
}
is(uncovered($node), q{}, 'and their draws are covered');
cmp_ok(sql($node, "SELECT count(*) FROM $TABLE WHERE sequence_name = 'a'"),
	'<=', 6, 'by at most a row for each client');

done_testing();
