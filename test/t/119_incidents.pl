# The recipes of docs/incidents.md, run by psql as they are printed.  Only the reader's own values
# are put in: the archive's path, the times and the XID.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use RemoteWal qw(session sql wait_for_sql wait_until);
use RemoteWal::Archive qw(archiving_primary evict);
use Test::More;

my $page = slurp_file("$ENV{TESTDIR}/docs/incidents.md");

# The page's code blocks of one language, in order
sub blocks
{
	my ($language) = @_;
	my @blocks;

	while ($page =~ /^ *```(\w*)\n(.*?)^ *```\n/msg)
	{
		push @blocks, $2 if $1 eq $language;
	}
	return @blocks;
}

my ($set_span, $read, $find, $set_xid, $whole, $target, $is_recovering, @more) = blocks('sql');
my ($reader_conf, $recovery_conf) = blocks('ini');
my ($found, $transaction) = blocks(q{});
is(scalar @more, 0, 'this test runs every recipe');

my ($set_up) =
  slurp_file("$ENV{TESTDIR}/README.md") =~ /^### Who, and which statement\n+```sql\n(.*?)^```/ms;
my ($node, $archive) = archiving_primary('primary', q{});
s{/archive/}{$archive/}g for $reader_conf, $recovery_conf;

$node->append_conf('postgresql.conf',
	"shared_preload_libraries = 'pg_stat_statements, remote_wal'\n$reader_conf");
sql($node, $set_up);
$node->restart;
sql($node, q{
	CREATE EXTENSION pg_stat_statements;
	CREATE ROLE web LOGIN SUPERUSER; CREATE ROLE alice LOGIN SUPERUSER; CREATE ROLE admin SUPERUSER;
	CREATE TABLE customers (id int PRIMARY KEY);
	CREATE TABLE orders (id int PRIMARY KEY, customer int REFERENCES customers ON DELETE CASCADE);
	INSERT INTO customers SELECT generate_series(1, 10);
	INSERT INTO orders SELECT i, (i + 49) / 50 FROM generate_series(1, 500) i});

sub now { return sql($node, 'SELECT clock_timestamp()') }

sub connect_as
{
	my ($login, $application) = @_;
	local @ENV{qw(PGUSER PGAPPNAME)} = ($login, $application);
	return session($node);
}

# The incident.  The first of its two deletes is made before the span begins, and commits inside it.
# Around them are deletes that came too early, were rolled back, or came too late.

my ($web, $culprit) = (connect_as('web', 'shop'), connect_as('alice', 'cleanup'));
my $margin_start = now();
$web->run('DELETE FROM orders WHERE id = 500');
$node->backup('before');
$web->run(q{SET remote_wal.context = 'req 7'; BEGIN; DELETE FROM orders WHERE id = 1});
sql($node, 'DELETE FROM orders WHERE id = 499');
my $since = now();
$web->run('COMMIT; BEGIN; DELETE FROM orders; ROLLBACK');
my $xid = $culprit->run(
	q{
	SET ROLE admin; SET remote_wal.context = 'job 12';
	BEGIN; DELETE FROM customers WHERE id <= 3; SELECT pg_current_xact_id(); COMMIT});
my $until = now();
$web->run('DELETE FROM orders WHERE id = 498');
$_->quit for $web, $culprit;
$node->backup('after');
evict($node);

$set_span =~ s/since '.*'/since '$since'/;
$set_span =~ s/until '.*'/until '$until'/;
$set_xid =~ s/\d+/$xid/;

# The output and the messages of some recipes, in one session
sub recipes
{
	my ($server, @recipes) = @_;
	my (undef, @texts) = $server->psql('postgres', join q{}, $set_span, $set_xid, @recipes);
	return join q{}, @texts;
}

# The rows of a table that the page shows, as psql prints them here
sub shown
{
	my ($table) = @_;
	my (undef, undef, @rows) = split /\n/, $table;
	return join "\n", map { s/ *\| */|/gr =~ s/^ +//r } @rows;
}

sub without_time_and_xid { return shift =~ s/^[^|\n]*\|\d+\|//mgr }

# With the server alive

like(recipes($node, $read), qr/ERROR: .*oldest/s, 'a margin from before the oldest WAL is refused');

# This server is not an hour old.
my $margin = sql($node, "SELECT '$since'::timestamptz - '$margin_start'");
$read =~ s/'1 hour'/'$margin'/ or die 'the recipe has no margin';

my $answer = recipes($node, $read, $find);
is(without_time_and_xid($answer), without_time_and_xid(shown($found)), 'step 2 finds who deleted');
like($answer, qr/\|$xid\|public\.orders\|149\|/, '... and in which transaction');
unlike(recipes($node, $read =~ s/'\Q$margin\E'/'0'/r, $find),
	qr/req 7/, 'control: without the margin, a delete is missed');
is(recipes($node, $read, $whole), shown($transaction), 'step 3 finds the statement');

sql($node, 'VACUUM FULL orders');
is( recipes($node, $read, $find),
	$answer =~ s/public\.orders//gr,
	'after a later rewrite, the rows have no name');
my $read_to_present = $read =~ s/remote_wal\.lsn_at\(:'until'\)/NULL/r;
like(recipes($node, $read_to_present, $find), qr/\A\Q$answer\E\n/, '... unless the range has it');

my $stop_short = recipes($node, $target);
my $query_id =
  recipes($node, $read, "SELECT max(client_query_id) FROM incident WHERE top_xid = :'xid'");
evict($node);
$node->stop('immediate');

# From a restored backup

sub restored
{
	my ($name, $backup, $conf) = @_;
	my $copy = PostgreSQL::Test::Cluster->new($name);

	$copy->init_from_backup($node, $backup);
	$copy->append_conf('postgresql.conf', "remote_wal.restore_command = ''\n$recovery_conf$conf");
	$copy->set_recovery_mode;
	$copy->start;
	return $copy;
}

my $copy = restored('short', 'before', $stop_short);
wait_for_sql($copy, q{SELECT pg_get_wal_replay_pause_state() = 'paused'});
is(sql($copy, 'SELECT count(*) FROM orders WHERE customer <= 3'), 149, 'step 4 has the rows back');

my ($select) = $read =~ /^(SELECT .*);/ms;
my $early = recipes($copy, "SELECT deleted FROM ($select) incident;");
like($early, qr/\A1\D.*WARNING: .*replayed/s, 'a copy that stopped short of the incident warns');
$copy->stop;

# This backup was taken after the incident, so the copy never replays the WAL that it reads.
$copy = restored('past', 'after', q{});
wait_until('recovery has ended', sub { recipes($copy, $is_recovering) eq 'f' });
like(recipes($copy, $read_to_present, $find), qr/\A\Q$answer\E\n/, 'a copy gives the same answer');
is( recipes($copy, $read_to_present, $whole),
	shown($transaction) =~ s/DELETE.*//gr,
	"... but for the statement's text");
like(
	sql($copy, 'EXPLAIN (VERBOSE) DELETE FROM customers WHERE id <= 0'),
	qr/^Query Identifier: $query_id$/m,
	'... which EXPLAIN can confirm');

done_testing();
