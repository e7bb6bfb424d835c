# Behind pgbouncer in transaction mode, where a client's SET stays with another's connection.

use strict;
use warnings FATAL => 'all';

use IPC::Cmd qw(can_run);
use PostgreSQL::Test::Utils;
use RemoteWal qw(new_primary sql wait_until crash);
use RemoteWal::Sequences qw(unbacked positions repeating);
use Test::More;

plan skip_all => 'there is no pgbouncer' if !can_run('pgbouncer');

my $node = new_primary('primary', extension => 0);
my ($folder, $user, $port) =
  ($node->basedir, scalar getpwuid $<, PostgreSQL::Test::Cluster::get_free_port());

# Each database's way to ask, and whether its value repeats
my %ways = (
	by_label => [ q{SECURITY LABEL FOR remote_wal ON SEQUENCE s IS 'sync=on'}, 0 ],
	by_database => [ 'ALTER DATABASE by_database SET remote_wal.sequence_sync = on', 0 ],
	by_set => [ q{}, 1 ]);
sql($node, "CREATE DATABASE $_") for keys %ways;
sql($node, 'CREATE SEQUENCE s;' . unbacked('s') . $ways{$_}[0], $_) for keys %ways;

append_to_file("$folder/users", qq{"$user" ""\n});
append_to_file("$folder/pgbouncer.ini", <<"EOF");
[databases]
* = host=${\ $node->host} port=${\ $node->port}
[pgbouncer]
unix_socket_dir = ${\ $node->host}
listen_port = $port
auth_type = trust
auth_file = $folder/users
pool_mode = transaction
EOF
my $pooler = IPC::Run::start([ 'pgbouncer', "$folder/pgbouncer.ini" ],
	'<', '/dev/null', '>', "$folder/log", '2>&1');
END { local $? = 0; $pooler->kill_kill if $pooler; }
wait_until('pgbouncer listens', sub { -e $node->host . "/.s.PGSQL.$port" });

sub pooled
{
	my ($database, $input, $output) = @_;

	# The psql of 19's betas asks for a protocol that does not exist, and pgbouncer 1.18 hangs up.
	local $ENV{PGMAXPROTOCOLVERSION} = '3.0';
	return IPC::Run::start([ qw(psql -XAtq -h), $node->host, '-p', $port, $database ],
		$input, $output, IPC::Run::timeout($PostgreSQL::Test::Utils::timeout_default));
}

for my $database (sort keys %ways)
{
	my ($in, $out, $other_in, $other_out) = (q{}) x 4;
	my $client = pooled($database, \$in, \$out);
	my $other = pooled($database, \$other_in, \$other_out);

	$in = 'SET remote_wal.sequence_sync = on;' if $database eq 'by_set';
	$in .= "SELECT 1;\n";
	$client->pump until $out =~ /\n/;

	# The other client takes the connection that the first has used.
	$other_in = "BEGIN; SELECT 1;\n";
	$other->pump until $other_out =~ /\n/;
	$in = "SELECT nextval('s');\n";
	$client->pump until $out =~ /\n.*\n/;
	$_->kill_kill for $client, $other;
}

my %earlier = map { $_ => positions($node, $_) } keys %ways;
crash($node);
$node->start;
is(repeating($node, $earlier{$_}, $_)->{s},
	$ways{$_}[1], $ways{$_}[1] ? "control: $_ repeats" : "$_ holds across a crash")
  for sort keys %ways;

done_testing();
