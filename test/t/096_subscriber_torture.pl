# Clients draw, commit, prepare and roll back at every isolation level, with DDL on the sequences,
# while the publisher and its two stock subscribers are killed.  One subscriber has two_phase on,
# and they take turns at being synchronous.  A subscriber must be beyond whatever its applied
# transactions drew, and the synchronous one beyond every value that was acknowledged under "on".

use strict;
use warnings FATAL => 'all';

use Carp qw(croak);
use List::Util qw(max sum0);
use PostgreSQL::Test::Utils;
use RemoteWal qw(sql wait_until wait_for_sql set_config pause_process crash);
use RemoteWal::Subscriber qw(
  new_publisher new_stock_server load_schema_dump subscribe unsubscribe wait_for_apply
);
use Test::More;

my $long = $ENV{REMOTE_WAL_TORTURE};
my $seed = $ENV{SEED} // 1;

# Each table takes its ids from the sequence TABLE_id_seq.  The one that restarts hands out its
# values again by design, so none of them counts as acknowledged.
my @tables = qw(serial identity free descending restarting);
my $schema = q{
	CREATE TABLE serial (id bigserial);
	CREATE TABLE identity (id bigint GENERATED ALWAYS AS IDENTITY);
	CREATE SEQUENCE free_id_seq;
	CREATE TABLE free (id bigint DEFAULT nextval('free_id_seq'));
	CREATE SEQUENCE descending_id_seq INCREMENT -1;
	CREATE TABLE descending (id bigint DEFAULT nextval('descending_id_seq'));
	CREATE TABLE restarting (id serial);
	CREATE SEQUENCE quiet_id_seq;
	CREATE PUBLICATION everything FOR ALL TABLES};

# On a subscriber, this checks each applied row at the commit of its transaction.
my $watch = q{
	CREATE FUNCTION reached(name) RETURNS bigint LANGUAGE sql
		RETURN coalesce(abs(pg_sequence_last_value(('public.' || $1 || '_id_seq')::regclass)), 0);
	CREATE FUNCTION watch() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
		IF public.reached(TG_TABLE_NAME) < abs(NEW.id) THEN
			RAISE WARNING 'behind an applied row: % %', TG_TABLE_NAME, NEW.id;
		END IF;
		RETURN NULL;
	END $$;} . join q{}, map {
	"CREATE CONSTRAINT TRIGGER watch AFTER INSERT ON $_ INITIALLY DEFERRED
		FOR EACH ROW EXECUTE FUNCTION watch();
	 ALTER TABLE $_ ENABLE REPLICA TRIGGER watch;"
} @tables;

# The errors of an apply worker that has lost the publisher, or has started before the last one ended
my $LOST_PUBLISHER = qr/could not (?:connect|receive|send|start)|origin .* is already active/;

# The modes of the clients.  Those at "off" commit locally, and so run ahead of the subscribers.
my @modes = qw(on on on off);

my $publisher = new_publisher('publisher');
my @subscribers = map { new_stock_server($_) } qw(plain two_phase);
my %parameters =
  (plain => 'synchronous_commit = off', two_phase => 'synchronous_commit = local, two_phase');
my $database;

sub pick
{
	my @choices = @_;
	return $choices[ rand @choices ];
}

sub subscription
{
	my ($subscriber) = @_;
	return (database => $database, name => $subscriber->name);
}

# SQL that inserts some rows, and leaves the furthest id in the variable named after the table.
sub insert
{
	my ($table) = @_;
	my $rows = pick(1, 1, 1, 1 + int rand 40);

	return "WITH new AS (INSERT INTO $table SELECT FROM generate_series(1, $rows) RETURNING id)
		SELECT max(abs(id)) AS $table FROM new \\gset\n";
}

sub draw
{
	my ($table) = @_;
	my $values = pick(1, 1, 1, 1 + int rand 200);

	return pick(insert($table),
		"SELECT max(abs(nextval('${table}_id_seq'))) AS $table FROM generate_series(1, $values) \\gset\n"
	);
}

sub acknowledge
{
	my @drawn = @_;
	return join q{}, map { "\\echo $_ :$_\n" } grep { $_ ne 'restarting' } @drawn;
}

