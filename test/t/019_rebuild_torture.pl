# Concurrent transactions check their cursors against a model while pages are
# continually rebuilt and VACUUM runs.  SEED picks the random choices.

use strict;
use warnings FATAL => 'all';

use IPC::Run;
use PostgreSQL::Test::Utils;
use RemoteWal qw(sql run_pgbench);
use RemoteWal::Storage qw(new_storage set_level);
use Test::More;

my $long = $ENV{REMOTE_WAL_TORTURE};
my $seed = $ENV{SEED} // 1;
my $clients = 4;
my $cursors_each = 10;
my $cursors = $long ? 100_000 : 2000;

my ($primary) = new_storage();

# Each client changes only its own rows, and keeps their sum in :total.
my $schema = qq{
	SET client_min_messages = error;
	DROP TABLE IF EXISTS t;
	DROP SEQUENCE IF EXISTS checked, wrong, replaced;
	CREATE SEQUENCE checked MINVALUE 0;
	CREATE SEQUENCE wrong MINVALUE 0;
	CREATE SEQUENCE replaced MINVALUE 0;
	CREATE TABLE t (owner int, id int, v int, pad char(300) DEFAULT '', PRIMARY KEY (owner, id))
	WITH (vacuum_truncate = off);
	INSERT INTO t SELECT o, i, 0 FROM generate_series(0, $clients - 1) o, generate_series(1, 20) i
	ORDER BY o;
} . q{
	CREATE OR REPLACE FUNCTION follow() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
		UPDATE t SET v = v + 1 WHERE owner = NEW.owner AND id = 20;
		RETURN NULL;
	END $$;
	CREATE TRIGGER follow AFTER UPDATE ON t FOR EACH ROW WHEN (NEW.id = 19) EXECUTE FUNCTION follow();

	CREATE OR REPLACE FUNCTION fail_to_delete(who int) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
		DELETE FROM t WHERE owner = who AND id > 20;
		RAISE division_by_zero;
	EXCEPTION WHEN division_by_zero THEN NULL;
	END $$;

	CREATE OR REPLACE FUNCTION rebuild_and_count() RETURNS bigint LANGUAGE sql
	AS $$ SELECT count(nextval('replaced')) FROM generate_series(1, rebuild('t')) $$;
};

my $change = <<'EOF';
\set op random(1, 11)
\set k random(1, 18)
\if :op = 1
  UPDATE t SET v = v + 1 WHERE owner = :client_id AND id = :k;
  \set total :total + 1
\elif :op = 2
  UPDATE t SET v = v + 1 WHERE owner = :client_id AND id <= :k % 6;
  \set total :total + :k % 6
\elif :op = 3
  INSERT INTO t VALUES (:client_id, 20 + :k % 4 + 1, :k)
  ON CONFLICT (owner, id) DO UPDATE SET v = t.v + :k;
  \set total :total + :k
  \set extra :extra + :k
\elif :op = 4
  DELETE FROM t WHERE owner = :client_id AND id > 20;
  \set total :total - :extra
  \set extra 0
  \set many 0
\elif :op = 5
  SAVEPOINT s;
  UPDATE t SET v = v + 1000 WHERE owner = :client_id AND id = :k;
  ROLLBACK TO s;
\elif :op = 6
  SELECT fail_to_delete(:client_id);
\elif :op = 7
  UPDATE t SET v = v + 1 WHERE owner = :client_id AND id = 19;
  \set total :total + 2
\elif :op = 8
  SELECT FROM t WHERE id = :k FOR KEY SHARE;
\elif :op = 9
  UPDATE t SET v = v + 1 WHERE owner = :client_id AND id <= 18 AND id % 2 = :k % 2;
  \set total :total + 9
\elif :op = 10
  DELETE FROM t WHERE owner = :client_id AND id > 24;
  INSERT INTO t SELECT :client_id, generate_series(25, 70), 0;
  UPDATE t SET v = v + :k WHERE owner = :client_id AND id > 24;
  \set total :total + 46 * :k - :many
  \set extra :extra + 46 * :k - :many
  \set many 46 * :k
\else
  SELECT FROM t WHERE owner = :client_id AND id = :k FOR NO KEY UPDATE;
\endif
EOF

# Changes before the first cursor are those that level minimal does not log.
my $transaction = join q{}, "BEGIN;\n", $change x 3, (
	map {
			"DECLARE c$_ CURSOR FOR SELECT sum(v) AS got FROM t WHERE owner = :client_id;\n"
		  . "\\set expected$_ :total\n$change"
	} 1 .. $cursors_each),
  "SELECT rebuild_and_count();\n",
  (map { "FETCH c$_ \\gset\n" . "\\if :got <> :expected$_\nSELECT nextval('wrong');\n\\endif\n" }
	  1 .. $cursors_each),
  "SELECT nextval('checked') FROM generate_series(1, $cursors_each);\nCOMMIT;\n";

my $folder = PostgreSQL::Test::Utils::tempdir();
append_to_file("$folder/client.sql", $transaction);
append_to_file("$folder/storage.sql", "SELECT rebuild_and_count();\n" x 10 . "VACUUM t;\n");

for my $level (qw(off minimal remote))
{
	my $control = $level eq 'off';
	my $wanted = $control ? 2000 : $cursors;

	set_level($primary, $level);
	sql($primary, $schema);

	# It ends when it is told to, or at the latest after an hour.
	my $output = q{};
	my $storage = IPC::Run::start(
		[
			'pgbench', '-n',
			'--time=3600', "--file=$folder/storage.sql",
			$primary->connstr('postgres')
		],
		'&>',
		\$output);
	run_pgbench(
		$primary, '--no-vacuum',
		"--client=$clients", "--random-seed=$seed",
		(map { "--define=$_=0" } qw(total extra many)), "--file=$folder/client.sql",
		'--transactions=' . $wanted / $cursors_each / $clients);
	$storage->pump_nb;
	unlike($output, qr/error/i, "$level: pages were rebuilt and vacuumed to the end");
	$storage->kill_kill;

	my ($checked, $wrong, $replaced) =
	  map { sql($primary, "SELECT nextval('$_')") } qw(checked wrong replaced);
	my $counts = "$level: $wrong wrong of $checked cursors, $replaced pages replaced, seed $seed";
	$long ? diag $counts : note $counts;

	ok($checked == $wanted && $replaced > 0, "$level: every cursor was checked");
	$control
	  ? cmp_ok($wrong, '>', 0, 'control, level off: cursors give wrong results')
	  : is($wrong, 0, "$level: no cursor gives a wrong result");
}

done_testing();
