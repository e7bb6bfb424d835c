# A page can be rebuilt between a heap call and its sidecar, or while an
# INSERT ... ON CONFLICT has yet to confirm its row.

use strict;
use warnings FATAL => 'all';

use RemoteWal qw(session sql);
use RemoteWal::Storage qw(new_storage set_level begin_writing);
use Test::More;

my ($primary) = new_storage();
my ($writer, $storage) = map { session($primary) } 1 .. 2;

# An index on this is filled after the heap call, and before the unique one.
sql($primary, q{
	CREATE FUNCTION pause(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
		IF current_setting('remote_wal_test.pause_after') = 'index' THEN
			PERFORM pg_advisory_xact_lock_shared(1);
		END IF;
		RETURN n;
	END $$});

sub new_table
{
	$writer->run(
		q{
		DROP TABLE IF EXISTS t;
		CREATE TABLE t (id int, v int, pad char(1500) DEFAULT '');
		ALTER TABLE t ALTER pad SET STORAGE plain;
		CREATE INDEX ON t (pause(id));
		CREATE UNIQUE INDEX ON t (id);
		INSERT INTO t SELECT generate_series(1, 5), 1});
	return;
}

# Run the statement, and while it is paused rebuild the table and run $meanwhile.
sub with_pause
{
	my ($point, $statement, $meanwhile) = @_;

	$storage->run('SELECT pg_advisory_lock(1)');
	$writer->run("SET LOCAL remote_wal_test.pause_after = '$point'");
	$writer->start($statement);
	$writer->wait_until_blocked('Lock');
	$storage->run(q{SELECT rebuild('t');} . ($meanwhile // q{}) . 'SELECT pg_advisory_unlock(1)');
	return ($writer->finish)[1];
}

# The first page is full, so each new tuple goes to one that is not pinned yet.
# COPY holds on to its last page, so it has to fill several.
my @gaps = (
	[ insert => 'INSERT INTO t VALUES (6, 10)' ],
	[
		multi_insert => "COPY t (id, v) FROM STDIN;\n"
		  . join(q{}, map { "$_\t10\n" } 6 .. 20) . '\\.'
	],
	[ speculative => 'INSERT INTO t VALUES (6, 10) ON CONFLICT DO NOTHING' ],
	[ update => q{UPDATE t SET v = 10 WHERE id = 1} ],

	# A sort comes between the scan and the delete, or the scan would pin the page.
	[
		delete =>
		  q{SET enable_hashjoin = off; SET enable_nestloop = off; SET enable_indexscan = off;
			DELETE FROM t USING generate_series(1, 1) g WHERE id = g}
	]);

for my $level (qw(off minimal remote))
{
	my $control = $level eq 'off';
	set_level($primary, $level);

	for my $gap (@gaps)
	{
		my ($call, $statement) = @$gap;

		if ($control && $call eq 'speculative' && sql($primary, 'SHOW debug_assertions') eq 'on')
		{
			Test::More->builder->skip('the control for a lost token would fail an assertion');
			next;
		}

		new_table();
		begin_writing($writer);

		$writer->run('DECLARE c CURSOR FOR SELECT sum(v) FROM t');
		my $messages = with_pause($call, $statement);
		$writer->run(q{SELECT rebuild('t')});
		my $sum = $messages . $writer->run('FETCH c');
		$writer->run('ROLLBACK');

		$control
		  ? like($sum, qr/^(?!5$)\d+$/, "control, level off: a rebuild just after $call is seen")
		  : is($sum, 5, "$level: a rebuild just after $call does no harm");
	}

	for my $point (qw(speculative index))
	{
		new_table();
		begin_writing($writer);

		# The token must be kept safe without any help from the batch.
		$writer->run('SET LOCAL remote_wal.batch_pages = 0');
		my $messages = with_pause(
			$point,
			'INSERT INTO t VALUES (6, 10) ON CONFLICT (id) DO NOTHING',
			'INSERT INTO t VALUES (6, 20);');
		$writer->run('COMMIT');

		$control
		  ? like(
			$messages,
			qr/non-speculative tuple/,
			"control, level off: ON CONFLICT fails at $point")
		  : is($messages . $writer->run('SELECT v FROM t WHERE id = 6'),
			20, "$level: ON CONFLICT, rebuilt at $point, gives way to the other insert");
	}
}

$_->quit for $writer, $storage;
done_testing();
