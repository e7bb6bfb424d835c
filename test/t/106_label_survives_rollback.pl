# A connection that drops the database's only labelled sequence, and rolls back, still goes by the label.

use strict;
use warnings FATAL => 'all';

use RemoteWal qw(new_primary sql);
use RemoteWal::Sequences qw(unbacked repeating_after_crash);
use Test::More;

my $node = new_primary('primary', conf => 'max_prepared_transactions = 1');

# In each, a query is planned while the label's row is deleted.
my %undone = (
	'ROLLBACK' => 'BEGIN; DROP SEQUENCE shop.labelled; SELECT 1; ROLLBACK',
	'ROLLBACK TO' => 'BEGIN; SAVEPOINT s; DROP TABLE shop.orders; SELECT 1; ROLLBACK TO s; COMMIT',
	'ROLLBACK PREPARED' =>
	  q{BEGIN; DROP SCHEMA shop CASCADE; SELECT 1; PREPARE TRANSACTION 'p'; ROLLBACK PREPARED 'p'});

for my $way (sort keys %undone)
{
	sql($node, q{
		DROP SCHEMA IF EXISTS shop CASCADE;
		CREATE SCHEMA shop;
		CREATE TABLE shop.orders (id int);
		CREATE SEQUENCE shop.labelled OWNED BY shop.orders.id;
		CREATE SEQUENCE shop.unlabelled});
	sql($node, unbacked('shop.labelled') . unbacked('shop.unlabelled'));
	sql($node, q{SECURITY LABEL FOR remote_wal ON SEQUENCE shop.labelled IS 'sync=on'});
	sql($node, "$undone{$way}; SELECT nextval('shop.labelled'), nextval('shop.unlabelled')");

	my $repeats = repeating_after_crash($node);
	is($repeats->{'shop.labelled'}, 0, "the label protects a draw after a drop and $way");
	is($repeats->{'shop.unlabelled'}, 1,
		'control: the value of a sequence without a label repeats');
}

done_testing();
