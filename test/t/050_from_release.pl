# From the library and the SQL of 0.1.0 to today's.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use RemoteWal qw(new_primary new_standby sql catch_up insert_lsn crash wait_until);
use RemoteWal::Operations qw(write_rows command_ids $RESTORED);
use Test::More;

plan skip_all => 'the git history with release 0.1.0 is not here' if !$ENV{RELEASE_0_1_0_BINDIR};

sub with_release
{
	my ($work) = @_;
	local $ENV{PATH} = "$ENV{RELEASE_0_1_0_BINDIR}:$ENV{PATH}";
	return $work->();
}

sub newest_version
{
	my ($node) = @_;
	return sql($node,
		q{SELECT default_version FROM pg_available_extensions WHERE name = 'remote_wal'});
}

my $primary = with_release(sub { new_primary('primary', conf => 'remote_wal.sequence_sync = on') });
my $standby = with_release(sub { new_standby('standby', $primary) });
is(newest_version($primary) . newest_version($standby), '0.1.0' x 2, 'both servers run 0.1.0');

# A user's own views of every object that gives rows, and grants that are not ours
my @relations = (
	qw(sequences stats status), 'sidecars()',
	'overhead()', 'get_stats()',
	'get_status()', q{get_sequence('s')});
sql($primary, q{
	CREATE SEQUENCE s;
	CREATE TABLE ids (id bigint DEFAULT remote_wal.nextval('s'));
	CREATE ROLE watcher;
	GRANT SELECT ON remote_wal.status TO watcher;
	GRANT EXECUTE ON FUNCTION remote_wal.get_status, remote_wal.sidecars, remote_wal.overhead,
		remote_wal.stats_reset TO watcher;
	GRANT SELECT, INSERT ON ids TO watcher;
	GRANT USAGE ON s TO watcher;
	ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT SELECT ON TABLES TO watcher;}
	  . join q{},
	map { "CREATE VIEW mine_$_ AS SELECT * FROM remote_wal.$relations[$_];" } keys @relations);

sub old_sql_works
{
	my ($when) = @_;
	my $rows = join q{,}, map { "(SELECT count(v) > 0 FROM mine_$_ v)" } keys @relations;

	is( sql($primary, "
			SET ROLE watcher;
			DO 'BEGIN PERFORM remote_wal.stats_reset(); END';
			INSERT INTO ids DEFAULT VALUES;
			SELECT $rows;
			SELECT sidecar_tuples, stats_reset <= now(), level FROM remote_wal.stats, remote_wal.status"),
		join(q{|}, ('t') x @relations) . "\n1|t|remote",
		"a user's views and grants work $when");
	return;
}

# Many pages, thinly changed, and every kind of change
sub write_workload
{
	my ($table) = @_;

	write_rows($primary, $table);
	sql($primary, "
		CREATE TABLE wide_$table WITH (fillfactor = 50) AS SELECT generate_series(1, 2000) AS id;
		BEGIN;
		UPDATE wide_$table SET id = -id WHERE id % 100 = 0;
		SELECT FROM wide_$table WHERE id < 0 FOR UPDATE;
		DELETE FROM wide_$table WHERE id % 150 = 0;
		COMMIT");
	return;
}

old_sql_works('on 0.1.0');
my $start = insert_lsn($primary);
write_workload('crashed');
my $drawn = sql($primary, q{SELECT max(nextval('s')) FROM generate_series(1, 100)});
my $range = "('$start', '" . insert_lsn($primary) . q{')};
my $read = "SELECT * FROM remote_wal.sidecars$range; SELECT * FROM remote_wal.overhead$range";
my $as_released = sql($primary, $read);

with_release(sub { crash($primary) });
$primary->start;
isnt(newest_version($primary), '0.1.0', 'the primary restarts with the new library');
is(command_ids($primary, 'crashed'), $RESTORED, 'it replays the old sidecars');
cmp_ok(sql($primary, q{SELECT nextval('s')}), '>', $drawn, 'and the old sequence records');
is(sql($primary, $read), $as_released, 'the readers give what 0.1.0 gave');
old_sql_works('before the update');

sql($primary,
	'BEGIN; ALTER EXTENSION remote_wal UPDATE; UPDATE wide_crashed SET id = 1 WHERE id % 99 = 0; ROLLBACK'
);
write_workload('followed');
catch_up($primary, $standby);
is(command_ids($standby, 'followed'),
	$RESTORED, 'a standby with 0.1.0 follows, past an update that was rolled back');

sql($primary, 'ALTER EXTENSION remote_wal UPDATE');
old_sql_works('after the update');
write_workload('updated');
wait_until('the standby stops', sub { !-e $standby->data_dir . '/postmaster.pid' });
like(
	slurp_file($standby->logfile),
	qr/cannot replay sidecar record/,
	'control: it does not follow past the update');
$standby->stop('immediate', fail_ok => 1);
$standby->start;
catch_up($primary, $standby);
is(command_ids($standby, 'updated'), $RESTORED, 'a standby with the new library follows after it');
is(sql($primary, $read), $as_released, 'the old WAL reads as before');

sub definitions
{
	my ($database, $install) = @_;

	sql($primary, "CREATE DATABASE $database");
	sql($primary, $install, $database);
	return sql(
		$primary, q{
		SELECT extversion FROM pg_extension WHERE extname = 'remote_wal';
		SELECT pg_describe_object(classid, objid, 0), pg_get_functiondef(p.oid), proacl,
			pg_get_viewdef(c.oid), relacl
		FROM pg_depend
		LEFT JOIN pg_proc p ON classid = p.tableoid AND objid = p.oid
		LEFT JOIN pg_class c ON classid = c.tableoid AND objid = c.oid
		WHERE deptype = 'e' AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'remote_wal')
		ORDER BY 1}, $database);
}

my $old = q{CREATE EXTENSION remote_wal VERSION '0.1.0';};
my $fresh = definitions(fresh => 'CREATE EXTENSION remote_wal');
is(definitions(updated => "$old ALTER EXTENSION remote_wal UPDATE"),
	$fresh, 'an updated database equals a fresh one');
isnt(definitions(kept => $old), $fresh, 'control: one that is not updated does not');

for my $function (
	qw(get_stats get_status get_mode get_sequence sidecars overhead commands relation_overhead))
{
	my (undef, undef, $error) = $primary->psql(
		'postgres', "BEGIN;
		CREATE FUNCTION odd(OUT a int, OUT b int) RETURNS SETOF record
		AS 'remote_wal', 'remote_wal_$function' LANGUAGE C;
		SELECT * FROM odd()");
	like(
		$error,
		qr/odd does not match the remote_wal library\nDETAIL:  It is declared with 2 columns/,
		"$function refuses a declaration of no release");
}

done_testing();
