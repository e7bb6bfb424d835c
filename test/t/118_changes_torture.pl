# changes() against a workload that keeps its own account.  The counts in that account are the
# numbers of rows that the statements returned.  SEED picks the random choices.

use strict;
use warnings FATAL => 'all';

use RemoteWal qw(new_primary new_standby session sql insert_lsn catch_up);
use Test::More;

my $steps = $ENV{REMOTE_WAL_TORTURE} ? 20_000 : 1200;
my $seed = $ENV{SEED} // 1;

my $node = new_primary('primary', conf => <<'EOF');
remote_wal.level = off
remote_wal.log_commands = on
remote_wal.log_users = on
compute_query_id = on
max_prepared_transactions = 3
allow_in_place_tablespaces = on
EOF
my $standby = new_standby('standby', $node);
sql($node, q{
	CREATE TABLESPACE elsewhere LOCATION '';
	CREATE ROLE clerk SUPERUSER;
	CREATE ROLE manager SUPERUSER;

	-- This finds the table in the caller's schema.
	CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
		INSERT INTO notes VALUES (OLD.id);
		RETURN OLD;
	END $$});

# Each client has a login and a schema of its own, so that none waits for another.
sub new_client
{
	my ($name) = @_;

	sql($node, "CREATE ROLE $name LOGIN SUPERUSER; CREATE SCHEMA $name");
	local @ENV{qw(PGUSER PGAPPNAME)} = ($name, "app_$name");
	my $session = session($node);
	$session->run("
		SET search_path = $name, public;
		CREATE TABLE t (id int PRIMARY KEY, v int DEFAULT 0, big text);
		ALTER TABLE t ALTER big SET STORAGE EXTERNAL;
		CREATE TRIGGER note BEFORE DELETE ON t FOR EACH ROW EXECUTE FUNCTION note();
		CREATE TABLE child (id int PRIMARY KEY REFERENCES t ON DELETE CASCADE);
		CREATE TABLE notes (id int);
		CREATE TABLE scratch (id int)");

	# "levels" has the entries of the transaction and of each open savepoint.
	return { name => $name, session => $session, levels => [] };
}

my @clients = map { new_client($_) } qw(ann bob cy);
my (@account, %seen);

sub pick
{
	my @choices = @_;
	return $choices[ rand @choices ];
}

# Run a statement, and return the number of rows that it returned.
sub rows_of
{
	my ($client, $sql) = @_;
	return $client->{session}->run("WITH r AS ($sql) SELECT count(*) FROM r");
}

# Each action runs one statement that writes.  It returns what that did to each table: the name,
# the depth, the rows inserted, updated and deleted, and how the table was emptied.
my %actions = (
	insert => sub {
		my ($client, $from, $to) = @_;
		my $count = rows_of(
			$client, "
			INSERT INTO t SELECT i, 0, CASE WHEN i % 10 = 0 THEN repeat('x', 3000) END
			FROM generate_series($from, $to) i ON CONFLICT DO NOTHING RETURNING 1");
		return [ 't', 0, $count, 0, 0 ];
	},
	upsert => sub {
		my ($client, $from, $to) = @_;
		my $old = rows_of($client, "SELECT FROM t WHERE id BETWEEN $from AND $to");
		my $all = rows_of(
			$client, "
			INSERT INTO t SELECT generate_series($from, $to)
			ON CONFLICT (id) DO UPDATE SET v = t.v + 1 RETURNING 1");
		return [ 't', 0, $all - $old, $old, 0 ];
	},
	adopt => sub {
		my ($client) = @_;
		my $count =
		  rows_of($client, 'INSERT INTO child SELECT id FROM t EXCEPT TABLE child RETURNING 1');
		return [ 'child', 0, $count, 0, 0 ];
	},
	update => sub {
		my ($client, $from, $to) = @_;
		my $count = rows_of($client,
			"UPDATE t SET v = v + 1, big = big || 'y' WHERE id BETWEEN $from AND $to RETURNING 1");
		return [ 't', 0, 0, $count, 0 ];
	},
	delete => sub {
		my ($client, $from, $to) = @_;
		my $children = rows_of($client, "SELECT FROM child WHERE id BETWEEN $from AND $to");
		my $count = rows_of($client, "DELETE FROM t WHERE id BETWEEN $from AND $to RETURNING 1");
		return [ 't', 0, 0, 0, $count ], [ 'notes', 1, $count, 0, 0 ],
		  [ 'child', 1, 0, 0, $children ];
	},
	copy => sub {
		my ($client, $from, $to) = @_;
		$client->{session}->run("COPY scratch FROM STDIN;\n" . join("\n", $from .. $to) . "\n\\.");
		return [ 'scratch', 0, $to - $from + 1, 0, 0 ];
	},
	truncate => sub {
		my ($client) = @_;
		my @tables = @{ pick(['notes'], ['scratch'], [qw(t child)]) };
		$client->{session}->run('TRUNCATE ' . join ', ', @tables);
		return map { [ $_, 0, 0, 0, 0, 'truncate' ] } @tables;
	},
	drop => sub {
		my ($client) = @_;
		$client->{session}->run('DROP TABLE scratch; CREATE TABLE scratch (id int)');
		return [ 'scratch', 0, 0, 0, 0, 'drop' ];
	},
	rewrite => sub {
		my ($client) = @_;
		my $sql = pick(
			'CLUSTER t USING t_pkey',
			'ALTER TABLE t ALTER v TYPE bigint USING v + 1',
			'ALTER TABLE t SET TABLESPACE ' . pick(qw(elsewhere pg_default)),
			'ALTER TABLE notes SET UNLOGGED; ALTER TABLE notes SET LOGGED');
		$client->{session}->run($sql);
		return;
	});

# Run an action under a context that no other has, and enter what it did.
sub act
{
	my ($client, $step) = @_;
	my $session = $client->{session};
	my $action = pick(qw(truncate drop rewrite), (qw(insert upsert adopt update delete copy)) x 3);
	my $role = pick('clerk', 'manager', $client->{name});
	my $from = int rand 100;

	$session->run("SET LOCAL ROLE $role; SET LOCAL remote_wal.context = 'step $step'");
	for my $effect ($actions{$action}->($client, $from, $from + pick(0, 5, 60)))
	{
		my ($table, $depth, @counts) = @$effect;
		my $emptied_by = splice(@counts, 3) // q{};

		next if !$emptied_by && !grep { $_ > 0 } @counts;
		$seen{$action} = 1;
		push @{ $client->{levels}[-1] }, join q{|}, "step $step", "$client->{name}.$table", $depth,
		  @counts, $emptied_by, $client->{name}, $role, "app_$client->{name}", $client->{xid};
	}
	$client->{has_new_files} = 1 if $action =~ /truncate|drop|rewrite/;
	return;
}

# Move the entries of the innermost levels to the account.
sub settle
{
	my ($client, $levels, $outcome) = @_;
	push @account, map { "$_|$outcome" } map { @$_ } splice @{ $client->{levels} }, -$levels;
	return;
}

# Take a client's next step.  Nothing identifies a new file that is rolled back, as 117_changes.pl
# shows, so a transaction that has made one rolls nothing back.
sub take_step
{
	my ($client, $step) = @_;
	my ($session, $levels) = @$client{qw(session levels)};
	my $may_abort = !$client->{has_new_files};
	my $choice = rand;

	if (!@$levels)
	{
		$session->run('VACUUM ' . pick('t', 'FULL t', 'FULL notes')) if $choice < 0.1;
		$client->{xid} = $session->run('BEGIN; SELECT pg_current_xact_id()');
		$client->{has_new_files} = $client->{is_prepared} = 0;
		push @$levels, [];
	}
	elsif ($client->{is_prepared} || $choice < 0.15)
	{
		my $end = $may_abort ? pick(qw(COMMIT COMMIT ROLLBACK)) : 'COMMIT';

		$end .= ' PREPARED' if $client->{is_prepared};
		$session->run($end . ($client->{is_prepared} ? " '$client->{name}'" : q{}));
		settle($client, scalar @$levels, $end =~ /COMMIT/ ? 'committed' : 'aborted');
		$seen{$end} = 1;
	}
	elsif ($choice < 0.2)
	{
		$session->run("PREPARE TRANSACTION '$client->{name}'");
		$client->{is_prepared} = 1;
	}
	elsif ($choice < 0.35)
	{
		$session->run('SAVEPOINT s');
		push @$levels, [];
	}
	elsif ($choice < 0.43 && @$levels > 1 && $may_abort)
	{
		$session->run('ROLLBACK TO s; RELEASE s');
		$seen{'ROLLBACK TO'} = 1 if @{ $levels->[-1] };
		settle($client, 1, 'aborted');
	}
	elsif ($choice < 0.47 && @$levels > 1)
	{
		$session->run('RELEASE s');
		my $released = pop @$levels;
		push @{ $levels->[-1] }, @$released;
	}
	else
	{
		act($client, $step);
	}
	return;
}

my $start = insert_lsn($node);
srand $seed;
take_step(pick(@clients), $_) for 1 .. $steps;

# A transaction that is still running hides its new files from the catalogs, so those commit.  The
# others stay open, and have no outcome.
for my $client (grep { @{ $_->{levels} } } @clients)
{
	my $commit = $client->{is_prepared} ? "COMMIT PREPARED '$client->{name}'" : 'COMMIT';

	$client->{session}->run($commit) if $client->{has_new_files};
	settle($client, scalar @{ $client->{levels} }, $client->{has_new_files} ? 'committed' : q{});
}
catch_up($node, $standby);

# Compare the rows of changes() with some of the account's entries.
sub agrees
{
	my ($server, $rel, $entries, $name) = @_;
	my @rows = split /\n/, sql(
		$server, "
		SET work_mem = 64;
		SELECT context, relation_name, depth, inserted, updated, deleted, emptied_by,
		       login, role, application, top_xid, outcome
		FROM remote_wal.changes('$start', rel => $rel)");

	return is_deeply([ sort @rows ], [ sort @$entries ], "$name, with seed $seed");
}

agrees($node, 'NULL', \@account, 'changes() has each entry of the account once, and no other');
agrees($standby, 'NULL', \@account, 'and so it has on a standby');
for my $table (qw(ann.t bob.child cy.notes))
{
	agrees($node, "'$table'", [ grep { /\|\Q$table\E\|/ } @account ], "rel keeps those of $table");
}

my @kinds = (
	(grep { $_ ne 'rewrite' } keys %actions),
	'ROLLBACK TO', map { ($_, "$_ PREPARED") } qw(COMMIT ROLLBACK));
is(join(q{, }, grep { !$seen{$_} } @kinds), q{}, 'control: each action and ending has occurred');
cmp_ok(
	sql($node,
		"SELECT count(DISTINCT relfilenode) FROM remote_wal.changes('$start', rel => 'ann.t')"),
	'>', 1,
	'control: a table has had several files');
note scalar(@account), ' entries';

$_->{session}->quit for @clients;
done_testing();
