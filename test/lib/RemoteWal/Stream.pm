# Reading a change stream as its consumers do.

package RemoteWal::Stream;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);
use JSON::PP;
use RemoteWal qw(sql);

our @EXPORT_OK = qw(decoded attributed);

# What a slot has, as lines; the options are the plugin's.
sub decoded
{
	my ($node, $slot, @options) = @_;
	my $arguments = join q{, }, map { "'$_'" } @options;

	return split /\n/, sql(
		$node, "
		SET logical_decoding_work_mem = '64kB';
		SELECT data FROM pg_logical_slot_get_changes('$slot', NULL, NULL, VARIADIC ARRAY[$arguments]::text[])"
	);
}

# From test_decoding's lines: each change's first table, with the fields of the message before it
sub attributed
{
	my @lines = @_;
	my ($message, @changes) = ({});

	for (@lines)
	{
		$message = {} if /^BEGIN/;
		$message = decode_json($1)
		  if /^message: transactional: 1 prefix: remote_wal, sz: \d+ content:(.*)/;
		push @changes, { %$message, table => $1 } if /^table public\.(\w+)/;
	}
	return @changes;
}

1;
