# CREATE EXTENSION takes over an empty schema whose owner is not a superuser.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use RemoteWal qw(new_primary session sql);
use Test::More;

my $node = new_primary('primary', extension => 0);
sql($node, 'CREATE ROLE alice; CREATE ROLE bob; CREATE ROLE carol');

my $CREATE = 'CREATE EXTENSION remote_wal';
my $FUNCTION = 'CREATE FUNCTION remote_wal.nextval(text) RETURNS int RETURN 1';
my $REFUSED = qr/schema "remote_wal" is not owned by a superuser/;
my $TAKEN = 't|t|0';

# Is the extension there, does a superuser own its schema, and how many others can create in it?
sub state_of
{
	my ($database) = @_;
	return sql(
		$node, q{
		SELECT EXISTS (SELECT FROM pg_extension WHERE extname = 'remote_wal'), rolsuper,
			(SELECT count(*) FROM pg_roles r
			 WHERE NOT rolsuper AND has_schema_privilege(r.oid, n.oid, 'CREATE'))
		FROM pg_namespace n JOIN pg_roles o ON o.oid = nspowner WHERE nspname = 'remote_wal'},
		$database);
}

# Make the schema anew for alice, who then runs the given SQL.
sub alice_has_schema
{
	my ($then) = @_;
	sql($node, "
		SET client_min_messages = error;
		DROP SCHEMA IF EXISTS remote_wal CASCADE;
		CREATE SCHEMA remote_wal AUTHORIZATION alice;
		SET ROLE alice; " . ($then // q{}));
	return;
}

sub error_of
{
	my ($query) = @_;
	return ($node->psql('postgres', $query))[2];
}

for my $case (
	[ 'an empty schema', q{} ],
	[
		'one that others can create in', q{
		GRANT CREATE ON SCHEMA remote_wal TO PUBLIC;
		GRANT ALL ON SCHEMA remote_wal TO bob WITH GRANT OPTION;
		SET ROLE bob; GRANT CREATE ON SCHEMA remote_wal TO carol}
	],
	[
		'one with default privileges',
		'ALTER DEFAULT PRIVILEGES IN SCHEMA remote_wal GRANT EXECUTE ON FUNCTIONS TO bob'
	])
{
	alice_has_schema($case->[1]);
	is(error_of($CREATE) . state_of(), $TAKEN, "$case->[0] is taken over");
}
like(
	error_of('SET ROLE bob; SELECT remote_wal.sidecars()'),
	qr/permission denied/,
	"... which do not reach the extension's functions");

alice_has_schema();
sql($node, 'CREATE EXTENSION remote_wal_dependent CASCADE');
is(state_of(), $TAKEN, 'the schema is taken over when another extension requires ours');

alice_has_schema();
is(error_of("$CREATE VERSION '0.1.0'") . state_of(), $TAKEN, 'also for the first version');
sql($node, 'ALTER SCHEMA remote_wal OWNER TO alice');
error_of('CREATE EXTENSION IF NOT EXISTS remote_wal; ALTER EXTENSION remote_wal UPDATE');
is(state_of(), 't|f|1', 'IF NOT EXISTS and an update leave the schema of an installed extension');

for my $object ($FUNCTION, 'CREATE TABLE remote_wal.t ()', 'CREATE DOMAIN remote_wal.d int')
{
	alice_has_schema($object);
	like(error_of($CREATE), $REFUSED, "the schema is refused after $object");
}

alice_has_schema();
like(error_of("SET ROLE bob; $CREATE"), qr/permission denied/, 'other users take over nothing');
sql($node, 'CREATE EXTENSION remote_wal_test');
is(state_of(), 'f|f|1', 'nor does the script of another extension');

# Two transactions at once

my ($admin, $alice) = map { session($node) } 1, 2;
$alice->run("SET ROLE alice; BEGIN; $FUNCTION");
$admin->start($CREATE);
$admin->wait_until_blocked('Lock');
$alice->run('COMMIT');
like(join(q{}, $admin->finish), $REFUSED, 'a function that was not yet committed counts');

alice_has_schema();
$admin->run("BEGIN; $CREATE");
$alice->start($FUNCTION);
$alice->wait_until_blocked('Lock');
$admin->run('COMMIT');
like(
	join(q{}, $alice->finish),
	qr/permission denied for schema/,
	'none can be added before the takeover commits');
$_->quit for $admin, $alice;

# Dumps

my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump';
sql($node, 'CREATE ROLE founder SUPERUSER; CREATE DATABASE source');
sql($node, "SET ROLE founder; $CREATE; CREATE TABLE kept AS SELECT 7", 'source');
sql($node, 'ALTER ROLE founder NOSUPERUSER; CREATE DATABASE copy; CREATE DATABASE own OWNER alice');
system_or_bail('pg_dump', '-Fc', '-f', $dump, $node->connstr('source'));

command_ok(
	[ 'pg_restore', '-1', '-d', $node->connstr('copy'), $dump ],
	"a dump is restored after the extension's creator has lost SUPERUSER");
is(state_of('copy') . sql($node, 'TABLE kept', 'copy'), "${TAKEN}7", '... with its data');

command_fails([ 'pg_restore', '--role=alice', '--no-owner', '-d', $node->connstr('own'), $dump ],
	"control: the database's owner cannot restore the extension");
is(state_of('own'), 'f|f|1', '... and leaves the schema behind');
sql($node, $CREATE, 'own');
is(state_of('own'), $TAKEN, 'a superuser then creates the extension');

done_testing();
