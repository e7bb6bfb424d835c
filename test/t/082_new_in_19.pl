# What PostgreSQL 19 adds, against our promises.  REPACK has a file of its own.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use RemoteWal qw(new_primary new_standby session sql insert_lsn wait_for_sql pause_wal_writer);
use RemoteWal::Sequences qw(unbacked sql_in_mode repeating_after_crash waits);
use RemoteWal::Storage qw(new_storage use_standby set_level begin_writing differing_headers);
use Test::More;

plan skip_all => 'these features need PostgreSQL 19'
  if PostgreSQL::Test::Cluster->new('unused')->pg_version->major < 19;

my ($primary, $standby) = new_storage(conf => 'remote_wal.log_commands = on');
my $writer = session($primary);

sql($primary, q{
	CREATE TABLE t (id int PRIMARY KEY);
	CREATE TABLE child (id int REFERENCES t DEFERRABLE)});

# Each of these locks row 1 of t, or inserts it.  Replay of either erases its command id, and a
# cursor that is older than the row then sees it.
my $insert = 'INSERT INTO t VALUES (1)';
my $select = "$insert ON CONFLICT (id) DO SELECT";
my @cases = (
	[ 'DO SELECT that inserts', "$select RETURNING id" ],
	[ 'DO SELECT FOR UPDATE', "$insert; $select FOR UPDATE RETURNING id" ],
	[ 'DO SELECT FOR KEY SHARE', "$insert; $select FOR KEY SHARE RETURNING id" ],
	[ "a foreign key's check", "$insert; INSERT INTO child VALUES (1)" ],
	[
		"a foreign key's deferred check",
		"$insert; SET CONSTRAINTS ALL DEFERRED; INSERT INTO child VALUES (1);
		 SET CONSTRAINTS ALL IMMEDIATE"
	]);

for my $level (qw(off minimal remote))
{
	set_level($primary, $level);
	for my $case (@cases)
	{
		my ($name, $statements) = @$case;
		my $seen = $level eq 'off' ? 1 : 0;

		begin_writing($writer);
		$writer->run("DECLARE c CURSOR FOR SELECT count(*) FROM t; $statements");
		is($writer->run(q{SELECT rebuild('t'); FETCH c}),
			"1\n$seen", "$level: after $name and a rebuild, an older cursor counts $seen");
		$writer->run('ROLLBACK');
	}
}

is( $writer->run(
		q{
		SELECT count(*) FROM pg_backend_memory_contexts
		WHERE name = 'CachedPlanSource' AND ident LIKE '%FROM ONLY%FOR KEY SHARE%'}),
	0,
	'the foreign key was checked by the fast path, without a query');

