# A connection that stays open, and whose statements may block or fail.

package RemoteWal::Session;

use strict;
use warnings FATAL => 'all';

use Carp qw(croak);
use Exporter qw(import);
use IPC::Run;
use PostgreSQL::Test::Utils;

our @EXPORT_OK = qw($AWAITS_PIN);

# A wait for a pin, as a condition on pg_stat_activity.  PostgreSQL 19 renamed the event.
our $AWAITS_PIN = q{wait_event IN ('BufferPin', 'BufferCleanup')};

my $marker = 'end of statement';

sub new
{
	my ($class, $node, $database) = @_;
	my $self = bless { node => $node, in => q{}, out => q{}, err => q{} }, $class;

	$self->{timer} = IPC::Run::timeout($PostgreSQL::Test::Utils::timeout_default);
	$self->{psql} = IPC::Run::start(
		[
			$node->installed_command('psql'), '-XAtq', '-d', $node->connstr($database // 'postgres')
		],
		\$self->{in},
		\$self->{out},
		\$self->{err},
		$self->{timer});
	$self->{pid} = $self->run('SELECT pg_backend_pid()');
	return $self;
}

sub pid { return shift->{pid}; }

# Send SQL, and return without its result.
sub start
{
	my ($self, $sql) = @_;
	$self->{timer}->start;

	# Some versions of psql take a lone semicolon for the last COPY again.
	$sql .= "\n;" if $sql !~ /\\\.\z/;
	$self->{in} .= "$sql\n\\echo $marker\n\\warn $marker\n";
	$self->{psql}->pump_nb while length $self->{in};
	return;
}

# The output and the messages of what was started; also if the connection is lost.
sub finish
{
	my ($self) = @_;
	my @texts = (\$self->{out}, \$self->{err});

	$self->{psql}->pump while $self->{psql}->pumpable && grep { $$_ !~ /$marker\n/ } @texts;

	my @result = map { $$_ =~ s/\n?(?:$marker\n)?\z//r } @texts;
	$$_ = q{} for @texts;
	return @result;
}

# Run SQL that may fail: returns its output and its messages.
sub attempt
{
	my ($self, $sql) = @_;
	$self->start($sql);
	return $self->finish;
}

# Run SQL that must give no error and no warning: returns its output.
sub run
{
	my ($self, $sql) = @_;
	my ($out, $err) = $self->attempt($sql);
	croak "$sql: $err" if $err =~ /ERROR|FATAL|PANIC|WARNING|connection to server/;
	return $out;
}

# Wait until the backend is in a wait of this type, such as 'Lock'.
sub wait_until_blocked
{
	my ($self, $type) = @_;
	$self->{node}->poll_query_until('postgres',
		"SELECT wait_event_type = '$type' FROM pg_stat_activity WHERE pid = $self->{pid}")
	  or croak "the session never had a wait of type $type";
	return;
}

# Wait until the backend waits for others to unpin a page.
sub wait_until_blocked_by_pin
{
	my ($self) = @_;
	$self->{node}->poll_query_until('postgres',
		"SELECT $AWAITS_PIN FROM pg_stat_activity WHERE pid = $self->{pid}")
	  or croak 'the session never waited for a pin';
	return;
}

sub quit
{
	my ($self) = @_;
	$self->{psql}->kill_kill;
	return;
}

1;
