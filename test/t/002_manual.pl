# The README's examples and set-ups, as they are printed.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use RemoteWal qw(new_primary new_standby sql wait_until wait_for_sql catch_up crash);
use RemoteWal::Sequences qw(wait_for_standby);
use RemoteWal::Stream qw(decoded attributed);
use Test::More;

my $text = slurp_file("$ENV{TESTDIR}/README.md");

# The SQL blocks under each heading
my %readme = map { /\A(.*)/ => [/^```sql\n(.*?)^```/msg] } split /^##+ /m, $text;
my ($example) = @{ $readme{'An id that comes back'} };
my ($ids, $safety, $publish) = @{ $readme{'Safe ids'} };
my ($who, $deletes) = @{ $readme{'Who, and which statement'} };
my ($pages, $sidecars) = @{ $readme{'Pages rebuilt from WAL'} };
is(scalar(map { @$_ } values %readme), 8, 'this test runs every block');

my $servers = 0;

sub fresh
{
	return new_primary('primary' . $servers++, extension => 0, conf => 'wal_level = logical');
}

# A reload reaches new connections once the postmaster has done it.
sub set_up
{
	my ($node, $block) = @_;
	my $loaded = sql($node, 'SELECT pg_conf_load_time()');

	sql($node, $block);
	wait_for_sql($node, "SELECT pg_conf_load_time() > '$loaded'");
	return;
}

# Run the example, with a crash where it says, and return the values drawn.
sub run_example
{
	my ($node) = @_;
	my ($before, $after) = split /^-- Now crash.*\n/m, $example;
	my $drawn = sql($node, "DROP SEQUENCE IF EXISTS s; $before");

	crash($node);
	$node->start;
	return join q{ }, split(/\n/, $drawn), sql($node, $after);
}

# The view follows a reload, or a restart, when the worker does.
sub safety_becomes
{
	my ($node, $rows, $name) = @_;

	wait_until($name, sub { ($node->psql('postgres', $safety))[1] eq $rows });
	pass($name);
	return;
}

# Safe ids

my ($stock, $safe) = $example =~ /(\d+) again on stock PostgreSQL, and (\d+) with/;
my $node = fresh();
is(run_example($node), "1 2 $stock", 'control: before the set-up an id comes back');

set_up($node, $ids =~ s/^.*standby1.*\n//mr);
is(run_example($node), "1 2 $safe", 'after it, it does not');
safety_becomes(
	$node,
	's|crash|{"synchronous_standby_names is empty"}',
	'without a standby, ids survive a crash');

my $standby = new_standby('standby1', $node, conf => q{shared_preload_libraries = ''});
set_up($node, $ids);
wait_for_standby($node, $standby, 'sync');
safety_becomes($node, 's|failover|{}', 'with one, they survive a failover');

sql($node, "CREATE TABLE t (id serial); $publish INSERT INTO t DEFAULT VALUES");
is(sql($node, 'SELECT count(DISTINCT sequence_name) FROM remote_wal.sequence_positions'),
	2, 'the positions are in their table');
catch_up($node, $standby);
is(sql($standby, 'TABLE t'), 1, 'the WAL is stock, so a standby without the library replays it');
$_->stop for $standby, $node;

# Who, and which statement

$node = fresh();
set_up($node, $who);
sql($node, q{
	CREATE TABLE t (id int);
	CREATE ROLE alice SUPERUSER LOGIN;
	SELECT pg_create_logical_replication_slot('s', 'test_decoding')});
$node->safe_psql(
	'postgres',
	q{SET application_name = 'psql'; BEGIN; INSERT INTO t VALUES (1); DELETE FROM t; COMMIT},
	extra_params => [ '-U', 'alice' ]);

my @stream = decoded($node, 's');
like(
	join(q{,}, map { "@$_{qw(statement query_id)}" } attributed(@stream)),
	qr/^1 -?\d+,2 -?\d+$/,
	'each change has its statement and query id');
is(scalar(grep { /"login":"alice"/ } @stream), 1, 'and the transaction has its user');
like(sql($node, $deletes), qr/\A[^|]+\|alice\|public\.t\|1\|-?\d+\z/, 'SQL finds who deleted');

my ($for_statement, $for_transaction) = $text =~ /Cost: (\d+) bytes of WAL .*? about (\d+) for/;
my ($bytes, $sidecar_bytes) = split /\|/,
  sql($node, 'SELECT command_bytes, sidecar_bytes FROM remote_wal.stats');
cmp_ok(abs($bytes + $sidecar_bytes - 2 * $for_statement - $for_transaction),
	'<=', 8, 'at the stated cost');
$node->stop;

# Pages rebuilt from WAL, combined with the other set-ups in the order given

$node = fresh();
$standby = new_standby('replayer', $node);
set_up($node, $_) for $ids =~ s/standby1/replayer/r, $who, $pages;
is( sql($node, q{SELECT level, log_commands, log_users, current_setting('remote_wal.sequence_sync')
		FROM remote_wal.status}),
	'minimal|t|t|on',
	'the set-ups combine');
sql($node, q{
	CREATE TABLE t (id int);
	BEGIN;
	INSERT INTO t VALUES (1); INSERT INTO t VALUES (2);
	DECLARE c CURSOR FOR TABLE t;
	INSERT INTO t VALUES (3);
	COMMIT});
catch_up($node, $standby);
is(sql($standby, 'SELECT cmin FROM t ORDER BY id'),
	"0\n0\n2", 'replay has the command id that a cursor needs');
$_->stop for $standby, $node;

$node = fresh();
my ($printed) = $text =~ /^-+\+[-+]+\n(.*?)^```/ms;
is( sql($node, $sidecars) =~ s/\|\d+$//mgr,
	$printed =~ s/ //gr =~ s/\|\d+$//mgr =~ s/\n\z//r,
	'the example gives the rows that are shown');

done_testing();
