# Every file agrees on the version, what was released has not changed, and no link is broken.

use strict;
use warnings FATAL => 'all';

use Digest::SHA qw(sha256_hex);
use File::Basename qw(dirname);
use JSON::PP qw(decode_json);
use PostgreSQL::Test::Utils;
use Test::More;

my $meta = decode_json(slurp_file('META.json'));
my %control = slurp_file('remote_wal.control') =~ /^(\w+) = '(.*)'$/mg;
my $provided = $meta->{provides}{remote_wal};
my ($packaged) = slurp_file('debian/changelog') =~ /\((.*)-\d+\)/;

is($meta->{version}, $control{default_version}, "the distribution has the control file's version");
is($provided->{version}, $control{default_version}, 'so has the extension it provides');
is($packaged, $control{default_version}, 'so has the Debian package');
like($provided->{file}, qr/--\Q$control{default_version}\E\.sql\z/, 'so has the last script');
is( (slurp_file('CHANGELOG.md') =~ /^## (.*)/m)[0],
	$control{default_version},
	'so has the changelog');
is($meta->{abstract}, $control{comment}, "the abstract is the control file's comment");
ok(-s $provided->{$_}, "the $_ exists") for qw(file docfile);

is( sha256_hex(slurp_file('sql/remote_wal--0.1.0.sql')),
	'0923209d16237346bc7121b4cfbf7aa5e84da4e15ece3862a365d43eddf16f6f',
	'the script of 0.1.0 is as it was released');
is( sha256_hex(slurp_file('sql/remote_wal--0.1.0--0.2.0.sql')),
	'2a280e76e3b0f9a1a63c5847c048a72392e1a22a09b27774b9c08c6833bda90f',
	'the script of 0.2.0 is as it was released');

# A Markdown page without its blocks of code
sub prose_of
{
	my ($page) = @_;
	return slurp_file($page) =~ s/^ *```.*?^ *```//msgr;
}

# The anchors that GitHub gives to a page's headings.  A repeated heading gets a number.
sub anchors_of
{
	my ($page) = @_;
	my %seen;

	return map { $seen{$_}++ ? "$_-" . ($seen{$_} - 1) : $_ }
	  map { lc =~ s/[^\w -]//gr =~ tr/ /-/r } prose_of($page) =~ /^#+ (.*)/mg;
}

# Whether a link on a page leads to a file, and to a heading there if it names one
sub leads_somewhere
{
	my ($page, $link) = @_;
	my ($file, $anchor) = split /#/, $link;
	my $target = $file eq q{} ? $page : dirname($page) . "/$file";

	return -e $target && (!defined $anchor || grep { $_ eq $anchor } anchors_of($target));
}

for my $page (glob '*.md docs/*.md')
{
	my @links = grep { !/^\w+:/ } prose_of($page) =~ /\]\(([^)\s]+)\)/g;
	is(join(q{ }, grep { !leads_somewhere($page, $_) } @links), q{}, "$page has no broken link");
}
ok(!leads_somewhere('README.md', $_), "control: $_ would be a broken link")
  for 'docs/none.md', 'docs/operations.md#none', '#none';

done_testing();
