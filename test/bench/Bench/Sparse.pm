# Work that changes many pages thinly.

package Bench::Sparse;

use strict;
use warnings FATAL => 'all';

use Bench::Server;
use Exporter qw(import);
use Time::HiRes qw(sleep);

our @EXPORT_OK = qw(sparse_workloads);

my $count = 1000;
my $tables = q{
	SET client_min_messages = error;
	DROP TABLE IF EXISTS sparse, history;
	CREATE TABLE sparse (id int PRIMARY KEY, v int, pad char(84) DEFAULT '') WITH (fillfactor = 80);
	CREATE TABLE history (id int, v int);
	INSERT INTO sparse SELECT generate_series(0, 999999), 0;
	VACUUM ANALYZE sparse;
	CREATE OR REPLACE PROCEDURE work(first int) LANGUAGE plpgsql AS $$ BEGIN
		FOR i IN first .. first + 9 LOOP
			UPDATE sparse SET v = v + 1 WHERE id = i * 7919 % 1000000;
			INSERT INTO history VALUES (i, 1);
		END LOOP;
	END $$;};

sub scattered
{
	my ($first, $rows) = @_;
	return 'UPDATE sparse SET v = v + 1 WHERE id = ANY (ARRAY('
	  . "SELECT (g + $first) * 7919 % 1000000 FROM generate_series(1, $rows) g))";
}

# As a transaction's second command.  Level minimal never logs the first.
sub transactions
{
	my @statements = @_;
	return join q{}, map { "BEGIN; DELETE FROM history WHERE false; $_; COMMIT;\n" } @statements;
}

sub written
{
	my ($name, $units, @statements) = @_;
	return [
		$name, $units,
		sub { shift->sql($tables) }, sub { shift->sql(transactions(@statements)) }
	];
}

sub applied
{
	my $publisher;
	my $subscribe = sub {
		my ($server) = @_;

		$publisher =
		  Bench::Server->new('wal_level = logical', 'fsync = off', 'shared_buffers = 128MB')->start;
		$_->sql($tables) for $publisher, $server;
		$publisher->sql('CREATE PUBLICATION p FOR TABLE sparse');
		my (undef, $host, undef, $port) = $publisher->address;
		$server->sql(
			"CREATE SUBSCRIPTION s CONNECTION 'host=$host port=$port dbname=postgres' PUBLICATION p WITH (copy_data = off)"
		);
	};
	my $apply = sub {
		my ($server) = @_;

		$publisher->sql(transactions(map { scattered(20 * $_, 20) } 1 .. $count)
			  . 'UPDATE sparse SET v = -1 WHERE id = 0');
		sleep 0.05 until $server->sql('SELECT v FROM sparse WHERE id = 0') == -1;
		$server->sql('DROP SUBSCRIPTION s');
		$publisher->remove;
	};
	return [ 'Logical apply of 20 updates', $count, $subscribe, $apply ];
}

# Each is a name, its transactions or rows, and code that prepares and that runs it on a server.
sub sparse_workloads
{
	return (
		written('UPDATE of 20 scattered rows', $count, map { scattered(20 * $_, 20) } 1 .. $count),
		written(
			'A procedure of ten updates and ten inserts',
			$count,
			map { "CALL work(${_}0)" } 1 .. $count),
		applied(),
		written('UPDATE of 20,000 scattered rows', 20_000, scattered(0, 20_000)));
}

1;