# At commit the fast path runs outside any statement.
my $position = insert_lsn($primary);
begin_writing($writer);
$writer->run("$insert; SET CONSTRAINTS ALL DEFERRED; INSERT INTO child VALUES (1); COMMIT");
is( sql($primary, "
		SELECT string_agg(operation, ' ') FROM remote_wal.sidecars('$position', rel => 't')"),
	'insert lock',
	'a check at commit has a sidecar for its lock');
is_deeply((differing_headers($primary, $standby, 't'))[0], [], 'and the standby has the header');

$position = insert_lsn($primary);
is($writer->run("$select RETURNING id; $select FOR UPDATE RETURNING id"),
	"1\n1", 'DO SELECT returns a committed row');
is(sql($primary, "SELECT count(*) FROM remote_wal.commands('$position')"),
	0, 'and announces nothing, since it changes nothing');

# effective_wal_level: catalogs' command ids are logged only while a logical slot exists.
my $restoring = new_standby('restoring', $primary, conf => 'remote_wal.replay_catalogs = on');
use_standby($primary, $restoring);

# Begin a transaction, run "meanwhile", and return what a large object that the transaction has
# open reads after an overwrite and a rebuild.  "old" is right.
sub large_object_reads
{
	my ($meanwhile) = @_;
	my $object = sql($primary, q{SELECT lo_from_bytea(0, 'old')});
	my $session = session($primary);

	begin_writing($session);
	$meanwhile->() if $meanwhile;
	my $fd = $session->run("SELECT lo_open($object, x'40000'::int)");
	$session->run("SELECT lo_put($object, 0, 'new'); SELECT rebuild('pg_largeobject')");
	my $read = $session->run("SELECT encode(loread($fd, 3), 'escape')");
	$session->run('ROLLBACK');
	$session->quit;
	return $read;
}

sub wait_for_effective_level
{
	my ($level) = @_;
	wait_for_sql($primary, "SELECT current_setting('effective_wal_level') = '$level'");
	return;
}

my $create_slot = q{SELECT pg_create_logical_replication_slot('s', 'test_decoding')};
my $drop_slot = q{SELECT pg_drop_replication_slot('s')};

is( large_object_reads(
		sub {
			$writer->start($create_slot);
			wait_for_effective_level('logical');
		}),
	'new',
	'at wal_level = replica, a transaction that wrote before the first slot is not protected');
$writer->finish;
is(large_object_reads(), 'old', 'a later one is');
is( sql($primary, q{
		INSERT INTO t VALUES (2);
		SELECT string_agg(substring(data FROM 'prefix: remote_wal|^table public.t'), ', ')
		FROM pg_logical_slot_get_changes('s', NULL, NULL)}),
	'prefix: remote_wal, table public.t',
	'the slot gets command messages');

sql($primary, $drop_slot);
wait_for_effective_level('replica');
is(large_object_reads(), 'new', 'the protection ends with the last slot');

# Sequence synchronization.  The publisher's draws have opened a wide window.
my $subscriber = new_primary('subscriber', conf => 'remote_wal.sequence_sync = on');
my $sequences = 'CREATE SEQUENCE safe; CREATE SEQUENCE plain;';

sub wait_until_synchronized
{
	wait_for_sql($subscriber,
		q{SELECT count(*) = 2 FROM pg_subscription_rel WHERE srsubstate = 'r'});
	return;
}

sql($subscriber, $sequences);
sql($primary, "$sequences CREATE PUBLICATION p FOR ALL SEQUENCES");
sql_in_mode($primary, 'on', q{SELECT nextval('safe') FROM generate_series(1, 5000)});
my $connstr = $primary->connstr('postgres');
sql($subscriber, "CREATE SUBSCRIPTION sub CONNECTION \$\$$connstr\$\$ PUBLICATION p");
wait_until_synchronized();
is(sql($subscriber, 'SELECT last_value FROM safe'),
	5000, "a subscriber gets the last value that was drawn, not the end of its window");

# The publisher has values that no record backs, and a synchronous standby that is absent.
sql($primary,
	unbacked('safe')
	  . unbacked('plain') . q{
	SELECT nextval('safe'), nextval('plain');
	ALTER SYSTEM SET remote_wal.sequence_sync = immediate;
	ALTER SYSTEM SET synchronous_standby_names = 'absent';
	SELECT pg_reload_conf()});
wait_for_sql($primary, q{SELECT current_setting('synchronous_standby_names') = 'absent'});

# The subscriber has a wide window of its own, beyond the publisher's position.
sql($subscriber, q{SELECT nextval('safe') FROM generate_series(1, 5000)});
sql($subscriber, 'ALTER SUBSCRIPTION sub REFRESH SEQUENCES');
wait_until_synchronized();
is(sql($subscriber, 'SELECT last_value FROM safe'),
	5002, "REFRESH SEQUENCES waits for no standby, and sets the subscriber back as setval does");
is(waits($primary, session($primary), q{SELECT nextval('safe')}), 1, 'control: a draw there waits');

sql($subscriber, 'ALTER SUBSCRIPTION sub DISABLE; CHECKPOINT');
pause_wal_writer($subscriber);
for my $draw ([ 'on', 'safe' ], [ 'off', 'plain' ])
{
	my ($mode, $sequence) = @$draw;
	sql_in_mode($subscriber, $mode,
		"BEGIN; SELECT nextval('$sequence'); ROLLBACK; SELECT nextval('$sequence')");
}
is_deeply(
	repeating_after_crash($subscriber),
	{ safe => 0, plain => 1 },
	'after a synchronization and a crash, only the value that was drawn at off repeats');

done_testing();
