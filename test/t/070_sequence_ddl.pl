# A draw stays protected when DDL changes its sequence's file or policy before the commit.

use strict;
use warnings FATAL => 'all';

use RemoteWal qw(new_primary new_standby session sql set_config catch_up pause_process crash);
use RemoteWal::Sequences qw(unbacked repeating wait_for_standby start_commit promote);
use Test::More;

my $primary = new_primary('primary',
	conf => "max_prepared_transactions = 30\nwal_sender_timeout = 0\nsynchronous_commit = local");

sub label
{
	my ($text) = @_;
	return "SECURITY LABEL FOR remote_wal ON SEQUENCE S IS $text";
}

sub for_sequence
{
	my ($name, $text) = @_;
	return $text =~ s/\bS(?=\b|_)/$name/gr;
}

# PREPARE acknowledges a draw, and ROLLBACK PREPARED brings the old file back.

my $draw = q{SELECT nextval('S')};
my $on = 'SET LOCAL remote_wal.sequence_sync = on';
my %changes = (
	alter => 'ALTER SEQUENCE S CACHE 2',
	twice => 'ALTER SEQUENCE S CACHE 2; ALTER SEQUENCE S CACHE 3',
	drop => 'DROP SEQUENCE S',
	alter_and_drop => 'ALTER SEQUENCE S CACHE 2; DROP SEQUENCE S',
	drop_table => 'DROP TABLE S_owner',
	truncate => 'TRUNCATE S_owner RESTART IDENTITY',
	unlogged => 'ALTER SEQUENCE S SET UNLOGGED');
my %policies = (
	off => "$draw; %s",
	before => "$on; $draw; %s",
	after => "$draw; %s; $on",
	labelled => "$draw; %s");
my %drawn;

for my $change (sort keys %changes)
{
	for my $policy (sort keys %policies)
	{
		my $name = "${change}_$policy";
		my $setup = 'CREATE TABLE S_owner (id int); CREATE SEQUENCE S OWNED BY S_owner.id;';
		my $body = sprintf $policies{$policy}, $changes{$change};

		$setup .= unbacked('S');
		$setup .= label(q{'sync=on'}) if $policy eq 'labelled';
		sql($primary, for_sequence($name, $setup));
		$drawn{$name} = sql($primary, for_sequence($name, "BEGIN; $body; PREPARE TRANSACTION 'S'"));
	}
}
crash($primary);
$primary->start;
sql($primary, join q{}, map { "ROLLBACK PREPARED '$_';" } keys %drawn);

my $repeats = repeating($primary, \%drawn);
for my $change (sort keys %changes)
{
	is($repeats->{"${change}_$_"}, 0, "$change, PREPARE, crash, rollback: safe when protected $_")
	  for qw(before after labelled);
	is($repeats->{"${change}_off"}, 1, "control: $change repeats a value at off");
}

# Rows commit asynchronously, and a failover loses the commit together with its DDL.

# A promoted standby can use an unlogged sequence only if its base backup had it.
sql($primary, 'CREATE UNLOGGED SEQUENCE never_logged; CHECKPOINT');
my $standby = new_standby('standby', $primary);
set_config($primary, 'synchronous_standby_names', 'standby');
wait_for_standby($primary, $standby, 'sync');

my %cases = (
	set_unlogged => "$on; $draw; ALTER SEQUENCE S SET UNLOGGED",
	dropped_first => "$draw; DROP SEQUENCE S; $on",
	unlogged_and_dropped => "$on; $draw; ALTER SEQUENCE S SET UNLOGGED; DROP SEQUENCE S",
	label_removed => "$draw; " . label('NULL'),
	label_weakened => "$draw; " . label(q{'log_ahead=9'}),
	label_removed_and_dropped => "$draw; " . label('NULL') . '; DROP SEQUENCE S',
	undone_label => 'SAVEPOINT a;' . label(q{'sync=on'}) . "; $draw; ROLLBACK TO a");
for my $name (map { ($_, "${_}_control") } keys %cases)
{
	my $labelled = $name =~ /^label/ ? label(q{'sync=on'}) : q{};
	sql($primary, for_sequence($name, 'CREATE SEQUENCE S;' . unbacked('S') . $labelled));
}
catch_up($primary, $standby);
my $sender = pause_process($primary, q{application_name = 'standby'}, 'WalSenderMain');
END { kill 'CONT', $sender if $sender; }

# Return the drawn value if the transaction is acknowledged without the standby, or else 0.
my @waiting;

sub acknowledged
{
	my ($name, $body, $commit) = @_;
	my $session = session($primary);
	my $value = $session->run(
		"SET remote_wal.sequence_commit = $commit; BEGIN;" . for_sequence($name, $body));

	push @waiting, $session;
	return start_commit($primary, $session) eq 'ends' ? $value : 0;
}

my %acknowledged;
for my $name (sort keys %cases)
{
	is(acknowledged($name, $cases{$name}, 'on'), 0, "$name: the commit waits for the standby");
	$acknowledged{"${name}_control"} = acknowledged("${name}_control", $cases{$name}, 'inherit');
}
is(acknowledged('never_logged', "$on; $draw; ALTER SEQUENCE S CACHE 2", 'on'),
	1, 'a sequence that was unlogged all along has nothing to wait for');

promote($standby);
kill 'CONT', $sender;
undef $sender;
$_->quit for @waiting;

$repeats = repeating($standby, \%acknowledged);
is($repeats->{$_}, 1, "$_: a commit that did not wait repeats its value")
  for sort keys %acknowledged;

done_testing();
