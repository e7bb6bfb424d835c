# The readers take the segment of a timeline switch from a file that is complete.

use strict;
use warnings FATAL => 'all';

use File::Copy qw(copy);
use PostgreSQL::Test::Utils;
use RemoteWal qw(new_primary new_standby sql catch_up insert_lsn wait_for_sql);
use RemoteWal::Archive qw(wait_for_archiver);
use Test::More;

my $primary = new_primary('primary', init => [ extra => ['--wal-segsize=1'], has_archiving => 1 ]);
sql($primary, 'CREATE TABLE t (id int)');
my ($heir, $lagging, $streaming) = map { new_standby($_, $primary) } qw(heir lagging streaming);

# One standby receives only the start of the old timeline's last segment.
sql($primary, 'SELECT pg_switch_wal()');
my $start = insert_lsn($primary);
sql($primary, 'INSERT INTO t VALUES (0)');
my $old_file = sql($primary, 'SELECT pg_walfile_name(pg_current_wal_insert_lsn())');
catch_up($primary, $lagging);
$lagging->stop;
sql($primary, 'INSERT INTO t SELECT generate_series(1, 500)');
my $end = insert_lsn($primary);
sql($primary, 'INSERT INTO t VALUES (0)');
catch_up($primary, $_) for $heir, $streaming;
$primary->stop('immediate');

$heir->promote;
my $after = sql($heir, 'INSERT INTO t VALUES (0); SELECT pg_current_wal_insert_lsn()');
my $new_file = sql($heir, 'SELECT pg_walfile_name(pg_switch_wal())');
wait_for_archiver($heir);

sub rows_upto
{
	my ($node, $upto) = @_;
	my (undef, @result) =
	  $node->psql('postgres', "SELECT count(*) FROM remote_wal.sidecars('$start', '$upto')");
	return join q{}, @result;
}

# A WAL receiver fills the new timeline's file from its start, so that one can be incomplete too.
my $pg_wal = $streaming->data_dir . '/pg_wal';
copy($heir->data_dir . '/pg_wal/00000002.history', $pg_wal) or die "could not copy: $!";
append_to_file("$pg_wal/$new_file", "\0" x 2**20);
is(rows_upto($streaming, $end), 501, "a standby that received all of the old file reads that one");

$lagging->enable_restoring($primary, 1);
$lagging->append_conf('postgresql.conf', "primary_conninfo = ''\nrecovery_target_lsn = '$end'");
$lagging->start;
wait_for_sql($lagging, q{SELECT pg_get_wal_replay_pause_state() = 'paused'});
ok( slurp_file($lagging->data_dir . "/pg_wal/$old_file") ne
	  slurp_file($heir->data_dir . "/pg_wal/$old_file.partial"),
	"control: the lagging standby's file of the old timeline is incomplete");
is(rows_upto($lagging, $end), 501, 'a standby that has not yet replayed the switch gives the rows');

$lagging->stop;
$lagging->append_conf('postgresql.conf', q{recovery_target_lsn = ''});
$lagging->start;
wait_for_sql($lagging, "SELECT pg_last_wal_replay_lsn() >= '$after'");
is(rows_upto($lagging, $end), 501, 'so does one that has, for a range that ends before the switch');
is(rows_upto($lagging, $after), 503, '... and for one that ends after it');
$lagging->promote;
is(rows_upto($lagging, $end), 501, '... and once it is promoted');

done_testing();
