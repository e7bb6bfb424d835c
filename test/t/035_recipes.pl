# The recipes of docs/reference.md, as they are printed there.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use RemoteWal qw(new_primary session);
use Test::More;

my %recipes = map { /\A(.*)/ => [/^```sql\n(.*?)^```/msg] } split /^### /m,
  slurp_file("$ENV{TESTDIR}/docs/reference.md");

my $node = new_primary('primary', conf => <<'EOF');
wal_keep_size = 0
wal_level = logical
shared_preload_libraries = 'remote_wal, pg_stat_statements'
pg_stat_statements.track = all
remote_wal.log_commands = on
EOF
my $session = session($node);

$session->run('CREATE TABLE accounts (id int, balance int); CHECKPOINT');
my $committed = $session->run(
	q{
	BEGIN;
	INSERT INTO accounts VALUES (1, 100), (2, 200);
	UPDATE accounts SET balance = 150 WHERE id = 1;
	SAVEPOINT s; DELETE FROM accounts; ROLLBACK TO s;
	SELECT pg_current_xact_id();
	COMMIT});

is($session->run($recipes{'Which command made this row?'}[0]),
	"$committed|1|update_new", 'the command that made a row');

is( $session->run("\\set xid $committed\n" . $recipes{'A transaction, command by command'}[0]),
	"0|insert|accounts|2|committed\n1|update_old|accounts|1|committed\n"
	  . "1|update_new|accounts|1|committed\n2|delete|accounts|2|aborted",
	"a transaction's changes, with their outcome");

like(
	$session->run($recipes{'What do sidecars cost on my workload?'}[0]),
	qr/^stock\|.*\nremote_wal\|.*\ninline_cid\|.*\nxid64\|/,
	'the cost of a workload');

$session->run(
	q{
	CREATE EXTENSION pg_stat_statements;
	CREATE TABLE audit (id int);
	CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql
	AS $$ BEGIN INSERT INTO audit SELECT NEW.id; RETURN NEW; END $$;
	CREATE TRIGGER audit BEFORE UPDATE ON accounts FOR EACH ROW EXECUTE FUNCTION audit();
	SELECT pg_create_logical_replication_slot('changes', 'test_decoding');
	UPDATE accounts SET balance = -balance});
my $update = 'UPDATE accounts SET balance = -balance';

is($session->run($recipes{'Which statement made this row?'}[0]),
	"1|0|$update", 'the statement that made a row');
like(
	$session->run($recipes{'The statement behind each decoded change'}[0]),
	qr/\A(?:table public.audit: .*\|INSERT INTO audit SELECT NEW.id\ntable public.accounts: .*\|$update\n?){2}\z/,
	"each decoded change's statement");
like(
	$session->run($recipes{'Which tables cost most?'}[0]),
	qr/\Aaccounts\|\d+ bytes\|[\d.]+\|0\naudit\|\d+ bytes\|[\d.]+\|0\z/,
	'the tables that cost most');
$session->run(q{SELECT pg_drop_replication_slot('changes')});

my ($create, $read, $advance) = @{ $recipes{'A polling reader'} };
$session->run("CHECKPOINT; $create");
for my $round (1 .. 3)
{
	$session->run(
		"INSERT INTO accounts SELECT generate_series(1, $round); SELECT pg_switch_wal(); CHECKPOINT"
	);
	my @rows = split /\n/, $session->run($read);
	is(scalar @rows, $round, "poll $round gets the new rows, from WAL that only the slot has kept");
	$session->run($advance);
}
is($session->run($read), q{}, 'a poll with nothing new gets no rows');

$session->quit;
done_testing();
