# Clients and background workers draw, commit, prepare and roll back, with DDL before and after
# their draws, while the primary is checkpointed, killed and failed over.  Pages are evicted, the
# clients fall idle, and the database is cloned.  No acknowledged value may come back.

use strict;
use warnings FATAL => 'all';

use Carp qw(croak);
use List::Util qw(max sum0);
use PostgreSQL::Test::Utils;
use RemoteWal qw(new_primary new_standby sql wait_until pause_process crash);
use RemoteWal::Sequences qw(sql_in_mode positions wait_for_standby promote);
use Test::More;

my $long = $ENV{REMOTE_WAL_TORTURE};
my $seed = $ENV{SEED} // 1;
my @sequences = map { "t${_}_id_seq" } 1 .. 8;
my $clients = 4;
my $database = 'copy0';

# Each run is the modes of its clients, in turn.  Beside others, "off" acknowledges nothing.
my %runs = (
	on => ['on'],
	immediate => ['immediate'],
	mixed => [qw(on immediate off)],
	off => ['off'],
	async => [qw(on immediate)],
	async_inherit => [qw(on immediate)]);
my %options = (
	async => '-c synchronous_commit=local -c remote_wal.sequence_commit=on',
	async_inherit => '-c synchronous_commit=local');

# What is recorded as acknowledged is what the mode promises, or for "off", "on".
my $acknowledge = "\\echo :sequence :value\n";

sub pick
{
	my @choices = @_;
	return $choices[ rand @choices ];
}

sub draw
{
	my ($sequence) = @_;
	my $table = $sequence =~ s/_id_seq//r;

	return pick(
		("SELECT nextval('$sequence') AS value") x 4,
		"INSERT INTO $table DEFAULT VALUES RETURNING id AS value",
		"SELECT max(nextval('$sequence')) AS value FROM generate_series(1, 1 + @{[ int rand 40 ]})"
	) . " \\gset\n";
}

sub alter
{
	my ($sequence) = @_;
	return pick(
		("ALTER SEQUENCE $sequence START WITH 1;") x 3,
		"ALTER SEQUENCE $sequence CACHE @{[ pick(1, 1, 5) ]};",
		"ALTER SEQUENCE $sequence INCREMENT @{[ pick(1, 2) ]};",
		"ALTER SEQUENCE $sequence SET UNLOGGED; ALTER SEQUENCE $sequence SET LOGGED;");
}

# DDL between a draw and its commit.  The table and the sequence are locked first, so that no
# lock is upgraded.
sub draw_then_change
{
	my ($sequence) = @_;
	my $table = $sequence =~ s/_id_seq//r;
	my $begin =
	  "BEGIN; LOCK $table; ALTER SEQUENCE $sequence OWNER TO CURRENT_USER; " . draw($sequence);
	my $drop = "DROP TABLE $table;";
	my $alter = alter($sequence);
	my $undone = pick($alter =~ /UNLOGGED/ ? $drop : $alter, $drop);
	my $name = "'${\ int rand 1e9}'";
	my $label = "SECURITY LABEL FOR remote_wal ON SEQUENCE $sequence IS";

	return pick(
		"$begin$alter COMMIT;\n$acknowledge",
		"$begin$undone PREPARE TRANSACTION $name;\n${acknowledge}ROLLBACK PREPARED $name;\n",
		"$begin$label 'log_ahead=9'; $label NULL; COMMIT;\n$acknowledge");
}

# A draw in a background worker.  The server's log acknowledges the value.
sub job
{
	my ($sequence) = @_;
	return if rand() > 0.3;
	return "SELECT run_job(\$\$SELECT '$sequence ' || nextval('$sequence')\$\$);\n";
}

