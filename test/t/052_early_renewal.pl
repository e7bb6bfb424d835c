# A draw may wait for the record before the last, under four conditions.  Each case meets
# all but one.  The newest record is then lost, unless the draw has flushed it.

use strict;
use warnings FATAL => 'all';

use RemoteWal qw(new_primary sql wait_for_sql pause_process pause_wal_writer crash);
use Test::More;

my $node =
  new_primary('primary', conf => "remote_wal.sequence_log_ahead = 32\nbgwriter_lru_maxpages = 0");
my $flushed = q{SELECT flushed FROM remote_wal.sequences};

sub draws
{
	my ($count) = @_;
	return "SELECT max(nextval('s')) FROM generate_series(1, $count);";
}

# After one draw, 2 to 33 are logged ahead and flushed.  The 17th of those renews the window.
# Returns the last value, whether the last record was flushed, and the next value after a crash.
sub outcome
{
	my ($mode, $steps) = @_;

	sql($node,
		'DROP SEQUENCE IF EXISTS s; CREATE SEQUENCE s; SET remote_wal.sequence_sync = on;'
		  . draws(1));
	pause_wal_writer($node);

	my $last =
	  (sql($node, "SET synchronous_commit = off; SET remote_wal.sequence_sync = $mode; $steps") =~
		  /(\d+)\s*\z/)[0];
	my $was_flushed = sql($node, $flushed);
	crash($node);
	$node->start;
	return join q{ }, $last, $was_flushed, sql($node, q{SELECT nextval('s')});
}

is(outcome('on', draws(17) . draws(15)),
	'33 f 34', 'draws that the earlier record covers do not wait for the new one');

my @cases = (
	[ 'the position is past the earlier record', draws(17) . draws(16), '34 t 51', '34 f 34' ],
	[ "the server's own record came between", draws(40), '41 t 74', '41 f 34' ],
	[
		'a checkpoint has passed the earlier record',
		'BEGIN;' . draws(1) . 'CHECKPOINT; COMMIT;' . draws(1),
		'3 t 35', '3 f 3'
	],
	[
		'a lower limit demands a smaller gap',
		'SET remote_wal.sequence_log_ahead = 0;' . draws(1),
		'2 t 3', '2 t 34'
	]);
for my $case (@cases)
{
	my ($name, $steps, $with, $without) = @$case;

	is(outcome('on', $steps), $with, "a draw waits for the last record when $name");
	is(outcome('off', $steps), $without, '... control: with the setting off it does not');
}

# The worker, and no other process, is what flushes a renewal.
sql($node,
		'DROP SEQUENCE s; CREATE SEQUENCE s; SET remote_wal.sequence_sync = on;'
	  . draws(1)
	  . 'SELECT remote_wal.stats_reset()');
my $wal_writer = pause_process($node, q{backend_type = 'walwriter'}, 'WalWriterMain');
for (1 .. 5)
{
	sql($node, 'SET remote_wal.sequence_sync = on;' . draws(9) . draws(8));
	wait_for_sql($node, $flushed);
}
kill 'CONT', $wal_writer;
is(sql($node, 'SELECT sequence_records, sequence_waits FROM remote_wal.stats'),
	'5|0', 'steady drawing renews its window and waits for nothing');

# commit_delay stands in for a slow disk.  Renewing at the half gives a record for 17 values.
$node->append_conf('postgresql.conf', "fsync = on\ncommit_delay = 20000\ncommit_siblings = 0");
$node->restart;
sql($node, q{
	SELECT remote_wal.stats_reset();
	SET remote_wal.sequence_sync = immediate;} . draws(4000));
my $per_record = sql($node, 'SELECT 4000 / sequence_records FROM remote_wal.stats');
cmp_ok($per_record, '>', 20, 'draws that outrun the disk get more than half a window a flush');
note "$per_record values for each record";

done_testing();
