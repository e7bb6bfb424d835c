# At level remote, a standby's t_cid and combo flag equal the primary's after
# every kind of write.

use strict;
use warnings FATAL => 'all';

use RemoteWal qw(new_primary session sql wait_for_sql);
use RemoteWal::Storage qw(new_storage set_level begin_writing differing_headers);
use Test::More;

my ($primary, $standby) = new_storage(conf => 'max_prepared_transactions = 2');
my ($writer, $other) = map { session($primary) } 1 .. 2;

my @tables = qw(t child audit low high);
my $schema = q{
	SET client_min_messages = error;
	DROP TABLE IF EXISTS t, child, audit, parts;
	CREATE TABLE t (id int PRIMARY KEY, v int DEFAULT 0, pad text) WITH (fillfactor = 80);
	CREATE TABLE child (id int REFERENCES t ON DELETE CASCADE ON UPDATE CASCADE);
	CREATE TABLE audit (id int);
	CREATE TABLE parts (id int) PARTITION BY RANGE (id);
	CREATE TABLE low PARTITION OF parts FOR VALUES FROM (0) TO (1000);
	CREATE TABLE high PARTITION OF parts FOR VALUES FROM (1000) TO (2000);
	CREATE OR REPLACE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql
	AS $$ BEGIN INSERT INTO audit VALUES (NEW.id); RETURN NEW; END $$;
	CREATE TRIGGER before BEFORE UPDATE ON t FOR EACH ROW WHEN (NEW.v = 7) EXECUTE FUNCTION audit();
	CREATE TRIGGER after AFTER UPDATE ON t FOR EACH ROW WHEN (NEW.v = 7) EXECUTE FUNCTION audit();
	CREATE OR REPLACE FUNCTION noise() RETURNS text LANGUAGE sql
	AS $$ SELECT string_agg(md5(g::text), '') FROM generate_series(1, 400) g $$;
	BEGIN;
	INSERT INTO t (id) SELECT generate_series(1, 600);
	COMMIT};

my $add = 'INSERT INTO t (id) SELECT generate_series(1001, 1600)';
my $rows = join(q{}, map { "$_\n" } 1001 .. 3500) . '\\.';

# A case is SQL or code.  The transaction is still open when headers are compared,
# unless the case ends it: a standby cannot read a table that is locked exclusively.
my @cases = (
	'INSERT' => $add,
	'COPY' => "COPY t (id) FROM STDIN;\n$rows",
	'COPY FREEZE' => "TRUNCATE audit; COPY audit FROM STDIN (FREEZE);\n$rows\nCOMMIT; BEGIN",
	'COPY into partitions' => "COPY parts FROM STDIN;\n1\n1001\n2\n1002\n\\.",
	'a HOT update' => 'UPDATE t SET v = 1 WHERE id = 5',
	'a few changes on each of many pages' => q{
		INSERT INTO t (id, pad) SELECT generate_series(1001, 1600), repeat('x', 900);
		UPDATE t SET v = 1 WHERE id % 5 = 0; DELETE FROM t WHERE id % 7 = 0},
	'updates across pages' => 'UPDATE t SET id = id + 1000',
	'toasted updates' => 'UPDATE t SET pad = noise() WHERE id < 5; UPDATE t SET pad = pad || 1',
	'updates across partitions' =>
	  'INSERT INTO parts SELECT generate_series(1, 500); UPDATE parts SET id = id + 800',
	'an update that must look at its indexes again' => q{
		CREATE FUNCTION write() RETURNS int LANGUAGE sql AS 'SET LOCAL work_mem = 99; SELECT 1';
		CREATE FUNCTION folded() RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN public.write(); END';
		CREATE INDEX ON t ((id + folded()));
		CREATE FUNCTION invalidate() RETURNS int LANGUAGE sql AS 'GRANT SELECT ON t TO PUBLIC; SELECT 1';
		UPDATE t SET v = invalidate() WHERE id < 9},
	'DELETE' => 'DELETE FROM t WHERE id % 3 = 0',
	'changes to own rows' => "$add; UPDATE t SET v = 1; DELETE FROM t WHERE id % 2 = 0",
	'row locks' => "$add; SELECT FROM t FOR SHARE; SELECT FROM t WHERE id % 2 = 0 FOR UPDATE",
	'MERGE' => q{
		MERGE INTO t USING generate_series(400, 800) g ON id = g
		WHEN MATCHED AND id < 500 THEN DELETE
		WHEN MATCHED THEN UPDATE SET v = 1
		WHEN NOT MATCHED THEN INSERT VALUES (g)},
	'upserts' => q{
		INSERT INTO t SELECT generate_series(400, 800) ON CONFLICT (id) DO UPDATE SET v = 1;
		INSERT INTO t SELECT generate_series(700, 900) ON CONFLICT (id) DO UPDATE SET v = 2 WHERE false},
	'writable CTEs' => q{
		WITH gone AS (DELETE FROM t WHERE id < 300 RETURNING id),
			kept AS (INSERT INTO audit SELECT id FROM gone),
			unread AS (UPDATE t SET v = 1 WHERE id > 500)
		SELECT count(*) FROM gone},
	'triggers' => 'UPDATE t SET v = 7',
	'foreign keys' => qq{
		$add; INSERT INTO child SELECT id FROM t;
		UPDATE t SET id = -id WHERE id % 5 = 0; DELETE FROM t WHERE id % 7 = 0},
	'savepoints' => qq{
		SAVEPOINT a; $add; SAVEPOINT b; DELETE FROM t; ROLLBACK TO b; UPDATE t SET v = 1; RELEASE a},
	'subtransactions inside a statement' => qq{
		$add;
		DO \$\$ BEGIN FOR i IN 1001..1200 LOOP
			BEGIN
				UPDATE t SET v = 1 WHERE id = i;
				INSERT INTO audit VALUES (1 / (i % 3));
			EXCEPTION WHEN division_by_zero THEN NULL;
			END;
		END LOOP; END \$\$},
	'a failed statement in a savepoint' => sub {
		$writer->run("$add; SAVEPOINT s");
		$writer->attempt('UPDATE t SET v = 1 / (1500 - id)');
		$writer->run('ROLLBACK TO s');
	},
	'a procedure that commits' => qq{
		COMMIT;
		DO \$\$ BEGIN INSERT INTO audit VALUES (1); $add; COMMIT; END \$\$;
		BEGIN},
	'EvalPlanQual' => sub {
		$other->run('BEGIN; UPDATE t SET v = 1 WHERE id = 300');
		$writer->start('UPDATE t SET v = v + 1');
		$writer->wait_until_blocked('Lock');
		$other->run('COMMIT');
		$writer->finish;
	},
	'a table rewrite' => "$add; ALTER TABLE t ALTER pad TYPE char(1); COMMIT; BEGIN",
	'CREATE TABLE AS' => 'DROP TABLE audit; CREATE TABLE audit AS TABLE t; COMMIT; BEGIN',
	'changes after CLUSTER' => "$add; CLUSTER t USING t_pkey; UPDATE t SET v = 1; COMMIT; BEGIN",
	'a prepared transaction' => "$add; UPDATE t SET v = 1; PREPARE TRANSACTION 'p'; BEGIN",
	'command ids above 32,767' => q{
		DO $$ BEGIN FOR i IN 1..33000 LOOP DELETE FROM scratch WHERE false; END LOOP; END $$;
		INSERT INTO t VALUES (0); UPDATE t SET v = 1 WHERE id = 1; DELETE FROM t WHERE id < 3},
	'more changes to a page than one record holds' => q{
		INSERT INTO audit SELECT generate_series(1, 226);
		DO $$ BEGIN FOR i IN 1..226 LOOP
			INSERT INTO parts VALUES (i);
			DELETE FROM audit WHERE id = i;
		END LOOP; DELETE FROM parts; END $$},
	'writes that are not batched' =>
	  "SET LOCAL remote_wal.batch_pages = 0; $add; UPDATE t SET v = 1",
	'writes with one page to spare' => 'SET LOCAL remote_wal.batch_pages = 1; UPDATE t SET v = 7');

