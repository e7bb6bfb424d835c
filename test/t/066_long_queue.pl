# A long queue for a lock costs the worker's search for deadlocks little memory.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use RemoteWal qw(new_primary session sql wait_for_sql $WORKER);
use RemoteWal::Protocol;
use Test::More;

my $waiters = 250;
my $node =
  new_primary('primary', conf => "deadlock_timeout = 100ms\nmax_connections = " . ($waiters + 20));
my ($holder, $writer, $vacuum) = map { session($node) } 1 .. 3;

wait_for_sql($node, "SELECT true FROM pg_stat_activity WHERE $WORKER");
my $worker = sql($node, "SELECT pid FROM pg_stat_activity WHERE $WORKER");

# The most memory that the worker has had at any time, in kB
sub peak_memory
{
	my ($size) = slurp_file("/proc/$worker/status") =~ /^VmPeak:\s*(\d+)/m;
	return $size;
}

sql($node, 'CREATE TABLE t (id int); INSERT INTO t VALUES (0)');
$holder->run('BEGIN; SELECT pg_advisory_xact_lock(1)');

my @queue = map { RemoteWal::Protocol->new($node) } 1 .. $waiters;
for my $waiter (@queue)
{
	$waiter->query(q{SET deadlock_timeout = '1h'});
	$waiter->put('Q', "SELECT pg_advisory_xact_lock(1)\0");
}
wait_for_sql($node, "SELECT count(*) = $waiters FROM pg_locks WHERE NOT granted");

$writer->start('INSERT INTO t VALUES (1) RETURNING pg_advisory_xact_lock(1)');
$writer->wait_until_blocked('Lock');
my $before = peak_memory();
$vacuum->start('VACUUM FREEZE t');
$vacuum->wait_until_blocked_by_pin;

# Closing the cycle shows that the worker has searched the queue.
$holder->run('ANALYZE t; COMMIT');
like(($vacuum->finish)[1], qr/canceling statement/, 'a deadlock behind a long queue is broken');
cmp_ok(peak_memory() - $before, '<', 3 * 1024, '... with under 3 MB');

$_->results for @queue;
$writer->finish;
$_->quit for $holder, $writer, $vacuum;
done_testing();
