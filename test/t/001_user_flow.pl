# The whole user flow, with a standby replaying it.

use strict;
use warnings FATAL => 'all';

use RemoteWal qw(new_primary new_standby sql catch_up insert_lsn run_pgbench);
use Test::More;

sub user_flow
{
	my ($name, $install) = @_;
	my $primary =
	  new_primary("${name}_primary", extension => 0, conf => 'remote_wal.sequence_sync = on');
	my $standby = new_standby("${name}_standby", $primary);

	sql($primary, 'CREATE EXTENSION pg_walinspect; CREATE TABLE t (id serial, v int)');
	my $start = insert_lsn($primary);
	sql($primary, "INSERT INTO t (v) VALUES (0); $install");
	is(sql($primary, "SELECT count(*) FROM remote_wal.sidecars('$start')"),
		0, 'preloading alone writes no sidecar');

	my $xid = sql(
		$primary, q{
		BEGIN;
		INSERT INTO t (v) VALUES (1), (2);
		UPDATE t SET v = 3 WHERE v = 0;
		DELETE FROM t WHERE v = 1;
		SELECT pg_current_xact_id();
		COMMIT});
	catch_up($primary, $standby);

	for my $node ($primary, $standby)
	{
		is( sql($node,
				"SELECT command_id, operation, relation, tid, top_xid FROM remote_wal.sidecars('$start')"
			),
			join("\n",
				map { "$_|$xid" } '0|insert|t|(0,2)', '0|insert|t|(0,3)',
				'1|update_old|t|(0,1)', '1|update_new|t|(0,4)',
				'2|delete|t|(0,2)'),
			'the ' . $node->name . ' lists the transaction');
	}

	is( sql($primary, "
			SELECT record_type, record_length, description
			FROM pg_get_wal_records_info('$start', pg_current_wal_flush_lsn())
			WHERE resource_manager = 'remote_wal'"),
		"RUNS|49|top_xid $xid; insert off 2-3 cid 0\n"
		  . "UPDATE|48|top_xid $xid; update_old off 1 cid 1; update_new off 4 cid 1\n"
		  . "RUNS|50|top_xid $xid; delete off 2 cid 2 combo 0",
		'pg_walinspect describes the records');

	run_pgbench($primary, '--initialize');
	sql($primary, 'ALTER TABLE pgbench_history ADD id serial');
	run_pgbench($primary, '--client=4', '--transactions=250');
	catch_up($primary, $standby);

	my $history = 'SELECT count(DISTINCT id), sum(delta), min(cmin::text) FROM pgbench_history';
	like(sql($primary, $history), qr/^1000\|-?\d+\|3$/, 'pgbench runs with both features on');
	is(sql($standby, $history), sql($primary, $history),
		'the standby has its rows and command ids');
	$_->stop for $standby, $primary;
	return;
}

user_flow(fresh => 'CREATE EXTENSION remote_wal');
user_flow(
	updated => q{CREATE EXTENSION remote_wal VERSION '0.1.0'; ALTER EXTENSION remote_wal UPDATE});

done_testing();
