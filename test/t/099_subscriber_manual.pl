# The recipes of docs/subscribers.md, run by the shell as they are printed, and the step of
# docs/removal.md that removes their objects.  Each move has a database of its own.

use strict;
use warnings FATAL => 'all';

use IPC::Run;
use PostgreSQL::Test::Utils;
use RemoteWal qw(sql wait_for_sql crash);
use RemoteWal::Subscriber qw(new_publisher new_stock_server);
use Test::More;

my $page = slurp_file("$ENV{TESTDIR}/docs/subscribers.md");
my %recipes = map { /\A(.*)/ => [/^```sh\n(.*?)^```/msg] } split /^##+ /m, $page;
my %not_run = map { $_ => 1 } map { @$_ } values %recipes;

my ($functions) = @{ $recipes{'Set up'} };
my ($opt_in, $dump, $dump_without_schema, $subscribe) = @{ $recipes{'A new subscriber'} };
my ($prepare, $add_table, $refresh) = @{ $recipes{'A subscriber that exists already'} };
my ($check, $synchronous, $planned, $unplanned, $exact, $opt_out) = map { $recipes{$_}[0] } 'Check',
  'A synchronous subscriber', 'A planned switch', 'An unplanned switch', 'An exact cutover',
  'Opt out';

my $blue = new_publisher('blue', extension => 0, conf => $page =~ /^```ini\n(.*?)^```/ms);
my $green = new_stock_server('green');
my $folder = PostgreSQL::Test::Utils::tempdir();
my ($database, $green_connstr);

# Run recipes in one shell, which stops at the first error.  Return its output, or the errors.
sub shell
{
	my (@blocks) = @_;
	my ($out, $err) = (q{}, q{});

	local $ENV{BLUE} = $blue->connstr($database);
	local $ENV{GREEN} = $green_connstr;
	delete @not_run{ $functions, @blocks };
	my $succeeded = IPC::Run::run([ 'sh', '-ec', join "\n", "cd '$folder'", $functions, @blocks ],
		'<', \undef, '>', \$out, '2>', \$err,
		IPC::Run::timeout($PostgreSQL::Test::Utils::timeout_default));
	return $succeeded ? $out : "failed: $err";
}

sub runs
{
	my ($name, @blocks) = @_;
	return unlike(shell(@blocks), qr/^failed: /, $name);
}

sub on_blue { return sql($blue, shift, $database) }
sub on_green { return sql($green, shift, $database) }

my $orders = 'CREATE TABLE orders (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY);';
my $order = 'INSERT INTO orders DEFAULT VALUES RETURNING id;';

# Make a database on both servers.  Blue's has three orders.
sub begin_move
{
	($database) = @_;
	$green_connstr = $green->connstr($database);
	sql($_, "CREATE DATABASE $database") for $blue, $green;
	on_blue($orders . $order x 3);
	return;
}

# Return the id of a new order on green, or the error.
sub order_on_green
{
	my (undef, $id, $error) = $green->psql($database, $order);
	return $error || $id;
}

# A new subscriber, a planned switch and an exact cutover

begin_move('planned');
on_blue(<<'EOF');
CREATE SCHEMA "it's 100%s odd";
CREATE SEQUENCE "it's 100%s odd"."a ""b"" \c:d";
CREATE SEQUENCE down INCREMENT -2;
CREATE SEQUENCE restarted;
CREATE SEQUENCE set_back;
CREATE SEQUENCE unused START 7;
CREATE SEQUENCE cycling MAXVALUE 3 CYCLE;
CREATE UNLOGGED SEQUENCE unlogged;
SECURITY LABEL FOR remote_wal ON SEQUENCE down IS 'sync=on';
EOF
runs('a stock server subscribes from a schema dump', $opt_in, $dump, $subscribe);
is(shell($check), q{}, 'the check prints nothing when all is well');

on_blue(q{CREATE SEQUENCE only_on_blue; SELECT nextval('only_on_blue')});
like(
	shell('catch_up', $check),
	qr/\Apublic\|only_on_blue\|\d+\|.*does not exist\n\z/,
	'... and names a sequence that green lacks');
on_blue('DROP SEQUENCE only_on_blue');

