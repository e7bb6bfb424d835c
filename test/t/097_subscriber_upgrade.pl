# A major upgrade by logical replication, from the server in OLD_BINDIR or else from the same
# version.  The new server is a stock one that is made from a schema dump.  The old one is lost
# under load, and the new one takes inserts with no step in between.

use strict;
use warnings FATAL => 'all';

use List::Util qw(max);
use RemoteWal qw(sql wait_for_sql set_config crash major_version);
use RemoteWal::Load;
use RemoteWal::Subscriber qw(new_publisher new_stock_server load_schema_dump subscribe);
use Test::More;

my $old_path = $ENV{OLD_BINDIR} ? "$ENV{OLD_BINDIR}:$ENV{PATH}" : $ENV{PATH};
my @databases = qw(postgres control);
my @tables = qw(by_serial by_identity);
my $old;
{
	local $ENV{PATH} = $old_path;
	$old = new_publisher('old', conf => 'remote_wal.sequence_sync = on');
}
my $new = new_stock_server('new');
note 'moving from ' . major_version($old) . ' to ' . major_version($new);

sql($_, 'CREATE DATABASE control') for $old, $new;
for my $database (@databases)
{
	sql($old, q{
		CREATE TABLE by_serial (id serial PRIMARY KEY);
		CREATE TABLE by_identity (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY);
		CREATE SEQUENCE tickets;
		CREATE SEQUENCE idle;
		INSERT INTO by_serial DEFAULT VALUES;
		INSERT INTO by_identity DEFAULT VALUES;
		SELECT setval('idle', 500);
		CREATE PUBLICATION everything FOR ALL TABLES}, $database);
	sql($old, 'CALL remote_wal.publish_sequences()') if $database ne 'control';
	is(load_schema_dump($old, $new, database => $database), q{}, "$database: the schema loads");
	subscribe($old, $new, database => $database, name => "to_$database");
}

set_config($old, 'synchronous_standby_names', 'to_postgres');
wait_for_sql($old, q{SELECT count(*) = 1 FROM pg_stat_replication WHERE sync_state = 'sync'});
my $load = RemoteWal::Load->start(
	$old->connstr('postgres'),
	(map { "INSERT INTO $_ DEFAULT VALUES RETURNING id" } @tables),
	q{SELECT nextval('tickets')});
$load->wait_for_progress;
{
	local $ENV{PATH} = $old_path;
	crash($old);
}
$load->stop;

for my $client (0 .. $#tables)
{
	my $insert = "INSERT INTO $tables[$client] DEFAULT VALUES RETURNING id";

	cmp_ok(
		sql($new, $insert),
		'>',
		max($load->results($client)),
		"$tables[$client]: the first insert gets a new id");
	like(
		($new->psql('control', $insert))[2],
		qr/duplicate key/,
		"$tables[$client]: without the positions it fails");
}
cmp_ok(
	sql($new, q{SELECT nextval('tickets')}),
	'>',
	max($load->results(2)),
	'a free-standing sequence goes on past every acknowledged value');
is(sql($new, q{SELECT nextval('idle')}), 501, 'an idle sequence goes on without a gap');
is(sql($new, q{SELECT nextval('idle')}, 'control'), 1, 'without the positions it starts again');

done_testing();
