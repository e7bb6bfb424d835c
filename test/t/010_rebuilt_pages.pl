# A transaction gets the same answers when its pages are rebuilt from WAL.
#
# Each case gives the answer without sidecars and the right one.

use strict;
use warnings FATAL => 'all';

use RemoteWal qw(session sql);
use RemoteWal::Protocol;
use RemoteWal::Storage qw(new_storage set_level begin_writing);
use Test::More;

my ($primary) = new_storage();
my ($writer, $other) = map { session($primary) } 1 .. 2;

sql($primary, q{
	SET check_function_bodies = off;
	CREATE FUNCTION rebuild_if(now boolean) RETURNS int LANGUAGE sql
	AS $$ SELECT CASE WHEN now THEN 0 * rebuild('t') ELSE 0 END $$;

	-- With no executor around it, the INSERT looks like a statement of the client's.
	CREATE FUNCTION add_row() RETURNS bigint LANGUAGE plpgsql
	AS $$ BEGIN INSERT INTO t VALUES (-1); RETURN 0 * rebuild('t'); END $$;
	CREATE FUNCTION add_row_in_portal() RETURNS bigint LANGUAGE plpgsql
	AS $$ DECLARE r record; BEGIN
		FOR r IN INSERT INTO t VALUES (-1) RETURNING id LOOP END LOOP;
		RETURN 0 * rebuild('t');
	END $$;
	CREATE FUNCTION count_rows() RETURNS bigint STABLE LANGUAGE plpgsql
	AS $$ BEGIN RETURN (SELECT count(*) FROM t); END $$;

	CREATE FUNCTION count_after_add() RETURNS bigint LANGUAGE plpgsql
	AS $$ BEGIN RETURN add_row() + count_rows(); END $$;
	CREATE FUNCTION count_while_planning() RETURNS bigint IMMUTABLE LANGUAGE plpgsql
	AS $$ BEGIN RETURN count_after_add(); END $$;

	CREATE TABLE deferred (in_portal boolean);
	CREATE FUNCTION report_count() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
		RAISE NOTICE 'counted %',
			CASE WHEN NEW.in_portal THEN add_row_in_portal() ELSE add_row() END + count_rows();
		RETURN NULL;
	END $$;
	CREATE CONSTRAINT TRIGGER report AFTER INSERT ON deferred INITIALLY DEFERRED
	FOR EACH ROW EXECUTE FUNCTION report_count();
});

sub fill
{
	my ($rows) = @_;
	return "INSERT INTO t SELECT generate_series(1, $rows)";
}

# Runs the steps, rebuilds, and fetches from the cursor that one of them declared.
sub fetched
{
	my @steps = @_;
	$writer->run($_) for @steps;
	$writer->run(q{SELECT rebuild('t')});
	return $writer->run('FETCH ALL c');
}

sub count_at_commit
{
	my ($in_portal) = @_;
	my (undef, $messages) =
	  $writer->attempt("INSERT INTO deferred VALUES ($in_portal); COMMIT; BEGIN");
	return $messages =~ /counted (\d+)/ ? $1 : $messages;
}

sub raw_writer
{
	my $client = RemoteWal::Protocol->new($primary);
	$client->query('BEGIN; INSERT INTO scratch VALUES (1)');
	return $client;
}

my $count = 'DECLARE c CURSOR FOR SELECT count(*) FROM t';
my $value = 'DECLARE c CURSOR FOR SELECT sum(v) FROM t';

