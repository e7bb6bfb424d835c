# From the library and the SQL of each earlier release to today's.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use RemoteWal qw(new_primary new_standby sql set_config catch_up insert_lsn crash wait_until);
use RemoteWal::Operations qw(write_rows command_ids $RESTORED);
use Test::More;

# For each release: its programs, its settings, and its objects that give rows.  "stops_with" is
# the error of its standby once an updated database writes an opcode that the release lacks.
my @first_relations = (
	qw(sequences stats status), 'sidecars()',
	'overhead()', 'get_stats()',
	'get_status()', q{get_sequence('s')});
my @releases = (
	{
		version => '0.1.0',
		bindir => $ENV{RELEASE_0_1_0_BINDIR},
		conf => q{},
		relations => \@first_relations,
		readers => [qw(sidecars overhead)],
		stops_with => qr/cannot replay sidecar record/,
	},
	{
		version => '0.2.0',
		bindir => $ENV{RELEASE_0_2_0_BINDIR},
		conf => 'remote_wal.log_commands = on',
		relations => [ @first_relations, 'commands()', 'relation_overhead()', 'get_mode()' ],
		readers => [qw(sidecars overhead commands relation_overhead)],
		has_commands => 1,
		has_labels => 1,
		has_many_page_sidecars => 1,
		stops_with => qr/cannot replay sidecar record/,
	});

plan skip_all => 'the releases need the git history, and PostgreSQL 18 or older'
  if grep { !$_->{bindir} } @releases;

# The release that is being tested, and its servers
my ($release, $primary, $standby);

sub with_release
{
	my ($work) = @_;
	local $ENV{PATH} = "$release->{bindir}:$ENV{PATH}";
	return $work->();
}

sub newest_version
{
	my ($node) = @_;
	return sql($node,
		q{SELECT default_version FROM pg_available_extensions WHERE name = 'remote_wal'});
}

# Start the release's servers.  A user has views of every object that gives rows, and grants.
sub set_up
{
	my $name = $release->{version} =~ tr/./_/r;
	my @relations = @{ $release->{relations} };
	my $readers = join q{, }, map { "remote_wal.$_" } @{ $release->{readers} };
	my $conf = "remote_wal.sequence_sync = on\n$release->{conf}";

	$primary = with_release(sub { new_primary("primary_$name", conf => $conf) });
	$standby = with_release(sub { new_standby("standby_$name", $primary) });
	is( newest_version($primary) . newest_version($standby),
		$release->{version} x 2,
		'both servers run the release');

	sql($primary, "
		CREATE SEQUENCE s;
		CREATE TABLE ids (id bigint DEFAULT remote_wal.nextval('s'));
		CREATE ROLE watcher;
		GRANT SELECT ON remote_wal.status TO watcher;
		GRANT EXECUTE ON FUNCTION remote_wal.get_status, remote_wal.stats_reset, $readers TO watcher;
		GRANT SELECT, INSERT ON ids TO watcher;
		GRANT USAGE ON s TO watcher;
		ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT SELECT ON TABLES TO watcher;"
		  . join q{},
		map { "CREATE VIEW mine_$_ AS SELECT * FROM remote_wal.$relations[$_];" } keys @relations);
	sql($primary, q{
		GRANT EXECUTE ON FUNCTION remote_wal.get_mode TO watcher;
		CREATE SEQUENCE labelled;
		SECURITY LABEL FOR remote_wal ON SEQUENCE labelled IS 'sync=immediate'}
	) if $release->{has_labels};
	return;
}

