# How many segments lsn_at() asks an archive for, as the archive grows.

use strict;
use warnings FATAL => 'all';

use Bench::Measure qw(progress median table);
use Bench::Server;
use File::Temp qw(tempdir);
use List::Util qw(max);
use Time::HiRes qw(sleep);

my $archive = tempdir(CLEANUP => 1);
my $server = Bench::Server->new(
	'fsync = off',
	'archive_mode = on',
	"archive_command = 'gzip -1 <%p >$archive/%f.gz'",
	"remote_wal.restore_command = 'echo >>$archive/requests; gzip -dc $archive/%f.gz >%p'");

# Small segments make a long archive cheap, and do not change the count.
Bench::Server::command([ 'pg_resetwal', '--wal-segsize=1', $server->{data} ]);
$server = $server->variant('off');
$server->sql('CREATE TABLE t (at timestamptz)');

sub requests_for
{
	my ($time) = @_;

	unlink "$archive/requests";
	$server->sql("SELECT remote_wal.lsn_at('$time')");
	return -s "$archive/requests" || 0;
}

my (@times, @rows);
for my $segments (40, 400, 4000)
{
	my $fill = 'INSERT INTO t VALUES (now()) RETURNING at; SELECT FROM pg_switch_wal();';

	push @times, grep { length } split /\n/, $server->sql($fill x ($segments - @times));
	sleep 0.05
	  while $server->sql(
		q{SELECT count(*) FROM pg_ls_archive_statusdir() WHERE name LIKE '%.ready'});
	$server->sql('CHECKPOINT');
	progress("$segments segments archived");

	my @counts = map { requests_for($times[ $_ * $segments / 20 - 1 ]) } 1 .. 20;
	push @rows, [ $segments, median(\@counts), max(@counts) ];
}
table('Calls of the restore command by one `lsn_at()`, for 20 evenly spaced times',
	[ 'Segments in the archive', 'Median', 'Most' ], @rows);
