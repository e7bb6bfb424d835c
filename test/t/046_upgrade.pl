# pg_upgrade, from the server in OLD_BINDIR or else from the same version.

use strict;
use warnings FATAL => 'all';

use File::Basename qw(dirname);
use IPC::Cmd qw(can_run);
use IPC::Run;
use RemoteWal qw(new_primary sql crash major_version insert_lsn);
use RemoteWal::Operations qw(write_rows command_ids preload $RESTORED $NO_LIBRARY);
use Test::More;

my $new_bindir = dirname(can_run('pg_upgrade'));

# The default for checksums differs between versions.
my @init = (init => [ allows_streaming => 'logical', extra => ['--data-checksums'] ]);

sub new_target
{
	my $node = new_primary(shift, @init, extension => 0);
	$node->stop;
	return $node;
}

# Returns pg_upgrade's report.
sub upgrade
{
	my ($old, $old_bindir, $new, @options) = @_;
	my $report;

	IPC::Run::run(
		[
			'pg_upgrade', '--no-sync', '--link', @options,
			'-b', $old_bindir, '-d', $old->data_dir,
			'-p', $old->port, '-B', $new_bindir,
			'-D', $new->data_dir, '-P', $new->port,
			'--socketdir', $new->host
		],
		'>&',
		\$report,
		init => sub { chdir $new->basedir });
	return $report;
}

my $old_bindir = $ENV{OLD_BINDIR} // $new_bindir;
my $old;
{
	local $ENV{PATH} = "$old_bindir:$ENV{PATH}";

	$old = new_primary('old', @init, conf => 'remote_wal.sequence_sync = on');
	write_rows($old, 'kept');
	sql($old, q{SECURITY LABEL FOR remote_wal ON SEQUENCE kept_id_seq IS 'log_ahead=7'});
	note 'upgrading from ' . major_version($old);
	$old->stop;
}

my $new = new_target('new');
preload($new, q{});
like(
	upgrade($old, $old_bindir, $new, '--check'),
	qr/references loadable libraries that are missing/,
	'the check fails while the new cluster does not preload the library');

preload($new, 'remote_wal');
like(upgrade($old, $old_bindir, $new), qr/Upgrade Complete/, 'with it, pg_upgrade succeeds');

$new->start;
is(sql($new, 'INSERT INTO kept DEFAULT VALUES RETURNING id'), 4,
	'a sequence goes on without a gap');
is(sql($new, 'SELECT log_ahead_limit FROM remote_wal.sequences'), 7, 'and has its label');
write_rows($new, 'later');
crash($new);
$new->start;
is(command_ids($new, 'later'), $RESTORED, 'the new cluster writes sidecars and replays them');

SKIP:
{
	skip 'pg_upgrade keeps logical slots from 17 on', 4 if major_version($new) < 17;

	# The slot must have nothing left to deliver, so the sidecars are another database's.
	sql($new, 'CREATE DATABASE other');
	sql($new, 'CREATE EXTENSION remote_wal', 'other');
	sql($new, q{SELECT pg_create_logical_replication_slot('feed', 'test_decoding')});
	my $position = insert_lsn($new);
	write_rows($new, 'elsewhere', 'other');
	is(sql($new, "SELECT count(*) FROM remote_wal.sidecars('$position')"),
		3, 'sidecars lie past the slot');

	my $newer = new_target('newer');
	preload($new, q{});
	like(upgrade($new, $new_bindir, $newer, '--check'),
		$NO_LIBRARY, 'control: pg_upgrade decodes them');
	preload($new, 'remote_wal');
	like(upgrade($new, $new_bindir, $newer), qr/Upgrade Complete/, 'they do not stop the upgrade');

	$newer->start;
	is( sql($newer, q{
			INSERT INTO kept VALUES (0);
			SELECT data FROM pg_logical_slot_get_changes('feed', NULL, NULL) WHERE data LIKE 'table%'}),
		'table public.kept: INSERT: id[integer]:0',
		'the slot works in the new cluster');
}

done_testing();
