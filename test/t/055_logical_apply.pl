# At level minimal, logical apply writes sidecars only where something can read past a change.

use strict;
use warnings FATAL => 'all';

use RemoteWal qw(new_primary sql wait_for_sql insert_lsn);
use RemoteWal::Storage qw(new_storage set_level);
use Test::More;

my ($subscriber) = new_storage();
my $publisher = new_primary('publisher', extension => 0, conf => 'wal_level = logical');

my $tables = join q{}, map { "CREATE TABLE $_ (id int PRIMARY KEY);" } qw(plain watched steps done);
sql($publisher,
	"$tables CREATE TABLE parts (id int PRIMARY KEY); CREATE PUBLICATION p FOR ALL TABLES");
sql($subscriber, $tables . q{
	CREATE TABLE parts (id int PRIMARY KEY) PARTITION BY RANGE (id);
	CREATE TABLE low PARTITION OF parts FOR VALUES FROM (0) TO (10);
	CREATE TABLE high PARTITION OF parts FOR VALUES FROM (10) TO (20);
	CREATE SEQUENCE answer MINVALUE 0;

	CREATE FUNCTION nothing() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
	CREATE TRIGGER t AFTER INSERT ON watched FOR EACH ROW EXECUTE FUNCTION nothing();
	CREATE TRIGGER t AFTER INSERT ON plain FOR EACH ROW EXECUTE FUNCTION nothing();

	CREATE FUNCTION step() RETURNS trigger LANGUAGE plpgsql SET search_path = public AS $$
	DECLARE c refcursor := 'c'; n bigint;
	BEGIN
		IF NEW.id = 1 THEN
			OPEN c FOR SELECT count(*) FROM plain;
		ELSE
			PERFORM rebuild('plain');
			FETCH c INTO n;
			PERFORM setval('answer', n);
		END IF;
		RETURN NEW;
	END $$;
	CREATE TRIGGER t AFTER INSERT ON steps FOR EACH ROW EXECUTE FUNCTION step();

	ALTER TABLE watched ENABLE REPLICA TRIGGER t;
	ALTER TABLE steps ENABLE ALWAYS TRIGGER t;}
	  . "CREATE SUBSCRIPTION s CONNECTION \$\$${\ $publisher->connstr('postgres')}\$\$ PUBLICATION p WITH (copy_data = off)"
);

my $rounds = 0;

# After another change, as replay gets a transaction's first one right
sub apply
{
	my ($changes) = @_;

	$rounds++;
	sql($publisher, "BEGIN; INSERT INTO done VALUES ($rounds); $changes; COMMIT");
	wait_for_sql($subscriber, "SELECT true FROM done WHERE id = $rounds");
	return;
}

for my $level (qw(off minimal remote))
{
	my $control = $level eq 'off';

	set_level($subscriber, $level);
	apply('TRUNCATE plain, watched, steps, parts; INSERT INTO parts VALUES (1)');
	apply(
		'INSERT INTO steps VALUES (1); INSERT INTO plain VALUES (0); INSERT INTO steps VALUES (2)');
	is( sql($subscriber, 'SELECT last_value FROM answer'),
		$control ? 1 : 0,
		($control ? 'control, level off' : $level)
		  . ": a trigger's cursor does not see a later change");

	my $start = insert_lsn($subscriber);
	apply(
		'INSERT INTO plain SELECT generate_series(1, 10); UPDATE plain SET id = -id; DELETE FROM plain'
	);
	is( sql($subscriber,
			"SELECT count(*) FROM remote_wal.sidecars('$start') WHERE operation <> 'lock'"),
		$level eq 'remote' ? 44 : 0,
		"$level: the sidecars of plain changes");
	next if $level ne 'minimal';

	$start = insert_lsn($subscriber);
	apply('INSERT INTO watched VALUES (1); UPDATE parts SET id = 11');
	is( sql($subscriber, "SELECT relation, operation FROM remote_wal.sidecars('$start')"),
		"watched|insert\nlow|delete",
		'minimal: a trigger that fires, and a move between partitions, get theirs');
}

# A process that is killed leaves no line counts for "make coverage".
$subscriber->stop;
done_testing();
