# Drops that any owner can ask for, and that reach us in a state which ordinary DDL never shows.

use strict;
use warnings FATAL => 'all';

use RemoteWal qw(new_primary sql insert_lsn);
use Test::More;

my $node = new_primary('primary', conf => <<'EOF');
wal_level = logical
remote_wal.log_commands = on
remote_wal.log_users = on
EOF
sql($node, q{
	CREATE ROLE alice;
	GRANT CREATE ON DATABASE postgres TO alice;
	GRANT CREATE ON SCHEMA public TO alice});

sub as_alice
{
	my ($sql) = @_;
	return sql($node, "SET ROLE alice; SET client_min_messages = error; $sql");
}

# A function that runs during a rewrite can try to drop the rewrite's transient table.  The server
# refuses, but only after it has told us of the drop.

as_alice(
	q{
	CREATE TABLE t AS SELECT generate_series(1, 4) id;
	CREATE FUNCTION meddle() RETURNS text LANGUAGE plpgsql AS $$ BEGIN
		EXECUTE format('DROP TABLE pg_temp_%s', 't'::regclass::oid);
	EXCEPTION WHEN object_in_use THEN
		RETURN 'refused';
	END $$});

my $start = insert_lsn($node);
is( as_alice(
		q{
		DELETE FROM t WHERE id <= 3;
		ALTER TABLE t ALTER id TYPE text USING meddle();
		TABLE t}),
	'refused',
	'control: the drop of a transient table is tried');
is( sql($node, "SELECT relation, inserted, deleted, emptied_by FROM remote_wal.changes('$start')"),
	't|0|3|',
	'it does not hide the changes before the rewrite');

# The server drops a schema before a relation in it if the two are in a cycle of dependencies.
# Here a view depends on the relation, and an extension has both the view and the schema.
# Return the schema's OID.
sub drop_after_schema
{
	my ($kind, $definition) = @_;

	return as_alice(
		qq{
		CREATE EXTENSION tcn; CREATE SCHEMA s;
		CREATE $kind s.r $definition; CREATE VIEW v AS TABLE s.r;
		ALTER EXTENSION tcn ADD SCHEMA s; ALTER EXTENSION tcn ADD VIEW v;
		SELECT 's'::regnamespace::oid;
		DROP $kind s.r CASCADE});
}

$start = insert_lsn($node);
my $schema = drop_after_schema(TABLE => '(id int)');
is(sql($node, "SELECT relation_name, emptied_by, role FROM remote_wal.changes('$start')"),
	qq{"$schema".r|drop|alice}, "a table that outlives its schema is named by the schema's OID");

sql($node, 'CALL remote_wal.publish_sequences()');
drop_after_schema(SEQUENCE => q{});
is(sql($node, q{SELECT count(*) FROM pg_class WHERE relname = 'r'}),
	0, 'a published sequence can be dropped after its schema');

done_testing();
