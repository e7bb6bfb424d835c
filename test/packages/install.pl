# The last commit, installed as a user would: from a clone, the archive and the package.

use strict;
use warnings FATAL => 'all';

use File::Find qw(find);
use PostgreSQL::Test::Utils;
use RemoteWal qw(new_primary sql);
use Test::More;

my $folder = PostgreSQL::Test::Utils::tempdir();
my ($bindir) = run_command([ $ENV{PG_CONFIG}, '--bindir' ]);
my $clone = "$folder/clone";

sub installed_files
{
	my ($server) = @_;
	my @files;

	find(sub { push @files, $_ if -f && /^remote_wal(?!_test)/ }, $server);
	return [ sort @files ];
}

# A copy of the server that lacks the extension.
sub new_server
{
	my ($name) = @_;
	my $server = "$folder/$name-server";

	system_or_bail('cp', '-R', '-P', $ENV{SERVER_COPY}, $server);
	system_or_bail('find', $server, qw(-type f -name remote_wal* -delete));
	return $server;
}

sub make
{
	my ($tree, @arguments) = @_;
	return [ 'make', '-C', $tree, @arguments ];
}

sub user_flow_passes
{
	my ($server) = @_;
	local $ENV{PATH} = "$server$bindir:$ENV{PATH}";
	local $ENV{TESTDIR} = PostgreSQL::Test::Utils::tempdir();

	return run_log([ $^X, 'test/t/001_user_flow.pl' ]);
}

sub untracked_files
{
	my @options = @_;
	return (run_command([ 'git', '-C', $clone, 'status', '--short', @options ]))[0];
}

system_or_bail('git', 'clone', "file://$ENV{TESTDIR}/remote_wal.git", $clone);

my $server = new_server('clone');
ok(!user_flow_passes($server), 'control: the user flow fails before anything is installed');

command_like(
	make($clone, 'PG_CFLAGS=-DFROM_CALLER'),
	qr/-DFROM_CALLER -fvisibility=hidden/,
	"a clone builds, with the caller's flags and its own");
command_ok(make($clone, 'install', "DESTDIR=$server"), 'it installs under DESTDIR');
my $files = installed_files($server);
ok(user_flow_passes($server), 'the user flow runs, installed from a clone');
command_like(
	make($clone, 'installcheck', "bindir=$server$bindir", 'TESTS=001', 'KEEP='),
	qr/001_user_flow\.pl \.+ ok.*All \d+ tests passed/s,
	'installcheck passes, with the TAP tests');
is(untracked_files(), q{}, 'git ignores all that those steps made');
command_ok(make($clone, 'clean'), 'clean succeeds');
is(untracked_files('--ignored'), q{}, 'and removes it');
command_ok(make($clone, 'uninstall', "DESTDIR=$server"), 'uninstall succeeds');
is_deeply(installed_files($server), [], 'and leaves nothing in the server');

command_ok(make($clone, 'dist', 'deb'), 'the archive and the package build');
my ($version) = slurp_file("$clone/remote_wal.control") =~ /^default_version = '(.*)'/m;
like(
	untracked_files('--ignored'),
	qr/\A(?:!! postgresql-\d+-remote-wal_\Q$version\E-\d+_\w+\.deb\n)+!! remote_wal-\Q$version\E\.zip\z/,
	'they are all that is left behind');

my $unpacked = "$folder/remote_wal-$version";
$server = new_server('archive');
system_or_bail('unzip', '-q', "$clone/remote_wal-$version.zip", '-d', $folder);
ok(-s "$unpacked/META.json", 'the archive has META.json where PGXN looks for it');
command_ok(make($unpacked, 'install', "DESTDIR=$server"), 'the archive builds and installs');
ok(user_flow_passes($server), 'the user flow runs, installed from the archive');

my ($major) = (run_command([ $ENV{PG_CONFIG}, '--version' ]))[0] =~ /(\d+)/;
my ($package) = glob "$clone/postgresql-$major-*.deb";
$server = new_server('package');
command_like([ 'dpkg-deb', '--field', $package, 'Depends' ],
	qr/\bpostgresql-$major\b/, 'the package depends on its server');
system_or_bail('dpkg-deb', '--extract', $package, $server);
is_deeply(installed_files($server), $files, 'it holds what "make install" installs');
ok(user_flow_passes($server), 'the user flow runs, installed from the package');

$server = new_server('other_id');
command_ok(make($clone, 'install', "DESTDIR=$server", 'RMGR_ID=200'), 'RMGR_ID builds');
{
	local $ENV{PATH} = "$server$bindir:$ENV{PATH}";
	my $node = new_primary('other_id');

	is( sql($node, q{
			SELECT rmgr_id, rm_name
			FROM remote_wal.status JOIN pg_get_wal_resource_managers() ON rm_id = rmgr_id}),
		'200|remote_wal',
		'the library takes that id');
	$node->stop;
}

done_testing();
