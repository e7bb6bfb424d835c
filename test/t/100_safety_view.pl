# What remote_wal.safety makes of settings, labels and publications, and that it does no harm.
# 101 compares the view with real crashes, and 102 has its rules for standbys.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use RemoteWal qw(
  new_primary session sql wait_until wait_for_sql insert_lsn major_version pause_process $WORKER
);
use RemoteWal::Safety qw(set_server);
use RemoteWal::Sequences qw(start_waiting cancel_wait);
use Test::More;

my $node = new_primary('primary', conf => 'wal_level = logical');

# The named standby never connects, so this session's commits must not wait for it.
my $admin = session($node);
$admin->run(
	q{SET synchronous_commit = local; SET remote_wal.sequence_commit = inherit;
	CREATE ROLE app LOGIN; CREATE DATABASE other;
	CREATE SEQUENCE plain; CREATE SEQUENCE synced; CREATE SEQUENCE floored; CREATE SEQUENCE strict;
	CREATE SEQUENCE narrow; CREATE SEQUENCE cycling CYCLE; CREATE UNLOGGED SEQUENCE unlogged;
	CREATE TEMPORARY SEQUENCE passing;
	CREATE TABLE items (id int GENERATED ALWAYS AS IDENTITY);
	SECURITY LABEL FOR remote_wal ON SEQUENCE synced IS 'sync=immediate';
	SECURITY LABEL FOR remote_wal ON SEQUENCE floored IS 'commit=on';
	SECURITY LABEL FOR remote_wal ON SEQUENCE strict IS 'sync=on, commit=remote_write';
	SECURITY LABEL FOR remote_wal ON SEQUENCE narrow IS 'log_ahead=0';
	CALL remote_wal.publish_sequences()});
wait_for_sql($node, 'SELECT count(*) > 0 FROM remote_wal.safety');

my $SYNC = 'remote_wal.sequence_sync';
my $COMMIT = 'remote_wal.sequence_commit';
my $OFF = 'sequence_sync is off';
my $ASYNC = 'synchronous_commit is off and sequence_commit is inherit';
my $LOCAL = 'synchronous_commit is local and sequence_commit is inherit';

sub answer_query
{
	my ($sequence) = @_;
	return "SELECT array_to_string(survives || reasons, '; ') FROM remote_wal.safety
		WHERE sequence = '$sequence'::regclass";
}

# Return a query's result after some changes, which are then rolled back.
sub after
{
	my ($changes, $query) = @_;
	return $admin->run("BEGIN; $changes; $query; ROLLBACK");
}

