# The wire protocol, for the messages that psql cannot send.

package RemoteWal::Protocol;

use strict;
use warnings FATAL => 'all';

use Carp qw(croak);
use IO::Socket::UNIX;

# Connect, with more parameters for the start-up message if any are given.
sub new
{
	my ($class, $node, @parameters) = @_;
	my $socket = IO::Socket::UNIX->new(Peer => $node->host . '/.s.PGSQL.' . $node->port)
	  or croak "could not connect: $!";
	my $self = bless { socket => $socket }, $class;

	$self->put(
		q{}, pack 'N(Z*)*', 3 << 16,
		user => scalar getpwuid $<,
		database => 'postgres',
		@parameters,
		q{});
	$self->results;
	return $self;
}

sub put
{
	my ($self, $type, $body) = @_;
	print { $self->{socket} } $type, pack('N', 4 + length $body), $body;
	return $self;
}

# The next message, as its type and its body
sub message
{
	my ($self) = @_;

	read $self->{socket}, my $header, 5 or croak 'the connection was lost';
	my ($type, $length) = unpack 'aN', $header;
	read $self->{socket}, my $body, $length - 4;
	return [ $type, $body ];
}

# Each message up to ReadyForQuery
sub messages
{
	my ($self) = @_;
	my @messages = ($self->message);

	push @messages, $self->message while $messages[-1][0] ne 'Z';
	return @messages;
}

# The first value of each row or function result among them
sub results
{
	my ($self) = @_;
	my @values;

	for my $message ($self->messages)
	{
		my ($type, $body) = @$message;

		croak $body =~ tr/\0/ /r if $type eq 'E';
		push @values, unpack('x2 N/a', $body) if $type eq 'D';
		push @values, unpack('N/a', $body) if $type eq 'V';
	}
	return @values;
}

sub query
{
	my ($self, $sql) = @_;
	return $self->put('Q', "$sql\0")->results;
}

sub parse
{
	my ($self, $statement, $sql) = @_;
	return $self->put('P', pack 'Z*Z*n', $statement, $sql, 0);
}

sub bind_portal
{
	my ($self, $portal, $statement, @values) = @_;
	return $self->put('B',
		pack('Z*Z*nn(N/a)*', $portal, $statement, 0, scalar @values, @values) . pack 'n', 0);
}

sub execute
{
	my ($self, $portal, $max_rows) = @_;
	return $self->put('E', pack 'Z*N', $portal, $max_rows // 0);
}

sub sync
{
	my ($self) = @_;
	return $self->put('S', q{})->results;
}

sub call_function
{
	my ($self, $oid, @arguments) = @_;
	return $self->put('F', pack('Nnn(N/a)*', $oid, 0, scalar @arguments, @arguments) . pack 'n', 0)
	  ->results;
}

1;
