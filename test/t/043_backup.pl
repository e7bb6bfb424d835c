# Base backups with point-in-time recovery, and dumps.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use RemoteWal qw(new_primary sql wait_for_promotion);
use RemoteWal::Operations qw(write_rows write_rows_without_sidecars command_ids preload
  log_of_failed_start $RESTORED $LOST $NO_LIBRARY);
use RemoteWal::Archive qw(wait_for_archiver);
use Test::More;

my $primary = new_primary(
	'primary',
	init => [ has_archiving => 1 ],
	conf => 'remote_wal.sequence_sync = immediate');

$primary->backup('base');
write_rows($primary, 'wanted');
write_rows_without_sidecars($primary, 'stock');
sql($primary, q{
	CREATE TABLE identified (id int GENERATED ALWAYS AS IDENTITY);
	INSERT INTO identified DEFAULT VALUES;
	CREATE VIEW drawing AS SELECT nextval('wanted_id_seq');
	SELECT pg_create_restore_point('target');
	INSERT INTO wanted DEFAULT VALUES});
sql($primary, 'SELECT pg_switch_wal()');
wait_for_archiver($primary);

my $restored = PostgreSQL::Test::Cluster->new('restored');
$restored->init_from_backup($primary, 'base', has_restoring => 1, standby => 0);
$restored->append_conf('postgresql.conf',
	"recovery_target_name = target\nrecovery_target_action = promote\narchive_mode = off");

preload($restored, q{});
like(log_of_failed_start($restored), qr/FATAL:  $NO_LIBRARY/,
	'a restore without the library stops');

preload($restored, 'remote_wal');
$restored->start;
wait_for_promotion($restored);
is(command_ids($restored, 'wanted'), $RESTORED, 'with it, the restore goes on to its target');
is(command_ids($restored, 'stock'), $LOST, 'control: rows without sidecars lose their command ids');
cmp_ok(sql($restored, q{SELECT nextval('wanted_id_seq')}), '>', 3, 'its sequences do not repeat');

# A server without the library stands in for one without the package.
preload($restored, q{});
$restored->start;
sql($restored, 'CREATE DATABASE plain');

my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump.sql';
system_or_bail('pg_dump', '--file', $dump, $primary->connstr('postgres'));
my (undef, undef, $errors) = $restored->psql('plain', "\\i $dump", on_error_stop => 0);

like($errors, qr/remote_wal must be loaded/, 'control: the dump cannot create the extension there');
is_deeply([ grep { /ERROR/ && !/remote_wal/ } split /\n/, $errors ], [],
	'nothing else in it fails');
is( sql($restored, q{
		INSERT INTO wanted DEFAULT VALUES;
		INSERT INTO identified DEFAULT VALUES;
		SELECT (SELECT array_agg(id) FROM wanted), (SELECT array_agg(id) FROM identified), nextval
		FROM drawing}, 'plain'),
	'{1,2,3,4,5}|{1,2}|6',
	'tables, defaults and views work without the extension');

done_testing();
