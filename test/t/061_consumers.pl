# Command records through real output plugins, filters, and subscribers.

use strict;
use warnings FATAL => 'all';

use JSON::PP;
use PostgreSQL::Test::Utils;
use RemoteWal qw(new_primary session sql set_config insert_lsn wait_for_sql);
use RemoteWal::Stream qw(decoded attributed);
use Test::More;

my $node = new_primary('primary', conf => "wal_level = logical\nremote_wal.log_commands = on");
my $tables = 'CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE log (id int PRIMARY KEY);';
my $trigger = q{
	CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
	AS $$ BEGIN INSERT INTO public.log VALUES (NEW.id); RETURN NEW; END $$;
	CREATE TRIGGER note BEFORE INSERT ON t FOR EACH ROW WHEN (NEW.id < 0) EXECUTE FUNCTION note();};

sql($node, "$tables $trigger CREATE PUBLICATION p FOR TABLE t, log; CREATE DATABASE other");
sql($node, "CREATE EXTENSION remote_wal; $tables", 'other');

sub new_slot
{
	my ($plugin) = @_;

	sql($node,
		q{SELECT pg_drop_replication_slot('s') FROM pg_replication_slots WHERE slot_name = 's'});
	sql($node, "TRUNCATE t, log; SELECT pg_create_logical_replication_slot('s', '$plugin')");
	return;
}

# Everything so far, from pg_recvlogical
sub received
{
	my @options = @_;
	my $end = sql($node, 'SELECT pg_current_wal_flush_lsn()');
	my ($out) = run_command(
		[
			'pg_recvlogical', '-d', $node->connstr('postgres'),
			'-S', 's', '--start', '--no-loop', '-E', $end, '-f', q{-},
			map { "--option=$_" } @options
		]);

	wait_for_sql($node, q{SELECT NOT active FROM pg_replication_slots WHERE slot_name = 's'});
	return $out;
}

my $work = 'BEGIN; INSERT INTO t VALUES (-1); DELETE FROM t; COMMIT';
my @messages =
  map { sprintf '{"command_id":%d,"statement":%d,"depth":%d,"query_id":null}', @$_ }[ 1, 1, 1 ],
  [ 0, 1, 0 ], [ 2, 2, 0 ];
my $expected = "$messages[0] I $messages[1] I $messages[2] D";

new_slot('test_decoding');
sql($node, $work);
is(join(q{ }, grep { defined } received() =~ /content:(.*)|^table \S+ (.)/mg),
	$expected, 'test_decoding');

my @pgoutput = qw(proto_version=2 publication_names=p);
my $pgoutput = qr/remote_wal\0.{4}(\{.*?\})|\n([ID]).{4}[NK]\0\x01/s;
new_slot('pgoutput');
sql($node, $work);
is(join(q{ }, grep { defined } received(@pgoutput, 'messages=on') =~ /$pgoutput/g),
	$expected, 'pgoutput');
sql($node, 'TRUNCATE log');
new_slot('pgoutput');
sql($node, $work);
is(join(q{ }, grep { defined } received(@pgoutput) =~ /$pgoutput/g),
	'I I D', '... which sends none unless it is asked');

