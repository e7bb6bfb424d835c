# remote_wal.log_users: what it writes and when it is in force.  SQL cannot forge its messages.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use RemoteWal qw(new_primary session sql set_config insert_lsn crash);
use RemoteWal::Protocol;
use RemoteWal::Stream qw(decoded users_of);
use Test::More;

my $node = new_primary('primary', conf => <<'EOF');
wal_level = logical
remote_wal.level = off
remote_wal.log_users = on
EOF
sql($node, q{
	CREATE EXTENSION pg_walinspect;
	CREATE ROLE alice LOGIN;
	CREATE TABLE t (id int);
	GRANT ALL ON t TO alice;
	CREATE TABLE prefixes AS SELECT 'remote_wal.user' AS prefix;
	GRANT SELECT ON prefixes TO alice;
	SELECT pg_replication_origin_create('elsewhere')});

my $row = 'INSERT INTO t VALUES (1);';

# An expression over pg_walinspect's columns, for each record of ours that some work writes
sub records
{
	my ($expression, $work, $database) = @_;
	my $start = insert_lsn($node);

	ref $work ? $work->() : sql($node, $work, $database);
	return sql(
		$node, "
		SELECT FROM pg_logical_emit_message(true, 'flush', '');
		SELECT string_agg(($expression)::text, ' ')
		FROM pg_get_wal_records_info('$start', pg_current_wal_flush_lsn()) WHERE resource_manager = 'remote_wal'"
	);
}

sub kinds
{
	my @arguments = @_;
	return records('record_type', @arguments);
}

sub status
{
	return sql($node, 'CHECKPOINT; SELECT log_users, held_by FROM remote_wal.status');
}

# Run SQL as a user without privileges, and return its error if there is one.
sub error_of
{
	my ($work) = @_;
	my (undef, undef, $error) = $node->psql('postgres', $work, extra_params => [ '-U', 'alice' ]);
	return $error =~ /ERROR: +(.*)/ ? $1 : $error;
}

# The ways to emit a message, each with a prefix of ours
my $forged = q{'{"login":"bob"}'};
my $with_jit = 'SET jit_above_cost = 0; SET jit_optimize_above_cost = 0; SET jit_inline_above_cost';
my %forgeries;
for my $type (qw(text bytea))
{
	my $from_table = "SELECT pg_logical_emit_message(true, prefix, ${forged}::$type) FROM prefixes";

	$forgeries{"$type, $_"} = "SELECT pg_logical_emit_message(true, '$_', ${forged}::$type)"
	  for qw(remote_wal remote_wal.user);
	$forgeries{"$type, outside the transaction"} = $from_table =~ s/true/false/r;
	next if sql($node, 'SELECT pg_jit_available()') eq 'f';
	$forgeries{"$type, compiled"} = "$with_jit = -1; $from_table";
	$forgeries{"$type, compiled with inlining"} = "$with_jit = 0; $from_table";
}
Test::More->builder->skip('this server has no JIT') if !$forgeries{'text, compiled'};
my $forgery = $forgeries{'text, remote_wal.user'};
my $refusal = qr/message prefix "remote_wal(?:\.user)?" is reserved/;

# Without log_commands

is(kinds("$row TRUNCATE t"), q{}, 'log_users alone writes nothing');
is(status(), 't|{}', 'status shows it, but not as holding the library');
sql($node, q{SELECT pg_create_logical_replication_slot('s', 'test_decoding')});
is(error_of(join q{;}, values %forgeries), q{}, 'control: without log_commands any prefix goes');
decoded($node, 's');
error_of("BEGIN; $forgery; $row COMMIT");
is((users_of(decoded($node, 's')))[0]{login},
	'bob', "control: that puts a change under another's name");

# The guard

my $early = session($node);
$early->run("BEGIN; $row");
set_config($node, 'remote_wal.log_commands', 'on');
like(($early->attempt("$forgery; ROLLBACK"))[1],
	$refusal,
	'with log_commands our prefixes are refused, also in a transaction that began before');
like(error_of($forgeries{$_}), $refusal, "refused: $_") for sort keys %forgeries;

my $client = RemoteWal::Protocol->new($node);
my ($oid, $arguments) = $client->query(
	q{
	SELECT unnest(ARRAY[oid::int, pronargs]) FROM pg_proc WHERE prosrc = 'pg_logical_emit_message_text'}
);
like(eval { $client->call_function($oid, 't', 'remote_wal', 'x', ('f') x ($arguments - 3)) } // $@,
	$refusal, 'refused: a fast-path call');
undef $client;

error_of(
	q{SELECT pg_logical_emit_message(true, p, 'a'::text), pg_logical_emit_message(true, p, 'b'::bytea)
	FROM unnest('{remote_wal2, remote_wal.users, remote}'::text[]) p});
is( join(q{ }, map { /prefix: (\S+), sz: 1 content:(.)/ ? "$1=$2" : () } decoded($node, 's')),
	'remote_wal2=a remote_wal2=b remote_wal.users=a remote_wal.users=b remote=a remote=b',
	'other prefixes are delivered');

$early->run("BEGIN; $row");
set_config($node, 'remote_wal.log_commands', 'off');
like(($early->attempt("$forgery; ROLLBACK"))[1],
	$refusal, 'a transaction that still logs commands is still refused');
set_config($node, 'remote_wal.log_commands', 'on');

# A reload

$early->run("BEGIN; $row");
set_config($node, 'remote_wal.log_users', 'off');
like(status(), qr/^f\|/, 'status follows the setting');
is(kinds(sub { $early->run("SET LOCAL ROLE alice; $row COMMIT") }),
	'USER COMMAND', 'a transaction that wrote while it was on goes on naming its users');
