# The README's set-ups and example, and the queries of docs/operations.md, as they are printed.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use RemoteWal
  qw(new_primary new_standby session sql wait_until wait_for_sql catch_up pause_wal_writer crash);
use RemoteWal::Sequences qw(start_waiting cancel_wait);
use RemoteWal::Stream qw(decoded attributed);
use Test::More;

# The SQL blocks under each heading
sub blocks_of
{
	my ($file) = @_;
	return map { /\A(.*)/ => [/^ *```sql\n(.*?)^ *```/msg] } split /^##+ /m,
	  slurp_file("$ENV{TESTDIR}/$file");
}

my %readme = blocks_of('README.md');
my %operations = map { blocks_of("docs/$_.md") } qw(operations monitoring);
my $servers = 0;

sub fresh
{
	my ($conf) = @_;
	return new_primary('primary' . $servers++, extension => 0, conf => $conf);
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

sub repeats_after_crash
{
	my ($node, @statements) = @_;

	sql($node, join q{;}, 'DROP SEQUENCE IF EXISTS s; CREATE SEQUENCE s', @statements);
	pause_wal_writer($node);
	my $drawn =
	  sql($node, q{BEGIN; DO $$ BEGIN PERFORM nextval('s'); END $$; ROLLBACK; SELECT nextval('s')});
	crash($node);
	$node->start;
	return sql($node, "SELECT nextval('s') <= $drawn");
}

# Safe ids

my ($ids, $asynchronous) = @{ $readme{'Safe ids'} };
my ($label) = slurp_file("$ENV{TESTDIR}/README.md") =~ /`(SECURITY LABEL .*?)`/;
my $node = fresh();
is(repeats_after_crash($node), 't', 'control: before the set-up an id repeats');
is(repeats_after_crash($node, $label), 'f', 'with the label it does not');
set_up($node, $ids);
is(repeats_after_crash($node), 'f', 'nor with the setting');

my $standby = new_standby('standby1', $node, conf => q{shared_preload_libraries = ''});
set_up($node, $asynchronous);
sql($node, 'CREATE EXTENSION remote_wal; CREATE TABLE t (id serial); INSERT INTO t DEFAULT VALUES');
catch_up($node, $standby);
is(sql($standby, 'TABLE t'), 1, 'the WAL is stock, even with the extension');

my (undef, $loaded) = @{ $operations{'Roll out'} };
my ($safety_alert, $alerts, $standby_alert) = @{ $operations{Alerts} };
is(sql($standby, 'SHOW remote_wal.sequence_sync'),
	'on', 'control: SHOW does not tell that the library is missing');
is(sql($standby, "$loaded $standby_alert"), 'ids would not be safe here', "the manual's checks do");
like(
	sql($node, "$loaded $standby_alert"),
	qr/remote_wal.sequence_sync\|on(?:\nremote_wal.*)*\z/,
	'... and pass where it is loaded');

sql($node, 'CREATE ROLE monitor IN ROLE pg_monitor');
sql($node, 'CREATE SEQUENCE wheel CYCLE; CREATE UNLOGGED SEQUENCE scratch');
is(sql($node, "SET ROLE monitor; $safety_alert $alerts"), q{},
	'no alert fires on a healthy server');
is(sql($node, q{SELECT count(*) FROM remote_wal.safety WHERE survives <> 'failover'}),
	2, 'control: the filter leaves out the sequences that repeat on purpose');
like(
	($standby->psql('postgres', $safety_alert))[2],
	qr/ERROR: .*shared_preload_libraries/,
	'the alert for ids fails on a standby without the library');

# The example of docs/safety.md
sql($node, q{
	DROP SEQUENCE s, wheel, scratch;
	ALTER SEQUENCE t_id_seq RENAME TO orders_id_seq;
	CREATE SEQUENCE invoices_id_seq;
	SECURITY LABEL FOR remote_wal ON SEQUENCE invoices_id_seq IS 'sync=on, commit=on';
	CREATE ROLE loader LOGIN;
	ALTER ROLE loader SET synchronous_commit = off;
	ALTER ROLE loader SET remote_wal.sequence_commit = inherit});
like(
	sql($node, "SET ROLE monitor; $safety_alert"),
	qr/\Aids can repeat\|orders_id_seq\|crash\|.*loader.*\z/,
	"it fires for a role's settings");
my ($query, $rows) =
  slurp_file("$ENV{TESTDIR}/docs/safety.md") =~ /^```sql\n(.*?)^```.*?^-+\+[-+]+\n(.*?)\n```/ms;
is( sql($node, $query),
	$rows =~ s/^ //mgr =~ s/ *\| */|/gr,
	'the view gives the rows that are shown');

$standby->stop;
is(sql($node, 'INSERT INTO t VALUES (0) RETURNING id'), 0, 'rows commit while the standby is down');
my $session = session($node);
ok(start_waiting($node, $session, 'INSERT INTO t DEFAULT VALUES'), 'and draws wait');
wait_until(
	'an alert fires',
	sub { sql($node, "SET ROLE monitor; $alerts") eq 'a draw waits for a standby|' . $session->pid }
);
cancel_wait($node, $session);
$session->quit;
$node->stop;

# Statements in a change stream

$node = fresh('wal_level = logical');
set_up($node, $readme{'Statements in a change stream'}[0]);
sql($node, q{
	CREATE TABLE t (id int);
	SELECT pg_create_logical_replication_slot('s', 'test_decoding');
	BEGIN; INSERT INTO t VALUES (1); DELETE FROM t; COMMIT});
like(
	join(q{,}, map { "@$_{qw(statement query_id)}" } attributed(decoded($node, 's'))),
	qr/^1 -?\d+,2 -?\d+$/,
	'each change has its statement and query id');
is(sql($node, 'SELECT command_bytes, sidecar_bytes FROM remote_wal.stats'),
	'80|0', 'at the stated cost');
$node->stop;

# Pages rebuilt from WAL

$node = fresh();
set_up($node, $readme{'Pages rebuilt from WAL'}[0]);
$standby = new_standby('replayer', $node);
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

# The example, and the dry run

$node = fresh();
my ($printed) = slurp_file("$ENV{TESTDIR}/README.md") =~ /^-+\+[-+]+\n(.*?)^```/ms;
is( sql($node, $readme{'Reading sidecars'}[0]) =~ s/\|\d+$//mgr,
	$printed =~ s/ //gr =~ s/\|\d+$//mgr =~ s/\n\z//r,
	'the example gives the rows that are shown');

set_up($node, 'ALTER SYSTEM SET remote_wal.dry_run = on; SELECT pg_reload_conf()');
like(
	sql($node, $operations{'Roll out'}[0] =~ s/\\gset\n/$&INSERT INTO accounts DEFAULT VALUES;/r),
	qr/^48 bytes\|[\d.]+$/,
	"the dry run's query gives the cost");
is(sql($node, $alerts), 'a dry run is still on', '... and its alert fires');

done_testing();
