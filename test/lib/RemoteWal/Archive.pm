# Archives for the readers, and a count of what they ask of one.

package RemoteWal::Archive;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);
use PostgreSQL::Test::Utils;
use RemoteWal qw(new_primary sql wait_for_sql);

our @EXPORT_OK = qw(
  archiving_primary gunzip_command requests wait_for_archiver evict write_file answer
);

my $requests;

sub write_file
{
	my ($path, $text) = @_;
	unlink $path;
	append_to_file($path, $text);
	return;
}

# A primary with segments of 1 MB, which it compresses into its archive_dir and does not keep.
sub archiving_primary
{
	my ($name, $conf) = @_;
	my $archive = PostgreSQL::Test::Utils::tempdir();
	my $node = new_primary(
		$name,
		init => [ extra => ['--wal-segsize=1'] ],
		conf => "archive_mode = on\narchive_command = 'gzip -1 <%p >$archive/%f.gz'\n$conf");

	$node->append_conf('postgresql.conf', 'wal_keep_size = 0');
	$node->reload;
	return ($node, $archive);
}

# A restore command for that archive, whose calls requests() lists
sub gunzip_command
{
	my ($archive) = @_;
	$requests = "$archive/requests";
	return "echo %f >>$requests; gzip -dc $archive/%f.gz >%p";
}

# The names that were asked for since the last call
sub requests
{
	my @names = -e $requests ? split /\n/, slurp_file($requests) : ();
	unlink $requests;
	return @names;
}

# Wait until every finished segment is archived.  pg_stat_archiver cannot tell us that: the checkpoint
# after a promotion has an old segment archived, and so can set last_archived_wal back.
sub wait_for_archiver
{
	my ($node) = @_;

	wait_for_sql($node,
		q{SELECT count(*) = 0 FROM pg_ls_archive_statusdir() WHERE name LIKE '%.ready'});
	return;
}

# Have all WAL so far archived, and removed from pg_wal.
sub evict
{
	my ($node) = @_;

	sql($node, q{SELECT pg_logical_emit_message(false, 'evict', ''), pg_switch_wal()});
	wait_for_archiver($node);
	sql($node, 'CHECKPOINT');
	return;
}

# The output of some SQL, followed by its messages
sub answer
{
	my ($node, $query) = @_;
	my (undef, @texts) = $node->psql('postgres', $query);
	return join q{}, @texts;
}

1;
