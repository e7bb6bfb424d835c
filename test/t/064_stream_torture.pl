# A slot's output is the same with remote_wal.log_commands and log_users on and off, but for our
# messages and what docs/commands.md lists.  Each row comes under the context that it was written
# in.  SEED picks the random choices.

use strict;
use warnings FATAL => 'all';

use List::Util qw(first max);
use RemoteWal qw(new_primary session sql set_config);
use RemoteWal::Stream qw(parse_pgoutput streamed_contexts);
use Test::More;

my $steps = $ENV{REMOTE_WAL_TORTURE} ? 3000 : 500;
my $seed = $ENV{SEED} // 1;
my $clients = 3;

my $node = new_primary('primary', conf => "wal_level = logical\nmax_prepared_transactions = 5");
sql($node,
	"SELECT pg_replication_origin_create('origin' || n) FROM generate_series(1, $clients) n");

my $has_assertions = sql($node, 'SHOW debug_assertions') eq 'on';

sub pick
{
	my @choices = @_;
	return $choices[ rand @choices ];
}

# A statement for the client's own tables, t and log, so that no client waits for another.
# A row follows each message, or the server could put it after the next subtransaction's row.
sub statement
{
	my $from = int rand 100;
	my $to = $from + pick(0, 50, 400);
	my $series = "generate_series($from, $to)";
	my $fill = "INSERT INTO t SELECT $series EXCEPT SELECT id FROM t ORDER BY 1";

	return pick(
		"INSERT INTO log SELECT $series",
		"INSERT INTO t SELECT $series ON CONFLICT DO NOTHING",
		"INSERT INTO t SELECT $series ON CONFLICT (id) DO UPDATE SET v = t.v + 1",
		"INSERT INTO t VALUES ($from, 0, repeat('x', 80000)) ON CONFLICT (id) DO UPDATE SET big = excluded.big",
		"$fill; UPDATE t SET v = v + 1 WHERE id BETWEEN $from AND $to",
		"$fill; DELETE FROM t WHERE id BETWEEN $from AND $to",
		"SELECT FROM t WHERE id = $from FOR UPDATE",
		"COPY log (id) FROM STDIN;\n" . join("\n", $from .. $to) . "\n\\.",
		"SELECT pg_logical_emit_message(true, 'theirs', '$from'); INSERT INTO log VALUES (0)",
		"ALTER TABLE log ALTER id SET STATISTICS $from",
		'TRUNCATE ' . pick('t', 'log', 't, log'));
}

# The steps of one transaction.  It begins with a row, because the server itself loses
# the origin of a streamed transaction that begins with anything else.
sub transaction
{
	my ($name) = @_;
	my @steps = ('BEGIN; INSERT INTO log VALUES (-1)');
	my $savepoints = 0;

	for (0 .. rand 8)
	{
		push @steps, 'SAVEPOINT s' . $savepoints++ if rand() < 0.3;
		push @steps, 'SET LOCAL remote_wal.context = ' . pick(qw(a b c)) if rand() < 0.3;
		push @steps, statement();
		push @steps, pick('RELEASE', 'ROLLBACK TO') . ' s' . --$savepoints
		  if $savepoints && rand() < 0.5;
	}

	# An upsert can make the server spill a streamed transaction.  If a subtransaction has
	# nothing to spill then, an assertion about its final_lsn fails, on stock too.
	@steps = grep { !/ON CONFLICT/ } @steps if $has_assertions && grep { /^SAVEPOINT/ } @steps;

	# Stock 18 crashes in test_decoding on a large aborted transaction with a subtransaction.
	my $end = (grep { /^SAVEPOINT/ } @steps) ? 'COMMIT' : pick(qw(COMMIT COMMIT ROLLBACK));

	# When a stock server streams an ALTER TABLE that is later rolled back, it can fail with
	# "pg_attribute catalog is missing 1 attribute(s)".
	@steps = grep { !/^ALTER TABLE/ } @steps if grep { /^ROLLBACK/ } @steps, $end;

	# How much of a prepared transaction is decoded after its rollback depends on the caches.
	return @steps, "PREPARE TRANSACTION '$name'", "COMMIT PREPARED '$name'"
	  if $end eq 'COMMIT' && rand() < 0.3;
	return @steps, $end;
}

