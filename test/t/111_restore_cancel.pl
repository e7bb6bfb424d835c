# Whatever ends a wait for remote_wal.restore_command also ends the command, and leaves no file.

use strict;
use warnings FATAL => 'all';

use IPC::Cmd qw(can_run);
use PostgreSQL::Test::Utils;
use RemoteWal qw(session sql set_config insert_lsn wait_until wait_for_sql);
use RemoteWal::Archive qw(archiving_primary evict write_file);
use Test::More;

plan skip_all => 'there is no setsid, or no /proc' if !can_run('setsid') || !-d "/proc/$$";

my ($node, $archive) = archiving_primary('primary', q{});
my $folder = PostgreSQL::Test::Utils::tempdir();
my $pg_ctl = can_run('pg_ctl');
my $start = insert_lsn($node);
my $read = "SELECT count(*) > 0 FROM remote_wal.overhead('$start')";
evict($node);
set_config($node, 'remote_wal.restore_command', "f=%f p=%p; . $folder/script");

# This command ignores every polite signal, has a child and a grandchild, and does not end.
my $stubborn = <<"EOF";
trap '' HUP INT QUIT PIPE TERM
echo half >\$p
sh -c 'sleep 600 & echo \$PPID \$\$ \$! >$folder/pids; wait' | cat
EOF

sub leftovers { return join q{ }, glob $node->data_dir . '/base/pgsql_tmp/*'; }

sub running
{
	my (@pids) = @_;
	return grep {
		(eval { slurp_file("/proc/$_/stat") } // q{}) =~ /\) [^Z]/
	} @pids;
}

# The processes of the last command.  If a test fails, they must not outlast it.
my @command;
END { kill 'KILL', running(@command); }

sub await_command
{
	wait_until('the command runs', sub { -s "$folder/pids" });
	@command = split q{ }, slurp_file("$folder/pids");
	unlink "$folder/pids";
	return;
}

# Return a session that waits for the stubborn command.
sub stuck
{
	my $reader = session($node);

	write_file("$folder/script", $stubborn);
	$reader->start($read);
	await_command();
	return $reader;
}

sub is_clean
{
	wait_until('the command is gone', sub { !running(@command) });
	is(leftovers(), q{}, '... and the command, and leaves no file');
	return;
}

my $reader = stuck();
my $pid = $reader->pid;
wait_for_sql($node, "SELECT wait_event = 'RestoreCommand' FROM pg_stat_activity WHERE pid = $pid");
$node->reload;
sql($node, "SELECT pg_log_backend_memory_contexts($pid)");
wait_until('the backend has woken', sub { slurp_file($node->logfile) =~ /Grand total/ });
ok(running(@command) == 3 && leftovers(), 'control: other signals leave the command and its file');

sql($node, "SELECT pg_cancel_backend($pid)");
like(($reader->finish)[1], qr/canceling statement due to user request/, 'a cancel ends the wait');
is_clean();

write_file("$folder/script", "sleep 600 & echo \$! >$folder/pids; gzip -dc $archive/\$f.gz >\$p");
is($reader->run("SELECT count(*) > 0 FROM remote_wal.overhead('$start', '$start'::pg_lsn + 8)"),
	't', 'the session reads on, and does not wait for what a command leaves in the background');
await_command();
kill 'KILL', running(@command);

write_file("$folder/script", $stubborn);
$reader->start("SET statement_timeout = '2s'; $read");
await_command();
like(($reader->finish)[1], qr/due to statement timeout/, 'a timeout ends the wait');
is_clean();

# Some of these arrive as the shells start.
write_file("$folder/script", 'sleep 600');
my @errors = map { ($reader->attempt("SET statement_timeout = $_; $read"))[1] } (1 .. 10) x 3;
is(join(q{}, grep { !/due to statement timeout/ } @errors) . leftovers(),
	q{}, 'so does a timeout at any moment');
$reader->quit;

$reader = stuck();
sql($node, "SELECT pg_terminate_backend(${\ $reader->pid}, 180000)");
like(($reader->finish)[1], qr/terminating connection/, 'a termination ends the wait');
is_clean();

$reader = stuck();
kill 'INT', $reader->pid;
like(($reader->finish)[1], qr/canceling statement/, 'so does a signal to the backend alone');
is_clean();
$reader->quit;

$reader = stuck();
$node->stop('immediate');
$reader->finish;
isnt(leftovers(), q{}, 'control: an immediate shutdown leaves the file');
$node->start;
wait_until('the command is gone', sub { !running(@command) });
is(leftovers(), q{}, '... but it ends the command, and the restart removes the file');

# A server that cannot find setsid
$node->stop('immediate');
{
	local $ENV{PATH} = $folder;
	symlink $pg_ctl, "$folder/pg_ctl" or die "could not link: $!";
	$node->start;
}
write_file("$folder/script", "PATH='$ENV{PATH}'; echo \$\$ >$folder/pids; exec sleep 600");
$reader = session($node);
$reader->start($read);
await_command();
is(getpgrp $command[0], $reader->pid, "without setsid, the command is in the backend's group");
sql($node, "SELECT pg_cancel_backend(${\ $reader->pid})");
like(($reader->finish)[1], qr/canceling statement/, '... where a cancel ends the wait');
is_clean();
$reader->quit;
$node->stop('immediate');
$node->start;

# In a container the postmaster is often process 1, which inherits every orphan.
SKIP:
{
	my $options = $node->data_dir . '/postmaster.opts';
	my ($postgres) = slurp_file($options) =~ /\A(\S+)/;

	write_file("$folder/adopter", <<"EOF");
#!$^X
require 'syscall.ph';
syscall(SYS_prctl(), 36, 1, 0, 0, 0) == 0 or die; # PR_SET_CHILD_SUBREAPER
exec '$postgres', \@ARGV;
EOF
	chmod 0755, "$folder/adopter";
	skip 'a process cannot adopt orphans here', 2 if !run_log([ "$folder/adopter", '--version' ]);

	# pg_ctl restarts the program that this file names.
	write_file($options, slurp_file($options) =~ s{\A\S+}{$folder/adopter}r);
	$node->restart;

	my $bystander = session($node);
	$reader = stuck();
	sql($node, "SELECT pg_terminate_backend(${\ $reader->pid}, 180000)");
	$reader->finish;
	wait_until('the command is collected', sub { !kill 0, @command });
	is(($bystander->attempt('SELECT 1'))[0],
		1, 'a postmaster that adopts orphans gets no killed one');

	# The orphan is there once its parent, the shell of COPY, has exited.
	sql($node, "COPY (SELECT WHERE false) TO PROGRAM 'sleep 600 & echo \$! >$folder/pids'");
	await_command();
	kill 'KILL', @command;
	like(
		($bystander->attempt('SELECT pg_sleep(180)'))[1],
		qr/crash of another server process/,
		'control: a killed orphan of another kind is taken for a crash');
	$node->stop('immediate', fail_ok => 1);
}

done_testing();
