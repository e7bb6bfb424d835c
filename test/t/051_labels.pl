# A label holds for every connection, and goes where its sequence goes.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use RemoteWal qw(new_primary new_standby session sql catch_up set_config);
use RemoteWal::Operations qw(preload);
use RemoteWal::Sequences qw(unbacked repeating_after_crash promote);
use Test::More;

my $node = new_primary('primary');
my $standby = new_standby('standby', $node);

sub label
{
	my ($sequence, $text) = @_;
	return "SECURITY LABEL FOR remote_wal ON SEQUENCE $sequence IS $text;";
}

# Every connection has the setting off.  Each case is a table or a sequence S, and a draw.
my $identity = 'CREATE TABLE S_t (id int GENERATED ALWAYS AS IDENTITY (SEQUENCE NAME S), v int);';
my %ways = (
	plain => [ 'CREATE SEQUENCE S;', q{SELECT nextval('S')} ],
	serial => [
		q{CREATE TABLE S_t (id serial); ALTER SEQUENCE S_t_id_seq RENAME TO S;},
		'INSERT INTO S_t DEFAULT VALUES'
	],
	identity => [ $identity, 'INSERT INTO S_t DEFAULT VALUES' ],
	from_c => [ 'CREATE SEQUENCE S;', q{SELECT nextval_from_c('S')} ]);

# Each is a label, how the transaction ends, and whether the value then repeats.
my %policies = (
	none => [ 'NULL', 'COMMIT', 1 ],
	limit_only => [ q{'log_ahead=0'}, 'COMMIT', 1 ],
	on => [ q{'sync=on'}, 'COMMIT', 0 ],
	on_undone => [ q{'sync=on'}, 'ROLLBACK', 1 ],
	immediate => [ q{'sync=immediate'}, 'ROLLBACK', 0 ]);

# The connection is older than any label, and so are its plans.
sql($node, 'CREATE EXTENSION remote_wal_test');
my $old = session($node);
my (@labels, @draws);
for my $way (sort keys %ways)
{
	for my $policy (sort keys %policies)
	{
		my $name = "${way}_$policy";
		my ($setup, $draw) = map { s/\bS(?=\b|_)/$name/gr } @{ $ways{$way} };

		$old->run("$setup PREPARE $name AS $draw; EXECUTE $name;" . unbacked($name));
		push @labels, label($name, $policies{$policy}[0]);
		push @draws, "BEGIN; EXECUTE $name; $policies{$policy}[1];";
	}
}
sql($node, "@labels");
$old->run($_) for @draws;

sql($node, 'CREATE SEQUENCE removed;' . label('removed', q{'sync=on'}));
$old->run(q{SELECT nextval('removed')});
sql($node, label('removed', 'NULL') . unbacked('removed'));
$old->run(q{SELECT nextval('removed')});

# A statement that was planned before the label, and draws after it
my $labeller = session($node);
sql($node, ($identity =~ s/\bS(?=\b|_)/late/gr) . unbacked('late'));
$labeller->run('BEGIN;' . label('late', q{'sync=immediate'}));
$old->start('BEGIN; INSERT INTO late_t DEFAULT VALUES; ROLLBACK');
$old->wait_until_blocked('Lock');
$labeller->run('COMMIT');
$old->finish;

# The stricter of label and setting
my %limits = (by_label => [ 0, 4096, 2 ], by_setting => [ 100, 5, 7 ]);
for my $name (sort keys %limits)
{
	my ($limit, $setting) = @{ $limits{$name} };
	sql($node,
			"CREATE SEQUENCE $name;"
		  . label($name, "'sync=on, log_ahead=$limit'")
		  . "SET remote_wal.sequence_log_ahead = $setting; SELECT nextval('$name')");
}
$_->quit for $old, $labeller;

my $repeats = repeating_after_crash($node);
for my $policy (sort keys %policies)
{
	my ($text, $end, $expected) = @{ $policies{$policy} };
	is($repeats->{"${_}_$policy"},
		$expected, "label $text, $end: $_ " . ($expected ? 'repeats' : 'is safe'))
	  for sort keys %ways;
}
is($repeats->{removed}, 1, 'a label that is removed protects no more');
is($repeats->{late}, 0, 'a label reaches a statement that is running');
is(sql($node, "SELECT last_value FROM $_"), $limits{$_}[2], "the gap is limited $_")
  for sort keys %limits;

# Another provider

my $beside = session($node);
$beside->run(q{SELECT provide_labels(); SECURITY LABEL ON SEQUENCE plain_none IS 'secret'});
$beside->run(label('plain_none', q{'sync=on'})
	  . q{SECURITY LABEL FOR other ON SEQUENCE plain_on IS 'sync=nonsense'});
is( $beside->run(
		q{SELECT sync FROM remote_wal.sequences WHERE sequence::text IN ('plain_none', 'plain_on')}
	),
	"on\non",
	'another provider needs no FOR until the session uses ours, and its labels are not ours');
$beside->run(
	q{SECURITY LABEL FOR other ON SEQUENCE plain_none IS NULL; SECURITY LABEL FOR other ON SEQUENCE plain_on IS NULL}
);
$beside->quit;

# A promoted standby, with a connection from before the label

my $reader = session($standby);
$reader->run('SELECT 1');
sql($node,
		'CREATE SEQUENCE heir; CREATE SEQUENCE bare;'
	  . unbacked('heir')
	  . unbacked('bare')
	  . label('heir', q{'sync=on'}));
catch_up($node, $standby);
promote($standby);
$reader->run(unbacked('bare')
	  . q{ALTER SEQUENCE heir START WITH 1; SELECT nextval('heir'), nextval('bare')});
$reader->quit;
is( "@{ repeating_after_crash($standby) }{qw(heir bare)}",
	'0 1',
	'a label holds on a promoted standby');

# Dumps

sql($node, 'CREATE DATABASE source');
sql($node,
	($identity =~ s/\bS(?=\b|_)/s/gr)
	  . 'INSERT INTO s_t DEFAULT VALUES;'
	  . label('s', q{'sync=on'}),
	'source');
my ($dump) = run_command([ 'pg_dump', $node->connstr('source') ]);

sub restore
{
	my ($database) = @_;

	sql($node, "CREATE DATABASE $database");
	my (undef, undef, $errors) = $node->psql($database, $dump, on_error_stop => 0);
	return join '|', ($errors =~ /ERROR: +(.*)/g),
	  sql($node, 'SELECT (SELECT count(*) FROM s_t), (SELECT label FROM pg_seclabel)', $database);
}
is(restore('restored'), '1|sync=on', 'a dump keeps the label');

# Removal

set_config($node, 'remote_wal.level', 'off');
$standby->stop;
my $held = 'CHECKPOINT; SELECT held_by FROM remote_wal.status';
is(sql($node, $held), '{labels}', 'labels hold the library');
my ($unlabel) = slurp_file("$ENV{TESTDIR}/docs/removal.md") =~
  /```sql\n( *SELECT format\('SECURITY LABEL.*?)```/s;
sql($node, $unlabel);
is(sql($node, $held), '{}', "until the manual's statement has removed them");

preload($node, q{});
$node->start;
is( restore('stock'),
	'security label provider "remote_wal" is not loaded|1|',
	"on stock, only the label's statement fails");
is(sql($node, 'INSERT INTO s_t DEFAULT VALUES RETURNING id', 'source'),
	2, 'and a label that was left does no harm');

done_testing();
