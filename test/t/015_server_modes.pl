# Sidecars with checksums, consistency checking, crash recovery, logical decoding
# and wal_level = minimal.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use RemoteWal qw(new_primary new_standby session sql set_config catch_up insert_lsn crash);
use Test::More;

my $primary = new_primary(
	'primary',
	init => [ extra => ['--data-checksums'] ],
	conf => "wal_level = logical\nwal_consistency_checking = all");
my $standby = new_standby('standby', $primary, conf => 'remote_wal.replay_catalogs = on');

my $workload = q{
	SET client_min_messages = error;
	DROP TABLE IF EXISTS t;
	CREATE TABLE t (id int PRIMARY KEY, v int);
	BEGIN;
	INSERT INTO t VALUES (0, 0);
	INSERT INTO t SELECT generate_series(1, 300), 0;
	UPDATE t SET v = 1 WHERE id % 2 = 0;
	INSERT INTO t VALUES (1, 0), (301, 0) ON CONFLICT (id) DO UPDATE SET v = 2;
	SELECT FROM t WHERE id < 10 FOR UPDATE;
	DO $$ BEGIN
		DELETE FROM t WHERE id < 20;
		BEGIN
			DELETE FROM t WHERE id > 290;
			RAISE division_by_zero;
		EXCEPTION WHEN division_by_zero THEN NULL;
		END;
	END $$;
	COMMIT;
};
my $command_ids = 'SELECT string_agg(cmin::text, $$ $$ ORDER BY id), count(*) FROM t';

# Decoding

my %decoded;
for my $level (qw(off remote))
{
	set_config($primary, 'remote_wal.level', $level);
	sql($primary, q{SELECT pg_create_logical_replication_slot('s', 'test_decoding')});
	sql($primary, "$workload CHECKPOINT");

	# A subtransaction that decoding has revived is cleaned up with this message.
	my (undef, $changes, $messages) = $primary->psql(
		'postgres', q{
		SET client_min_messages = debug2;
		SELECT data FROM pg_logical_slot_get_changes('s', NULL, NULL, 'include-xids', '0', 'skip-empty-xacts', '1')}
	);
	unlike($messages, qr/aborting old transaction/, "$level: decoding leaves no transaction open");
	$decoded{$level} = $changes;
	sql($primary, q{SELECT pg_drop_replication_slot('s')});
}
like($decoded{off}, qr/table public.t: DELETE/, 'changes are decoded');
is($decoded{remote}, $decoded{off}, 'sidecars do not change what is decoded');

# Checksums and consistency checking

catch_up($primary, $standby);
is( sql($standby, $command_ids),
	sql($primary, $command_ids),
	'replay passes wal_consistency_checking');
$standby->stop;
command_ok([ 'pg_checksums', '--check', '-D', $standby->data_dir ],
	"the standby's checksums are right");

# Caches that are discarded at every turn

SKIP:
{
	skip 'debug_discard_caches needs an assert-enabled server', 1
	  if sql($primary, 'SHOW debug_assertions') eq 'off';
	is( sql($primary, q{
			SET statement_timeout = '60s'; SET debug_discard_caches = 1;
			DELETE FROM t WHERE id = 21 RETURNING id}),
		21,
		'a write ends under debug_discard_caches');
}

# Crash recovery

$primary->append_conf('postgresql.conf',
	"wal_level = minimal\nmax_wal_senders = 0\nwal_consistency_checking = ''\nbgwriter_lru_maxpages = 0"
);
$primary->restart;

for my $level (qw(off remote))
{
	set_config($primary, 'remote_wal.level', $level);
	sql($primary, $workload);
	my $before = sql($primary, $command_ids);
	crash($primary);
	$primary->start;
	is( sql($primary, $command_ids) eq $before ? 'kept' : 'lost',
		$level eq 'off' ? 'lost' : 'kept',
		"$level: command ids after crash recovery");
}

# At wal_level = minimal, a table that is new in the transaction is not logged at all.
my $start = insert_lsn($primary);
sql($primary,
	'BEGIN; CREATE TABLE fresh AS SELECT 1 AS id; UPDATE fresh SET id = 2; DELETE FROM t WHERE id = 20; COMMIT'
);
is(sql($primary, "SELECT relation, operation FROM remote_wal.sidecars('$start')"),
	't|delete', 'a change that is not logged gets no sidecar');

# A checkpoint between a change and its sidecar makes the sidecar carry the page.
my ($writer, $holder) = map { session($primary) } 1 .. 2;
$holder->run('SELECT pg_advisory_lock(1)');
$writer->start(
	'DO $$ BEGIN DELETE FROM fresh; INSERT INTO fresh VALUES (3); PERFORM pg_advisory_lock(1); END $$'
);
$writer->wait_until_blocked('Lock');
$holder->run('CHECKPOINT; SELECT pg_advisory_unlock(1)');
$writer->finish;
is(sql($primary, 'SELECT operation, command_id FROM remote_wal.sidecars()'),
	"delete|0\ninsert|1", 'a sidecar with a page image can be read');
$_->quit for $writer, $holder;
crash($primary);
$primary->start;
is(sql($primary, 'SELECT id, cmin FROM fresh'), '3|1', '... and replayed');

done_testing();
