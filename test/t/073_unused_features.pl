# A session that uses no feature does not wait for our locks, keep our memory or repeat our work.

use strict;
use warnings FATAL => 'all';

use Carp qw(croak);
use IPC::Run;
use PostgreSQL::Test::Utils;
use RemoteWal qw(new_primary session sql pause_process);
use Test::More;

my $node =
  new_primary('primary', conf => "remote_wal.level = off\nmax_locks_per_transaction = 256");
sql($node, q{
	CREATE TABLE plain (v int);
	CREATE TABLE numbered (id int GENERATED ALWAYS AS IDENTITY, v int);
	CREATE SEQUENCE s;
	CREATE SEQUENCE labelled});

# Does the SQL, in a new connection, wait while another session has locked a catalog?
sub waits_for
{
	my ($catalog, $query) = @_;
	my $holder = session($node);

	$holder->run("BEGIN; LOCK $catalog");
	my (undef, undef, $error) = $node->psql('postgres', "SET lock_timeout = '50ms'; $query");
	$holder->run('ROLLBACK');
	$holder->quit;
	croak $error if $error && $error !~ /lock timeout/;
	return $error ? 1 : 0;
}

my @innocent = (
	'SELECT 1',
	'INSERT INTO plain VALUES (1)',
	'UPDATE numbered SET v = 1',
	q{COPY plain FROM PROGRAM 'echo 1'},
	'TABLE pg_sequences');
is(waits_for('pg_seclabel', $_), 0, "a lock on pg_seclabel does not hold up $_") for @innocent;
is(waits_for('pg_seclabel', q{SELECT nextval('s')}), 1, 'control: a draw must know its label');
is(waits_for('pg_extension', 'INSERT INTO plain VALUES (1)'),
	0, 'at level off, a lock on pg_extension does not hold up a write');
{
	# A connection commits once before its first statement.
	local $ENV{PGOPTIONS} = '-c lock_timeout=50ms';
	is(waits_for('pg_namespace', 'SELECT 1'), 0, 'a lock on pg_namespace holds up no commit');
}

# pgbench names its first prepared statement P_0, so each of these statements refers to itself.
# Our utility hook must not follow that loop, which cannot be interrupted.
my %loops = (
	'EXECUTE "P_0"' => qr/stack depth limit exceeded/,
	'EXPLAIN ANALYZE EXECUTE "P_0"' => qr{processed: 1/1});
for my $loop (sort keys %loops)
{
	my $output;

	IPC::Run::run([ 'pgbench', '-n', '-t1', '-Mprepared', '-f-', $node->connstr('postgres') ],
		'<', \$loop, '>&', \$output, IPC::Run::timeout($PostgreSQL::Test::Utils::timeout_default));
	like($output, $loops{$loop}, "a prepared $loop ends as it does on stock");
}

# The catalog cache must not remember tables that are gone.

sub cache_growth
{
	my ($mode, $each) = @_;
	my $size =
	  q{SELECT used_bytes FROM pg_backend_memory_contexts WHERE name = 'CacheMemoryContext'};
	my $work = sub { "$each\n" x shift };
	my $session = session($node);

	$session->run("SET remote_wal.sequence_sync = $mode; $size;" . $work->(50));
	my $before = $session->run($size);
	$session->run($work->(200));
	my $growth = $session->run($size) - $before;
	$session->quit;
	return int($growth / 200);
}

my $table = 'CREATE TABLE brief (v int); INSERT INTO brief VALUES (1); DROP TABLE brief;';
for my $mode (qw(off on))
{
	cmp_ok(cache_growth($mode, $_), '<', 20, "$mode: nothing is kept for a table after $_")
	  for $table, "BEGIN; $table COMMIT;";
}

# After a reset of the caches, statements must not each go through all the transaction's locks.
# Doing so would look up every locked relation, and fill the emptied catalog cache again.

sql($node,
	'CREATE TABLE whole (id int) PARTITION BY LIST (id);' . join q{},
	map { "CREATE TABLE part$_ PARTITION OF whole FOR VALUES IN ($_);" } 1 .. 300);

sub catalog_scans_after
{
	my ($change) = @_;
	my $scans = q{SELECT sum(pg_stat_get_xact_numscans(indexrelid)) FROM pg_index
		WHERE indrelid IN ('pg_class'::regclass, 'pg_sequence'::regclass)};
	my $session = session($node);

	$session->run("BEGIN; LOCK whole IN ROW EXCLUSIVE MODE; INSERT INTO plain VALUES (1)");

	# A session that is stopped cannot keep up with the invalidations, so its queue overflows.
	my $pid = pause_process($node, 'pid = ' . $session->pid, 'ClientRead');
	sql($node, "$change; BEGIN;" . $table x 300 . 'COMMIT');
	kill 'CONT', $pid;
	$session->run('SELECT FROM s');
	my $before = $session->run("$scans; $scans") =~ s/.*\n//r;
	$session->run('INSERT INTO plain VALUES (1); INSERT INTO numbered (v) VALUES (1);' x 3);
	my $count = $session->run($scans) - $before;
	$session->quit;
	return $count;
}

my $label = q{SECURITY LABEL FOR remote_wal ON SEQUENCE labelled IS 'sync=immediate'};
cmp_ok(catalog_scans_after('SELECT'), '<', 100, 'inserts after a reset do not look at every lock');
cmp_ok(catalog_scans_after($label), '<', 100, "nor after the database's first label");
cmp_ok(catalog_scans_after('SELECT'), '<', 100, 'nor in a database that has labels');
is(waits_for('pg_seclabel', $_), 0, "with labels too, pg_seclabel does not hold up $_")
  for @innocent;

done_testing();
