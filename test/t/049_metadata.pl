# Every file agrees on the version, and what was released has not changed.

use strict;
use warnings FATAL => 'all';

use Digest::SHA qw(sha256_hex);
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

done_testing();
