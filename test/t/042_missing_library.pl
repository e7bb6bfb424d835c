# A server that meets a sidecar without the library stops, and loses nothing.

use strict;
use warnings FATAL => 'all';

use IPC::Run;
use RemoteWal qw(new_primary new_standby sql set_config catch_up crash);
use RemoteWal::Operations qw(write_rows command_ids preload log_of_failed_start
  $RESTORED $NO_LIBRARY);
use Test::More;

my $primary = new_primary('primary', init => [ allows_streaming => 'logical' ]);

my $standby = new_standby('standby', $primary, conf => "shared_preload_libraries = ''");
$standby->stop;
write_rows($primary, 'streamed');
like(
	log_of_failed_start($standby),
	qr/FATAL:  $NO_LIBRARY\n.*HINT: .*shared_preload_libraries/,
	'a standby without the library stops at the first sidecar');

preload($standby, 'remote_wal');
$standby->start;
catch_up($primary, $standby);
is(command_ids($standby, 'streamed'), $RESTORED, 'with the library it resumes where it stopped');
$standby->stop;

sub single_user
{
	my ($input, @options) = @_;
	my $output;

	IPC::Run::run([ 'postgres', '--single', '-D', $primary->data_dir, @options, 'postgres' ],
		'<', \$input, '>&', \$output, IPC::Run::timeout($PostgreSQL::Test::Utils::timeout_default));
	return $output;
}

sub recover_in_single_user_mode
{
	my @options = @_;
	return single_user(
		"INSERT INTO crashed DEFAULT VALUES\nSELECT count(*) FROM remote_wal.sidecars()\n",
		@options);
}

write_rows($primary, 'crashed');
crash($primary);
like(recover_in_single_user_mode('-c', 'shared_preload_libraries='),
	$NO_LIBRARY, 'control: single-user crash recovery needs the library');
like(
	recover_in_single_user_mode(),
	qr/count = "1"/,
	'single-user mode recovers, and writes sidecars');

my $drawn = single_user(
	"CREATE SEQUENCE alone\nSELECT nextval('alone')\n",
	qw(--synchronous_standby_names=absent --synchronous_commit=local),
	qw(--remote_wal.sequence_sync=immediate --remote_wal.sequence_commit=on));
like($drawn, qr/nextval = "1"/, 'a draw there waits for no standby, since none can connect');
unlike($drawn, qr/WARNING/, 'and nothing warns that the worker is missing');

$primary->start;
is(command_ids($primary, 'crashed'), "$RESTORED,0", 'and it has restored the command ids');

my $decoded = q{
	SELECT count(*) FROM pg_logical_slot_get_changes('feed', NULL, NULL) WHERE data LIKE '%INSERT%'};

sql($primary, q{SELECT pg_create_logical_replication_slot('feed', 'test_decoding')});
write_rows($primary, 'undecoded');
set_config($primary, 'remote_wal.level', 'off');
is( sql($primary, 'CHECKPOINT; SELECT removable, held_by FROM remote_wal.status'),
	'f|{"slot feed"}',
	'status says not to remove the library while a slot has sidecars ahead');

preload($primary, q{});
$primary->start;
like(($primary->psql('postgres', $decoded))[2], $NO_LIBRARY,
	'the slot is stuck if that is ignored');

for my $load (q{LOAD 'remote_wal'}, 'TABLE remote_wal.status', 'CREATE EXTENSION remote_wal')
{
	sql($primary, 'DROP EXTENSION remote_wal') if $load =~ /^CREATE/;
	like(
		($primary->psql('postgres', $load))[2],
		qr/ERROR:  remote_wal must be loaded via "shared_preload_libraries"\nHINT: .*standbys first/,
		"$load says how to load the library");
}

preload($primary, 'remote_wal');
$primary->start;
is(sql($primary, $decoded), 3, 'with the library the slot delivers every change');

done_testing();
