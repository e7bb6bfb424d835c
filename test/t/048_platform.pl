# Replacing the heap callbacks leaves memory protected, and a refusal is survived.

use strict;
use warnings FATAL => 'all';

use Cwd qw(realpath);
use PostgreSQL::Test::Utils;
use RemoteWal qw(new_primary new_standby sql catch_up insert_lsn pause_wal_writer crash);
use RemoteWal::Operations qw(write_rows command_ids preload $RESTORED);
use RemoteWal::Sequences qw(unbacked sql_in_mode);
use Test::More;

# Each page of the server's executable, as its protection.
sub protections
{
	my ($node) = @_;
	my ($pid) = slurp_file($node->data_dir . '/postmaster.pid') =~ /^(\d+)/;
	my $executable = realpath("/proc/$pid/exe");
	my @pages;

	for (grep { /\Q$executable\E$/ } split /\n/, slurp_file("/proc/$pid/maps"))
	{
		no warnings 'portable';    ## no critic (ProhibitNoWarnings)
		my ($low, $high, $mode) = /^(\w+)-(\w+) (\S+)/;
		push @pages, ($mode) x ((hex($high) - hex($low)) / 4096);
	}
	return \@pages;
}

sub start_hardened
{
	my ($node) = @_;
	local $ENV{LD_PRELOAD} = "$ENV{TESTDIR}/test/module/shim.so";
	local $ENV{SHIM_REFUSE_MPROTECT} = 1;
	return $node->start;
}

my $primary = new_primary('primary', conf => 'remote_wal.sequence_sync = on');
my $node = new_standby('hardened', $primary, conf => "shared_preload_libraries = ''");

my $stock = protections($node);
ok((grep { $_ eq 'r--p' } @$stock), 'a stock server has read-only pages');
is_deeply(protections($primary), $stock, 'every page is protected as it is without the library');

my $refusal = qr/DETAIL:  The heap's callbacks could not be replaced: mprotect\(\) failed/;
my $warning = qr/WARNING:  remote_wal cannot write sidecars on this platform\n.*$refusal/;

preload($node, 'remote_wal');
start_hardened($node);
like(slurp_file($node->logfile), $warning, 'a refusal is logged at start');
unlike(slurp_file($primary->logfile), qr/WARNING/, 'control: nothing is logged otherwise');

write_rows($primary, 'replayed');
catch_up($primary, $node);
is(command_ids($node, 'replayed'), $RESTORED, 'replay works all the same');

$primary->stop;
$node->promote;
like(($node->psql('postgres', 'DROP EXTENSION remote_wal; CREATE EXTENSION remote_wal'))[2],
	$warning, 'CREATE EXTENSION warns too');
like(
	($node->psql('postgres', 'ALTER SYSTEM SET remote_wal.level = remote'))[2],
	qr/ERROR: .*\n$refusal/,
	'the level cannot be raised');
like(
	($node->psql('postgres', 'ALTER SYSTEM SET remote_wal.log_commands = on'))[2],
	qr/ERROR: .*\n$refusal/,
	'nor can commands be logged');

my $start = insert_lsn($node);
write_rows($node, 'uncaptured');
is( sql($node,
		"SELECT level, (SELECT count(*) FROM remote_wal.sidecars('$start')) FROM remote_wal.status"
	),
	'off|0',
	'the level is off, and no sidecar is written');

sql($node, 'CREATE SEQUENCE synced; CREATE SEQUENCE unsynced; CHECKPOINT');
pause_wal_writer($node);
sql($node, q{
	BEGIN; SELECT nextval('synced'); ROLLBACK; SELECT nextval('synced');
	SET remote_wal.sequence_sync = off;
	BEGIN; SELECT nextval('unsynced'); ROLLBACK; SELECT nextval('unsynced')});
crash($node);
start_hardened($node);
cmp_ok(sql($node, q{SELECT nextval('synced')}), '>', 2, 'sequence_sync works all the same');
is(sql($node, q{SELECT nextval('unsynced')}), 1, 'control: without it the values repeat');

for my $mode (qw(on immediate))
{
	sql_in_mode($node, 'off', "CREATE SEQUENCE ${mode}_s;" . unbacked("${mode}_s"));
	$node->psql('postgres',
		"SET remote_wal.sequence_sync = $mode; SELECT 1 / (2 - nextval('${mode}_s'))");
}
is( sql($node,
		'DO $$BEGIN PERFORM remote_wal.stats_reset(); END$$; SELECT count(last_value) > 0 FROM pg_sequences;
	SELECT sequence_records FROM remote_wal.stats'),
	"t\n0",
	'reading sequences logs nothing all the same');
crash($node);
start_hardened($node);
is(sql($node, q{SELECT nextval('on_s') > 2, nextval('immediate_s') > 2}),
	'f|t', 'immediate reaches nextval through plans instead');

$node->stop;
$node->append_conf('postgresql.conf', 'remote_wal.level = remote');
start_hardened($node);
is(sql($node, 'SHOW remote_wal.level'), 'off', 'a level in the configuration file is refused too');

done_testing();