SKIP:
{
	skip 'this server has no wal2json',
	  1
	  if sql($node,
		q{SELECT pg_stat_file(setting || '/wal2json.so', true) IS NULL FROM pg_config WHERE name = 'PKGLIBDIR'}
	  ) eq 't';

	local $ENV{PGOPTIONS} = sql($node,
		q{SELECT '-c output_plugin_libraries=wal2json' FROM pg_settings WHERE name = 'output_plugin_libraries'}
	);
	new_slot('wal2json');
	sql($node, $work);
	is( join(q{ },
			map { $_->{content} // $_->{action} }
			  map { decode_json($_) } split /\n/,
			received(qw(format-version=2 include-transaction=0))),
		$expected,
		'wal2json');
}

# Large transactions

my $large =
  'BEGIN; INSERT INTO t SELECT -generate_series(1, 1000); SAVEPOINT s; DELETE FROM t; COMMIT';
new_slot('test_decoding');
sql($node, $large);
is( join(q{,}, map { "@$_{qw(table statement depth)}" } attributed(decoded($node, 's'))),
	join(q{,}, ('log 1 1', 't 1 0') x 1000, ('t 2 0') x 1000),
	'a transaction that is spilled keeps its order');
wait_for_sql($node, 'SELECT spill_txns > 0 FROM pg_stat_replication_slots');

sub streamed
{
	my @options = @_;
	return join q{},
	  map { /^streaming message: .*remote_wal/ ? 'm' : /^streaming change/ ? 'c' : q{} }
	  decoded($node, 's', 'stream-changes', 1, @options);
}

new_slot('test_decoding');
sql($node, $large);
is(streamed(), 'mc' x 2001 . 'c' x 999, 'so does one that is streamed');

# Filters

my $from_origin = q{SELECT pg_replication_origin_session_setup('elsewhere');};
sql($node, q{SELECT pg_replication_origin_create('elsewhere')});
for my $only_local (0, 1)
{
	new_slot('test_decoding');
	sql($node, "$from_origin $large");
	is( length streamed('only-local', $only_local),
		$only_local ? 0 : 5001,
		$only_local
		? 'an origin filter drops the messages too'
		: 'control: without a filter they are streamed');
}

# A streamed transaction takes its origin from its first change, which is our message.
# Without one, the server loses the origin if that change is to a catalog.
for my $case (
	[ 'off', 'a row', 1 ],
	[ 'off', 'TRUNCATE', 0 ],
	[ 'on', 'a row', 1 ],
	[ 'on', 'TRUNCATE', 1 ])
{
	my ($setting, $name, $origins) = @$case;
	my $beginning = $name eq 'TRUNCATE' ? 'TRUNCATE log;' : q{};

	set_config($node, 'remote_wal.log_commands', $setting);
	new_slot('pgoutput');
	sql($node,
		"$from_origin BEGIN; $beginning INSERT INTO t SELECT generate_series(1, 5000); COMMIT");
	is( sql($node, q{
			SET logical_decoding_work_mem = '64kB';
			SELECT string_agg(chr(get_byte(data, 0)), '')
			FROM pg_logical_slot_get_binary_changes('s', NULL, NULL, 'proto_version', '2', 'publication_names', 'p', 'streaming', 'on')}
		) =~ s/[^SO]//gr =~ tr/S//sr,
		$origins ? 'SOS' : 'S',
		"$setting: a streamed transaction that begins with $name has $origins Origin message");
}

new_slot('test_decoding');
sql($node, 'INSERT INTO t SELECT generate_series(1, 2000)', 'other');
is(streamed(), q{}, "another database's messages stay there");

sql($node, 'INSERT INTO t VALUES (1)');
sql($node,
	q{SELECT pg_replication_slot_advance('s', pg_current_wal_flush_lsn()); INSERT INTO t VALUES (2)}
);
is(scalar(grep { /^message/ } decoded($node, 's')), 1, 'a slot can be advanced past them');

# The slot waits for the first transaction; the second begins meanwhile and outlasts it.
my ($first, $second, $maker) = map { session($node) } 1 .. 3;
sql($node, q{SELECT pg_drop_replication_slot('s'); TRUNCATE t, log});
$first->run('BEGIN; INSERT INTO t VALUES (1)');
$maker->start(q{SELECT pg_create_logical_replication_slot('s', 'test_decoding')});
$maker->wait_until_blocked('Lock');
$second->run('BEGIN; INSERT INTO t VALUES (2)');
my $xid = $second->run('SELECT pg_current_xact_id()');
$first->run('COMMIT');
wait_for_sql($node, "SELECT true FROM pg_locks WHERE transactionid = '$xid' AND NOT granted");
$first->run('BEGIN; INSERT INTO t VALUES (3)');
$second->run('INSERT INTO t VALUES (4); COMMIT');
$maker->finish;
$first->run('INSERT INTO t VALUES (5); COMMIT');
is(join(q{ }, map { $_->{statement} } attributed(decoded($node, 's'))),
	'1 2', 'a slot that is made in mid-transaction gets all of it or none');
$_->quit for $first, $second, $maker;

# A native subscriber, which logs commands itself

my $subscriber =
  new_primary('subscriber', conf => "wal_level = logical\nremote_wal.log_commands = on");
sql($node, 'TRUNCATE t, log; ALTER PUBLICATION p DROP TABLE log');
sql($subscriber, "
	$tables $trigger ALTER TABLE t ENABLE ALWAYS TRIGGER note;
	CREATE SUBSCRIPTION sub CONNECTION \$\$${\ $node->connstr('postgres')}\$\$ PUBLICATION p WITH (copy_data = off);
	SELECT pg_create_logical_replication_slot('s', 'test_decoding')");
my $start = insert_lsn($subscriber);
sql($node,
	'INSERT INTO t SELECT generate_series(1, 100); TRUNCATE t; INSERT INTO t VALUES (1), (-1), (2)'
);
wait_for_sql($subscriber, 'SELECT sum(id) = 2 FROM t');

# It commits asynchronously, and decoding reads only what is flushed.
sql($subscriber, 'CHECKPOINT');

is( join(q{,}, map { "@$_{qw(table statement depth)}" } attributed(decoded($subscriber, 's'))),
	join(q{,}, ('t 1 0') x 102, 'log 1 1', ('t 1 0') x 2),
	'a subscriber applies the changes, and tells its triggers from them');
is(sql($subscriber, "SELECT count(*) FROM remote_wal.commands('$start')"),
	5, 'it announces once a transaction, and again after a trigger');

done_testing();