sub old_sql_works
{
	my ($when) = @_;
	my @views = map { "mine_$_" } keys @{ $release->{relations} };
	my $rows = join q{,}, map { "(SELECT count(v) > 0 FROM $_ v)" } @views;

	is( sql($primary, "
			SET ROLE watcher;
			DO 'BEGIN PERFORM remote_wal.stats_reset(); END';
			INSERT INTO ids DEFAULT VALUES;
			SELECT $rows;
			SELECT sidecar_tuples, stats_reset <= now(), level FROM remote_wal.stats, remote_wal.status"),
		join(q{|}, ('t') x @views) . "\n1|t|remote",
		"a user's views and grants work $when");
	return if !$release->{has_labels};

	# Only the label can make a draw that is rolled back flush its record.
	my $draw = q{
		SET remote_wal.sequence_sync = off;
		ALTER SEQUENCE labelled RESTART;
		BEGIN;
		SELECT pg_current_wal_insert_lsn() AS before \gset
		SELECT nextval('labelled') \gset
		SELECT pg_current_wal_flush_lsn() > :'before';
		ROLLBACK};
	is(sql($primary, $draw), 't', "its label holds $when");
	return;
}

# Many pages, thinly changed, and every kind of change
sub write_workload
{
	my ($table) = @_;

	write_rows($primary, $table);
	sql($primary, "
		CREATE TABLE wide_$table WITH (fillfactor = 50) AS SELECT generate_series(1, 2000) AS id;
		BEGIN;
		UPDATE wide_$table SET id = -id WHERE id % 100 = 0;
		SELECT FROM wide_$table WHERE id < 0 FOR UPDATE;
		DELETE FROM wide_$table WHERE id % 150 = 0;
		COMMIT");
	return;
}

# The command records of changes that are nested, rolled back, or made by emptying a table
sub commands_written
{
	my $start = insert_lsn($primary);

	sql($primary, q{
		SET compute_query_id = on;
		BEGIN;
		CREATE TABLE emptied (id int);
		DO 'BEGIN INSERT INTO ids VALUES (1); END';
		SAVEPOINT s; DELETE FROM ids; ROLLBACK TO s;
		TRUNCATE emptied;
		DROP TABLE emptied;
		COMMIT});
	return sql($primary,
		"SELECT command_id, statement, depth, query_id FROM remote_wal.commands('$start')");
}

sub definitions
{
	my ($database, $install) = @_;

	sql($primary, "CREATE DATABASE $database");
	sql($primary, $install, $database);
	return sql(
		$primary, q{
		SELECT extversion FROM pg_extension WHERE extname = 'remote_wal';
		SELECT pg_describe_object(classid, objid, 0), pg_get_functiondef(p.oid), proacl,
			pg_get_viewdef(c.oid), relacl
		FROM pg_depend
		LEFT JOIN pg_proc p ON classid = p.tableoid AND objid = p.oid
		LEFT JOIN pg_class c ON classid = c.tableoid AND objid = c.oid
		WHERE deptype = 'e' AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'remote_wal')
		ORDER BY 1}, $database);
}

sub standby_follows_until_update
{
	set_config($primary, 'remote_wal.log_users', 'on');
	sql($primary,
		'BEGIN; ALTER EXTENSION remote_wal UPDATE; UPDATE wide_crashed SET id = 1 WHERE id % 99 = 0; ROLLBACK'
	);
	write_workload('followed');
	sql($primary, 'TRUNCATE wide_followed; VACUUM FULL wide_followed; DROP TABLE wide_followed');
	catch_up($primary, $standby);
	is(command_ids($standby, 'followed'),
		$RESTORED, 'a standby with the release follows, past an update that was rolled back');

	sql($primary, 'ALTER EXTENSION remote_wal UPDATE');
	old_sql_works('after the update');
	write_workload('updated');
	wait_until('the standby stops', sub { !-e $standby->data_dir . '/postmaster.pid' });
	like(
		slurp_file($standby->logfile),
		$release->{stops_with},
		'control: it does not follow past the update');

	with_release(sub { $standby->stop('immediate', fail_ok => 1) });
	$standby->start;
	catch_up($primary, $standby);
	is(command_ids($standby, 'updated'), $RESTORED, 'a standby with the new library follows');
	return;
}

sub upgrade
{
	set_up();
	old_sql_works('on the release');
	my $commands = $release->{has_commands} && commands_written();
	my $start = insert_lsn($primary);
	write_workload('crashed');
	my $drawn = sql($primary, q{SELECT max(nextval('s')) FROM generate_series(1, 100)});
	my $range = "('$start', '" . insert_lsn($primary) . q{')};
	my $read = join q{}, map { "SELECT * FROM remote_wal.$_$range;" } @{ $release->{readers} };
	my $as_released = sql($primary, $read);

	is( sql($primary, "
			SELECT max(pages) > 1 FROM (
				SELECT count(DISTINCT (relfilenode, (tid::text::point)[0])) AS pages
				FROM remote_wal.sidecars$range GROUP BY start_lsn) s"),
		$release->{has_many_page_sidecars} ? 't' : 'f',
		'the old WAL has sidecars of many pages if the release writes them');

	with_release(sub { crash($primary) });
	$primary->start;
	isnt(newest_version($primary), $release->{version},
		'the primary restarts with the new library');
	is(command_ids($primary, 'crashed'), $RESTORED, 'it replays the old sidecars');
	cmp_ok(sql($primary, q{SELECT nextval('s')}), '>', $drawn, 'and the old sequence records');
	is(sql($primary, $read), $as_released, 'the readers give what the release gave');
	old_sql_works('before the update');

	standby_follows_until_update();
	is(sql($primary, $read), $as_released, 'the old WAL reads as before');
	$standby->stop;

	if ($release->{has_commands})
	{
		isnt(commands_written(), $commands, 'control: log_users adds command records');
		set_config($primary, 'remote_wal.log_users', 'off');
		is(commands_written(), $commands, 'without it they are those of the release');
	}

	my $old = "CREATE EXTENSION remote_wal VERSION '$release->{version}';";
	my $fresh = definitions(fresh => 'CREATE EXTENSION remote_wal');
	is(definitions(updated => "$old ALTER EXTENSION remote_wal UPDATE"),
		$fresh, 'an updated database equals a fresh one');
	isnt(definitions(kept => $old), $fresh, 'control: one that is not updated does not');
	return;
}

for my $next (@releases)
{
	$release = $next;
	subtest "from $release->{version}" => \&upgrade;
}

for my $function (
	qw(get_stats get_status get_mode get_sequence sidecars overhead commands relation_overhead))
{
	my (undef, undef, $error) = $primary->psql(
		'postgres', "BEGIN;
		CREATE FUNCTION odd(OUT a int, OUT b int) RETURNS SETOF record
		AS 'remote_wal', 'remote_wal_$function' LANGUAGE C;
		SELECT * FROM odd()");
	like(
		$error,
		qr/odd does not match the remote_wal library\nDETAIL:  It is declared with 2 columns/,
		"$function refuses a declaration of no release");
}

done_testing();
