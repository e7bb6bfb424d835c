# The column sequences.replicated does not take a logical subscriber for a copy of the sequence.

use strict;
use warnings FATAL => 'all';

use RemoteWal qw(new_primary new_standby sql set_config wait_for_sql);
use RemoteWal::Sequences qw(sql_in_mode wait_for_standby);
use Test::More;

my $primary = new_primary('primary', conf => 'wal_level = logical');
my $subscriber = new_primary('subscriber', extension => 0);
sql($_, 'CREATE TABLE t (id serial PRIMARY KEY)') for $primary, $subscriber;
sql($primary, 'CREATE PUBLICATION p FOR TABLE t');
my $standby = new_standby('standby', $primary);
sql($subscriber,
	"CREATE SUBSCRIPTION subscriber CONNECTION '${\ $primary->connstr} dbname=postgres' PUBLICATION p"
);
wait_for_sql($subscriber, q{SELECT bool_and(srsubstate = 'r') FROM pg_subscription_rel});

my $replicated = 'SELECT replicated FROM remote_wal.sequences';
set_config($primary, 'synchronous_standby_names', 'subscriber');
wait_for_standby($primary, $subscriber, 'sync');
sql_in_mode($primary, 'on', 'INSERT INTO t SELECT FROM generate_series(1, 5)');
is(sql($subscriber, 'SELECT last_value FROM t_id_seq'),
	1, 'the subscriber has not moved its sequence');
is(sql($primary, $replicated), q{}, 'so its confirmation leaves the column NULL');

set_config($primary, 'synchronous_standby_names', 'ANY 2 (subscriber, standby)');
wait_for_standby($primary, $standby, 'quorum');
sql_in_mode($primary, 'on', 'INSERT INTO t DEFAULT VALUES');
is(sql($primary, $replicated), q{}, 'also when it is one of two that are needed');

set_config($primary, 'synchronous_standby_names', 'ANY 1 (subscriber, standby)');
is(sql($primary, $replicated), 't', 'control: a physical standby that is enough makes it true');

done_testing();
