# A distant standby's link: a proxy between two sockets that delays each way.

package Bench::Link;

use strict;
use warnings FATAL => 'all';

use Carp qw(croak);
use IO::Select;
use IO::Socket::UNIX;
use List::Util qw(max);
use POSIX qw(_exit);
use Time::HiRes qw(time);

# Until either side closes
sub _relay
{
	my ($near, $far, $delay) = @_;
	my $sockets = IO::Select->new($near, $far);
	my @queue;

	while (1)
	{
		for my $from ($sockets->can_read(@queue ? max(0, $queue[0]{due} - time) : undef))
		{
			sysread $from, my $data, 1 << 20 or return;
			push @queue,
			  { due => time + $delay, to => $from == $near ? $far : $near, data => $data };
		}
		while (@queue && $queue[0]{due} <= time)
		{
			my $packet = shift @queue;
			$packet->{to}->print($packet->{data}) or return;
		}
	}
	return;
}

# Serves one connection at a time, and returns the pid.
sub start
{
	my ($listen, $target, $delay) = @_;
	my $listener = IO::Socket::UNIX->new(Local => $listen, Listen => 1) or croak "$listen: $!";
	my $pid = fork // croak "could not fork: $!";

	return $pid if $pid;
	while (my $near = $listener->accept)
	{
		my $far = IO::Socket::UNIX->new(Peer => $target) or last;
		_relay($near, $far, $delay);
	}

	# The END blocks would stop the parent's servers.
	return _exit(0);
}

1;
