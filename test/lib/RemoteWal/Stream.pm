# Reading a change stream as its consumers do.

package RemoteWal::Stream;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);
use JSON::PP;
use RemoteWal qw(sql);

our @EXPORT_OK = qw(decoded attributed users_of parse_pgoutput streamed_contexts);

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

# From test_decoding's lines: for each change, the fields of the user message before it
sub users_of
{
	my @lines = @_;
	my ($user, @users) = ({});

	for (@lines)
	{
		$user = {} if /^BEGIN/;
		$user = decode_json($1)
		  if /^message: transactional: 1 prefix: remote_wal\.user, sz: \d+ content:(.*)/;
		push @users, $user if /^table public\./;
	}
	return @users;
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

# From what parse_pgoutput() gives: each insert into a table named log, as the text of its last
# column and the context of its transaction's last user message.  A streamed message has the
# top-level XID, so like any consumer we keep those of a subtransaction that aborts.
sub streamed_contexts
{
	my @parsed = @_;
	my ($top, %contexts, @pairs) = (0);

	for my $message (@parsed)
	{
		my ($type, $text, $xid) = @$message;

		$top = $xid // 0 if $type =~ /[SE]/;
		delete $contexts{0} if $type =~ /[Bb]/;
		$contexts{$top} = decode_json($1)->{context}
		  if $type eq 'M' && $text =~ /^remote_wal\.user (.*)/;
		push @pairs, [ (unpack 'x3 (x N/a)*', pack 'H*', $1)[-1], $contexts{$top} // 'no message' ]
		  if $type eq 'I' && $text =~ /\.log (.*)/;
	}
	return @pairs;
}

1;
