# The label key "commit": a floor under sequence_commit, which no connection can lower.

use strict;
use warnings FATAL => 'all';

use IPC::Run;
use PostgreSQL::Test::Utils;
use RemoteWal
  qw(new_primary new_standby session sql wait_for_sql set_config catch_up pause_process);
use RemoteWal::Sequences
  qw(unbacked repeating wait_for_standby start_waiting cancel_wait waits start_commit promote);
use Test::More;

my $primary = new_primary('primary', conf => <<'EOF');
synchronous_commit = local
wal_level = logical
wal_sender_timeout = 0
max_prepared_transactions = 2
EOF
my $standby = new_standby('standby', $primary);
my $floor = 'sync=on, commit=on';
my $on = 'SET LOCAL remote_wal.sequence_sync = on';

sub label
{
	my ($sequence, $text) = @_;
	$text = defined $text ? "'$text'" : 'NULL';
	return "SECURITY LABEL FOR remote_wal ON SEQUENCE $sequence IS $text;";
}

sub create
{
	my ($sequence, $text) = @_;
	return "CREATE SEQUENCE $sequence;" . unbacked($sequence) . label($sequence, $text);
}

sub draw
{
	my ($sequence) = @_;
	return "SELECT nextval('$sequence');";
}

# Without --synchronous, pg_receivewal reports each second what it has written, and flushes nothing.
subtest 'remote_write against on' => sub {
	my $session = session($primary);

	sql($primary, create('written', 'sync=on, commit=remote_write') . create('flushed', $floor));
	sql($primary, q{SELECT pg_create_physical_replication_slot('writer', true)});
	my $receiver = IPC::Run::start(
		[
			qw(pg_receivewal --no-loop --status-interval=1 --slot=writer),
			'--directory' => PostgreSQL::Test::Utils::tempdir(),
			'--dbname' => $primary->connstr . ' application_name=writer'
		]);
	set_config($primary, 'synchronous_standby_names', 'writer');

	is($session->run(draw('written')), 2,
		'remote_write is content with a standby that has written');
	is( waits(
			$primary, $session,
			'BEGIN; SET LOCAL remote_wal.sequence_commit = on;' . draw('written') . 'COMMIT'),
		1,
		'a stricter setting wins over the label');

	ok(start_waiting($primary, $session, draw('flushed')), 'on waits');
	wait_for_sql(
		$primary, q{
		SELECT write_lsn >= page_lsn AND flush_lsn < page_lsn
		FROM pg_stat_replication, remote_wal.sequences
		WHERE application_name = 'writer' AND sequence = 'flushed'::regclass});
	like((cancel_wait($primary, $session))[1], qr/ERROR/, '... also when the standby has written');

	is($session->run('BEGIN;' . draw('written') . 'DROP SEQUENCE written; COMMIT'),
		4, 'a commit is raised to remote_write and no further');

	$session->quit;
	$receiver->kill_kill;
};

set_config($primary, 'synchronous_standby_names', 'standby');
wait_for_standby($primary, $standby, 'sync');

# Each case has a sequence with the floor, and a control whose label has only "sync".  S stands
# for the sequence.  These transactions run when the standby has been frozen.
my %draws = (
	plain => draw('S'),
	inherit => 'SET remote_wal.sequence_commit = inherit;' . draw('S'),
	commit_off => 'SET synchronous_commit = off;' . draw('S'),
	sync_off => 'SET remote_wal.sequence_sync = off;' . draw('S'),
	by_role => q{SELECT nextval('S') WHERE session_user = 'hasty'},
	label_removed => draw('S') . label('S', undef),
	removed_first => label('S', undef) . draw('S'),
	key_removed => draw('S') . label('S', 'sync=on'),
	later_release => draw('S'));

# These run before, so that the standby has their draws and lacks only the commit.
my $durable_draw = q{SELECT remote_wal.nextval('S');};
my %raised = (
	created => 'CREATE SEQUENCE S;' . label('S', 'TEXT') . $durable_draw,
	altered => "ALTER SEQUENCE S CACHE 2; $durable_draw",
	dropped => draw('S') . 'DROP SEQUENCE S',
	unlabelled_and_dropped => draw('S') . label('S', undef) . 'DROP SEQUENCE S',
	own_row => $durable_draw);

sub label_for
{
	my ($name) = @_;
	return $name =~ /_control$/ ? 'sync=on' : $floor;
}

sub database_for
{
	my ($name) = @_;
	return $name =~ /^own_row/ ? 'published' : 'postgres';
}

sub with_controls
{
	my (%cases) = @_;
	return map { ($_, "${_}_control") } sort keys %cases;
}