# Run the seed's workload in this database, with a slot for each plugin.
sub run_workload
{
	my ($database) = @_;
	my @sessions = map { session($node, $database) } 1 .. $clients;
	my @plans = map { [] } @sessions;
	my $count = 0;

	for my $n (0 .. $#sessions)
	{
		$sessions[$n]->run("
			CREATE SCHEMA client$n; SET search_path = client$n; SET enable_seqscan = off; SET enable_bitmapscan = off;
			CREATE TABLE t (id int PRIMARY KEY, v int DEFAULT 0, big text);
			ALTER TABLE t ALTER big SET STORAGE EXTERNAL;
			CREATE TABLE log (id int, context text DEFAULT current_setting('remote_wal.context'));
			CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
			AS 'BEGIN INSERT INTO log VALUES (NEW.id); RETURN NEW; END';
			CREATE TRIGGER note BEFORE INSERT ON t FOR EACH ROW WHEN (NEW.id % 3 = 0) EXECUTE FUNCTION note()"
		);
		$sessions[$n]->run("SELECT pg_replication_origin_session_setup('origin$n')") if $n > 0;
	}
	sql($node, "SELECT pg_create_logical_replication_slot('${database}_$_', '$_', false, true)",
		$database)
	  for qw(pgoutput test_decoding);

	srand $seed;
	while ($count++ < $steps || grep { @$_ } @plans)
	{
		my $n = int rand $clients;

		$plans[$n] = [ transaction("g$count") ] if !@{ $plans[$n] } && $count < $steps;
		$sessions[$n]->run(shift @{ $plans[$n] }) if @{ $plans[$n] };
	}
	$_->run('SELECT pg_replication_origin_session_reset()') for @sessions[ 1 .. $#sessions ];
	$_->quit for @sessions;
	sql($node, 'CHECKPOINT');
	return;
}

# The messages that a slot has
sub peek
{
	my ($database, $plugin, $options) = @_;
	my $rows = sql(
		$node, "
		SET logical_decoding_work_mem = '64kB';
		SELECT encode(data, 'hex')
		FROM pg_logical_slot_peek_binary_changes('${database}_$plugin', NULL, NULL, $options)", $database
	);

	return map { pack 'H*', $_ } split /\n/, $rows;
}

# Each of the next four turns a slot's messages into the lines to compare.

sub verbatim
{
	my @messages = @_;
	return @messages;
}

# test_decoding's streamed changes have no content, so only the outcomes are left.
sub outcomes
{
	my @messages = @_;
	return
	  map { /^(?:COMMIT|committing streamed transaction)$/ ? 'commit' : /('g\d+')$/ } @messages;
}

sub parsed
{
	my @messages = @_;
	return map { "$_->[0] $_->[1]" } parse_pgoutput(@messages);
}

# What a consumer has when it holds streamed blocks back until their transaction ends.
# Relations and logical messages are left out, as they depend on what was streamed.
sub reassembled
{
	my @messages = @_;
	my (%held, $top, @lines);

	for my $message (grep { $_->[0] !~ /[RMBb]/ } parse_pgoutput(@messages))
	{
		my ($type, $text, $xid, $subxid) = @$message;

		if ($type =~ /[SE]/)
		{
			$top = $xid;
		}
		elsif ($type eq 'A')
		{
			@{ $held{$xid} } = grep { ($_->[2] // $xid) != $subxid } @{ $held{$xid} };
		}
		elsif (defined $top)
		{
			push @{ $held{$top} }, $message;
		}
		else
		{
			push @lines, map { "$_->[0] $_->[1]" } @{ delete $held{$xid} } if $type =~ /[cp]/;
			push @lines, uc($type) . " $text";
		}
	}
	return @lines;
}

for my $setting (qw(off on users))
{
	set_config($node, 'remote_wal.log_commands', 'on') if $setting eq 'on';
	set_config($node, 'remote_wal.log_users', 'on') if $setting eq 'users';
	sql($node, "CREATE DATABASE log_$setting");
	sql($node, 'CREATE EXTENSION remote_wal; CREATE PUBLICATION p FOR ALL TABLES', "log_$setting");
	run_workload("log_$setting");
}

my $pgoutput = q{'proto_version', '3', 'publication_names', 'p', 'two_phase', 'on'};
my $everything = "$pgoutput, 'streaming', 'on', 'messages', 'on'";
my $text = q{'include-xids', 'off'};
my %prefixes = (log_on => qr/remote_wal/, log_users => qr/remote_wal(?:\.user)?/);

for my $reader (
	[ 'pgoutput', \&parsed, $pgoutput ],
	[ 'pgoutput', \&parsed, "$pgoutput, 'messages', 'on'" ],
	[ 'pgoutput', \&reassembled, "$pgoutput, 'streaming', 'on'" ],
	[ 'pgoutput', \&reassembled, $everything ],
	[ 'test_decoding', \&verbatim, $text ],
	[ 'test_decoding', \&verbatim, "$text, 'only-local', 'on', 'skip-empty-xacts', 'on'" ],
	[ 'test_decoding', \&outcomes, "$text, 'stream-changes', 'on'" ])
{
	my ($plugin, $to_lines, $options) = @$reader;
	my $off = [ $to_lines->(peek('log_off', $plugin, $options)) ];

	for my $database (sort keys %prefixes)
	{
		my $ours = qr/\A(?:M|message: transactional: 1 prefix:) (?:$prefixes{$database})[ ,]/;
		my @rest = grep { $_ !~ $ours } $to_lines->(peek($database, $plugin, $options));
		my $at = first { ($off->[$_] // q{}) ne ($rest[$_] // q{}) } 0 .. max($#$off, $#rest);

		ok(@$off && !defined $at, "$database, $plugin with $options: the output is the same")
		  or diag "seed $seed, from line $at:\n",
		  map { substr($_ // 'the end', 0, 100) . "\n" } 'off:',
		  @$off[ $at .. $at + 2 ], 'on:', @rest[ $at .. $at + 2 ];
	}
}

for my $options ("$pgoutput, 'messages', 'on'", $everything)
{
	my @rows = streamed_contexts(parse_pgoutput(peek('log_users', 'pgoutput', $options)));
	my %seen = map { ("$_->[0]=$_->[1]" => 1) } @rows;

	is(join(q{ }, sort keys %seen), '= a=a b=b c=c', "with $options, each row has its own context");
}

my $types = join q{}, map { $_->[0] } parse_pgoutput(peek('log_on', 'pgoutput', $everything));
is(join(q{ }, grep { $types !~ /$_/ } qw(SO SO?M c p K I U D T)),
	q{}, 'control: the workload has streamed origins, messages and each kind of change');

done_testing();