# A transaction uses one sequence.  It locks the table before the sequence, and takes its strongest
# lock first, so nothing deadlocks.
sub transaction
{
	my ($mode) = @_;
	my $sequence = pick(@sequences);
	my $draw = draw($sequence);
	my $at_once = $mode eq 'immediate' ? $acknowledge : q{};
	my $at_commit = $mode eq 'immediate' ? q{} : $acknowledge;
	my $alter = alter($sequence);
	my $begin = 'BEGIN; LOCK ' . ($sequence =~ s/_id_seq//r) . ' IN ROW EXCLUSIVE MODE;';

	# A bug in the server: if a crash loses the abort record of SET UNLOGGED, the first
	# recovery fails with "File exists".
	my $end = $alter =~ /UNLOGGED/ ? 'COMMIT' : pick('COMMIT', 'COMMIT', 'ROLLBACK');

	return "CHECKPOINT;\n" if rand() < 0.01;
	return "SELECT pg_prewarm('filler');\n" if rand() < 0.01;
	return "\\set sequence $sequence\n"
	  . pick(
		("$draw$acknowledge") x 8,
		("BEGIN; $draw${at_once}COMMIT;\n$at_commit") x 2,
		("BEGIN; $draw${at_once}ROLLBACK;\n") x 3,
		"BEGIN; SAVEPOINT a; $draw${at_once}ROLLBACK TO a; COMMIT;\n$at_commit",
		"BEGIN; SET LOCAL remote_wal.sequence_sync = off; ${draw}ROLLBACK;\n",
		"SET remote_wal.sequence_log_ahead = @{[ pick(0, 32, 4096, 4096) ]};\n",
		"$begin $alter $end;\n",
		"$begin $alter ${draw}COMMIT;\n$acknowledge",
		"$begin $alter ${draw}SET LOCAL synchronous_commit = local; COMMIT;\n",
		draw_then_change($sequence),
		job($sequence));
}

sub start_client
{
	my ($node, $run, $number, $idle) = @_;
	my $mode = $runs{$run}[ $number % @{ $runs{$run} } ];
	my @script = map { transaction($mode) } 1 .. 600;
	my %client =
	  map { $_ => "$PostgreSQL::Test::Utils::tmp_check/sequence_$number.$_" } qw(sql out err);

	unlink values %client;
	@script = map { s/\Q$acknowledge\E//gr } @script if $mode eq 'off' && $run ne 'off';

	# A burst, and then about as long as the worker lets its window live
	unshift @script, "SELECT max(nextval('$sequences[$number]')) FROM generate_series(1, 500);\n",
	  (map { "SELECT nextval('$sequences[$number]');\n" } 1 .. 200),
	  "SELECT pg_sleep(@{[ 2.9 + rand 0.2 ]});\n"
	  if $idle;
	append_to_file($client{sql}, join q{}, @script);
	local $ENV{PGOPTIONS} = "-c remote_wal.sequence_sync=$mode " . ($options{$run} // q{});

	# Only \echo counts.  psql prints a row in spite of \gset if a crash follows it.
	my @psql = (qw(psql -Xq --set=ON_ERROR_STOP=1 --output=/dev/null), "--file=$client{sql}");
	$client{psql} =
	  IPC::Run::start([ @psql, $node->connstr($database) ], '>', $client{out}, '2>', $client{err});
	return \%client;
}

sub progress
{
	my @running = @_;
	return sum0 map { -s $_->{out} || 0 } @running;
}

# The acknowledged values, as "sequence value"
sub finish_client
{
	my ($client) = @_;

	$client->{psql}->finish;
	my $messages = slurp_file($client->{err});
	croak "a client failed: $messages" if $messages =~ /ERROR|PANIC/;
	return split /\n/, slurp_file($client->{out});
}

my $generation = 0;
my $primary = new_primary(
	'node0',
	init => [ extra => ['--wal-segsize=1'] ],
	conf =>
	  "wal_keep_size = 64MB\nwal_writer_delay = 10s\nshared_buffers = 2MB\nmax_prepared_transactions = 8\nmax_worker_processes = 12"
);
my $standby;

sub attach_standby
{
	$standby = new_standby('node' . ++$generation, $primary);
	return;
}

# The copy's pages promise values that no record backs.
sub clone_database
{
	my ($mode) = @_;
	my $template = $database++;

	sql_in_mode($primary, $mode, "SELECT max(nextval('$_')) FROM generate_series(1, 300)",
		$template)
	  for @sequences[ 0, -1 ];
	sql($primary, "CREATE DATABASE $database TEMPLATE $template STRATEGY wal_log");
	return $template;
}

# Returns when each client has ended or waits, or they have got far without the standby.
sub freeze_link
{
	my @running = @_;

	push @{ $primary->{paused} },
	  pause_process($primary, q{backend_type = 'walsender'}, 'WalSenderMain');
	my $goal = progress(@running) + 4000;
	wait_until(
		'the clients have gone on without the standby',
		sub {
			progress(@running) > $goal || !sql(
				$primary, "
				SELECT count(*) FROM pg_stat_activity WHERE datname = '$database'
				AND (wait_event_type IN ('Extension', 'Lock')
					OR lower(wait_event) IN ('syncrep', 'bgworkershutdown')) IS NOT TRUE");
		});
	return;
}

# Let the clients run for a while, and then lose the primary under them.
sub disaster
{
	my ($run, $kind, $round) = @_;

	wait_for_standby($primary, $standby, 'sync');
	my $template = $round % 5 == 2 && clone_database($runs{$run}[0]);
	sql($primary, "ALTER DATABASE $database SET remote_wal.sequence_sync = $runs{$run}[0];
		ALTER DATABASE $database SET synchronous_commit = ${\ ($options{$run} ? 'local' : 'on')};
		ALTER DATABASE $database SET remote_wal.sequence_commit = ${\ ($run eq 'async' ? 'on' : 'inherit')}"
	);
	my $log_start = -s $primary->logfile;
	my @running = map { start_client($primary, $run, $_, $round % 25 == 3) } 1 .. $clients;
	my $goal = 200 + rand 6000;

	wait_until(
		'the clients have made progress',
		sub {
			progress(@running) > $goal || grep { -s $_->{err} } @running;
		});

	freeze_link(@running) if $options{$run} && $kind eq 'failover';

	# The clients go on meanwhile, on a primary that the standby no longer hears.
	promote($standby) if $kind eq 'failover';
	croak 'the primary failed by itself' if slurp_file($primary->logfile) =~ /PANIC|TRAP|by signal/;
	crash($primary);
	my @values = map { finish_client($_) } @running;
	my @from_jobs = slurp_file($primary->logfile, $log_start) =~ /job committed: (.*)/g;

	if ($kind eq 'failover')
	{
		$primary->clean_node;
		$primary = $standby;
		attach_standby();
	}
	else
	{
		$primary->start;
	}
	sql($primary,
		'SET synchronous_commit = local;'
		  . sql($primary, q{SELECT format('ROLLBACK PREPARED %L;', gid) FROM pg_prepared_xacts}),
		$database);
	sql($primary, "DROP DATABASE $template") if $template;
	return (@values, @from_jobs);
}

# Returns the counts.  The control may stop at its first repeat.
sub torture
{
	my ($mode, $rounds, $until_repeat) = @_;
	my %count = map { $_ => 0 } qw(kill failover acknowledged repeats setbacks);
	my (%seen, %highest);

	for my $round (1 .. $rounds)
	{
		# Scripts depend on the seed alone, whatever else has used rand().
		srand($seed * 100_000 + $round);
		my $kind = $round % 2 ? 'kill' : 'failover';

		$count{$kind}++;
		for my $line (disaster($mode, $kind, $round))
		{
			my ($sequence, $value) = split / /, $line;
			$count{acknowledged}++;
			$count{repeats}++ if $seen{$line}++;
			$highest{$sequence} = max($value, $highest{$sequence} // 0);
		}

		# A value may be about to come back, and then go to a client that rolls back.
		my $positions = positions($primary, $database);
		$count{setbacks} += grep { $positions->{$_} < $highest{$_} } keys %highest;
		last if $until_repeat && $count{repeats};
	}

	my $report = "seed $seed, $mode: " . join ', ', map { "$_ $count{$_}" } sort keys %count;
	$long ? diag($report) : note($report);
	return \%count;
}

sql($primary, "CREATE DATABASE $database");
sql($primary, q{
	CREATE EXTENSION remote_wal;
	CREATE EXTENSION remote_wal_test;
	CREATE EXTENSION pg_prewarm;
	CREATE TABLE filler WITH (fillfactor = 10) AS SELECT generate_series(1, 12000)}, $database);
sql($primary, "CREATE TABLE t$_ (id bigint GENERATED BY DEFAULT AS IDENTITY)", $database)
  for 1 .. 4;
sql($primary, "CREATE TABLE t$_ (id bigserial)", $database) for 5 .. 8;
$primary->append_conf('postgresql.conf', q{synchronous_standby_names = '*'});
$primary->restart;
attach_standby();

for my $mode (qw(on immediate mixed async))
{
	my $count = torture($mode, $long ? 100 : 4);

	cmp_ok($count->{acknowledged}, '>', 0, "$mode: values are acknowledged");
	is($count->{repeats}, 0, "$mode: none is handed out again");
	is($count->{setbacks}, 0, "$mode: no sequence falls behind one");
}

for my $mode (qw(async_inherit off))
{
	my $control = torture($mode, 50, !$long);

	cmp_ok($control->{repeats}, '>', 0, "$mode: values are handed out again");
	cmp_ok($control->{setbacks}, '>', 0, "$mode: sequences fall behind");
}

done_testing();