# DDL is not replicated, so each change leaves the sequence's name and direction as they were.
sub alter
{
	my ($table) = @_;
	my $sequence = "${table}_id_seq";
	my $sign = $table eq 'descending' ? -1 : 1;

	return pick(
		"ALTER SEQUENCE $sequence CACHE @{[ pick(1, 1, 5) ]};",
		"ALTER SEQUENCE $sequence INCREMENT @{[ $sign * pick(1, 3) ]};",
		"ALTER SEQUENCE $sequence RENAME TO ${table}_away; ALTER SEQUENCE ${table}_away RENAME TO $sequence;",
		"ALTER SEQUENCE $sequence NO CYCLE; SELECT setval('$sequence', last_value + $sign * 5000) FROM $sequence;"
	);
}

# A transaction locks tables in one order, each before its sequence, and takes its strongest lock
# first.  It reads no table.  So on stock it neither deadlocks nor fails to serialize.
sub transaction
{
	my ($client) = @_;
	my $first = int rand @tables;
	my ($table, $later) = @tables[ $first, $first + int rand(@tables - $first) ];
	my $level = pick('READ COMMITTED', 'REPEATABLE READ', 'SERIALIZABLE');
	my $begin = "BEGIN ISOLATION LEVEL $level; LOCK $table IN ROW EXCLUSIVE MODE;";
	my ($draw, $alter, $acknowledge) = (draw($table), alter($table), acknowledge($table));
	my $name = "'${\ int rand 1e9}'";

	# A bug in the server: a prepared transaction that changes no row can stop a two_phase subscriber.
	my $prepare = $begin . insert($table) . "PREPARE TRANSACTION $name;";

	return "CHECKPOINT;\n" if rand() < 0.005;
	return pick(
		("$draw$acknowledge") x 8,
		("$begin${draw}COMMIT;\n$acknowledge") x 2,
		("$begin${draw}ROLLBACK;\n") x 2,
		"$begin${draw}LOCK $later IN ROW EXCLUSIVE MODE; ${\ draw($later)}COMMIT;\n"
		  . acknowledge($table, $later),
		"$begin SAVEPOINT a; ${draw}ROLLBACK TO a; COMMIT;\n$acknowledge",
		"$begin SAVEPOINT a; ${draw}ROLLBACK TO a; ${draw}COMMIT;\n$acknowledge",
		"$begin${draw}SET TRANSACTION READ ONLY; COMMIT;\n$acknowledge",
		"$begin${draw}SET LOCAL synchronous_commit = off; COMMIT;\n",
		"$prepare COMMIT PREPARED $name;\n$acknowledge",
		"$prepare ROLLBACK PREPARED $name;\n",
		"SET remote_wal.sequence_log_ahead = @{[ pick(0, 32, 4096, 4096) ]};\n",
		pick(
			"$begin $alter @{[ pick('COMMIT', 'ROLLBACK') ]};\n",
			"$begin $alter ${draw}COMMIT;\n$acknowledge"),
		pick(
			"BEGIN; TRUNCATE restarting RESTART IDENTITY; @{[ pick(q{}, insert('restarting')) ]}"
			  . pick("COMMIT;\n", "ROLLBACK;\n"),
			"CREATE SEQUENCE IF NOT EXISTS own$client; SELECT nextval('own$client'); DROP SEQUENCE own$client;\n"
		));
}

sub start_client
{
	my ($number, $mode, @script) = @_;
	my $script = join q{}, @script;
	my %client =
	  map { $_ => "$PostgreSQL::Test::Utils::tmp_check/subscriber_$number.$_" } qw(sql out err);

	unlink values %client;
	$script =~ s/^\\echo .*\n//mg if $mode eq 'off';
	append_to_file($client{sql}, $script);
	local $ENV{PGAPPNAME} = "client_$mode";
	local $ENV{PGOPTIONS} = "-c client_min_messages=warning -c remote_wal.sequence_sync=$mode"
	  . ($mode eq 'off' ? ' -c synchronous_commit=local' : q{});

	# Only \echo counts.  psql prints a row in spite of \gset if a crash follows it.
	my @psql = (qw(psql -Xq --set=ON_ERROR_STOP=1 --output=/dev/null), "--file=$client{sql}");
	$client{psql} = IPC::Run::start([ @psql, $publisher->connstr($database) ],
		'>', $client{out}, '2>', $client{err});
	return \%client;
}

