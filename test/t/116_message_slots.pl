# remote_wal.message_slots says which slots get our messages.  The others decode as on a stock server.

use strict;
use warnings FATAL => 'all';

use Carp qw(croak);
use RemoteWal qw(new_primary session sql set_config wait_for_sql);
use RemoteWal::Protocol;
use RemoteWal::Stream qw(decoded);
use Test::More;

my $node = new_primary('primary',
	conf => "wal_level = logical\nremote_wal.log_commands = on\nremote_wal.log_users = on");
sql($node, 'CREATE TABLE t (id int)');
sql($node, "SELECT pg_create_logical_replication_slot('$_', 'test_decoding')") for qw(a ab);

my $row = 'INSERT INTO t VALUES (1);';

sub list_slots
{
	my ($value) = @_;
	set_config($node, 'remote_wal.message_slots', $value);
	return;
}

# A letter for each user message, command message, other message and change
sub shape
{
	my @lines = @_;
	my %letters = ('remote_wal.user' => 'u', remote_wal => 'm');

	return join q{}, map { /prefix: (\S+),/ ? $letters{$1} // 'o' : /^table/ ? 'c' : q{} } @lines;
}

# Values

sql($node, "BEGIN; $row SELECT pg_logical_emit_message(true, 'theirs', ''); COMMIT");
my $peek = q{SELECT data FROM pg_logical_slot_peek_changes('%s', NULL, NULL);};
is(sql($node, 'SHOW remote_wal.message_slots'), q{*}, 'all slots are listed by default');
for my $case (
	[ q{*}, 'umco umco' ],
	[ 'a', 'umco co' ],
	[ 'missing , AB', 'co umco' ],
	[ '"a", *', 'umco umco' ],
	[ q{}, 'co co' ])
{
	my ($value, $expected) = @$case;

	list_slots($value);
	is(join(q{ }, map { shape(split /\n/, sql($node, sprintf $peek, $_)) } qw(a ab)),
		$expected, "'$value' gives our messages to the slots that it names");
}

list_slots('a');
is( sql($node, q{
		SELECT count(*) FROM unnest('{a, ab}'::name[]) slot, pg_logical_slot_peek_changes(slot, NULL, NULL)
		WHERE data ~ 'prefix: remote_wal'}),
	2,
	'one statement can read a slot of each kind');

for my $case (
	[ 'a,,b', 'List syntax' ],
	[ 'a b', 'List syntax' ],
	[ '"a', 'List syntax' ],
	map { [ "a, $_", 'nor a valid name' ] } qw(a* a-b "A"))
{
	my ($value, $why) = @$case;
	like(($node->psql('postgres', "ALTER SYSTEM SET remote_wal.message_slots = '$value'"))[2],
		qr/$why/, "'$value' is refused");
}
like(
	($node->psql('postgres', q{SET remote_wal.message_slots = ''}))[2],
	qr/cannot be changed now/,
	'a session cannot set it');

my $poller = session($node);
$poller->run(sprintf $peek, 'a');
list_slots('ab');
is(shape(split /\n/, $poller->run(sprintf $peek, 'a')),
	'co', 'a session that polls sees a change at its next call');
$poller->quit;
decoded($node, $_) for qw(a ab);

# A WAL sender

sub connect_consumer
{
	my $consumer = RemoteWal::Protocol->new($node, replication => 'database');

	$consumer->put('Q', qq{START_REPLICATION SLOT a LOGICAL 0/0 ("skip-empty-xacts" 'on')\0});
	$consumer->message->[0] eq 'W' or croak 'replication did not start';
	return $consumer;
}

# Our consumers confirm nothing, so the slot stays where it is.
sub disconnect
{
	my ($consumer) = @_;

	$consumer->put('X', q{});
	wait_for_sql($node, q{SELECT NOT active FROM pg_replication_slots WHERE slot_name = 'a'});
	return;
}

sub next_transaction
{
	my ($consumer) = @_;
	my @lines;

	while (!@lines || $lines[-1] !~ /^COMMIT/)
	{
		my ($type, $body) = @{ $consumer->message };

		croak $body if $type eq 'E';
		push @lines, substr $body, 25 if $type eq 'd' && $body =~ /^w/;
	}
	return shape(@lines);
}

# Change the list, and wait until the WAL sender has reloaded it.  It shows that by taking the name
# that comes in the same reload.
my $reloads = 0;

sub list_slots_for_sender
{
	my ($value) = @_;
	my $name = 'reload' . ++$reloads;

	sql($node, "ALTER SYSTEM SET application_name = $name");
	list_slots($value);
	wait_for_sql($node, "SELECT application_name = '$name' FROM pg_stat_replication");
	return;
}

list_slots('a');
my $consumer = connect_consumer();
my $writer = session($node);
$writer->run("BEGIN; $row");
sql($node, $row);
is(next_transaction($consumer), 'umc', 'a listed consumer gets the messages');
list_slots_for_sender(q{});
$writer->run("SET LOCAL remote_wal.context = other; $row COMMIT");
is(next_transaction($consumer), 'umcumc', 'a reload leaves no change under a stale message');

# This one would stop at the first message each time that it connects.
disconnect($consumer);
$consumer = connect_consumer();
is(join(q{ }, map { next_transaction($consumer) } 1, 2),
	'c cc', 'a consumer that reconnects gets the same transactions without them');
disconnect($consumer);

# A new slot has no record of ours to decode.
sql($node,
	q{SELECT pg_drop_replication_slot('a'); SELECT pg_create_logical_replication_slot('a', 'test_decoding')}
);
$consumer = connect_consumer();
list_slots_for_sender(q{*});
sql($node, $row);
is(next_transaction($consumer),
	'c', 'the list counts as it was at the start, not at the first record');
disconnect($consumer);

# The slot could restart from a checkpoint that comes between our records and their change.
list_slots(q{});
my $locker = session($node);
$locker->run('BEGIN; SELECT FROM t LIMIT 1 FOR UPDATE');
$writer->start(q{BEGIN; DELETE FROM t WHERE ctid = '(0,1)'});
$writer->wait_until_blocked('Lock');
sql($node, 'CHECKPOINT');
$locker->run('COMMIT');
$writer->finish;

for (1, 2)
{
	sql($node, 'CHECKPOINT');
	decoded($node, 'a');
}
list_slots('a');
$writer->run('COMMIT');
is(shape(decoded($node, 'a')),
	'umc', 'a slot that is listed in mid-transaction gets all of its messages');
$_->quit for $locker, $writer;

# The queue

list_slots('a');
decoded($node, $_) for qw(a ab);
sql($node, 'SELECT pg_stat_reset_replication_slot(NULL)');
sql($node, "DO 'BEGIN FOR i IN 1 .. 5000 LOOP $row END LOOP; END'");
is(shape(decoded($node, 'ab')), 'c' x 5000, 'a slot that is not listed gets every change');
decoded($node, 'a');

set_config($node, 'remote_wal.log_commands', 'off');
sql($node, q{SELECT pg_create_logical_replication_slot('stock', 'test_decoding')});
sql($node, "DO 'BEGIN FOR i IN 1 .. 5000 LOOP $row END LOOP; END'");
decoded($node, 'stock');
wait_for_sql($node, 'SELECT bool_and(spill_bytes > 0) FROM pg_stat_replication_slots');
my ($listed, $unlisted, $stock) =
  split /\n/, sql($node, 'SELECT spill_bytes FROM pg_stat_replication_slots ORDER BY slot_name');
is($unlisted, $stock, 'it spills as much as it would without our records');
cmp_ok($listed, '>', 2 * $stock, 'control: a listed slot spills the messages too');

done_testing();
