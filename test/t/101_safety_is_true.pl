# remote_wal.safety says exactly what real crashes and failovers show.
#
# A case is a choice of settings and a kind of sequence.  In each, two roles draw from sequences
# of their own: once while the standbys are up, and once after the heirs, which take over at the
# failover, have been cut off.  A case repeats if a value that was acknowledged comes back from
# any of its sequences.  The cases share one crash, and one failover to each heir.

use strict;
use warnings FATAL => 'all';

use Carp qw(croak);
use List::Util qw(all any);
use RemoteWal qw(new_standby sql wait_for_sql catch_up crash);
use RemoteWal::Safety qw(set_server);
use RemoteWal::Sequences qw(unbacked sql_in_mode repeating promote);
use RemoteWal::Subscriber qw(
  new_publisher new_stock_server load_subscriber_sql subscribe wait_for_apply
);
use Test::More;

my $SYNC = 'remote_wal.sequence_sync';
my $COMMIT = 'remote_wal.sequence_commit';

# The server's synchronous_commit and sequence_commit
my %SERVER = (waits => [qw(on inherit)], local => [qw(local inherit)], ids => [qw(off on)]);
my %DATABASE = (none => undef, on => "$SYNC = 1", write => q{synchronous_commit = 'Remote_Write'});

# The setting of the role "app".  The role "plain" has none.
my %ROLE = (
	none => undef,
	off => "$SYNC = 'FALSE'",
	async => 'synchronous_commit = off',
	inherit => "$COMMIT = inherit");

# The kinds of sequence, as DDL and a label
my $strict = 'sync=on, commit=on';
my %KIND = (
	plain => ['SEQUENCE %s'],
	sync => [ 'SEQUENCE %s', 'sync=on' ],
	commit => [ 'SEQUENCE %s', 'commit=remote_write' ],
	both => [ 'SEQUENCE %s', $strict ],
	unlogged => [ 'UNLOGGED SEQUENCE %s', $strict ],
	cycle => [ 'SEQUENCE %s MAXVALUE 2 CYCLE', $strict ]);

my @ROLES = qw(plain app);
my @PHASES = qw(early late);

my $primary =
  new_publisher('primary', conf => "max_locks_per_transaction = 256\ncheckpoint_timeout = 1d\n");
my $admin = sql($primary, 'SELECT current_user');
sql($primary, "CREATE ROLE $_ LOGIN IN ROLE pg_write_all_data") for @ROLES;
sql($primary, 'CREATE DATABASE shop');
sql($primary, 'CREATE EXTENSION remote_wal; CALL remote_wal.publish_sequences()', 'shop');
sql($primary, 'CREATE PUBLICATION everything FOR ALL TABLES', $_) for qw(postgres shop);

# A set-up is a choice of standbys, with the choices of settings to try under it:
#
#   names => synchronous_standby_names; heir => the name of the server to fail over to
#   stranded => true if the standbys that are left after the cut cannot confirm a draw
#   modes, servers, databases, roles, kinds => the choices
sub set_up
{
	my ($name, %given) = @_;
	return {
		name => $name,
		database => 'postgres',
		modes => ['on'],
		servers => ['ids'],
		databases => ['none'],
		roles => [qw(none inherit)],
		kinds => [qw(plain both)],
		%given
	};
}

# Every way to pick one item from each list
sub combinations
{
	my ($first, @rest) = @_;
	return [] if !$first;
	my @tails = combinations(@rest);
	return map {
		my $head = $_;
		map { [ $head, @$_ ] } @tails
	} @$first;
}

# The cases of a set-up.  A case's name lists its choices, and begins its sequences' names.
sub cases_of
{
	my ($set_up) = @_;
	return
	  map { join '_', $set_up->{name}, @$_ }
	  combinations(@$set_up{qw(servers modes databases roles kinds)});
}

sub sequences_of
{
	my ($case) = @_;
	return map { join '_', $case, @$_ } combinations(\@PHASES, \@ROLES);
}

