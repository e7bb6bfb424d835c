# Sequences are dropped and altered while the worker ends their windows.
# A record for a file that has gone would make that file again on the standby.

use strict;
use warnings FATAL => 'all';

use File::Basename qw(basename);
use PostgreSQL::Test::Utils;
use RemoteWal qw(new_primary new_standby sql wait_for_sql catch_up run_pgbench);
use Test::More;

my $long = $ENV{REMOTE_WAL_TORTURE};
my ($clients, $each) = (4, 200);
my $primary = new_primary('primary',
	conf => "remote_wal.sequence_sync = immediate\nmax_prepared_transactions = 4");
my $standby = new_standby('standby', $primary);

# Each of a client's sequences is widened, and is met again at about the age at which
# the worker ends its window.
my $script = $primary->basedir . '/churn.sql';
append_to_file($script, <<"EOF");
\\set n :n + 1
\\set id :client_id * $each + :n % $each
\\set way random(1, 5)
\\if :way = 1
	DROP SEQUENCE s_:id; CREATE SEQUENCE s_:id;
\\elif :way = 2
	BEGIN; DROP SEQUENCE s_:id; ROLLBACK;
\\elif :way = 3
	BEGIN; DROP SEQUENCE s_:id; CREATE SEQUENCE s_:id; PREPARE TRANSACTION 'p:client_id';
	COMMIT PREPARED 'p:client_id';
\\else
	ALTER SEQUENCE s_:id START WITH 1;
\\endif
SELECT max(nextval('s_:id')) FROM generate_series(1, 150);
EOF
sql($primary, join q{}, map { "CREATE SEQUENCE s_$_;" } 0 .. $clients * $each - 1);

my $statements = $clients * $each * ($long ? 20 : 2);
run_pgbench(
	$primary, '--no-vacuum',
	"--client=$clients", '--define=n=0',
	"--file=$script", '--random-seed=' . ($ENV{SEED} // 1),
	'--rate=' . $clients * $each / 3, '--transactions=' . $statements / $clients);

my $wide = 'SELECT count(*) FROM remote_wal.sequences WHERE restart_value - last_value > 32';
cmp_ok(sql($primary, $wide), '>', 0, "$statements DROP and ALTER statements leave wide windows");
wait_for_sql($primary, "SELECT ($wide) = 0");

sql($primary, 'CHECKPOINT');
catch_up($primary, $standby);
my ($here, $there) = map {
	[ map { basename($_) } grep { m{/\d+$} } glob $_->data_dir . '/base/5/*' ]
} $primary, $standby;
cmp_ok(scalar @$here, '>', $clients * $each, 'the primary has the files of its sequences');
is_deeply($there, $here, 'the standby has those and no others');
unlike(slurp_file($primary->logfile), qr/ERROR/, 'the worker met no error');

done_testing();
