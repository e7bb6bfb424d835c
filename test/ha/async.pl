# Patroni's leader commits without waiting for its standby, and is killed with the link frozen.

use strict;
use warnings FATAL => 'all';

use List::Util qw(uniq);
use RemoteWal qw(sql wait_until wait_for_sql wait_for_promotion pause_process);
use RemoteWal::Load;
use RemoteWal::Patroni;
use Test::More;

my $rounds = 3;
my @modes = qw(on inherit);
my $cluster = RemoteWal::Patroni->new;
my ($leader, $standby) = $cluster->wait_until_healthy;

sql($leader, "CREATE TABLE orders_$_ (id bigserial)") for @modes;
sql($leader, q{
	ALTER DATABASE postgres SET remote_wal.sequence_sync = on;
	ALTER DATABASE postgres SET synchronous_commit = local});

my $load = RemoteWal::Load->start(
	$cluster->connstr,
	map { "SET remote_wal.sequence_commit = $_; INSERT INTO orders_$_ DEFAULT VALUES RETURNING id" }
	  @modes);

for (1 .. $rounds)
{
	$load->wait_for_progress;
	pause_process($leader, q{backend_type = 'walsender'}, 'WalSenderMain');

	# Until both clients have used up what the standby knows of
	my $known = sql($leader, q{SELECT last_value + log_cnt FROM orders_inherit_id_seq});
	wait_until('the control is past the standby', sub { ($load->results(1))[-1] > $known });
	wait_for_sql($leader,
		q{SELECT count(*) = 1 FROM pg_stat_activity WHERE wait_event_type = 'Extension' AND state = 'active'}
	);

	$cluster->kill_node($leader);
	wait_for_promotion($standby);
	$cluster->start($leader);
	($leader, $standby) = $cluster->wait_until_healthy;
}
$load->wait_for_progress;
$load->stop;

my (%lost, %repeats);
for my $client (keys @modes)
{
	my ($mode, @ids) = ($modes[$client], $load->results($client));

	$lost{$mode} = @ids -
	  sql($leader, "SELECT count(*) FROM orders_$mode WHERE id = ANY ('{@{[ join ',', @ids ]}}')");
	$repeats{$mode} = @ids - uniq @ids;
	diag
	  "$mode: $rounds failovers, ${\ scalar @ids} acknowledged ids, $lost{$mode} rows lost, $repeats{$mode} ids repeated";
}
cmp_ok($lost{on}, '>', 0, 'acknowledged rows are lost');
is($repeats{on}, 0, 'no acknowledged id repeats');
cmp_ok($repeats{inherit}, '>', 0, 'control: under inherit some do');

$cluster->stop;
done_testing();
