# xid and top_xid are the 64-bit ids that the transaction had when it wrote.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use RemoteWal qw(new_primary sql insert_lsn);
use Test::More;

# 255 is the last epoch that the short forms hold.
for my $epoch (0, 255, 2_000_000_000)
{
	my $node = new_primary("epoch_$epoch", conf => 'remote_wal.log_commands = on');
	sql($node, 'CREATE TABLE t (top xid8); VACUUM FREEZE');
	$node->stop;

	# The commit log of the last XIDs before a wraparound
	append_to_file($node->data_dir . '/pg_xact/0FFF', "\0" x (32 * 8192));
	system_or_bail(
		'pg_resetwal', "--epoch=$epoch", '-x', 2**32 - 6,
		'-u', 2**32 - 1000,
		$node->data_dir);
	$node->start;
	my $start = insert_lsn($node);

	# The fourth of these wraps around between its own XID and its subtransactions'.
	my $single = 'INSERT INTO t VALUES (pg_current_xact_id());';
	sql($node,
		$single x 3 . "BEGIN; $single" . " SAVEPOINT s; $single" x 4 . 'COMMIT;' . $single x 3);

	is( sql($node, qq{
			SELECT count(*), count(DISTINCT xid), min(top_xid::text::int8 >> 32), max(top_xid::text::int8 >> 32)
			FROM remote_wal.sidecars('$start') JOIN t ON t.ctid = tid
			WHERE top_xid = top AND xid::xid = t.xmin AND xid >= top_xid
			  AND pg_xact_status(top_xid) = 'committed' AND pg_xact_status(xid) = 'committed'}),
		"11|11|$epoch|" . ($epoch + 1),
		"ids are right on both sides of the end of epoch $epoch");
	is( sql($node, qq{
			SELECT count(*) FROM remote_wal.sidecars('$start')
			WHERE xid::text::int8 >> 32 > top_xid::text::int8 >> 32}),
		2,
		"subtransactions that began after epoch $epoch have the next one");
	is( sql($node, "SELECT xid, top_xid, command_id FROM remote_wal.commands('$start')"),
		sql($node, "SELECT xid, top_xid, command_id FROM remote_wal.sidecars('$start')"),
		'command records have the same ids');
	$node->stop;
}

done_testing();