my @cases = (
	{
		name => 'a cursor does not see a later insert',
		run => sub { fetched($count, fill(1)) },
		answers => [ 1, 0 ],
	},
	{
		name => 'a cursor does not see a later COPY',
		run => sub { fetched($count, "COPY t (id) FROM STDIN;\n1\n2\n\\.") },
		answers => [ 2, 0 ],
	},
	{
		name => 'a cursor sees a row that is deleted later',
		run => sub { fetched(fill(1), $count, 'DELETE FROM t') },
		answers => [ 0, 1 ],
	},
	{
		name => 'combo id 0 is logged',
		first_command => 1,
		run => sub { fetched(fill(1), $count, 'DELETE FROM t') },
		answers => [ 0, 1 ],
	},
	{
		name => 'a half-read cursor is not disturbed by an update',
		run => sub {
			my $rest = fetched(fill(1000), 'DECLARE c CURSOR FOR SELECT v FROM t',
				'MOVE 500 c', 'UPDATE t SET v = 1');
			my @rows = split /\n/, $rest;
			return @rows == 500 && !grep({ $_ } @rows) ? '500 old rows' : 'other rows';
		},
		answers => [ 'other rows', '500 old rows' ],
	},
	{
		name => "another transaction's KEY SHARE lock does not erase cmax",
		rows => 1,
		run => sub {
			$writer->run("$value; UPDATE t SET v = 1");
			$other->run('SELECT FROM t FOR KEY SHARE');
			return fetched();
		},
		answers => [ 1, 0 ],
	},
	{
		name => 'nor does one whose statement then fails',
		rows => 1,
		run => sub {
			$writer->run("$value; UPDATE t SET v = 1");
			$other->attempt('SELECT 1 / (id - 1) FROM (SELECT id FROM t FOR KEY SHARE) locked');
			return fetched();
		},
		answers => [ 1, 0 ],
	},
	{
		name => "a transaction's lock on its own row does not erase cmin",
		run => sub { fetched($count, fill(1), 'SELECT FROM t FOR UPDATE') },
		answers => [ 1, 0 ],
	},
	{
		name => 'an UPDATE does not meet its own new rows',
		rows => 300,
		run => sub {
			$writer->run('UPDATE t SET v = v + 1 + rebuild_if(id = 200)');
			return $writer->run('SELECT max(v) FROM t');
		},
		answers => [ 2, 1 ],
	},
	{
		name => 'INSERT ... SELECT does not read its own rows',
		rows => 300,
		run => sub {
			$writer->run('INSERT INTO t SELECT id + 1000 + rebuild_if(id = 200) FROM t');
			return $writer->run('SELECT count(*) = 600 FROM t');
		},
		answers => [ 'f', 't' ],
	},
	{
		name => "a delete that is rolled back does not lose the parent's cmin",
		run => sub {
			$writer->run("$count; " . fill(1) . '; SAVEPOINT s');
			$writer->attempt('DELETE FROM t RETURNING 1 / v');
			return fetched('ROLLBACK TO s');
		},
		answers => [ 1, 0 ],
	},
	{
		name => 'an update that fails after locking its row does not lose cmin',
		run => sub {
			$writer->run("$count; " . fill(1) . '; SAVEPOINT s');
			my (undef, $error) = $writer->attempt(q{UPDATE t SET pad = repeat('x', 9000)});
			return $error =~ /row is too big/ ? fetched('ROLLBACK TO s') : $error;
		},
		answers => [ 1, 0 ],
	},
	{
		name => "a STABLE function does not see what a later function inserted",
		run => sub { $writer->run('SELECT add_row(), count_rows()') },
		answers => [ '0|1', '0|0' ],
	},
	{
		name => 'nor in a deferred trigger',
		run => sub { count_at_commit('false') },
		answers => [ 1, 0 ],
	},
	{
		name => 'nor in a deferred trigger that writes through a portal',
		run => sub { count_at_commit('true') },
		answers => [ 1, 0 ],
	},
	{
		name => 'nor in a function that the planner runs',
		run => sub { $writer->run('SELECT count_while_planning()') },
		answers => [ 1, 0 ],
	},
	{
		name => 'nor in a fast-path call',
		run => sub {
			my $client = raw_writer();
			return (
				$client->call_function($client->query(q{SELECT 'count_after_add'::regproc::oid})))
			  [0];
		},
		answers => [ 1, 0 ],
	},
	{
		name => 'a portal that is bound does not see a later insert',
		run => sub {
			my $client = raw_writer();
			$client->parse(q{}, 'SELECT count(*) FROM t')->bind_portal('p', q{})->sync;
			$client->query($_) for fill(1), q{SELECT rebuild('t')};
			return ($client->execute('p')->sync)[0];
		},
		answers => [ 1, 0 ],
	},
	{
		name => 'a count holds still after an INSERT whose RETURNING rows are left unread',
		run => sub {
			my $client = raw_writer();
			$client->parse('insert', fill(3) . ' RETURNING id');
			$client->parse('count', q{SELECT count_rows() + 0 * rebuild('t') = count_rows()});
			$client->bind_portal(q{}, 'insert')->execute(q{}, 1);
			return ($client->bind_portal(q{}, 'count')->execute(q{})->sync)[1];
		},
		answers => [ 'f', 't' ],
	});

for my $level (qw(off minimal remote))
{
	set_level($primary, $level);
	for my $case (@cases)
	{
		$writer->run(
			q{
			DROP TABLE IF EXISTS t;
			CREATE TABLE t (id int, v int DEFAULT 0, pad text DEFAULT repeat('x', 200));
			ALTER TABLE t ALTER pad SET STORAGE plain});
		$writer->run(fill($case->{rows})) if $case->{rows};

		$case->{first_command} ? $writer->run('BEGIN') : begin_writing($writer);
		my $control = $level eq 'off';
		is( $case->{run}->(),
			$case->{answers}[ $control ? 0 : 1 ],
			($control ? 'control, level off' : $level) . ": $case->{name}");
		$writer->run('ROLLBACK');
	}
}

# Level minimal rests on this: without an older snapshot, 0 is as good as the command id.
set_level($primary, 'minimal');
$writer->run('TRUNCATE t');
begin_writing($writer);
$writer->run(fill(3) . '; DELETE FROM t WHERE id = 1; UPDATE t SET v = id');
is(fetched($value), 5, 'minimal: later commands see what earlier ones did');
is($writer->run('SELECT DISTINCT cmin::text FROM t'), 0, '... although their command ids are lost');

$_->quit for $writer, $other;
done_testing();
