# A running primary and its standby are upgraded from each release by the steps of
# docs/operations.md, as they are printed.  050 compares what the releases write and read.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use RemoteWal qw(new_primary new_standby sql wait_until wait_for_sql catch_up);
use RemoteWal::Manual qw(recipes configure);
use RemoteWal::Operations qw(write_rows command_ids $RESTORED);
use Test::More;

my %bindir = ('0.1.0' => $ENV{RELEASE_0_1_0_BINDIR}, '0.2.0' => $ENV{RELEASE_0_2_0_BINDIR});

plan skip_all => 'the releases need the git history, and PostgreSQL 18 or older'
  if grep { !$_ } values %bindir;

my ($create_old, $runs_new_library, $update) =
  recipes('operations', 'From remote_wal 0.1.0 or 0.2.0', 3);
my ($ids_alert, undef, undef, $library_alerts) = recipes('monitoring', undef, 4);

# The release that is being upgraded, and its servers
my ($version, $primary, $standby);
my $serial = 0;

sub with_release
{
	my ($work) = @_;
	local $ENV{PATH} = "$bindir{$version}:$ENV{PATH}";
	return $work->();
}

sub start_release
{
	($version) = @_;
	my $name = 'standby' . ++$serial;
	my $conf = "remote_wal.sequence_sync = on\n"
	  . ($version eq '0.2.0' ? 'remote_wal.log_commands = on' : q{});

	$primary = with_release(sub { new_primary("primary$serial", conf => $conf) });
	$standby = with_release(sub { new_standby($name, $primary) });
	sql($primary, 'CREATE TABLE orders (id serial PRIMARY KEY)');
	configure("ALTER SYSTEM SET synchronous_standby_names = '$name'; SELECT pg_reload_conf()",
		$primary, $standby);
	return;
}

# Step 2.  The new files are in another folder here, so the server starts from that one.
sub restart_with_new_files
{
	my ($node) = @_;

	with_release(sub { $node->stop('fast', fail_ok => 1) });
	$node->start;
	return;
}

sub log_users
{
	configure(
		q{
		ALTER SYSTEM SET remote_wal.log_commands = on;
		ALTER SYSTEM SET remote_wal.log_users = on;
		SELECT pg_reload_conf()}, $primary);
	return;
}

# An id that came back would be a duplicate key.
sub cluster_works
{
	my ($when) = @_;
	my $table = 'rows' . ++$serial;

	sql($primary, 'INSERT INTO orders SELECT FROM generate_series(1, 100)');
	write_rows($primary, $table);
	catch_up($primary, $standby);
	return is(command_ids($standby, $table), $RESTORED, "the cluster works $when");
}

sub check_servers
{
	return join q{,}, map { sql($_, $runs_new_library) } $primary, $standby;
}

sub upgrade
{
	my ($release, $first) = @_;

	start_release($release);
	cluster_works('on the release');
	is(check_servers(), 'f,f', 'control: the check finds the old library');

	restart_with_new_files($first eq 'primary' ? $primary : $standby);
	is(check_servers(), $first eq 'primary' ? 't,f' : 'f,t', 'it finds the server that is left');

	# A new setting that is turned on too early must not stop the standby either.
	log_users() if $first eq 'primary';
	sql($primary, 'CREATE DATABASE added');
	sql($primary, $create_old =~ s/0\.2\.0/$version/r, 'added');
	write_rows($primary, 'orders', 'added');
	cluster_works('with one server upgraded, and a new database at the old version');

	restart_with_new_files($first eq 'primary' ? $standby : $primary);
	is(check_servers(), 't,t', 'both servers run the new library');
	cluster_works('before the update');

	sql($primary, $update, $_) for qw(postgres added);
	log_users();
	cluster_works('after the update');
	is( sql($primary, q{
			SELECT pg_current_wal_lsn() AS before \gset
			DELETE FROM orders WHERE id <= 3;
			SELECT deleted, login = session_user FROM remote_wal.changes(:'before', rel => 'orders')}),
		'3|t',
		'a change names its user');

	# The view needs the worker, which starts a moment after its server.
	wait_for_sql($_, 'SELECT count(*) > 0 FROM remote_wal.safety WHERE survives IS NOT NULL')
	  for $primary, $standby;
	is(sql($primary, "$ids_alert $library_alerts") . sql($standby, $ids_alert),
		q{}, 'no alert fires');
	$_->stop for $primary, $standby;
	return;
}

subtest
  "from @$_ first" => \&upgrade,
  @$_
  for [qw(0.1.0 primary)], [qw(0.2.0 primary)], [qw(0.2.0 standby)];

# What the steps warn of

start_release('0.2.0');
my $script = slurp_file("$ENV{TESTDIR}/sql/remote_wal--0.2.0--0.3.0.sql") =~ s/^\\echo.*//r =~
  s/MODULE_PATHNAME/remote_wal/gr;
like(
	($primary->psql('postgres', "BEGIN; $script"))[2],
	qr/could not find function/,
	"control: the update's script fails under the old library");

restart_with_new_files($primary);
configure('ALTER SYSTEM RESET synchronous_standby_names; SELECT pg_reload_conf()', $primary);
log_users();
sql($primary, 'DROP EXTENSION remote_wal; CREATE EXTENSION remote_wal');
write_rows($primary, 'too_new');
wait_until('the standby stops', sub { !-e $standby->data_dir . '/postmaster.pid' });
like(
	slurp_file($standby->logfile),
	qr/remote_wal redo: cannot replay/,
	'control: CREATE EXTENSION without a version stops a standby that has the old library');
restart_with_new_files($standby);
cluster_works('once that standby has the new one');

done_testing();
