# Modules that take the same hooks, and modules that accept only heap tables.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use RemoteWal qw(new_primary new_standby sql catch_up crash);
use RemoteWal::Operations qw(write_rows command_ids preload $RESTORED);
use Test::More;

my $primary = new_primary('primary', conf => <<'CONF');
remote_wal.sequence_sync = immediate
auto_explain.log_min_duration = 0
auto_explain.log_analyze = on
pg_stat_statements.track_planning = on
CONF
sql($primary, "CREATE EXTENSION $_") for qw(pg_stat_statements amcheck pgstattuple);
sql($primary, 'CREATE TABLE numbered (id int GENERATED ALWAYS AS IDENTITY)');

my %orders = (
	first => 'remote_wal, pg_stat_statements, auto_explain',
	last => 'pg_stat_statements, auto_explain, remote_wal');

for my $place (sort keys %orders)
{
	my $table = "loaded_$place";

	preload($primary, $orders{$place});
	$primary->start;
	write_rows($primary, $table);

	is( sql($primary, "
			SELECT sum(calls), bool_and(plans > 0) FILTER (WHERE query LIKE 'INSERT%')
			FROM pg_stat_statements WHERE query ~ '^(CREATE TABLE|INSERT INTO) $table'"),
		'4|t',
		"loaded $place: pg_stat_statements sees planning, execution and utilities");
	like(
		slurp_file($primary->logfile),
		qr/Insert on $table .*actual/,
		"loaded $place: auto_explain logs plans");
	like(sql($primary, 'EXPLAIN (VERBOSE) INSERT INTO numbered DEFAULT VALUES'),
		qr/remote_wal\./, "loaded $place: an identity column is redirected");
	is( sql($primary, "
			CREATE TABLE bulk_$place (n int);
			SELECT FROM remote_wal.stats_reset();
			INSERT INTO bulk_$place SELECT generate_series(1, 100);
			SELECT sidecar_records, sidecar_tuples FROM remote_wal.stats") =~ s/^\n//r,
		'1|100',
		"loaded $place: sidecars are batched");

	crash($primary);
	$primary->start;
	is(command_ids($primary, $table), $RESTORED, "loaded $place: replay restores command ids");
}

my $standby = new_standby('standby', $primary);
sql($primary, q{
	CREATE TABLE t (id int PRIMARY KEY, v int);
	BEGIN;
	INSERT INTO t SELECT generate_series(1, 1000), 0;
	UPDATE t SET v = 1 WHERE id % 2 = 0;
	DELETE FROM t WHERE id > 900;
	SELECT FROM t FOR SHARE;
	COMMIT});
catch_up($primary, $standby);

for my $node ($primary, $standby)
{
	my $name = $node->name;

	is(sql($node, q{SELECT count(*), bt_index_check('t_pkey', true) FROM verify_heapam('t')}),
		'0|', "amcheck finds the table and its index sound on the $name");
	is(sql($node, q{SELECT tuple_count FROM pgstattuple('t')}),
		900, "pgstattuple counts its rows on the $name");
}

done_testing();
