# A subtransaction can fail while a page of the batch is locked.  Its abort must write the batch
# without waiting for that lock, which PostgreSQL 19 releases later than earlier versions do.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use RemoteWal qw(session wait_for_sql);
use RemoteWal::Storage qw(new_storage set_level differing_headers);
use Test::More;

my ($primary, $standby) = new_storage();
my $writer = session($primary);
my $file = PostgreSQL::Test::Utils::tempdir() . '/rows';

append_to_file($file, "100\n101\n");
$writer->run(
	qq{
	SELECT dblink_connect('other', \$\$${\ $primary->connstr('postgres')}\$\$);
	CREATE TABLE flag (n int);

	-- Each update makes a combo id.  The batch then has the last page, and one other.
	CREATE FUNCTION lead_up(prepare text) RETURNS void LANGUAGE plpgsql AS \$\$ BEGIN
		UPDATE t SET v = 1 WHERE ctid IN ('(1,1)', '(2,1)');
		RAISE NOTICE 'pinned %', pinned_pages('t');
		EXECUTE prepare;
	END \$\$;
	CREATE FUNCTION lead_up() RETURNS trigger LANGUAGE plpgsql
	AS \$\$ BEGIN PERFORM lead_up(TG_ARGV[0]); RETURN NULL; END \$\$});

# SQL that commits a serializable transaction in another session
sub meanwhile
{
	my ($work) = @_;
	return "SELECT dblink_exec('other', 'BEGIN ISOLATION LEVEL SERIALIZABLE; $work; COMMIT')";
}

# The writer has read flag, so after this it cannot write to t.  Only the first page is read, since
# a sight of the writer's rows would fail the writer too early.
my $forbid_writes = meanwhile('SELECT v FROM t LIMIT 1; INSERT INTO flag VALUES (1)');

# The heap looks for serialization failures with the page locked, for all but these calls.
sub fail_in
{
	my ($call) = @_;
	return "SELECT set_config('remote_wal_test.fail_in', '$call', true)";
}

my $row = q{ctid = '(2,2)'};
my $upsert = 'INSERT INTO t VALUES (100) ON CONFLICT DO NOTHING';

# "prepare" makes "statement" fail.  "unfinished" is a tuple that aborts before it gets a sidecar.
my @cases = (
	{ name => 'an insert', prepare => $forbid_writes, statement => 'INSERT INTO t VALUES (100)' },
	{ name => 'a speculative insert', prepare => $forbid_writes, statement => $upsert },
	{ name => 'a delete', prepare => $forbid_writes, statement => "DELETE FROM t WHERE $row" },
	{
		name => 'an update',
		prepare => $forbid_writes,
		statement => "UPDATE t SET v = 2 WHERE $row"
	},
	{
		name => 'an update that moves to another page',
		prepare => $forbid_writes,
		statement => "UPDATE t SET pad = repeat('x', 7000) WHERE $row"
	},
	{
		name => 'a read',
		prepare => meanwhile('SELECT count(v) FROM t; INSERT INTO t VALUES (100)'),
		statement => 'PERFORM v FROM t'
	},
	{
		name => 'COPY',
		prepare => fail_in('multi_insert'),
		statement => "COPY t (id) FROM '$file'",
		in_trigger => 1
	},
	{
		name => 'the end of a speculative insert',
		prepare => fail_in('complete_speculative'),
		statement => $upsert,
		unfinished => '(2,5)'
	},
	{
		name => 'a row lock',
		prepare => fail_in('lock'),
		statement => "PERFORM FROM t WHERE $row FOR UPDATE"
	},
	{
		name => 'code that relies on the kept pin',
		prepare => 'SELECT',
		statement => q{PERFORM fail_without_pin('t')},
		needs_batch => 1
	});

# Each way to survive an error in some PL/pgSQL.  In the second, the batch has a change by the
# parent transaction too.
my %ways = (
	'under a savepoint' => sub { "SAVEPOINT s; DO \$\$ BEGIN $_[0]; END \$\$;\nROLLBACK TO s" },
	'in an exception block' => sub {
		qq{DO \$\$ BEGIN
			DELETE FROM t WHERE ctid = '(2,3)';
			BEGIN $_[0]; EXCEPTION WHEN OTHERS THEN RAISE NOTICE '%', SQLERRM; END;
		END \$\$}
	});

