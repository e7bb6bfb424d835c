# How far ahead values are logged, and what that costs in records and XIDs.

use strict;
use warnings FATAL => 'all';

use RemoteWal qw(new_primary sql wait_for_sql insert_lsn pause_worker crash);
use RemoteWal::Sequences qw(sql_in_mode);
use Test::More;

my $node = new_primary('primary');
sql($node, "CREATE EXTENSION $_") for qw(pg_walinspect pg_buffercache remote_wal_test);

# A transaction for each value, with no round trip that could make it look quiet
sub draw
{
	my ($mode, $sequence, $count, $setup) = @_;
	return sql_in_mode(
		$node, $mode,
		($setup // q{})
		  . "; DO \$\$BEGIN FOR i IN 1 .. $count LOOP
			PERFORM nextval('$sequence'); COMMIT; END LOOP; END\$\$");
}

sub column_of
{
	my ($sequence, $column) = @_;
	return sql($node,
		"SELECT $column FROM remote_wal.sequences WHERE sequence::text = '$sequence'");
}

# The XIDs and the sequence records that some work takes
sub cost_of
{
	my ($work) = @_;
	my $next_xid = 'SELECT pg_snapshot_xmax(pg_current_snapshot())';
	my ($xid, $start) = (sql($node, $next_xid), insert_lsn($node));

	# pg_walinspect refuses a range that has no record.
	sql($node, q{SELECT pg_logical_emit_message(false, 'start', '')});
	$work->();
	return (
		sql($node, $next_xid) - $xid,
		sql($node, "SELECT count(*) FROM pg_get_wal_records_info('$start', flush_wal())
			WHERE resource_manager = 'Sequence'"));
}

# Each is the sequence's options, a setting, and the window after much drawing.
my %caps = (
	hot => [ q{}, 4096, 4096 ],
	cached => [ 'CACHE 50', 4096, 4096 ],
	as_stock => [ q{}, 32, 32 ],
	odd => [ q{}, 100, 100 ],
	below_stock => [ q{}, 5, 5 ],
	exact => [ q{}, 0, 0 ],
	short => [ 'AS smallint', 4096, 32 ],
	thousandth => [ 'MAXVALUE 220500', 4096, 200 ],
	descending => [ 'INCREMENT -2 MINVALUE -441000', 4096, 200 ],
	full_range => [ 'MINVALUE -9223372036854775808', 4096, 4096 ],
	nearly_done => [ 'START 9223372036854755700', 4096, 32 ]);
for my $name (sort keys %caps)
{
	my ($options, $setting, $window) = @{ $caps{$name} };

	sql($node, "CREATE SEQUENCE $name $options");
	draw('on', $name, $setting > 32 ? 20_000 : 200, "SET remote_wal.sequence_log_ahead = $setting");
	is(column_of($name, 'log_ahead'), $window, "$name: the window comes to $window");
}

for my $mode (qw(on immediate))
{
	# The first draw after a burst has ended is the server's own, and takes an XID.
	draw($mode, 'hot', 20_000);
	my ($xids, $records) = cost_of(sub { draw($mode, 'hot', 33_000) });
	is($xids, 0, "$mode: steady drawing spends no XIDs");
	cmp_ok($records, '<', 100, "$mode: and writes under a tenth of stock's records");
}

# Or the worker's records for the windows above would be counted below.  It leaves a window
# alone if no more than 32 of its values are left.
wait_for_sql(
	$node, 'SELECT count(*) = 0 FROM remote_wal.sequences JOIN pg_sequence ON seqrelid = sequence
	WHERE (restart_value - last_value) / seqincrement > 32');
sql($node, 'CREATE SEQUENCE stock; SELECT remote_wal.stats_reset()');
is(join(q{ }, cost_of(sub { draw('off', 'stock', 33_000) })),
	'1000 1000', 'off: an XID and a record for every 33 values, as on stock');
is(sql($node, 'SELECT sequence_records, sequence_waits FROM remote_wal.stats'),
	'0|0', 'off: nothing is counted');

# nextval() can miss a checkpoint that begins while it runs, so the commit looks again.
for my $case ([ 'SELECT', 0 ], [ 'CHECKPOINT', 1 ])
{
	my ($between, $records) = @$case;

	draw('on', 'as_stock', 1, 'CHECKPOINT; SET remote_wal.sequence_log_ahead = 32');
	my $commit =
	  "BEGIN; SELECT nextval('as_stock'); $between; SET LOCAL remote_wal.sequence_sync = on;
		COMMIT";
	is((cost_of(sub { sql($node, $commit) }))[1],
		$records, "$between between a draw and its commit takes $records records");
}

draw('on', 'cached', 1, 'SET remote_wal.sequence_log_ahead = 10');
is(column_of('cached', 'log_ahead'), 10, 'a lower setting applies from the next draw');

sql($node, 'CREATE SEQUENCE cooling');
draw('on', 'cooling', 20_000);
my $hot_window = column_of('cooling', 'log_ahead');
wait_for_sql($node, q{SELECT log_cnt = 0 FROM cooling});
draw('on', 'cooling', 1);
cmp_ok(
	column_of('cooling', 'log_ahead'),
	'<',
	$hot_window / 2,
	'after a quiet spell the window starts smaller');

# New sequences take over the buffers of busy ones that were dropped.
my @heirs = map { "heir_$_" } 1 .. 10;
my $create_heirs = join q{}, map { "CREATE SEQUENCE $_;" } @heirs;
my $draw_from_heirs = 'SELECT ' . join ', ', map { "max(nextval('$_'))" } @heirs;
my $heir_buffers =
  q{SELECT array_agg(bufferid) FROM pg_buffercache JOIN pg_class USING (relfilenode)
	WHERE relname ~ '^heir_'};
my $heir_windows =
  q{SELECT max(log_ahead) FROM remote_wal.sequences WHERE sequence::text ~ '^heir_'};

sql($node, $create_heirs);
cmp_ok(
	sql_in_mode(
		$node, 'immediate', "$draw_from_heirs FROM generate_series(1, 2000) \\gset\n$heir_windows"),
	'>', 32,
	'control: busy sequences have wide windows');
my $old_buffers = sql($node, $heir_buffers);
sql_in_mode($node, 'on',
	'DROP SEQUENCE ' . join(', ', @heirs) . "; $create_heirs $draw_from_heirs");
SKIP:
{
	skip 'the server used none of the freed buffers', 1
	  if sql($node, "SELECT ($heir_buffers) && '$old_buffers'") eq 'f';
	is(sql($node, $heir_windows), 32, "a sequence does not inherit its buffer's last window");
}

# Replay goes by the last record, also where that says less than an earlier one.
sub restart_is_predicted
{
	my ($when) = @_;
	my $listed = 'FROM remote_wal.sequences ORDER BY sequence';

	pause_worker($node);
	my $predicted = sql($node, "SELECT sequence, restart_value $listed");

	crash($node);
	$node->start;
	return is(sql($node, "SELECT sequence, last_value $listed"),
		$predicted, "restart_value is where a crash leaves each sequence, $when");
}

restart_is_predicted('after drawing');
draw('on', 'hot', 1000);
sql($node, 'CHECKPOINT');
restart_is_predicted('after a checkpoint');

draw('on', 'hot', 1000);
sql($node, 'CHECKPOINT');
draw('on', 'hot', 1);
restart_is_predicted('after a checkpoint and a draw');

done_testing();
