# Reading a change stream as its consumers do.

package RemoteWal::Stream;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);
use JSON::PP;
use RemoteWal qw(sql);

our @EXPORT_OK = qw(decoded attributed parse_pgoutput);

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

# pgoutput's messages, each as its type, a text that has no LSN, time, XID or OID, and
# the XIDs that streaming adds to it
sub parse_pgoutput
{
	my @messages = @_;
	my ($streaming, %tables, @parsed);

	for my $message (@messages)
	{
		my ($type, $body) = unpack 'a a*', $message;
		my ($text, @xids) = (q{});

		$streaming = $type eq 'S' if $type =~ /[SE]/;
		($xids[0], $body) = unpack 'N a*', $body
		  if $type =~ ($streaming ? qr/[SRIUDTM]/ : qr/c/);
		@xids = unpack 'NN', $body if $type eq 'A';
		@xids = unpack 'x25 N', $body if $type eq 'p';
		$tables{ unpack 'N', $body } = join q{.}, unpack 'x4 Z* Z*', $body if $type eq 'R';

		$text = unpack 'x8 Z*', $body if $type eq 'O';
		$text = join q{ }, unpack 'x9 Z* N/a', $body if $type eq 'M';
		$text = unpack 'x28 Z*', $body if $type eq 'b';
		$text = unpack 'x29 Z*', $body if $type =~ /[PpK]/;
		$text = join q{ }, @tables{ unpack 'x5 N*', $body } if $type eq 'T';
		$text = $tables{ unpack 'N', $body } . q{ } . unpack 'x4 H*', $body if $type =~ /[RIUD]/;
		push @parsed, [ $type, $text, @xids ];
	}
	return @parsed;
}

1;
