# Running the manual's SQL as it is printed.

package RemoteWal::Manual;

use strict;
use warnings FATAL => 'all';

use Carp qw(croak);
use Exporter qw(import);
use PostgreSQL::Test::Utils;
use RemoteWal qw(sql wait_for_sql);

our @EXPORT_OK = qw(page recipes configure);

sub page
{
	my ($name) = @_;
	return slurp_file("$ENV{TESTDIR}/docs/$name.md");
}

# The SQL blocks of a page, or of one heading's text up to the next heading.  The caller says
# how many there are, so that a block cannot be added without a test.
sub recipes
{
	my ($name, $heading, $count) = @_;
	my $text = page($name);

	($text) = $text =~ /^#+ \Q$heading\E\n(.*?)(?=^##|\z)/ms if defined $heading;
	my @blocks = ($text // q{}) =~ /^ *```sql\n(.*?)^ *```/msg;
	croak "$name.md has " . @blocks . " blocks of SQL there, not $count" if @blocks != $count;
	return @blocks;
}

# Run SQL that ends with a reload on each server, and wait until new connections see it.
sub configure
{
	my ($block, @nodes) = @_;

	for my $node (@nodes)
	{
		my $loaded = sql($node, 'SELECT pg_conf_load_time()');

		sql($node, $block);
		wait_for_sql($node, "SELECT pg_conf_load_time() > '$loaded'");
	}
	return;
}

1;
