# The label key "commit" needs the extension at 0.3.0, and an update to it loses no command record.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use RemoteWal qw(new_primary session sql insert_lsn);
use Test::More;

my $node = new_primary(
	'primary',
	extension => 0,
	conf => "wal_level = logical\nremote_wal.log_commands = on");
my $session = session($node);
my $label = q{SECURITY LABEL FOR remote_wal ON SEQUENCE s IS 'sync=on, commit=on'};
my $update = 'ALTER EXTENSION remote_wal UPDATE';
my $refused = qr/ERROR:  label key "commit" needs version 0\.3\.0 .*\nHINT: .*\Q$update\E/;

sub messages
{
	my ($query) = @_;
	return ($session->attempt($query))[1];
}

sub install
{
	my ($version) = @_;
	$session->run(
		"DROP EXTENSION IF EXISTS remote_wal; CREATE EXTENSION remote_wal VERSION '$version'");
	return;
}

$session->run('CREATE SEQUENCE s; CREATE TABLE t (id int)');
like(messages($label), $refused, 'the key is refused without the extension');
is(messages($label =~ s/, commit=on//r), q{}, 'the other keys are not');
is(messages("BEGIN; CREATE EXTENSION remote_wal; $label; ROLLBACK"),
	q{}, "it is accepted after this transaction's CREATE EXTENSION");

for my $version (qw(0.1.0 0.2.0))
{
	install($version);
	like(messages($label), $refused, "it is refused at $version");
	is(messages("BEGIN; $update; $label; ROLLBACK"),
		q{}, "accepted after this transaction's update");
	like(messages("BEGIN; SAVEPOINT a; $update; ROLLBACK TO a; $label; ROLLBACK"),
		$refused, 'and refused if that was rolled back');
}

my $updater = session($node);
$updater->run("BEGIN; $update");
like(messages($label), $refused, "another transaction's update does not count while it is open");
$updater->run('COMMIT');
$updater->quit;
is(messages($label), q{}, '... and does once it has committed');

my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump';
$node->command_ok([ qw(pg_dump -Fc -f), $dump, 'postgres' ], 'the database is dumped');
sql($node, 'CREATE DATABASE restored');
$node->command_ok([ qw(pg_restore -1 -d restored), $dump ], 'and restored in one transaction');
is(sql($node, 'SELECT sequence, enforced FROM remote_wal.safety', 'restored'),
	's|t', 'with its label');

# A later release may store keys that this one does not know.

sql($node,
	q{UPDATE pg_seclabel SET label = 'first=1, sync=on, next=, commit=on, log_ahead=3, last=x'});
is( sql($node, q{
		SELECT nextval('s');
		SELECT sync, log_ahead_limit, enforced FROM remote_wal.sequences JOIN remote_wal.safety USING (sequence)}
	),
	"1\non|3|t",
	'unknown keys in a stored label are passed over, and the others hold');
like(
	messages($label =~ s/commit=on/first=1/r),
	qr/"first" is not a known key/,
	'control: a new label may not have one');
is(messages($label), q{}, 'the stored label can be replaced');

# Does a row that is inserted after these statements, in their transaction, get a command record?
sub is_announced_after
{
	my ($statements) = @_;
	my $start = insert_lsn($node);
	my $xid = $session->run(
		"BEGIN; $statements; INSERT INTO t VALUES (1); SELECT pg_current_xact_id(); COMMIT");

	return sql($node, "SELECT count(*) FROM remote_wal.commands('$start') WHERE top_xid = '$xid'");
}

install('0.2.0');
is(is_announced_after($update), 1, 'a transaction that updates from 0.2.0 writes command records');
install('0.2.0');
is(is_announced_after("SAVEPOINT a; $update; RELEASE a"), 1, 'also if it updates in a savepoint');
install('0.2.0');
is(is_announced_after("SELECT FROM pg_extension FOR KEY SHARE; SAVEPOINT a; $update"),
	1, "also if the extension's row has a multixact");
install('0.1.0');
is(is_announced_after($update),
	0, 'control: from 0.1.0 it does not, as a standby may not read them');
is(is_announced_after('RESET ALL'), 1, 'the next transaction does');
$session->quit;

done_testing();