# Run a case up to its commit.  Return the session, and the value that it drew.
sub begin_case
{
	my ($name, $cases) = @_;
	my $text = label_for($name);
	my $body = $cases->{ $name =~ s/_control$//r } =~ s/\bS\b/$name/gr =~ s/TEXT/$text/r;
	local %ENV = (%ENV, $name =~ /^by_role/ ? (PGUSER => 'hasty') : ());
	my $session = session($primary, database_for($name));

	return [ $session, $session->run("BEGIN; $body") ];
}

sql($primary, 'CREATE DATABASE published');
sql($primary, 'CREATE EXTENSION remote_wal', 'published');
sql($primary, create($_, label_for($_)), database_for($_))
  for grep { !/^created/ } with_controls(%draws, %raised);
sql($primary, 'CALL remote_wal.publish_sequences()', 'published');
sql($primary, q{
	CREATE ROLE hasty LOGIN;
	GRANT USAGE ON SEQUENCE by_role, by_role_control TO hasty;
	ALTER ROLE hasty SET synchronous_commit = off;
	ALTER ROLE hasty SET remote_wal.sequence_commit = inherit;
	ALTER ROLE hasty SET remote_wal.sequence_sync = off;
	UPDATE pg_seclabel SET label = 'novelty=7, ' || label WHERE objoid::regclass::text ~ '^later_release';}
	  . create('floored', $floor)
	  . create('weak', 'sync=on, commit=remote_write')
	  . create('at_once', 'sync=immediate, commit=on')
	  . create('confirmed', $floor)
	  . create('neighbour', 'sync=on')
	  . create('floor_alone', 'commit=on')
	  . create('dropped_alone', 'commit=on')
	  . create('dropped_then_on', 'commit=on'));
sql($primary, draw('confirmed'));

my %open = map { $_ => begin_case($_, \%raised) } with_controls(%raised);
catch_up($primary, $standby);
my $sender = pause_process($primary, q{application_name = 'standby'}, 'WalSenderMain');
END { kill 'CONT', $sender if $sender; }

my $session = session($primary);
for my $case (
	[ 1, 'remote_write waits for a standby too', draw('weak') . 'COMMIT' ],
	[ 1, 'PREPARE waits', draw('floored') . q{PREPARE TRANSACTION 'p'} ],
	[ 1, 'under immediate the draw itself waits', draw('at_once') ],
	[
		1,
		'a floor that is rolled back to a savepoint holds',
		'SAVEPOINT a;' . label('neighbour', $floor) . draw('neighbour') . 'ROLLBACK TO a; COMMIT'
	],
	[ 0, 'a floor does nothing where nothing asks for sync', draw('floor_alone') . 'COMMIT' ],
	[ 0, '... even for remote_wal.nextval()', q{SELECT remote_wal.nextval('floor_alone'); COMMIT} ],
	[ 1, '... and holds when the setting does', "$on;" . draw('floor_alone') . 'COMMIT' ],
	[
		0,
		"a floor does not make another sequence's draw wait",
		draw('confirmed') . draw('neighbour') . 'COMMIT'
	],
	[
		0,
		'reading the sequence does not wait',
		'SELECT last_value FROM pg_sequences WHERE sequencename = $$floored$$; COMMIT'
	])
{
	my ($expected, $what, $body) = @$case;

	is(waits($primary, $session, "BEGIN; $body"), $expected, $what);
	$session->attempt('ROLLBACK');
}

$session->run('BEGIN;' . draw('dropped_then_on') . "DROP SEQUENCE dropped_then_on; $on");
is(start_commit($primary, $session),
	'commit waits', "a dropped sequence's floor holds when the setting is turned on");
cancel_wait($primary, $session);

$session->run('BEGIN;'
	  . draw('dropped_alone')
	  . 'DROP SEQUENCE dropped_alone; ALTER SEQUENCE neighbour CACHE 2;'
	  . draw('neighbour'));
is(start_commit($primary, $session), 'ends', '... and otherwise raises no commit');
$session->quit;

my %acknowledged;
for my $name (with_controls(%draws, %raised))
{
	my ($client, $value) = @{ $open{$name} //= begin_case($name, \%draws) };
	my $outcome = start_commit($primary, $client);
	my $expected = $name =~ /_control$/ ? 'ends' : $raised{$name} ? 'commit waits' : 'draw waits';

	is($outcome, $expected, "$name: $expected");
	next if $outcome ne 'ends';
	$acknowledged{$name} = $value;
	(delete $open{$name})->[0]->quit;
}

# With the floor, values are acknowledged for as long as the standby's window lasts.
$session = session($primary);
$session->run('SET synchronous_commit = off; SET remote_wal.sequence_commit = inherit');
for (1 .. 100)
{
	last if start_waiting($primary, $session, draw('confirmed'));
	($acknowledged{confirmed}) = $session->finish;
}

promote($standby);
kill 'CONT', $sender;
undef $sender;
$_->quit for $session, map { $_->[0] } values %open;

is( sql($standby, q{
		SELECT last_value FROM remote_wal.sequence_positions WHERE sequence_name = 'own_row_control'},
		'published'),
	delete($acknowledged{own_row_control}) - 1,
	'control: without the floor, a failover loses the row that covered an acknowledged value');

sql($standby, 'CREATE SEQUENCE created_control');
my $repeats = repeating($standby, \%acknowledged);
is(delete $repeats->{confirmed}, 0, 'with the floor no acknowledged value comes back');
is($repeats->{$_}, 1, "$_: without the floor one does") for sort keys %$repeats;

done_testing();