my $draw_all = 'SELECT seqrelid::regclass::text, nextval(seqrelid) FROM pg_sequence';
on_blue(<<"EOF");
$draw_all WHERE seqrelid <> 'unused'::regclass;
$order
ALTER SEQUENCE restarted RESTART WITH 500;
SELECT setval('set_back', 1000); SELECT setval('set_back', 900, false);
EOF
is( on_blue(
		q{SELECT count(last_value) FROM pg_sequences WHERE sequencename IN ('restarted', 'set_back')}
	),
	0,
	'control: the view shows no value after RESTART and setval(..., false)');

runs('a planned switch', $planned);
is(on_green('SELECT max(id) FROM orders'), 5, '... loses no row');
cmp_ok(order_on_green(), '>', 6, '... and green goes on after a gap');

runs('an exact cutover', $exact);
is( on_green("$draw_all ORDER BY 1"),
	on_blue("$draw_all ORDER BY 1"),
	'... makes each sequence go on just where it would have on blue');

# A server that has the extension.  Another database of blue's stands in for it.

sql($blue, 'CREATE DATABASE installed');
sql($blue, 'CREATE EXTENSION remote_wal', 'installed');
$green_connstr = $blue->connstr('installed');
like(
	shell($dump),
	qr/schema "remote_wal" already exists/,
	'control: a whole dump fails where the extension exists');
sql($blue, 'DROP SCHEMA IF EXISTS "it\'s 100%s odd"', 'installed');
runs('a dump without the schema loads there', $dump_without_schema);
is( sql($blue, q{SELECT tgenabled FROM pg_trigger WHERE tgname = 'follow'; TABLE orders},
		'installed'),
	'R',
	'... and has the trigger');

# The removal

my ($removal) = grep { /DROP EXTENSION/ }
  slurp_file("$ENV{TESTDIR}/docs/removal.md") =~ /^ *```sql\n(.*?)^ *```/msg;
my $has_schema = q{SELECT to_regnamespace('remote_wal') IS NOT NULL};
like(
	($blue->psql($database, 'BEGIN; DROP EXTENSION remote_wal; DROP SCHEMA remote_wal'))[2],
	qr/table remote_wal.sequence_positions depends on schema/,
	'control: the table outlives the extension');
is(on_blue("$removal $has_schema"), 'f', 'the removal leaves nothing');
is(on_blue("CREATE EXTENSION remote_wal; $removal $has_schema"),
	'f', '... and also serves a database that has not opted in');

# Subscribers that exist already, and opting out

for my $tables ('TABLE orders', 'ALL TABLES')
{
	begin_move(lc $tables =~ tr/ /_/r);
	on_green($orders);
	on_blue("CREATE PUBLICATION move FOR $tables");
	runs("FOR $tables: a subscription without positions", $subscribe);
	like(order_on_green(), qr/duplicate key/, 'control: green starts its ids again');

	runs('it is given the table', $prepare, $tables eq 'ALL TABLES' ? () : $add_table, $refresh);
	is(order_on_green(), 4, '... and then goes on past blue');
	on_green('DELETE FROM orders WHERE id = 4');

	on_blue($order);
	runs('opting out', $opt_out);
	on_blue($order x 100);
	runs('... leaves the subscription working', $planned);
	is( on_green(
			q{DROP SCHEMA remote_wal; SELECT count(*), max(id) > pg_sequence_last_value('orders_id_seq') FROM orders}
		),
		'104|t',
		'... with the rows, and without positions or objects');
}

# A synchronous subscriber, and an unplanned switch

begin_move('unplanned');
on_blue('CREATE SEQUENCE tickets');
runs('a synchronous subscriber', $opt_in, $dump, $subscribe, $synchronous);
wait_for_sql($blue, q{SELECT sync_state = 'sync' FROM pg_stat_replication});

my ($id, $ticket) = (split /\n/, on_blue($order x 50 . q{SELECT nextval('tickets');}))[ -2, -1 ];
crash($blue);
runs('an unplanned switch', $unplanned);
is(on_green('SELECT max(id) FROM orders'), $id, '... loses no acknowledged row');
cmp_ok(order_on_green(), '>', $id, '... and repeats no id');
cmp_ok(on_green(q{SELECT nextval('tickets')}), '>', $ticket, '... nor a value that no row holds');

is_deeply([ keys %not_run ], [], 'every recipe of the page has been run');

done_testing();
