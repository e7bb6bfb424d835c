# A throw-away server for a benchmark.  Unlike the tests' servers, it has fsync on.

package Bench::Server;

use strict;
use warnings FATAL => 'all';

use Bench::Link;
use Carp qw(croak);
use File::Temp qw(tempdir);
use IPC::Run;
use Time::HiRes qw(sleep);

my $folder = tempdir(CLEANUP => 1);
my $next_port = 5600;
my @running;

sub command
{
	my ($command, $input) = @_;
	my ($out, $err) = (q{}, q{});
	my $stdin = write_file("$folder/input", '>', $input // q{});

	IPC::Run::run($command, '<', $stdin, '>', \$out, '2>', \$err) or croak "@$command: $err";
	return wantarray ? ($out, $err) : $out;
}

sub write_file
{
	my ($path, $mode, $text) = @_;
	open my $file, $mode, $path or croak "$path: $!";
	print {$file} $text;
	close $file or croak "$path: $!";
	return $path;
}

# The path of a new file with this text
sub file_with
{
	my ($text) = @_;
	return write_file("$folder/file" . $next_port++, '>', $text);
}

sub _allocate
{
	my ($class) = @_;
	my $port = $next_port++;
	return bless { port => $port, data => "$folder/$port" }, $class;
}

sub new
{
	my ($class, @settings) = @_;
	my $self = $class->_allocate;

	command([ 'initdb', '--no-sync', '--auth=trust', $self->{data} ]);
	return $self->configure(
		"listen_addresses = ''",
		"unix_socket_directories = '$folder'",
		'shared_buffers = 1GB',
		'autovacuum = off',
		'max_wal_size = 20GB',
		'checkpoint_timeout = 1d', @settings);
}

# A stopped copy of a stopped server
sub copy
{
	my ($self, @settings) = @_;
	my $copy = ref($self)->_allocate;

	command([ 'cp', '-a', $self->{data}, $copy->{data} ]);

	# Or the kernel writes it out during a measurement.
	command(['sync']);
	return $copy->configure(@settings);
}

# A started copy of a stopped stock server.  A level gives it the extension too.
sub variant
{
	my ($self, $level, @settings) = @_;
	return $self->copy(@settings)->start if $level eq 'stock';

	my $copy =
	  $self->copy("shared_preload_libraries = 'remote_wal'", "remote_wal.level = $level", @settings)
	  ->start;
	$copy->sql('CREATE EXTENSION remote_wal');
	return $copy;
}

# Keep a running server on one half of the CPUs, and its pgbench on the other.  With
# queries this short, throughput otherwise doubles and halves with the scheduler.
sub pin
{
	my ($self, $half) = @_;
	my $cpus = int command(['nproc']);
	my @halves = ('0-' . (int($cpus / 2) - 1), int($cpus / 2) . q{-} . ($cpus - 1));
	my $postmaster = int command([ 'head', '-1', "$self->{data}/postmaster.pid" ]);

	command([ 'taskset', '-pc', $halves[ $half // 0 ], $_ ])
	  for $postmaster, split q{ }, command([ 'pgrep', '-P', $postmaster ]);
	$self->{client} = [ 'taskset', '-c', $halves[1] ];
	return $self;
}

# The delay, if any, is in seconds each way.
sub synchronous_standby
{
	my ($self, $delay) = @_;
	my $standby = ref($self)->_allocate;

	command([ 'pg_basebackup', $self->address, '-c', 'fast', '-R', '-D', $standby->{data} ]);
	if ($delay)
	{
		my $port = $next_port++;

		$standby->{link} =
		  Bench::Link::start((map { "$folder/.s.PGSQL.$_" } $port, $self->{port}), $delay);
		write_file("$standby->{data}/postgresql.auto.conf",
			'>', "primary_conninfo = 'host=$folder port=$port'\n");
	}
	$standby->start;
	$self->sql(q{ALTER SYSTEM SET synchronous_standby_names = '*'; SELECT pg_reload_conf()});
	sleep 0.05 until $self->sql('SELECT sync_state FROM pg_stat_replication') eq 'sync';
	return $standby;
}

sub configure
{
	my ($self, @settings) = @_;
	write_file("$self->{data}/postgresql.conf", '>>', join q{}, map { "$_\n" } @settings);
	return $self;
}

sub start_under
{
	my ($self, @tool) = @_;
	my $program = file_with(qq{#!/bin/sh\nexec @tool postgres "\$@"\n});

	chmod 0755, $program;
	return $self->start('-p', $program);
}

sub start
{
	my ($self, @options) = @_;
	command(
		[
			'pg_ctl', '-D', $self->{data}, '-l',
			"$self->{data}.log", '-o', "-p $self->{port}", @options,
			'start'
		]);
	push @running, $self;
	return $self;
}

sub stop
{
	my ($self, $mode) = @_;
	command([ 'pg_ctl', '-D', $self->{data}, '-m', $mode // 'fast', '-t', 600, 'stop' ]);
	@running = grep { $_ != $self } @running;
	return $self;
}

sub remove
{
	my ($self) = @_;
	$self->stop('immediate') if grep { $_ == $self } @running;
	kill 'TERM', $self->{link} if $self->{link};
	command([ 'rm', '-rf', $self->{data} ]);
	return;
}

sub address
{
	my ($self) = @_;
	return ('-h', $folder, '-p', $self->{port});
}

sub psql
{
	my ($self) = @_;
	return [ 'psql', '-XAtq', '-v', 'ON_ERROR_STOP=1', $self->address, 'postgres' ];
}

sub sql
{
	my ($self, $sql) = @_;
	return command($self->psql, $sql) =~ s/\n\z//r;
}

# Returns transactions a second, unless it only initializes.
sub pgbench
{
	my ($self, @arguments) = @_;
	my $report =
	  command([ @{ $self->{client} // [] }, 'pgbench', $self->address, @arguments, 'postgres' ]);
	return $report =~ /^tps = ([\d.]+)/m ? $1 : undef;
}

# Run a stopped server in single-user mode, perhaps under a tool; returns the log.
sub single_user
{
	my ($self, $sql, @tool) = @_;
	my (undef, $log) =
	  command([ @tool, 'postgres', '--single', '-D', $self->{data}, 'postgres' ], $sql);

	croak $log if $log =~ /ERROR/;
	return $log;
}

END
{
	# Keep the script's exit status.
	local $? = 0;
	$running[0]->stop('immediate') while @running;
}

1;