$early->run("BEGIN; $row");
set_config($node, 'remote_wal.log_users', 'on');
is(kinds(sub { $early->run("$row COMMIT") }),
	'COMMAND', 'one that wrote while it was off names none');
$early->quit;

# A database whose extension is too old gets no such records, and the log says so once.  A pending
# cancel turns that log line into an error.  The first row makes the session cache the extension's
# version, since reading that would serve the cancel too early.

set_config($node, 'remote_wal.log_commands', 'off');
set_config($node, 'remote_wal.level', 'minimal');
sql($node, 'CREATE DATABASE oldest');
my $cancelled = session($node, 'oldest');
$cancelled->run("CREATE EXTENSION remote_wal VERSION '0.1.0'; CREATE TABLE t (id int); $row");
set_config($node, 'remote_wal.level', 'off');
set_config($node, 'remote_wal.log_commands', 'on');

$cancelled->run('BEGIN; SAVEPOINT before');
like(
	($cancelled->attempt('INSERT INTO t VALUES (pg_cancel_backend(pg_backend_pid())::int)'))[1],
	qr/canceling statement/,
	'a cancel ends the first write in a database of 0.1.0');
is(kinds(sub { $cancelled->run('ROLLBACK TO before; TRUNCATE t; COMMIT') }),
	q{}, 'and the rest of its transaction writes nothing that 0.1.0 cannot replay');
$cancelled->quit;

# File records

sql($node, q{SET allow_in_place_tablespaces = on; CREATE TABLESPACE other LOCATION ''});
sql($node, 'CREATE TABLE f (id int)');
my $event =
  q{coalesce(substring(description FROM '^rel \S+ (.*);') || ':' || substring(description FROM '\S+$'), record_type)};
for my $case (
	[ 'TRUNCATE f', 'USER COMMAND truncated:f' ],
	[ 'VACUUM FULL f', 'copy begins:f replaced:f copy ends:f' ],
	[ 'ALTER TABLE f SET TABLESPACE other', 'replaced:f' ],
	[ 'DROP TABLE f', 'USER COMMAND dropped:f' ],
	[
		'BEGIN; CREATE TABLE f (big text); TRUNCATE f; COMMIT',
		'USER COMMAND truncated:f truncated:internal'
	],
	[
		'CREATE UNLOGGED TABLE u (id int); CREATE TEMP TABLE v (id int); TRUNCATE u, v; DROP TABLE u, v',
		q{}
	])
{
	my ($work, $expected) = @$case;
	is(records($event, $work) =~ s/"public"\."f"/f/gr, $expected, "the records of $work");
}

# Counting them

my $work = "
	SELECT pg_replication_origin_session_setup('elsewhere');
	BEGIN;
	CREATE TABLE g (id int);
	"
  . join(q{},
	map { "SAVEPOINT s; SET remote_wal.context = '${\ ('x' x $_)}'; $row" } 1 .. 8,
	200 .. 255)
  . '
	COMMIT;
	TRUNCATE g; VACUUM FULL g; DROP TABLE g';
my $start = insert_lsn($node);
sql($node, 'SELECT remote_wal.stats_reset()');
my @lengths = split / /, records('(record_length + 7) & ~7', $work);
my $bytes = 0;
$bytes += $_ for @lengths;
is( sql($node, 'SELECT command_records, command_bytes FROM remote_wal.stats'),
	@lengths . "|$bytes",
	'stats counts user and file records as command records');
is( sql($node, "
		SELECT max(records) - min(records), max(bytes) - min(bytes)
		FROM remote_wal.overhead('$start') WHERE format IN ('stock', 'remote_wal')"),
	@lengths . "|$bytes",
	'so does overhead()');
is(sql($node, "SELECT count(*) FROM remote_wal.commands('$start')"),
	66, 'commands() lists only the commands');

my $end = records('end_lsn', 'VACUUM FULL t') =~ s/.* //r;
is(sql($node, "SELECT last_sidecar_lsn >= '$end' FROM remote_wal.status"),
	't', 'status knows where the last file record ends');

set_config($node, 'remote_wal.dry_run', 'on');
sql($node, 'SELECT remote_wal.stats_reset()');
is(kinds($work), q{}, 'a dry run writes none of them');
is(sql($node, 'SELECT dry_run_bytes, command_bytes FROM remote_wal.stats'),
	"$bytes|0", 'it counts the same bytes');
set_config($node, 'remote_wal.dry_run', 'off');

sql($node, "$work; $row");
my $rows = sql($node, 'SELECT count(*) FROM t');
crash($node);
$node->start;
is(sql($node, 'SELECT count(*) FROM t'), $rows, 'crash recovery replays them');

# A database that is not updated

sql($node, 'CREATE DATABASE old');
sql($node, q{CREATE EXTENSION remote_wal VERSION '0.2.0'; CREATE TABLE t (id int)}, 'old');
is( kinds("$row TRUNCATE t; VACUUM FULL t; CREATE TABLE f (id int); DROP TABLE f", 'old') . q{ }
	  . kinds($row, 'old'),
	'COMMAND COMMAND COMMAND',
	'a database at 0.2.0 gets no user or file record');
my @said = slurp_file($node->logfile) =~
  /log_users" has no effect in database "old"\n.*\n.*ALTER EXTENSION remote_wal UPDATE/g;
is(scalar @said, 1, 'the log says so once, with the cure');
is( kinds("ALTER EXTENSION remote_wal UPDATE; TRUNCATE t", 'old'),
	'USER COMMAND FILE',
	'the cure works');

done_testing();
