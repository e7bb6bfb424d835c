# The time to read remote_wal.safety, by the number of sequences and of roles.

use strict;
use warnings FATAL => 'all';

use Bench::Measure qw(progress interleave median table);
use Bench::Server;

my @sizes = ([ 1000, 1000 ], [ 10_000, 1000 ], [ 1000, 10_000 ]);
my $template = Bench::Server->new('shared_buffers = 128MB', 'fsync = off');

# Every role has unsafe settings, which gives the most reasons.  Half the sequences have a label.
sub server_with
{
	my ($sequences, $roles) = @_;
	my $server = $template->variant(
		'off',
		'synchronous_commit = local',
		q{synchronous_standby_names = 'absent'});

	progress("creating $sequences sequences and $roles roles");
	$server->sql(
		qq{SELECT format('CREATE SEQUENCE s%s', i) FROM generate_series(1, $sequences) i \\gexec
		SELECT format('SECURITY LABEL FOR remote_wal ON SEQUENCE s%s IS ''sync=on''', i)
		FROM generate_series(1, $sequences, 2) i \\gexec
		SELECT format('CREATE ROLE r%s LOGIN; ALTER ROLE r%1\$s SET remote_wal.sequence_sync = off;
			ALTER ROLE r%1\$s IN DATABASE postgres SET synchronous_commit = off', i)
		FROM generate_series(1, $roles) i \\gexec
		VACUUM ANALYZE});
	return $server;
}

# A new connection has nothing cached, like that of a monitoring probe.
sub reading
{
	my ($server) = @_;
	return sub {
		my $plan = $server->sql('EXPLAIN (ANALYZE, TIMING OFF) TABLE remote_wal.safety');
		return ($plan =~ /Execution Time: ([\d.]+)/)[0];
	};
}

my $times = interleave('reading', 15, map { ("@$_" => reading(server_with(@$_))) } @sizes);
table(
	'Reading the whole view on a new connection',
	[ 'Sequences', 'Roles', 'Milliseconds' ],
	map { [ @$_, sprintf '%.0f', median($times->{"@$_"}) ] } @sizes);
