# remote_wal.sequence_commit: rows commit without a standby, and ids still do not come back.

use strict;
use warnings FATAL => 'all';

use RemoteWal qw(new_primary new_standby session sql set_config catch_up pause_process);
use RemoteWal::Sequences qw(positions repeating wait_for_standby cancel_wait waits promote);
use Test::More;

my $primary = new_primary('primary',
	conf => "synchronous_commit = local\nremote_wal.sequence_sync = on\nwal_sender_timeout = 0");
my $standby = new_standby('standby', $primary);
my $session = session($primary);
my $setting = 'remote_wal.sequence_commit';

set_config($primary, 'synchronous_standby_names', 'standby');
wait_for_standby($primary, $standby, 'sync');
sql($primary, "CREATE TABLE $_ (id serial); SET $setting = on; INSERT INTO $_ DEFAULT VALUES")
  for qw(safe control);
sql($primary, "CREATE SEQUENCE $_") for qw(unsent dropped);
sql($primary, 'CREATE TABLE plain (v int)');
catch_up($primary, $standby);

my $predicted = 'FROM remote_wal.sequences ORDER BY sequence';
is( sql($primary, "CHECKPOINT; SELECT failover_value $predicted"),
	sql($standby, "SELECT last_value $predicted"),
	"failover_value is the standby's last_value, after a checkpoint too");
sql($primary, "SET $setting = on; INSERT INTO $_ DEFAULT VALUES") for qw(safe control);

my $sender = pause_process($primary, q{application_name = 'standby'}, 'WalSenderMain');
END { kill 'CONT', $sender if $sender; }

# Whether a draw waits for the frozen standby
my $draw = q{SELECT nextval('unsent')};
my @cases = (
	[ "SET LOCAL $setting = inherit; $draw", 0 ],
	[ "SET LOCAL synchronous_commit = on; $draw", 1 ],
	[ "SET LOCAL $setting = remote_write; $draw", 1 ],
	[ "SET LOCAL $setting = on; $draw", 1 ],
	[ "SET LOCAL $setting = on; SET LOCAL synchronous_commit = off; $draw", 1 ],
	[ "SET LOCAL $setting = on; $draw; SET LOCAL $setting = inherit", 1 ],
	[ "SAVEPOINT a; SET LOCAL $setting = on; $draw; ROLLBACK TO a", 1 ],
	[ $draw, 0 ],
	[ "SET LOCAL $setting = on; INSERT INTO plain VALUES (1)", 0 ],
	[ "SET LOCAL $setting = on; INSERT INTO plain SELECT last_value FROM pg_sequences", 0 ],
	[ "SET LOCAL $setting = on; CREATE SEQUENCE unused", 0 ]);
for my $case (@cases)
{
	my ($body, $expected) = @$case;
	is(waits($primary, $session, "BEGIN; $body; COMMIT"),
		$expected, ($expected ? 'waits' : 'does not wait') . ": $body");
}

$session->run("SET $setting = on; BEGIN; SELECT nextval('dropped'); DROP SEQUENCE dropped");
$session->start('COMMIT');
$session->wait_until_blocked('IPC');
like(
	(cancel_wait($primary, $session))[1],
	qr/canceling wait for synchronous replication/,
	'dropping a sequence that was drawn from raises the commit');
is($session->run('SHOW synchronous_commit'), 'local', '... of that transaction alone');

my $insert = 'INSERT INTO %s SELECT FROM generate_series(1, %d)';
is(waits($primary, $session, sprintf $insert, 'safe', 20),
	0, 'rows with ids that the standby knows of commit at once');
my $acknowledged = sql($primary, 'SELECT max(id) FROM safe');
is(waits($primary, $session, sprintf $insert, 'safe', 500), 1, 'further ids wait');
is(waits($primary, $session, "RESET $setting;" . sprintf $insert, 'control', 500),
	0, 'control: under inherit they do not');
$session->quit;

my %earlier = (control_id_seq => positions($primary)->{control_id_seq});
promote($standby);
kill 'CONT', $sender;
undef $sender;

is(sql($standby, 'SELECT count(*) FROM safe'), 2, 'the failover loses rows');
cmp_ok(sql($standby, q{SELECT nextval('safe_id_seq')}),
	'>', $acknowledged, 'but none of their ids comes back');
is(repeating($standby, \%earlier)->{control_id_seq}, 1, 'control: under inherit ids do');

# The standby gets the draw's record, and then nothing: the commit must wait too.
my $heir = new_standby('heir', $standby);
set_config($standby, 'synchronous_standby_names', 'heir');
wait_for_standby($standby, $heir, 'sync');
my %sessions = map { $_ => session($standby) } qw(on inherit);
$sessions{$_}
  ->run("SET $setting = $_; BEGIN; CREATE SEQUENCE made_$_; SELECT remote_wal.nextval('made_$_')")
  for keys %sessions;
catch_up($standby, $heir);
$sender = pause_process($standby, q{application_name = 'heir'}, 'WalSenderMain');

is($sessions{inherit}->run('COMMIT; SELECT 1'),
	1, 'control: under inherit, making a sequence and drawing from it commits at once');
$sessions{on}->start('COMMIT');
$sessions{on}->wait_until_blocked('IPC');
kill 'CONT', $sender;
undef $sender;
is(join(q{}, $sessions{on}->finish), q{}, "under on, that commit waits for the standby");
$_->quit for values %sessions;

done_testing();