sub create_sequences
{
	my ($set_up) = @_;
	my $script = 'SET synchronous_commit = off;';

	for my $case (cases_of($set_up))
	{
		my ($ddl, $label) = @{ $KIND{ $case =~ s/.*_//r } };

		for my $name (sequences_of($case))
		{
			$script .= sprintf("CREATE $ddl;", $name) . unbacked($name);
			$script .= "SECURITY LABEL FOR remote_wal ON SEQUENCE $name IS '$label';" if $label;
		}
	}

	# A commit that waits for the disk keeps all of these through a crash.
	sql_in_mode(
		$primary,
		'off',
		"$script SET synchronous_commit = local; SELECT pg_logical_emit_message(true, 'flush', '')",
		$set_up->{database});
	return;
}

# By case, what the view said and why.  By sequence, the value that was acknowledged.
my (%said, %reasons, %acknowledged);

# SQL that removes the stored settings.  It does not flush the WAL, since that could save a draw
# which should have made its own flush.
sub reset_settings
{
	my ($database) = @_;
	return "SET synchronous_commit = off;
		ALTER DATABASE $database RESET ALL; ALTER ROLE app RESET ALL;\n";
}

# A script that stores settings, asks the view, draws as each role, and removes the settings.
sub script_for
{
	my ($set_up, $phase, $prefix, $for_database, $for_role) = @_;
	my $database = $set_up->{database};
	my @cases = map { "${prefix}_$_" } @{ $set_up->{kinds} };
	my $script = q{};

	# Draws that are stranded must give up.  Positions are published a window ahead.
	my $timeout = $phase eq 'late' && $set_up->{stranded} ? 1 : 0;
	my $draws = $database eq 'shop' ? 10_000 : 1;

	$script .= "ALTER DATABASE $database SET $for_database;\n" if $for_database;
	$script .= "ALTER ROLE app SET $for_role;\n" if $for_role;
	for my $case ($phase eq 'early' ? @cases : ())
	{
		$script .= "SELECT '$case', survives, array_to_string(reasons, '|') FROM remote_wal.safety
			WHERE sequence = '${case}_early_app'::regclass;\n";
	}
	for my $role (@ROLES)
	{
		$script .= "\\connect - $role\nSET remote_wal.sequence_timeout = $timeout;\n";
		$script .= "SELECT '$_', max(nextval('$_')) FROM generate_series(1, $draws);\n"
		  for map { "${_}_${phase}_$role" } @cases;
	}
	return "$script\\connect - $admin\n" . reset_settings($database);
}

# Change the server's settings, and wait until the worker and the WAL senders have them.
sub configure_server
{
	my ($names, $server, $mode) = @_;

	set_server(
		$primary, $mode,
		synchronous_standby_names => $names,
		synchronous_commit => $SERVER{$server}[0],
		$COMMIT => $SERVER{$server}[1]);
	wait_for_sql(
		$primary, "SELECT count(*) = 0 FROM pg_stat_replication
		WHERE (sync_priority > 0) <> ('$names' ~ application_name)");
	return;
}

# Go through all the cases of a set-up, and note the view's answers and the values drawn.
sub draw
{
	my ($set_up, $phase) = @_;

	for my $choice (combinations(@$set_up{qw(servers modes)}))
	{
		my $script = "SET synchronous_commit = off;\n";

		configure_server($set_up->{names}, @$choice);
		for my $stored (combinations(@$set_up{qw(databases roles)}))
		{
			$script .= script_for(
				$set_up, $phase,
				join('_', $set_up->{name}, @$choice, @$stored),
				$DATABASE{ $stored->[0] },
				$ROLE{ $stored->[1] });
		}

		my (undef, $rows, $errors) =
		  $primary->psql($set_up->{database}, $script, on_error_stop => 0);
		croak $errors if $errors =~ /(?:ERROR|FATAL|WARNING):(?!.*sequence_timeout)/;
		for my $row (split /\n/, $rows)
		{
			my ($name, $result, @why) = split /\|/, $row;

			if ($result =~ /\d/) { $acknowledged{$name} = $result; }
			else { ($said{$name}, $reasons{$name}) = ($result, \@why); }
		}
	}
	return;
}

# Draw again on a server, and return the cases of these set-ups in which a value comes back.
sub repeating_cases
{
	my ($node, $database, @set_ups) = @_;
	my @cases = map { cases_of($_) } grep { $_->{database} eq $database } @set_ups;
	my %earlier = %acknowledged{ grep { $acknowledged{$_} } map { sequences_of($_) } @cases };
	my $repeats = repeating($node, \%earlier, $database);

	return grep {
		any { $repeats->{$_} }
		  sequences_of($_)
	} @cases;
}

# What each case turned out to survive, if not a failover
my %survived;

sub crash_primary
{
	my (@set_ups) = @_;

	crash($primary);
	$primary->start;
	$survived{$_} = 'nothing' for map { repeating_cases($primary, $_, @set_ups) } qw(postgres shop);
	return;
}

# With no standby there is nothing to fail over to.  A backup would begin with a checkpoint, so
# these cases have a crash of their own.
my $alone = set_up('alone', names => q{}, modes => [qw(off on)]);
create_sequences($alone);
draw($alone, 'early');
$survived{$_} = 'crash' for cases_of($alone);
crash_primary($alone);

# The crash may have undone the last removal of the settings.
sql($primary, reset_settings($alone->{database}));

# The subscription "bare" follows a database that has no positions, and is never cut off.
# "copy" follows the database "shop", which has them.
my %stranded = (heir => 'standby', names => 'standby', stranded => 1);
my %shop = (heir => 'subscriber', database => 'shop');
my @set_ups = (
	set_up(
		'sync', %stranded,
		modes => [qw(off on)],
		servers => [ sort keys %SERVER ],
		databases => [ sort keys %DATABASE ],
		roles => [ sort keys %ROLE ],
		kinds => [qw(plain sync commit both)]),
	set_up('kinds', %stranded, roles => ['none'], kinds => [qw(unlogged cycle)]),
	set_up('async', heir => 'standby', names => q{}, modes => [qw(off on)]),
	set_up('any1', heir => 'standby', names => 'ANY 1 (standby, bare)'),
	set_up('first1', heir => 'standby', names => 'FIRST 1 (standby, bare)'),
	set_up('any2', %stranded, names => 'ANY 2 (standby, bare)'),
	set_up('bare', heir => 'subscriber', names => 'bare'),
	set_up('copy', %shop, names => 'copy', stranded => 1, servers => [qw(ids waits)]),
	set_up('other', %shop, names => 'bare'));

# On some servers, an unlogged sequence that a standby knows only from the WAL cannot be read
# after its promotion.  So these go into the backup.
create_sequences($_) for grep { $_->{name} eq 'kinds' } @set_ups;
my $standby = new_standby('standby', $primary);
my $subscriber = new_stock_server('subscriber');
create_sequences($_) for grep { $_->{name} ne 'kinds' } @set_ups;

sql($subscriber, 'CREATE DATABASE shop');
load_subscriber_sql($primary, $subscriber, database => 'shop');
for my $set_up (grep { $_->{heir} eq 'subscriber' } @set_ups)
{
	my @names = map { sequences_of($_) } cases_of($set_up);
	sql($subscriber, join(q{}, map { "CREATE SEQUENCE $_;" } @names), $set_up->{database});
}
subscribe($primary, $subscriber, name => 'bare');
subscribe($primary, $subscriber, name => 'copy', database => 'shop');
catch_up($primary, $standby);

draw($_, 'early') for @set_ups;

catch_up($primary, $standby);
wait_for_apply($primary, $subscriber, name => 'copy');
promote($standby);
sql($subscriber, 'ALTER SUBSCRIPTION copy DISABLE', 'shop');
wait_for_sql($primary, q{SELECT array_agg(application_name) = '{bare}' FROM pg_stat_replication});

draw($_, 'late') for @set_ups;

# Each look draws from all sequences of a database, so there is one for each heir and database.
for my $heir ($standby, $subscriber)
{
	my @inherited = grep { $_->{heir} eq $heir->name } @set_ups;
	$survived{$_} = 'crash' for map { repeating_cases($heir, $_, @inherited) } qw(postgres shop);
}
crash_primary(@set_ups);

for my $set_up ($alone, @set_ups)
{
	my @cases = cases_of($set_up);
	my @unanswered = grep { /_early_/ && !$acknowledged{$_} } map { sequences_of($_) } @cases;

	is("@unanswered", q{}, "$set_up->{name}: draws succeed while the standbys are up");
	is_deeply(
		{ %said{@cases} },
		{ map { $_ => $survived{$_} // 'failover' } @cases },
		"$set_up->{name}: the view is right about all " . @cases . ' cases');
}

for my $reason (
	'sequence_sync is off on this server',
	'sequence_sync is off for role',
	'synchronous_commit is off',
	'synchronous_commit is local',
	'synchronous_standby_names',
	'logical standby "bare" gets no',
	'logical standby "bare" follows another',
	'unlogged',
	'cycle')
{
	# Without a standby, no failover was tried.
	my @cases = grep { @{ $reasons{$_} } == 1 && $reasons{$_}[0] =~ /^$reason/ }
	  map { cases_of($_) } @set_ups;

	ok(@cases && (all { $survived{$_} } @cases), "$reason: this reason alone repeats values");
}

# A name gives the set-up, and the choices for the server, the mode, the database, the role and
# the sequence.
for my $case (
	[ 'async_ids_on_none_none_plain', 'crash', 'sequence_commit with no standby named' ],
	[ 'sync_local_on_none_none_plain', 'crash', 'synchronous_commit = local with inherit' ],
	[
		'sync_waits_off_none_async_sync', 'crash',
		'a label with a role that commits asynchronously'
	],
	[ 'sync_ids_on_none_inherit_plain', 'crash', 'a role that sets inherit' ],
	[ 'sync_local_off_none_off_both', 'failover', 'an enforced label under the weakest settings' ],
	[ 'copy_ids_on_none_inherit_both', 'failover', 'a subscriber that gets positions' ])
{
	my ($name, $expected, $what) = @$case;

	is( "$said{$name} " . ($survived{$name} // 'failover'),
		"$expected $expected",
		"$what survives a $expected, as the view says");
}

done_testing();