# Return what a sequence survives, and the reasons, after some changes.
sub answer
{
	my ($changes, $sequence) = @_;
	return after($changes, answer_query($sequence // 'plain'));
}

is( $admin->run(
		q{SELECT string_agg(sequence::text, ' ' ORDER BY sequence::text) FROM remote_wal.safety}),
	'cycling floored items_id_seq narrow plain strict synced unlogged',
	'each sequence has a row, but for a temporary one');
is( answer(q{}),
	"nothing; $OFF on this server; synchronous_standby_names is empty",
	'by default nothing is safe');
is( answer(q{}, 'synced'),
	'crash; synchronous_standby_names is empty',
	'a label alone makes a sequence safe from a crash');
is($admin->run('SELECT sequence FROM remote_wal.safety WHERE enforced'),
	'strict', 'only a label with both keys is enforced');

# Labels under the weakest settings
set_server($node, 'off', synchronous_standby_names => 'absent', synchronous_commit => 'off');
my %labelled = (
	plain => "nothing; $OFF on this server; $ASYNC on this server",
	narrow => "nothing; $OFF on this server; $ASYNC on this server",
	synced => "crash; $ASYNC on this server",
	floored => "nothing; $OFF on this server",
	strict => 'failover');
is(answer(q{}, $_), $labelled{$_}, "weak settings: $_") for sort keys %labelled;
is(answer("ALTER DATABASE postgres SET $SYNC = on", 'floored'),
	'failover', 'a floor counts once the settings protect the sequence');
is(answer('SECURITY LABEL FOR remote_wal ON SEQUENCE strict IS NULL', 'strict'),
	$labelled{plain}, 'a label that is removed counts no more');

# The caller's own settings, whether it set them or started with them
is(answer("SET $SYNC = on; SET $COMMIT = on; SET synchronous_commit = on"),
	$labelled{plain}, "the caller's SET does not hide the server's settings");
$admin->run(
	"CREATE ROLE monitor LOGIN IN ROLE pg_monitor; ALTER ROLE monitor SET $SYNC = on;
	ALTER ROLE monitor SET $COMMIT = on; ALTER ROLE monitor SET synchronous_commit = on");
is($node->safe_psql('postgres', answer_query('plain'), extra_params => [qw(-U monitor)]),
	$labelled{plain}, "nor do the settings of the caller's role, which is in pg_monitor");
$admin->run('DROP ROLE monitor');

for my $source ('remote_wal.safety', q{remote_wal.get_safety('plain', true, false)})
{
	like(
		($node->psql('postgres', "SELECT * FROM $source", extra_params => [qw(-U app)]))[2],
		qr/permission denied for (?:view|function) \w*safety/,
		"other roles may not read $source");
}

# Each place overrides those before it.  "app" is the only role that the last two reach.
my @places = (
	[ 'ALTER ROLE ALL', 'for all roles' ],
	[ 'ALTER DATABASE postgres', 'for this database' ],
	[ 'ALTER ROLE app', 'for role "app"' ],
	[ 'ALTER ROLE app IN DATABASE postgres', 'for role "app"' ]);
set_server($node, 'on', synchronous_commit => 'on');
is(answer(q{}), 'failover', 'safe settings give no reason, though the caller commits locally');
is( answer(q{}, 'unlogged'),
	'nothing; unlogged sequences start again after a crash',
	'an unlogged sequence survives nothing');
is( answer(q{}, 'cycling'),
	'nothing; cycle is set, so values repeat on purpose',
	'nor does one that cycles');

for my $setting (
	[ $SYNC, 'immediate', 'off', "nothing; $OFF" ],
	[ 'synchronous_commit', 'on', 'local', "crash; $LOCAL" ])
{
	my ($name, $safe, $unsafe, $reason) = @$setting;

	for my $rank (keys @places)
	{
		my ($higher, $where) = @{ $places[$rank] };
		my $lower = join q{}, map { "$_->[0] SET $name = $safe;" } @places[ 0 .. $rank - 1 ];

		is( answer("$lower $higher SET $name = $unsafe"),
			"$reason $where",
			"$name: $higher overrides the safe values below it");
	}
	is(answer("ALTER ROLE ALL SET $name = $unsafe; ALTER DATABASE postgres SET $name = $safe"),
		'failover', "$name: the database mends the setting for all roles");
	is(answer("$places[2][0] SET $name = $unsafe; $places[3][0] SET $name = $safe"),
		'failover', "$name: a role's setting in the database mends its general one");
	is( answer("ALTER DATABASE postgres SET $name = $unsafe; ALTER ROLE app SET $name = $safe"),
		"$reason for this database",
		"$name: one safe role does not make up for the others");
	is( answer(
			"ALTER DATABASE other SET $name = $unsafe;
			ALTER ROLE app IN DATABASE other SET $name = $unsafe"),
		'failover',
		"$name: another database's settings do not count");
}
is( answer(
		"ALTER ROLE ALL SET $SYNC = off; ALTER ROLE CURRENT_USER SET $SYNC = on;
		ALTER ROLE app SET $SYNC = on"),
	'failover',
	'a setting that every role overrides does not count');
my $floor = "ALTER ROLE ALL SET synchronous_commit = off; ALTER DATABASE postgres SET $COMMIT = on";
is(answer($floor), 'failover', 'sequence_commit makes up for asynchronous commits');
is( answer("$floor; ALTER ROLE app SET $COMMIT = inherit"),
	qq{crash; $ASYNC for role "app"},
	'until a role sets it back');

# Values are stored as they were typed.
for my $case (
	[ "$SYNC = 'FALSE'", "nothing; $OFF" ],
	[ "$SYNC = 0", "nothing; $OFF" ],
	[ q{"Remote_WAL.Sequence_Sync" = 'No'}, "nothing; $OFF" ],
	[ q{"SYNCHRONOUS_commit" = 'FALSE'}, "crash; $ASYNC" ],
	[ q{synchronous_commit = 'Local'}, "crash; $LOCAL" ])
{
	is(answer("ALTER ROLE app SET $case->[0]"), qq{$case->[1] for role "app"}, $case->[0]);
}
for my $case (
	[ "$SYNC = off", "$SYNC = 1", "$SYNC = 'IMMEDIATE'" ],
	[
		'synchronous_commit = off',
		q{synchronous_commit = 'Remote_Write'},
		'synchronous_commit = remote_apply',
		'synchronous_commit = 1',
		"$COMMIT = 'Remote_Write'",
		"$COMMIT = 'TRUE'"
	])
{
	my ($unsafe, @safe) = @$case;
	is(answer("ALTER ROLE ALL SET $unsafe; ALTER DATABASE postgres SET $_"), 'failover', $_)
	  for @safe;
}

# A server without the library stores any name and any value.
sub stored_for_app
{
	my ($item) = @_;
	return "ALTER ROLE app SET work_mem = 64; UPDATE pg_db_role_setting SET setconfig = '{$item}'";
}
is( answer(stored_for_app('REMOTE_wal.sequence_SYNC=off')),
	qq{nothing; $OFF for role "app"},
	'a stored name may have any case');
is( answer(
		stored_for_app("$SYNC=maybe")
		  . "; ALTER ROLE ALL SET $SYNC = off;
		ALTER ROLE CURRENT_USER SET $SYNC = on"),
	"nothing; $OFF for all roles",
	'a stored value that is not valid is passed over');

# Who can log in
my $weak = "ALTER ROLE app SET $SYNC = off";
my $closed = 'REVOKE CONNECT ON DATABASE postgres FROM PUBLIC';
is(answer("$weak; $_"), 'failover', "a role does not count after $_")
  for 'ALTER ROLE app NOLOGIN', 'ALTER ROLE app CONNECTION LIMIT 0', $closed;
is(answer("$weak; $closed; $_"), qq{nothing; $OFF for role "app"}, "a role counts again after $_")
  for 'ALTER ROLE app SUPERUSER CONNECTION LIMIT 0',
  'CREATE ROLE staff ROLE app; GRANT CONNECT ON DATABASE postgres TO staff';

for my $case ([ 10, q{} ], [ 11, "; $OFF for 1 more role" ], [ 13, "; $OFF for 3 more roles" ])
{
	my ($count, $rest) = @$case;
	my $roles = join q{;},
	  map { "CREATE ROLE r$_ LOGIN; ALTER ROLE r$_ SET $SYNC = 0" } 1 .. $count;

	like(
		answer($roles),
		qr/\Anothing(?:; $OFF for role "r\d+"){10}$rest\z/,
		"ten of $count roles are named");
}

# Publications
my $table = 'remote_wal.sequence_positions';
my @publications = (
	[ 'FOR ALL TABLES', 't' ],
	[ 'FOR TABLES IN SCHEMA remote_wal', 't' ],
	[ "FOR TABLE items, $table", 't' ],
	[ "FOR TABLE $table WITH (publish = 'insert')", 't' ],
	[ "FOR TABLE $table WITH (publish = 'update, delete')", 'f' ],
	[ "FOR ALL TABLES WITH (publish = 'delete')", 'f' ],
	[ "FOR TABLE $table WHERE (sequence_name = 'synced')", 'f' ],
	[ "FOR TABLE $table (schema_name, sequence_name)", 'f' ],
	[ "FOR TABLE $table WHERE (false), TABLES IN SCHEMA remote_wal", 't' ],
	[ 'FOR TABLE items', 'f' ],
	[ 'FOR TABLES IN SCHEMA public', 'f' ],
	[ "FOR ALL TABLES; DROP TABLE $table", 'f' ]);
push @publications,
  [ "FOR ALL TABLES EXCEPT (TABLE $table)", 'f' ],
  [ 'FOR ALL TABLES EXCEPT (TABLE items)', 't' ],
  [ "FOR ALL TABLES EXCEPT (TABLE $table); CREATE PUBLICATION q FOR ALL TABLES", 't' ],
  [ 'FOR ALL SEQUENCES', 'f' ]
  if major_version($node) >= 19;
my $published = 'SELECT DISTINCT published FROM remote_wal.safety';
is($admin->run($published), 'f', 'the table of positions alone is not published');
is(after("CREATE PUBLICATION p $_->[0]", $published), $_->[1], "published is $_->[1] $_->[0]")
  for @publications;

is( after(
		q{CREATE FUNCTION public.current_database() RETURNS name LANGUAGE sql AS 'SELECT (1 / 0)::text';
		SET LOCAL search_path = public, pg_catalog},
		answer_query('plain') . '; SHOW search_path'),
	"failover\npublic, pg_catalog",
	"the caller's search_path is neither used nor changed");

# Harm.  A wait for a lock would be an error here, and one for the standby would never end.
$admin->run("CREATE PUBLICATION p FOR TABLE items, $table");
my $everything = q{SELECT count(*) FILTER (WHERE survives = 'failover'), bool_and(published)
	FROM remote_wal.safety};
my $drawer = session($node);
ok(start_waiting($node, $drawer, q{SELECT nextval('strict')}), 'a draw waits for the standby');
$admin->run(
	"BEGIN; ALTER SEQUENCE plain RESTART; DROP SEQUENCE narrow; LOCK TABLE items, $table;
	ALTER ROLE app SET $SYNC = off; ALTER PUBLICATION p DROP TABLE $table;
	SECURITY LABEL FOR remote_wal ON SEQUENCE synced IS NULL");
my $reader = session($node);
$reader->run('SET lock_timeout = 1');
like(
	($reader->attempt('SELECT last_value FROM pg_sequences'))[1],
	qr/lock timeout/,
	'control: pg_sequences waits for the migration');
is($reader->run($everything), '6|t', 'the view waits for neither, and shows what is committed');
$admin->run('ROLLBACK');
cancel_wait($node, $drawer);

# The first read may prune catalog pages, as any query may.  Two processes write WAL by the clock.
my @paused = (
	pause_process($node, q{backend_type = 'background writer'}, 'Activity'),
	pause_process($node, $WORKER, 'Extension'));
END { kill 'CONT', @paused; }
$reader->run($everything);
my $before = insert_lsn($node);
is($reader->run("BEGIN; $everything; SELECT pg_current_xact_id_if_assigned() IS NULL"),
	"6|t\nt", 'the view takes no XID');
is(insert_lsn($node), $before, 'and writes no WAL');
kill 'CONT', splice @paused;

is( $admin->run(
		q{SELECT string_agg(DISTINCT concat_ws(' ', mode, CASE WHEN relation >= 16384
			THEN relation::regclass::text ELSE 'catalog' END), ', ')
		FROM pg_locks WHERE locktype <> 'virtualxid' AND pid = } . $reader->pid),
	'AccessShareLock catalog, AccessShareLock remote_wal.safety',
	"an open transaction that has read the view holds no lock on a user's object");
is( after(
		"SET LOCAL lock_timeout = 1; DROP TABLE items, $table; ALTER SEQUENCE plain RESTART;
		DROP PUBLICATION p; DROP ROLE app", q{SELECT 'done'}),
	'done',
	'so a migration does not queue behind it');
$reader->run('COMMIT');

# The worker's values are the server's alone, also if it starts while others are stored.
$admin->run("ALTER ROLE ALL SET $SYNC = off; ALTER ROLE CURRENT_USER SET $SYNC = off");
my $worker = sql($node, "SELECT pid FROM pg_stat_activity WHERE $WORKER");
my ($postmaster) = slurp_file($node->data_dir . '/postmaster.pid') =~ /\d+/g;
kill 'STOP', @paused = ($postmaster);
$admin->run("SELECT pg_terminate_backend($worker)");
wait_until('the worker has gone',
	sub { !$admin->run("SELECT count(*) FROM pg_stat_activity WHERE $WORKER") });
like(
	($reader->attempt($everything))[1],
	qr/ERROR:  the remote_wal worker is not running/,
	'the view gives no stale answer while the worker is gone');
kill 'CONT', splice @paused;
wait_for_sql($node, 'SELECT count(*) > 0 FROM remote_wal.safety');
is(answer('ALTER ROLE ALL RESET ALL; ALTER ROLE CURRENT_USER RESET ALL'),
	'failover', 'a new worker publishes the settings');
$_->quit for $admin, $drawer, $reader;

$node->append_conf('postgresql.conf', 'max_worker_processes = 0');
$node->restart;
like(
	($node->psql('postgres', $everything))[2],
	qr/the remote_wal worker is not running.*HINT: .*max_worker_processes/s,
	'without a slot for the worker, the error names the cure');

done_testing();
