# Patroni's leader is killed again and again while clients draw values and write rows.

use strict;
use warnings FATAL => 'all';

use List::Util qw(uniq);
use RemoteWal qw(session sql wait_until wait_for_promotion catch_up pause_process);
use RemoteWal::Load;
use RemoteWal::Operations qw(write_rows command_ids $RESTORED);
use RemoteWal::Patroni;
use Test::More;

my $rounds = 6;
my $sync = 'SET remote_wal.sequence_sync';

my $cluster = RemoteWal::Patroni->new;
my ($leader, $standby) = $cluster->wait_until_healthy;

sql($leader, q{
	CREATE EXTENSION remote_wal;
	CREATE SEQUENCE ids;
	CREATE TABLE orders (id bigint DEFAULT nextval('ids'))});

# The last client's draws log ahead for the others, and never wait for a standby.
my $load = RemoteWal::Load->start(
	$cluster->connstr,
	"$sync = on; INSERT INTO orders DEFAULT VALUES RETURNING id",
	"$sync = on; SELECT nextval('ids')",
	"$sync = immediate; BEGIN; SELECT nextval('ids'); ROLLBACK",
	"$sync = off; BEGIN; SELECT 0 * nextval('ids'); ROLLBACK");

# Replication on loopback is too quick to lose a record by chance.
sub stall_replication
{
	pause_process($leader, q{backend_type = 'walsender'}, 'WalSenderMain');
	return;
}

# A draw that writes no WAL itself, since one that rolled back has logged ahead.
sub start_unlogged_draw
{
	my ($setting) = @_;
	my $client = session($leader);

	$client->run("BEGIN; SELECT nextval('sync_$setting'); ROLLBACK; $sync = $setting");
	$client->start("SELECT nextval('sync_$setting')");
	return $client;
}

for my $round (1 .. $rounds)
{
	my $stalled = $round % 2;
	my ($old_leader, $heir) = ($leader, $standby);
	my ($waiting, $acknowledged);

	$load->wait_for_progress;
	if ($stalled)
	{
		sql($leader,
			'DROP SEQUENCE IF EXISTS sync_on, sync_off; CREATE SEQUENCE sync_on; CREATE SEQUENCE sync_off'
		);
		stall_replication();
		($acknowledged) = start_unlogged_draw('off')->finish;
		$waiting = start_unlogged_draw('on');
		$waiting->wait_until_blocked('Extension');
	}

	$cluster->kill_node($old_leader);
	wait_for_promotion($heir);
	$cluster->start($old_leader);
	($leader, $standby) = $cluster->wait_until_healthy;
	is($standby->name, $old_leader->name, "round $round: the old leader rejoins as the standby");

	write_rows($leader, "round_$round");
	catch_up($leader, $standby);
	is(command_ids($standby, "round_$round"), $RESTORED, "round $round: it replays sidecars");
	next if !$stalled;

	is(($waiting->finish)[0], q{}, "round $round: a value that the standby lacked was never given");
	cmp_ok(sql($leader, q{SELECT nextval('sync_off')}),
		'<=', $acknowledged, "round $round: control: with the setting off it was, and repeats");
}

$load->wait_for_progress;
$load->stop;

my @values = map { $load->results($_) } 0 .. 2;
my @rows = $load->results(0);
diag sprintf '%d failovers, %d acknowledged values, %d of them in rows',
  $rounds, scalar @values, scalar @rows;
is(scalar(uniq @values), scalar @values, 'no acknowledged value repeats');

catch_up($leader, $standby);
for my $node ($leader, $standby)
{
	is(sql($node, "SELECT count(*) FROM orders WHERE id = ANY ('{@{[ join ',', @rows ]}}')"),
		scalar @rows, 'node ' . $node->name . ' has every acknowledged row, once');
}

$cluster->stop;
done_testing();
