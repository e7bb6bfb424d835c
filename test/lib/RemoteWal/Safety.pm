# Changing the server's settings under the view remote_wal.safety.

package RemoteWal::Safety;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);
use RemoteWal qw(sql wait_for_sql);

our @EXPORT_OK = qw(set_server);

# Does the worker say that the server has sequence_sync off?
my $SEEN_OFF = q{SELECT 'sequence_sync is off on this server' = ANY (reasons)
	FROM remote_wal.get_safety(0, true, false)};

sub reload
{
	my ($node, $mode, %settings) = @_;
	my $changes = join q{}, map { "ALTER SYSTEM SET $_ = '$settings{$_}';" } keys %settings;

	sql($node,
		"$changes ALTER SYSTEM SET remote_wal.sequence_sync = $mode; SELECT pg_reload_conf()");
	wait_for_sql($node, "SELECT ($SEEN_OFF) = ('$mode' = 'off')");
	return;
}

# Set sequence_sync and any other settings, and wait until the worker has taken them in.  The
# sign of that is a change of sequence_sync, so none may be stored for the database "postgres"
# or for all roles.
sub set_server
{
	my ($node, $mode, %settings) = @_;
	my $is_off = $mode eq 'off';

	reload($node, $is_off ? 'on' : 'off') if sql($node, $SEEN_OFF) eq ($is_off ? 't' : 'f');
	reload($node, $mode, %settings);
	return;
}

1;
