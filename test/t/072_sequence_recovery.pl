# Nothing that a user does on a standby makes the library write WAL there.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use RemoteWal qw(new_primary new_standby session sql catch_up major_version);
use RemoteWal::Sequences qw(promote);
use Test::More;

my $primary = new_primary('primary', conf => 'remote_wal.log_commands = on');
sql($primary, q{
	CREATE EXTENSION remote_wal_test;
	CREATE ROLE anybody;
	CREATE SEQUENCE plain;
	CREATE SEQUENCE labelled;
	SECURITY LABEL FOR remote_wal ON SEQUENCE labelled IS 'sync=immediate';
	CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY, v int);
	INSERT INTO t (v) VALUES (1);
	GRANT ALL ON plain, labelled, t TO anybody});
my $standby = new_standby('standby', $primary);
catch_up($primary, $standby);

# On 15 this makes the transaction read-write.  Later servers refuse it.
my $read_write = major_version($standby) == 15 ? 'RESET transaction_read_only;' : q{};
my @statements = (
	q{PERFORM nextval('plain')},
	q{PERFORM nextval('labelled')},
	q{PERFORM nextval_from_c('plain')},
	q{PERFORM remote_wal.nextval('plain')},
	q{PERFORM setval('plain', 5)},
	'INSERT INTO t (v) VALUES (2)',
	'UPDATE t SET v = 2',
	'DELETE FROM t',
	'PERFORM FROM t FOR UPDATE');
my $session = session($standby);
for my $mode (qw(off on immediate))
{
	for my $statement (@statements)
	{
		my ($out) = $session->attempt(
			"SET ROLE anybody; SET remote_wal.sequence_sync = $mode;
			BEGIN; $read_write
			DO \$\$BEGIN $statement; EXCEPTION WHEN others THEN END\$\$;
			SELECT remote_wal.durable(1, 0) + remote_wal.durable(1, 'plain');
			COMMIT;
			SELECT 'up'");

		is($out, "2\nup", "$mode: the standby survives $statement") or last;
	}
}
unlike(slurp_file($standby->logfile), qr/PANIC|TRAP/, 'its log has no PANIC');

# A transaction can outlive recovery.
$session->run(
	q{SET remote_wal.sequence_sync = on; BEGIN;
	DO $$BEGIN PERFORM nextval('plain'); EXCEPTION WHEN others THEN END$$});
promote($standby);
is($session->run(q{COMMIT; SELECT nextval('plain')}), 1, 'a draw works after the promotion');
$session->quit;

done_testing();