# Wait until the clients have written this many more bytes of acknowledgements, or one has failed.
sub let_run
{
	my ($bytes, @clients) = @_;
	my $written = sub {
		sum0 map { -s $_->{out} || 0 } @clients;
	};
	my $goal = $written->() + $bytes;

	wait_until(
		'the clients have made progress',
		sub {
			$written->() > $goal || grep { -s $_->{err} } @clients;
		});
	return;
}

# Stop sending to a subscriber, and wait until every client at "on" waits or has ended.
#
# The busy clients soon wait for their own inserts, so we return one more, which has only a row to
# wait for.  It draws a value whose sequence record the subscriber has confirmed.  The row is its
# own, or is one that a local commit has just written.
sub freeze_link
{
	my ($subscriber, $writes_own_row) = @_;
	my $draw = q{SELECT nextval('quiet_id_seq') AS quiet};

	sql($publisher, "BEGIN; SELECT setval('quiet_id_seq', last_value + 10000) FROM quiet_id_seq;
		SET LOCAL remote_wal.sequence_sync = immediate; $draw; ROLLBACK", $database);
	push @{ $publisher->{paused} },
	  pause_process(
		$publisher,
		"application_name = '${\ $subscriber->name}'",
		qw(WalSenderWaitForWAL WalSenderWaitForWal));
	sql($publisher, "SET synchronous_commit = local; $draw", $database) if !$writes_own_row;

	my $late = start_client(scalar @modes, 'on', "\\echo\n$draw \\gset\n", acknowledge('quiet'));
	wait_until('the late client has connected', sub { -s $late->{out} || -s $late->{err} });
	wait_for_sql(
		$publisher, q{
		SELECT count(*) = 0 FROM pg_stat_activity WHERE application_name = 'client_on'
		AND (wait_event_type IN ('Extension', 'Lock') OR wait_event = 'SyncRep') IS NOT TRUE});
	return $late;
}

# Let the clients run, and lose the publisher under them.  It stays down.  Returns the clients.
sub disaster
{
	my ($round, $synchronous, $count) = @_;
	my @clients;

	for my $number (0 .. $#modes)
	{
		push @clients,
		  start_client($number, $modes[$number], map { transaction($number) } 1 .. 1000);
	}
	my @spans = map { 300 + rand 2500 } 1 .. 2;
	my $victim = pick(@subscribers);

	let_run($spans[0], @clients);
	if ($round % 3 == 0)
	{
		crash($victim);
		$victim->start;
		$count->{'subscriber kills'}++;
		let_run($spans[1], @clients);
	}
	push @clients, freeze_link($synchronous, $round % 4 == 0) if $round % 3 == 1;

	# The subscribers restart while the publisher is down, and so keep only what they had flushed.
	my @lost = $round % 3 == 2 ? @subscribers : ();
	crash($_) for @lost, $publisher;
	$_->start for @lost;
	$count->{'subscriber kills'} += @lost;
	$count->{'publisher kills'}++;
	$_->{psql}->finish for @clients;
	return @clients;
}

sub check_subscribers
{
	my ($synchronous, $count, @clients) = @_;
	my $names = join q{,}, 'quiet', @tables;
	my %reached = split /[|\n]/,
	  sql($synchronous, "SELECT t, reached(t) FROM unnest('{$names}'::name[]) t", $database);

	for my $client (@clients)
	{
		for my $error (slurp_file($client->{err}) =~ /ERROR.*/g)
		{
			diag $error;
			$count->{'failed statements'}++;
		}
		for my $line (slurp_file($client->{out}) =~ /.+/g)
		{
			my ($table, $value) = split / /, $line;
			$count->{acknowledged}++;
			$count->{'behind acknowledged'}++ if $reached{$table} < $value;
		}
	}

	# The trigger has checked these rows, but a crash may since have set a sequence back.
	my $ahead = join ' UNION ALL ',
	  map { "SELECT FROM $_ WHERE abs(id) > (SELECT reached('$_'))" } @tables;
	$count->{'behind applied'} += sql($_, "SELECT count(*) FROM ($ahead) a", $database)
	  for @subscribers;
	return;
}

sub restart_publisher
{
	$publisher->start;
	my @prepared = split /\n/, sql($publisher, 'SELECT gid FROM pg_prepared_xacts');
	sql($publisher,
		"SET synchronous_commit = local; @{[ pick('COMMIT', 'ROLLBACK') ]} PREPARED '$_'",
		$database)
	  for @prepared;
	return;
}

sub set_up
{
	my ($opt_in) = @_;

	sql($_, "CREATE DATABASE $database") for $publisher, @subscribers;
	sql($publisher, "CREATE EXTENSION remote_wal; $schema", $database);
	sql($publisher, 'CALL remote_wal.publish_sequences()', $database) if $opt_in;
	for my $subscriber (@subscribers)
	{
		load_schema_dump($publisher, $subscriber, database => $database);
		sql($subscriber, $watch, $database);
		subscribe(
			$publisher, $subscriber,
			subscription($subscriber),
			with => $parameters{ $subscriber->name });
	}
	$subscribers[1]
	  ->poll_query_until($database, q{SELECT subtwophasestate = 'e' FROM pg_subscription})
	  or croak 'two_phase was never enabled';
	return;
}

# Let the subscribers catch up, and count what they have logged since the given offsets.
sub wind_up
{
	my ($count, $log_start) = @_;
	my $rows = 'SELECT ' . join ' + ', map { "(SELECT count(*) FROM $_)" } @tables;

	set_config($publisher, 'synchronous_standby_names', q{});
	for my $subscriber (@subscribers)
	{
		wait_for_apply($publisher, $subscriber, subscription($subscriber));
		$count->{'rows applied'} += sql($subscriber, $rows, $database);
		unsubscribe($subscriber, subscription($subscriber));

		my $log = slurp_file($subscriber->logfile, $log_start->{ $subscriber->name });
		$count->{'behind applied'} += () = $log =~ /WARNING: +behind an applied row/g;
		for my $error (grep { !/$LOST_PUBLISHER/ } $log =~ /ERROR.*/g)
		{
			diag $error;
			$count->{'apply errors'}++;
		}
	}
	return;
}

# Returns the counts.
sub torture
{
	my ($opt_in, $rounds) = @_;
	my %log_start = map { $_->name => -s $_->logfile } @subscribers;
	my %count = map { $_ => 0 } 'behind acknowledged', 'behind applied', 'failed statements',
	  'apply errors';
	my $most_rows = 'SELECT coalesce(max(n), 0) FROM
		(SELECT count(*) n FROM remote_wal.sequence_positions GROUP BY sequence_name) s';

	set_up($opt_in);
	for my $round (1 .. $rounds)
	{
		# Scripts depend on the seed alone, whatever else has used rand().
		srand($seed * 100_000 + $round);
		my $synchronous = $subscribers[ $round % 2 ];

		set_config($publisher, 'synchronous_standby_names', $synchronous->name);
		wait_for_sql(
			$publisher, "SELECT count(*) = 2 AND bool_or(sync_state = 'sync'
			AND application_name = '${\ $synchronous->name}') FROM pg_stat_replication");
		check_subscribers($synchronous, \%count, disaster($round, $synchronous, \%count));
		restart_publisher();
		next if !$opt_in;
		$count{'most rows a sequence'} = max($count{'most rows a sequence'} // 0,
			map { sql($_, $most_rows, $database) } $publisher, @subscribers);
	}
	wind_up(\%count, \%log_start);

	my $report = "seed $seed, $database: " . join ', ', map { "$_ $count{$_}" } sort keys %count;
	$long ? diag($report) : note($report);
	return \%count;
}

$database = 'published';
my $count = torture(1, $long ? 90 : 6);
cmp_ok($count->{$_}, '>', 0, "there are $_") for 'acknowledged', 'rows applied';
is($count->{'behind applied'}, 0, 'no subscriber is behind a row that it has applied');
is($count->{'behind acknowledged'}, 0, 'the synchronous one is behind no acknowledged value');
is($count->{'failed statements'}, 0, 'no statement or commit fails');
is($count->{'apply errors'}, 0, 'apply fails only when it loses the publisher');

# Each client can write a row before it sees the others', and so can a prepared transaction of each.
cmp_ok($count->{'most rows a sequence'}, '<=', 2 * @modes, 'a sequence has a few rows');

$database = 'control';
my $control = torture(0, $long ? 6 : 1);
cmp_ok($control->{'behind applied'}, '>', 0,
	'without the table, subscribers are behind their rows');
cmp_ok($control->{'behind acknowledged'}, '>', 0, 'and behind acknowledged values');

unlike(slurp_file($_->logfile), qr/PANIC|TRAP|by signal (?!9)/, $_->name . ' never fails by itself')
  for $publisher, @subscribers;

done_testing();