# Begin a transaction and fail a subtransaction of it.  Return the messages, and the headers that
# the standby lacks.
sub run_case
{
	my ($case, $way) = @_;
	my $prepare = "\$prepare\$$case->{prepare}\$prepare\$";

	# Nine rows fill a page.  COPY writes the batch as it starts, so its trigger must make the
	# earlier changes.  It keeps only pages that have no other transaction's rows.
	$writer->run(
		q{
		DROP TABLE IF EXISTS t;
		CREATE TABLE t (id int PRIMARY KEY, v int DEFAULT 0, pad text DEFAULT repeat('x', 400)) WITH (fillfactor = 50);
		ALTER TABLE t ALTER pad SET STORAGE plain;
		INSERT INTO t SELECT generate_series(1, 9)});
	$writer->run("CREATE TRIGGER early BEFORE INSERT ON t EXECUTE FUNCTION lead_up($prepare)")
	  if $case->{in_trigger};
	$writer->run(
		q{
		BEGIN ISOLATION LEVEL SERIALIZABLE;
		SET LOCAL enable_seqscan = off;
		SELECT FROM flag;
		INSERT INTO scratch VALUES (1);
		SET LOCAL session_replication_role = replica;
		INSERT INTO t SELECT generate_series(10, 21);
		SET LOCAL session_replication_role = origin});

	my $lead_up = $case->{in_trigger} ? q{} : "PERFORM lead_up($prepare);";
	my (undef, $messages) = $writer->attempt($ways{$way}->($lead_up . $case->{statement}));
	my ($differing) = differing_headers($primary, $standby, 't');

	return $messages, grep { !$case->{unfinished} || !/\Q$case->{unfinished}/ } @$differing;
}

my $go_on = q{SELECT pinned_pages('t'); SELECT v FROM t WHERE ctid = '(1,1)'; COMMIT};

set_level($primary, 'remote');
for my $case (@cases)
{
	for my $way (sort keys %ways)
	{
		my ($messages, @differing) = run_case($case, $way);

		like(
			$messages,
			qr/pinned 2\n.*(?:could not serialize access|failed with a page locked)/s,
			"$case->{name} fails $way, with two pages in the batch");
		is_deeply(\@differing, [], '... and the standby has every command id');
		is($writer->run($go_on),
			"0\n0", '... and the transaction goes on without its changes or pins');
	}
}

# A page lock holds off interrupts, so the abort must leave their count right.
my $cancel = 'PERFORM pg_cancel_backend(pg_backend_pid()); PERFORM pg_sleep(0.001)';
my (undef, $messages) = $writer->attempt(
	qq{DO \$\$ BEGIN
		UPDATE t SET v = 1;
		BEGIN PERFORM fail_without_pin('t'); EXCEPTION WHEN OTHERS THEN $cancel; END;
		RAISE 'not cancelled';
	END \$\$});
like($messages, qr/canceling statement/, 'a statement can be cancelled after such an error');

# The locked page need not be in the batch.  If the abort kept it locked while it waited for a page
# of the batch, a backend that locks the two in the other order would deadlock with it.
my ($holder, $reader) = map { session($primary) } 1 .. 2;
$reader->run('SELECT pg_advisory_lock(1), pg_advisory_lock(2)');
$writer->start(
	q{DO $$ BEGIN
		UPDATE t SET v = 2;
		PERFORM pg_advisory_xact_lock(2), set_config('remote_wal_test.fail_in', 'lock', true);
		BEGIN PERFORM FROM flag FOR UPDATE; EXCEPTION WHEN OTHERS THEN RAISE NOTICE '%', SQLERRM; END;
	END $$});
$writer->wait_until_blocked('Lock');
$holder->start(q{SELECT hold_last_page('t')});
$holder->wait_until_blocked('Lock');
$reader->run('SELECT pg_advisory_unlock(2)');
wait_for_sql($primary,
	"SELECT wait_event IN ('BufferContent', 'BufferExclusive') FROM pg_stat_activity WHERE pid = ${\ $writer->pid}"
);
is($reader->run('SELECT n FROM flag LIMIT 1'),
	1, 'an abort that waits for a page has no other locked');
$reader->run('SELECT pg_advisory_unlock(1)');
like(($writer->finish)[1], qr/failed with a page locked/, '... and ends once that page is free');
$_->quit for $holder, $reader;

set_level($primary, 'off');
for my $case (grep { !$_->{needs_batch} } @cases)
{
	my (undef, @differing) = run_case($case, 'under a savepoint');

	ok((grep { /\(2,1\).* combo t/ } @differing),
		"control, level off: a combo id is lost when $case->{name} fails");
	$writer->run('ROLLBACK');
}

$writer->quit;
done_testing();
