# What the objects of subscriber_sql() do on a stock subscriber, and where they stop.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use RemoteWal qw(sql session wait_for_sql set_config major_version);
use RemoteWal::Subscriber qw(
  new_publisher new_stock_server load_subscriber_sql load_schema_dump
  subscribe unsubscribe wait_for_copy wait_for_apply last_value
);
use Test::More;

my $publisher = new_publisher('publisher', conf => 'logical_decoding_work_mem = 64kB');
my $subscriber = new_stock_server('subscriber');
my $version = major_version($subscriber);
my $positions = 'remote_wal.sequence_positions';
my $problems = 'SELECT DISTINCT sequence_name, problem FROM remote_wal.follow_sequences()';
my $advisory_locks = q{SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'};
my $ddl = sql($publisher, 'SELECT remote_wal.subscriber_sql()');

sub on_both
{
	my ($query, $database) = @_;
	sql($_, $query, $database) for $publisher, $subscriber;
	return;
}

# Run SQL on the publisher, and return what the subscriber logs until it has applied that.
sub replicate
{
	my ($query) = @_;
	my $log_start = -s $subscriber->logfile;

	sql($publisher, $query);
	wait_for_apply($publisher, $subscriber);
	return slurp_file($subscriber->logfile, $log_start);
}

# The SQL that sends an exact position.  A draw would send one that is some window ahead.
sub row
{
	my ($sequence, $value) = @_;
	return "INSERT INTO $positions VALUES ('public', '$sequence', $value, 0);";
}

sub next_value
{
	my ($sequence, $database) = @_;
	return sql($subscriber, "SELECT nextval('$sequence')", $database);
}

sub new_database
{
	my ($database) = @_;

	on_both("CREATE DATABASE $database");
	sql($publisher, q{
		CREATE EXTENSION remote_wal;
		CREATE TABLE orders (id serial PRIMARY KEY);
		INSERT INTO orders SELECT FROM generate_series(1, 10);
		CALL remote_wal.publish_sequences();
		CREATE PUBLICATION everything FOR ALL TABLES}, $database);
	return (database => $database, name => $database);
}

subtest 'a schema dump on a stock server' => sub {
	sql($publisher, q{
		CREATE TABLE orders (id serial PRIMARY KEY);
		CREATE SEQUENCE unused;
		INSERT INTO orders SELECT FROM generate_series(1, 10);
		CALL remote_wal.publish_sequences();
		CREATE PUBLICATION everything FOR ALL TABLES});
	is(load_schema_dump($publisher, $subscriber), q{}, 'loads with no error');
	is(sql($subscriber, q{SELECT string_agg(extname, ',') FROM pg_extension}),
		'plpgsql', 'and needs no extension');
	is(last_value($subscriber, 'orders_id_seq'), q{}, 'it has no positions');

	subscribe($publisher, $subscriber);
	is(last_value($subscriber, 'orders_id_seq'), 10, 'the initial copy brings them');
	is(next_value('unused'), 1, 'an unused sequence keeps its first value');

	replicate('INSERT INTO orders SELECT FROM generate_series(1, 100)');
	cmp_ok(last_value($subscriber, 'orders_id_seq'), '>=', 110, 'later draws follow');
	is( sql($subscriber, "TABLE $positions ORDER BY 2, 3"),
		sql($publisher, "TABLE $positions ORDER BY 2, 3"),
		'and replaced rows are deleted');
};

subtest 'forward only' => sub {
	sql($subscriber, 'CREATE SEQUENCE up; CREATE SEQUENCE down INCREMENT -1');
	replicate(row('up', 100) . row('down', -100));
	is(last_value($subscriber, 'up'), 100, 'a row moves a sequence');
	is(last_value($subscriber, 'down'), -100, 'a descending one too');

	replicate(row('up', 50) . row('down', -50));
	is(last_value($subscriber, 'up'), 100, 'an earlier position does not move it back');
	is(last_value($subscriber, 'down'), -100, 'nor the descending one');

	sql($subscriber, q{SELECT setval('up', 200, false)});
	replicate(row('up', 200));
	is(next_value('up'), 201, 'a value that was about to be handed out is passed');

	sql($subscriber, row('up', 900));
	is(last_value($subscriber, 'up'), 201, 'a row that is not replicated moves nothing');
	replicate("DELETE FROM $positions WHERE file = 0");
	sql($subscriber, "DELETE FROM $positions WHERE file = 0");
	is(last_value($subscriber, 'up'), 201, 'nor does deleting rows');
};

subtest 'the subscriber keeps its step and its bounds' => sub {
	my ($min, $max) = qw(-9223372036854775808 9223372036854775807);
	my @cases = (
		[ 'START 2 INCREMENT 2', 101, 102 ],
		[ 'START 2 INCREMENT 2', 100, 100 ],
		[ 'START 3 INCREMENT 10', 4, 13 ],
		[ 'START -2 INCREMENT -2', -101, -102 ],
		[ 'MAXVALUE 50', 100, 50 ],
		[ 'INCREMENT -1 MINVALUE -50', -100, -50 ],
		[ 'AS smallint', 100_000, 32_767 ],
		[ 'MINVALUE 500', 100, q{} ],
		[ 'INCREMENT 1000', $max, $max ],
		[ "MINVALUE $min", $max, $max ],
		[ "INCREMENT -7 MAXVALUE $max", $min, $min ]);

	sql($subscriber, join q{}, map { "CREATE SEQUENCE shape$_ $cases[$_][0];" } 0 .. $#cases);
	unlike(replicate(join q{}, map { row("shape$_", $cases[$_][1]) } 0 .. $#cases),
		qr/ERROR|WARNING/, 'the rows are applied');
	is(last_value($subscriber, "shape$_"), $cases[$_][2], "$cases[$_][0], sent $cases[$_][1]")
	  for 0 .. $#cases;
};

subtest 'names stay text' => sub {
	my @names = (
		'"Odd Schema"."Mixed.Case"',
		q{"Odd Schema"."it's ""%s"" $1 $$ \\"},
		'"Odd Schema"."x; DROP TABLE orders"',
		'"Odd Schema".up',
		'public.pg_class',
		'public."select"',
		'public.' . 'n' x 63);

	on_both(join q{}, 'CREATE SCHEMA "Odd Schema";', map { "CREATE SEQUENCE $_;" } @names);
	replicate(join q{}, map { "SELECT setval(\$name\$$_\$name\$, 7000);" } @names);
	cmp_ok(last_value($subscriber, $_) || 0, '>=', 7000, $_) for @names;
	is(last_value($subscriber, 'public.up'), 201, 'a namesake in another schema is left alone');
};

subtest 'a missing sequence' => sub {
	sql($subscriber, 'CREATE TABLE a_table ()');
	my $log = replicate(row('late', 70) . row('a_table', 70));
	like(
		$log,
		qr/WARNING: +could not move sequence public\.$_ to 70: the sequence does not exist/,
		"$_: apply warns and goes on") for qw(late a_table);
	replicate("DELETE FROM $positions WHERE sequence_name = 'a_table'");
	is(sql($subscriber, $problems), 'late|the sequence does not exist', 'it is listed');

	sql($subscriber, 'CREATE SEQUENCE late');
	is(sql($subscriber, $problems), q{}, 'until it exists');
	is(last_value($subscriber, 'late'), 70, 'and then follow_sequences() moves it');

	my $dropper = session($subscriber);
	my $log_start = -s $subscriber->logfile;
	$dropper->run('BEGIN; DROP SEQUENCE late');
	sql($publisher, row('late', 80));
	wait_for_sql($subscriber, 'SELECT count(*) = 1 FROM pg_locks WHERE NOT granted');
	is(sql($subscriber, $advisory_locks), 0, 'apply waits for DDL without the advisory lock');
	$dropper->run('COMMIT');
	$dropper->quit;
	replicate("DELETE FROM $positions WHERE sequence_name = 'late'");
	$log = slurp_file($subscriber->logfile, $log_start);
	like($log, qr/WARNING: +could not move sequence public\.late to 80/, 'a drop meanwhile warns');
	unlike($log, qr/ERROR/, 'and is no error');
};

subtest 'a read-only subscriber' => sub {
	set_config($subscriber, 'default_transaction_read_only', 'on');
	like(replicate(row('up', 300)), qr/WARNING: .*public\.up to 300: .*read-only/, 'only warns');
	is(last_value($subscriber, 'up'), 201, 'and its sequence stays behind');
	is(sql($subscriber, $advisory_locks), 0, 'the error has released the advisory lock');

	set_config($subscriber, 'default_transaction_read_only', 'off');
	is(sql($subscriber, $problems), q{}, 'follow_sequences() works once it may write');
	is(last_value($subscriber, 'up'), 300, 'and makes up for it');
};

subtest 'the advisory lock' => sub {
	my ($one, $other) = map { session($subscriber) } 1 .. 2;
	my $key = "'$positions'::regclass::oid::int, 'up'::regclass::oid::int";
	my $follow = q{SELECT remote_wal.follow_position('public', };

	# The session stands for a second apply worker, between its read and its setval.
	$one->run("SELECT pg_advisory_lock($key)");
	sql($publisher, row('up', 400));
	wait_for_sql($subscriber, "SELECT ($advisory_locks AND NOT granted) = 1");
	$one->run("SELECT setval('up', 9000), pg_advisory_unlock($key)");
	wait_for_apply($publisher, $subscriber);
	is(last_value($subscriber, 'up'), 9000, 'apply reads the sequence only when it has the lock');

	$one->run("BEGIN; $follow 'up', 9001)");
	$other->run("BEGIN; $follow 'down', -9001)");
	is(sql($subscriber, $advisory_locks), 0, 'it is released before the transaction ends');
	$one->run("$follow 'down', -9002)");
	$other->run("$follow 'up', 9002)");
	$_->run('COMMIT') for $one, $other;
	is(last_value($subscriber, 'up'), 9002, 'so two transactions can go in opposite orders');

	my (undef, $messages) = $one->attempt("SET jit = off; SET statement_timeout = '2ms';"
		  . "$follow 'down', -n) FROM (SELECT generate_series(1, 1000000000) n) s;\n" x 200);
	like($messages, qr/statement timeout/, 'calls are cancelled at any point');
	is(sql($subscriber, $advisory_locks), 0, 'and none leaves the lock behind');
	$_->quit for $one, $other;
};

subtest 'parallel apply' => sub {
	plan skip_all => 'parallel apply needs PostgreSQL 16' if $version < 16;

	unsubscribe($subscriber);
	subscribe($publisher, $subscriber, with => 'streaming = parallel, copy_data = false');
	wait_for_sql($subscriber,
		q{SELECT count(*) = 0 FROM pg_subscription_rel WHERE srsubstate <> 'r'});

	my $large = session($publisher);
	$large->run(
		'BEGIN;' . row('up', 10_000) . 'INSERT INTO orders SELECT FROM generate_series(1, 3000)');
	wait_for_apply($publisher, $subscriber);
	wait_for_sql($subscriber, 'SELECT last_value = 10000 FROM up');

	unlike(replicate(row('up', 20_000)), qr/ERROR/, 'a commit passes a streamed transaction');
	$large->run(row('up', 11_000) . 'COMMIT');
	$large->quit;
	wait_for_apply($publisher, $subscriber);
	is(last_value($subscriber, 'up'), 20_000, 'which does not move the sequence back');
};

subtest 'running subscriber_sql() again' => sub {
	my $rows = sql($subscriber, "TABLE $positions ORDER BY 1, 2, 3");

	sql($subscriber, "CREATE ROLE reader; GRANT SELECT ON $positions TO reader");
	load_subscriber_sql($publisher, $subscriber) for 1 .. 2;
	is(sql($subscriber, "TABLE $positions ORDER BY 1, 2, 3"), $rows, 'keeps the rows');
	is(sql($subscriber, "SELECT has_table_privilege('reader', '$positions', 'SELECT')"),
		't', 'and what was granted on purpose');

	# An event trigger stops the script just after it has dropped our trigger.
	my ($holder, $loader) = map { session($subscriber) } 1 .. 2;
	sql($subscriber, q{
		CREATE FUNCTION pause() RETURNS event_trigger LANGUAGE plpgsql
			AS 'BEGIN PERFORM pg_advisory_xact_lock(1); END';
		CREATE EVENT TRIGGER pause ON ddl_command_start WHEN TAG IN ('CREATE TRIGGER')
			EXECUTE FUNCTION pause()});
	$holder->run('SELECT pg_advisory_lock(1)');
	$loader->start($ddl);
	$loader->wait_until_blocked('Lock');
	sql($publisher, row('up', 30_000));
	wait_for_sql($subscriber, 'SELECT count(*) = 2 FROM pg_locks WHERE NOT granted');
	$holder->run('SELECT pg_advisory_unlock(1)');
	$loader->finish;
	$_->quit for $holder, $loader;
	wait_for_apply($publisher, $subscriber);
	is(last_value($subscriber, 'up'), 30_000, 'a row that arrives meanwhile is followed');
};

subtest 'a denied sequence' => sub {
	sql($subscriber, q{
		CREATE ROLE applier SUPERUSER LOGIN;
		GRANT USAGE ON SCHEMA remote_wal TO applier;
		CREATE SEQUENCE hidden;
		CREATE SEQUENCE readable;
		CREATE SEQUENCE granted;
		GRANT SELECT ON readable TO applier;
		GRANT SELECT, UPDATE ON granted TO applier});

	# The trigger runs as the subscription's owner on 15, and as the table's owner later.
	sql($subscriber,
		$version < 16
		? "GRANT ALL ON $positions TO applier; BEGIN;
		   ALTER SUBSCRIPTION subscriber OWNER TO applier; ALTER ROLE applier NOSUPERUSER; COMMIT"
		: "ALTER TABLE $positions OWNER TO applier; ALTER ROLE applier NOSUPERUSER");

	my $log = replicate(join q{}, map { row($_, 60) } qw(hidden readable granted));
	like($log, qr/WARNING: .*public\.$_ to 60: permission denied/, "$_: apply warns and goes on")
	  for qw(hidden readable);
	is(last_value($subscriber, 'granted'), 60, 'SELECT and UPDATE are enough');
	is(sql($subscriber, $advisory_locks), 0, 'no advisory lock is left');
	is(last_value($subscriber, 'readable'), q{}, 'the denied sequence stays behind');
	sql($subscriber, $problems);
	is(last_value($subscriber, 'readable'), 60, 'until its owner calls follow_sequences()');
};
unsubscribe($subscriber);

subtest 'rows that a full dump has restored' => sub {
	my %restored = new_database('restored');

	is( load_schema_dump(
			$publisher, $subscriber, %restored, dump => ['--exclude-table-data=orders']),
		q{},
		'the dump loads');
	subscribe($publisher, $subscriber, %restored);
	is(sql($subscriber, "SELECT count(*), count(DISTINCT p) FROM $positions p", 'restored'),
		'2|1', 'the initial copy brings the row a second time');

	sql($publisher, 'INSERT INTO orders SELECT FROM generate_series(1, 100)', 'restored');
	wait_for_apply($publisher, $subscriber, %restored);
	cmp_ok(next_value('orders_id_seq', 'restored'), '>', 110, 'and apply goes on');
	unsubscribe($subscriber, %restored);
};

subtest 'copy_data = false' => sub {
	my %uncopied = new_database('uncopied');
	my $insert = 'INSERT INTO orders DEFAULT VALUES RETURNING id;';

	# A burst leaves a row that is well ahead, so that the draw after the dump needs no other.
	sql($publisher, $insert x 500, 'uncopied');
	my $room = "SELECT max(last_value) - (SELECT last_value FROM orders_id_seq) FROM $positions";
	sql($publisher, $insert, 'uncopied') while sql($publisher, $room, 'uncopied') < 1;

	load_schema_dump($publisher, $subscriber, %uncopied, dump => []);
	subscribe($publisher, $subscriber, %uncopied, with => 'copy_data = false');
	my $covered = sql($publisher, "SELECT max(last_value) FROM $positions", 'uncopied');
	cmp_ok(last_value($subscriber, 'orders_id_seq', 'uncopied'),
		'<', $covered, 'the publisher relies on a row that the subscriber has not followed');
	is(sql($subscriber, $problems, 'uncopied'), q{}, 'follow_sequences() has no problem');
	is(last_value($subscriber, 'orders_id_seq', 'uncopied'), $covered, 'and follows the row');

	sql($subscriber, "TRUNCATE $positions; ALTER SEQUENCE orders_id_seq RESTART", 'uncopied');
	sql($publisher, 'CALL remote_wal.publish_sequences()', 'uncopied');
	wait_for_apply($publisher, $subscriber, %uncopied);
	is(last_value($subscriber, 'orders_id_seq', 'uncopied'),
		$covered, 'a subscriber that lacks the rows gets them from another publish_sequences()');
	unsubscribe($subscriber, %uncopied);
};

subtest 'data can arrive before the positions' => sub {
	my %early = new_database('early');

	load_schema_dump($publisher, $subscriber, %early);
	my $holder = session($subscriber, 'early');
	$holder->run(
		"SELECT pg_advisory_lock('$positions'::regclass::oid::int,
		'orders_id_seq'::regclass::oid::int)");

	sql($subscriber,
		"CREATE SUBSCRIPTION early CONNECTION \$\$${\ $publisher->connstr('early')}\$\$
		 PUBLICATION everything", 'early');
	$subscriber->poll_query_until('early', 'SELECT count(*) = 10 FROM orders') or die 'no copy';
	is(last_value($subscriber, 'orders_id_seq', 'early'), q{}, 'while the initial copy runs');
	$holder->run('SELECT pg_advisory_unlock_all()');
	$holder->quit;
	wait_for_copy($subscriber, %early);
	is(last_value($subscriber, 'orders_id_seq', 'early'), 10, 'but not once it has ended');
	unsubscribe($subscriber, %early);
};

subtest 'an insert-only publication' => sub {
	my %growing = new_database('growing');

	sql($publisher, q{ALTER PUBLICATION everything SET (publish = 'insert')}, 'growing');
	load_schema_dump($publisher, $subscriber, %growing);
	subscribe($publisher, $subscriber, %growing);
	sql($publisher, join(q{}, map { "SELECT setval('orders_id_seq', ${_}00000);" } 1 .. 5),
		'growing');
	wait_for_apply($publisher, $subscriber, %growing);
	cmp_ok(next_value('orders_id_seq', 'growing'), '>', 500_000, 'moves the sequence');
	is(sql($subscriber, "SELECT count(*) FROM $positions", 'growing'), 6, 'and keeps every row');
	unsubscribe($subscriber, %growing);
};

subtest 'a subscription that leaves out changes with an origin' => sub {
	plan skip_all => 'the option "origin" needs PostgreSQL 16' if $version < 16;

	for my $origin (qw(any none))
	{
		my $database = "origin_$origin";
		my %options = new_database($database);

		load_schema_dump($publisher, $subscriber, %options);
		subscribe($publisher, $subscriber, %options, with => "origin = $origin");
		sql($publisher, "SELECT pg_replication_origin_create('$database');
			SELECT pg_replication_origin_session_setup('$database');
			INSERT INTO orders DEFAULT VALUES", $database);
		sql($publisher, 'INSERT INTO orders DEFAULT VALUES', $database);
		wait_for_apply($publisher, $subscriber, %options);
		is( sql($subscriber, q{SELECT nextval('orders_id_seq') > max(id) FROM orders}, $database),
			$origin eq 'any' ? 't' : 'f',
			"only origin = any keeps the sequence ahead of the rows: $origin");
		unsubscribe($subscriber, %options);
	}
};

subtest 'who may own and read the objects' => sub {
	my $objects = q{SELECT count(*) FROM pg_proc WHERE pronamespace = 'remote_wal'::regnamespace};

	sql($subscriber, 'CREATE ROLE hosted; CREATE DATABASE hosted OWNER hosted');
	sql($subscriber, 'SET ROLE hosted; CREATE SCHEMA remote_wal', 'hosted');
	like(
		($subscriber->psql('hosted', $ddl, on_error_stop => 0))[2],
		qr/schema "remote_wal" is not owned by a superuser/,
		q{another user's schema is refused});
	is(sql($subscriber, $objects, 'hosted'), 0, 'and nothing is created in it');

	sql($subscriber, "SET ROLE hosted;
		ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO PUBLIC, reader;
		CREATE TABLE ordinary (); $ddl", 'hosted');
	is(sql($subscriber, $objects, 'hosted'), 3, 'its owner needs no superuser');

	my $privilege = q{SELECT has_table_privilege('reader', '%s', 'SELECT, INSERT, UPDATE, DELETE')};
	is(sql($subscriber, sprintf($privilege, 'ordinary'), 'hosted'),
		't', 'default privileges open other tables');
	is(sql($subscriber, sprintf($privilege, $positions), 'hosted'), 'f', 'but not the positions');
};

done_testing();
