# Logical replication from a server that has the library to a stock one.
#
# A subscription, its slot and its application_name are named after the subscriber, unless
# "name" is given.  The options "database" and "name" work in every function that takes options.

package RemoteWal::Subscriber;

use strict;
use warnings FATAL => 'all';

use Carp qw(croak);
use Exporter qw(import);
use IPC::Run;
use PostgreSQL::Test::Cluster;
use RemoteWal qw(new_primary sql wait_until);

our @EXPORT_OK = qw(
  new_publisher new_stock_server new_subscriber load_subscriber_sql load_schema_dump
  subscribe unsubscribe wait_for_copy wait_for_apply last_value
);

my $CONF = <<'EOF';
wal_level = logical
max_prepared_transactions = 10
max_logical_replication_workers = 8
max_worker_processes = 16
wal_retrieve_retry_interval = 50ms
wal_writer_delay = 10ms
wal_receiver_status_interval = 1s
EOF

# A started primary that can publish.  It takes the options of new_primary().
sub new_publisher
{
	my ($name, %options) = @_;
	return new_primary($name, %options, conf => $CONF . ($options{conf} // q{}));
}

# A started server with neither the library nor the extension.
#
#   conf => more settings
sub new_stock_server
{
	my ($name, %options) = @_;
	my $node = PostgreSQL::Test::Cluster->new($name);

	$node->init(allows_streaming => 'logical');
	$node->append_conf('postgresql.conf', $CONF . <<'EOF' . ($options{conf} // q{}));
shared_buffers = 16MB
max_connections = 30
autovacuum = off
log_statement = none
EOF
	$node->start;
	return $node;
}

# A stock server that has the publisher's schema and has caught up with a publication, which
# must exist.  It takes the options of new_stock_server() and subscribe().
#
#   schema => DDL to run in place of a schema dump and before subscriber_sql()
sub new_subscriber
{
	my ($name, $publisher, %options) = @_;
	my $node = new_stock_server($name, %options);

	sql($node, "CREATE DATABASE $options{database}")
	  if ($options{database} // 'postgres') ne 'postgres';
	if (defined $options{schema})
	{
		sql($node, $options{schema}, $options{database});
		load_subscriber_sql($publisher, $node, %options);
	}
	else
	{
		load_schema_dump($publisher, $node, %options);
	}
	subscribe($publisher, $node, %options);
	return $node;
}

sub load_subscriber_sql
{
	my ($publisher, $subscriber, %options) = @_;
	my $ddl = sql($publisher, 'SELECT remote_wal.subscriber_sql()', $options{database});

	sql($subscriber, "SET client_min_messages = warning; $ddl", $options{database});
	return;
}

# Load a dump of the publisher's schema, and return the errors.  A server that has no library
# cannot create the extension, so the statements that name it are left out.
#
#   dump => options for pg_dump in place of --schema-only
sub load_schema_dump
{
	my ($publisher, $subscriber, %options) = @_;
	my $database = $options{database} // 'postgres';
	my @pg_dump = (
		qw(pg_dump --no-publications --no-subscriptions --no-security-labels),
		@{ $options{dump} // ['--schema-only'] });
	my $dump;

	IPC::Run::run([ @pg_dump, $publisher->connstr($database) ], '>', \$dump)
	  or croak 'pg_dump failed';
	$dump =~ s/^(?:CREATE|COMMENT ON) EXTENSION .*\bremote_wal\b.*//mg;
	return ($subscriber->psql($database, $dump, on_error_stop => 0))[2];
}

# Subscribe, and wait until the subscriber has caught up.
#
#   publication => its name, if not "everything"; with => the subscription's parameters
sub subscribe
{
	my ($publisher, $subscriber, %options) = @_;
	my $name = $options{name} // $subscriber->name;
	my $connstr = $publisher->connstr($options{database} // 'postgres');
	my $publication = $options{publication} // 'everything';
	my $with = $options{with} ? "WITH ($options{with})" : q{};

	sql($subscriber,
		"CREATE SUBSCRIPTION $name CONNECTION \$\$$connstr\$\$ PUBLICATION $publication $with",
		$options{database});
	wait_for_copy($subscriber, %options);
	wait_for_apply($publisher, $subscriber, %options);
	return;
}

sub unsubscribe
{
	my ($subscriber, %options) = @_;
	sql($subscriber, 'DROP SUBSCRIPTION ' . ($options{name} // $subscriber->name),
		$options{database});
	return;
}

# Wait until every table has had its initial copy.
sub wait_for_copy
{
	my ($subscriber, %options) = @_;
	my $copying = q{SELECT count(*) FROM pg_subscription_rel WHERE srsubstate NOT IN ('r', 's')};

	wait_until('the tables are copied', sub { !sql($subscriber, $copying, $options{database}) });
	return;
}

# Wait until the subscriber has applied every commit so far, the asynchronous ones too.
sub wait_for_apply
{
	my ($publisher, $subscriber, %options) = @_;
	my $name = $options{name} // $subscriber->name;

	# The commit of a transaction that has written WAL flushes what is before it.
	my $lsn = sql($publisher,
		q{SET synchronous_commit = local; SELECT pg_logical_emit_message(true, 'flush', '')});
	my $applied = "SELECT count(*) FROM pg_stat_replication
		WHERE application_name = '$name' AND replay_lsn >= '$lsn'";

	wait_until("$name has applied the WAL up to $lsn", sub { sql($publisher, $applied) });
	return;
}

# The last value that a sequence has handed out or been set to, or '' if there is none.  The
# name is spelled as in SQL.
sub last_value
{
	my ($node, $sequence, $database) = @_;
	return sql($node, "SELECT last_value FROM $sequence WHERE is_called", $database);
}

1;