sub check_headers
{
	my ($level, $name, @names) = @_;
	my ($differing, $compared) = differing_headers($primary, $standby, @names);

	return ok(@$differing > 0, "control, level off: headers differ after $name") if $level eq 'off';
	return is_deeply([ $compared > 0, @$differing ], [1], "headers are equal after $name");
}

for my $level (qw(off remote))
{
	set_level($primary, $level);
	for my $i (grep { $_ % 2 == 0 } keys @cases)
	{
		my ($name, $case) = @cases[ $i, $i + 1 ];

		$writer->run($schema);
		begin_writing($writer);
		ref $case ? $case->() : $writer->run($case);
		check_headers($level, $name, @tables);
		$writer->run('ROLLBACK');
		$writer->run(q{COMMIT PREPARED 'p'}) if $name =~ /prepared/;
	}
}

# Logical apply has no executor hook around it.
my $publisher = new_primary('publisher', extension => 0, conf => 'wal_level = logical');
my $connstr = $publisher->connstr('postgres');
sql($_, 'CREATE TABLE applied (id int PRIMARY KEY, v int)') for $publisher, $primary;
sql($publisher, 'CREATE PUBLICATION p FOR TABLE applied');
sql($primary,
	"CREATE SUBSCRIPTION s CONNECTION \$\$$connstr\$\$ PUBLICATION p WITH (copy_data = off)");

for my $level (qw(off remote))
{
	set_level($primary, $level);
	my $mark = length $level;
	sql($publisher, qq{
		BEGIN;
		TRUNCATE applied; INSERT INTO applied VALUES (1); TRUNCATE applied;
		INSERT INTO applied SELECT generate_series(1, 300);
		UPDATE applied SET v = $mark;
		DELETE FROM applied WHERE id > 200;
		COMMIT});
	wait_for_sql($primary, "SELECT count(*) = 200 FROM applied WHERE v = $mark");
	check_headers($level, 'logical apply', 'applied');
}

# No statement would end a batch there, so each change is logged at once.
is( sql($primary, q{
		SELECT count(*), count(DISTINCT start_lsn) FROM remote_wal.sidecars(rel => 'applied')
		WHERE operation = 'delete'}),
	'100|100',
	'logical apply does not batch');

$_->quit for $writer, $other;
done_testing();
